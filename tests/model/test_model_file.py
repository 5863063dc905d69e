import copy
import errno
import json
import random
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import KFold

import gaintree as gt
from gaintree.errors import ModelFileError
from gaintree.model import read as reading
from gaintree.model import records
from gaintree.model import write as writing
from tests.fuzzing import SCALE
from tests.tables import make_random_table

FORMAT_1 = Path(__file__).with_name("format-1")


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.json"
    gt.TreeClassifier(prune="cost_complexity", class_weight={"k0": 2}).fit(
        *make_random_table(3, 150)
    ).save(path)
    return path.read_text()


@pytest.mark.parametrize("n_classes", [0, 3])
def test_save_and_load_round_trip(n_classes, tmp_path):
    X, y = make_random_table(1, 200, n_classes)
    model = (gt.TreeClassifier if n_classes else gt.TreeRegressor)(min_samples_leaf=2)
    model.fit(X, y, np.linspace(0.5, 2, 200)).save(tmp_path / "model.json")
    loaded = gt.load(tmp_path / "model.json")
    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
    assert loaded.pruning_curve_.equals(model.pruning_curve_)
    for field, value in model.tree_.__getstate__().items():
        np.testing.assert_array_equal(getattr(loaded.tree_, field), value)


def test_save_approximates_non_json_settings(tmp_path):
    settings = {"class_weight": {0: 2.0, 1: np.float32(1)}, "max_depth": np.int64(3)}
    model = gt.TreeClassifier(cv=KFold(3), random_state=np.random.RandomState(0), **settings)
    model.fit([[-np.inf], [0.0], [np.inf]] * 4, [0, 1, 0] * 4).save(tmp_path / "model.json")
    loaded = gt.load(tmp_path / "model.json")
    assert (settings | {"cv": 3, "random_state": None}).items() <= loaded.get_params().items()
    assert loaded.predict([[-np.inf], [0.0], [np.inf]]).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["version"], 4, "newer release"),
        (["format"], "other", "not a gaintree model"),
        (["nodes", 0, "split", "children", 0], 0, "cycle"),
        (["nodes", 0, "split", "children", 1], 10**6, "out of range"),
        (["nodes", 0, "split", "children", 1], 1, "should be 2"),
        (["nodes", 0, "split", "column"], 99, "column that is not there"),
        (["nodes", 0, "split", "missing_branch"], 2, "out of range"),
        (["nodes", 0, "split", "treshold"], 1, "unknown field"),
        (["nodes", 1, "value"], [1.0], "one count per class"),
        (["nodes", 1, "rows", 0], -1, "damaged"),
        (["target", "tie_order"], [0, 0], "tie_order"),
        (["target", "dtype"], "int8", "not of type"),
        (["settings", "max_depth"], "deep", "max_depth"),
    ],
)
def test_load_reports_invalid_field(text, path, value, message, tmp_path):
    (tmp_path / "model.json").write_text(json.dumps(replace_field(json.loads(text), path, value)))
    with pytest.raises(ModelFileError, match=message):
        gt.load(tmp_path / "model.json")


def test_load_raises_on_non_model(text):
    nested = text.replace('"named"', '"x": ' + "[" * 10**5 + "]" * 10**5 + ', "named"')
    for content in (b"", b"\x80\x04\x95pickle", b"[]", text[:-9].encode(), nested.encode()):
        with pytest.raises(ModelFileError):
            reading.parse_model(content)


def test_size_limit_applies_to_save_and_load(text, tmp_path, monkeypatch):
    path = tmp_path / "model.json"
    path.write_text(text)
    model = gt.load(path)
    monkeypatch.setattr(records, "MAX_BYTES", 1000)
    for action in (gt.load, model.save):
        with pytest.raises(ModelFileError, match="limit"):
            action(path)
    assert path.read_text() == text


@pytest.mark.parametrize(
    "failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")], ids=repr
)
def test_failed_save_keeps_old_file(text, failure, tmp_path, monkeypatch):
    path = tmp_path / "model.json"
    path.write_text(text)
    model = gt.load(path)

    def fail(node, split):
        raise failure

    monkeypatch.setattr(writing, "_encode_split", fail)
    with pytest.raises(type(failure)):
        model.save(path)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, text)]


