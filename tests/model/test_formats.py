"""A saved model opens whole in every later release. The fixtures are never written again."""

import json
from pathlib import Path

import jsonschema
import numpy as np
import polars as pl
import pytest

import gaintree as gt
from gaintree.model.records import build_json_schema
from tests.cli.running import run
from tests.tables import get_bundled_path

FIXTURE_DIRECTORY, DOCS = Path(__file__).parent, Path(__file__).parents[2] / "docs"
SAVED = sorted(FIXTURE_DIRECTORY.glob("format-*/**/*.json"))


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def read_rows_and_predictions(path):
    if path.parent.name == "command":
        return gt.read_table(get_bundled_path("penguins")), pl.read_parquet(
            path.with_suffix(".parquet")
        )
    return pl.read_parquet(path.with_name("rows.parquet")), pl.read_csv(path.with_suffix(".csv"))


def test_published_schema_matches_records():
    assert read_json(DOCS / "model-format-3.schema.json") == json.loads(
        json.dumps(build_json_schema())
    )


def test_every_learner_has_fixture():
    kinds = {type(gt.load(path)).__name__ for path in SAVED}
    assert kinds == {name for name in gt.__all__ if name.endswith(("Classifier", "Regressor"))}


@pytest.mark.parametrize("path", SAVED, ids=lambda path: str(path.relative_to(FIXTURE_DIRECTORY)))
def test_released_model_loads_and_predicts_unchanged(path, tmp_path):
    old, (X, expected) = read_json(path), read_rows_and_predictions(path)
    gt.load(path).save(tmp_path / "again.json")
    for model in (gt.load(path), gt.load(tmp_path / "again.json")):
        assert model.predict(X).tolist() == expected["prediction"].to_list()
        assert model.apply(X).tolist() == expected["leaf"].to_list()
        if hasattr(model, "predict_proba"):
            np.testing.assert_allclose(model.predict_proba(X), expected[:, 2:], atol=1e-12)
    new = read_json(tmp_path / "again.json")
    for document in (old, new):
        schema = read_json(DOCS / f"model-format-{document['version']}.schema.json")
        jsonschema.validate(document, schema)
    for before, after in [(old, new), (old.get("sizes", {}), new.get("sizes", {}))]:
        assert bool(before.pop("error_quantiles", None)) == bool(after.pop("calibration", None))
    for key in old.keys() - {"version", "release", "settings"}:
        assert new[key] == old[key]
    dropped = set() if old["target"]["classes"] else {"class_weight", "max_purity", "confidence"}
    assert all(new["settings"][k] == v for k, v in old["settings"].items() if k not in dropped)


@pytest.mark.parametrize("name", ["default", "weighted", "c45-branch", "regression"])
def test_format_1_model_recognises_training_table(name, tmp_path):
    model, penguins = (
        FIXTURE_DIRECTORY / "format-1" / "command" / f"{name}.json",
        get_bundled_path("penguins"),
    )
    gt.read_table(penguins)[1:].write_csv(tmp_path / "other.csv")
    assert run("evaluate", model, penguins, "--json").json["basis"] == "training"
    assert run("evaluate", model, tmp_path / "other.csv", "--json").json["basis"] == "hold-out"