def replace_field(document, path, value):
    document = holder = copy.deepcopy(document)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return document


EXTREMES = [
    *[
        None,
        True,
        -1,
        0,
        1,
        2,
        2**31 - 1,
        2**31,
        2**53 + 1,
        2**63 - 1,
        -(2**63),
        2**64 - 1,
        10**400,
    ],
    *[0.5, -0.0, 1e308, -1e308, 5e-324, "", "inf", "-inf", "\0", "'\"\n", [], [[]], [[[], []]], {}],
    *["date", "timestamp", "integer", "ns", "s", "UTC", "at_most", "c45", "U", "bool", "float16"],
]
OPTIONAL_KEYS = ["unit", "time_zone", "notation", "categories", "weights", "spread", "threshold"]


def list_json_paths(document):
    places = [([], document)]
    for path, part in places:
        if isinstance(part, dict | list):
            items = part.items() if isinstance(part, dict) else enumerate(part)
            places += [([*path, key], value) for key, value in items]
    return places[1:]


def mutate_document(document, rng):
    """A copy with one part changed. Each kind of part is as likely, however many nodes have it."""
    by_kind = defaultdict(list)
    for path, value in list_json_paths(document):
        by_kind[tuple(key for key in path if isinstance(key, str))].append((path, value))
    alike = rng.choice(list(by_kind.values()))
    path, value = rng.choice(alike)
    options = [rng.choice(EXTREMES), rng.choice(EXTREMES), rng.choice(alike)[1]]
    if isinstance(value, list):
        options += [value[1:], value[::-1], value + value[-1:], [rng.choice(EXTREMES)] * len(value)]
    if isinstance(value, dict) and value:
        key, other = rng.choice(list(value)), rng.choice(OPTIONAL_KEYS)
        options = [{k: v for k, v in value.items() if k != key}, value | {other: options[0]}]
    return replace_field(document, path, rng.choice(options))


def exercise_model(path, X):
    """Whether a model file opens. Whatever is then asked of it works, or is clearly refused."""
    try:
        model = gt.load(path)
    except ModelFileError:
        return False
    for method in (model.predict, model.apply, model.explain, model.shap_values):
        with suppress(gt.GaintreeError):
            method(X)
    for method in (model.to_text, model.rules, model.to_python, model.to_dot, model.to_sql):
        with suppress(gt.GaintreeError):
            method()
    model.save(path)
    assert gt.load(path).to_text() == model.to_text()
    return True


@pytest.mark.filterwarnings("ignore::gaintree.GaintreeWarning")
@pytest.mark.parametrize("source", sorted(FORMAT_1.glob("*.json")), ids=lambda path: path.stem)
def test_mutated_model_works_or_raises(source, tmp_path):
    X, path = pl.read_parquet(FORMAT_1 / "rows.parquet").head(30), tmp_path / "model.json"
    original, outcomes = json.loads(source.read_bytes()), set()
    for seed in range(25 * SCALE):
        rng, document = random.Random(f"{source.stem} {seed}"), original
        for _ in range(rng.choice([1, 1, 2])):
            document = mutate_document(document, rng)
        path.write_text(json.dumps(document))
        outcomes.add(exercise_model(path, X))
    assert outcomes == {True, False}


@pytest.mark.parametrize("path", [["novelty"], ["nodes", 0, "novelty"], ["settings", "novelty"]])
def test_load_reports_newer_release(text, path, tmp_path):
    document = replace_field(json.loads(text), path, 1)
    for release, words in [("99.0.0", r"99\.0\.0.*Upgrade"), (gt.__version__, "damaged")]:
        (tmp_path / "model.json").write_text(json.dumps(document | {"release": release}))
        with pytest.raises(ModelFileError, match=words):
            gt.load(tmp_path / "model.json")


def test_load_accepts_compatible_newer_file(text, tmp_path):
    (tmp_path / "model.json").write_text(json.dumps(json.loads(text) | {"release": "99.0.0"}))
    assert gt.load(tmp_path / "model.json").get_n_leaves() > 1
