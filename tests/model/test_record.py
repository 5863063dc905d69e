"""What a model records of its making, and what it must not keep."""

import base64
import gzip
import pickle
import re

import numpy as np
import polars as pl
import pytest

import gaintree as gt
from gaintree.learners.pipeline import PruningLearner
from gaintree.model.read import read_model
from tests.cli.running import run
from tests.jit.utils import run_python
from tests.tables import get_bundled_path

PENGUINS = get_bundled_path("penguins")


def read_page_text(path):
    page = path.read_text(encoding="utf-8")
    packed = re.search(r"H4sI[\w+/=]+", page)[0]
    return page + gzip.decompress(base64.b64decode(packed)).decode()


@pytest.mark.parametrize("options", [[], ["--prune", "none"], ["-a", "c45"]])
def test_report_uses_recorded_score(options, tmp_path, monkeypatch):
    model, page = tmp_path / "model.json", tmp_path / "page.html"
    verdict = run("fit", PENGUINS, "-t", "species", "-o", model, "--json", *options).json["verdict"]
    assert read_model(model).evaluation.conclusion == verdict["conclusion"]
    monkeypatch.setattr(PruningLearner, "fit_preprocessed", None)
    assert run("report", model, PENGUINS, "-o", page).code == 0
    assert verdict["conclusion"] in read_page_text(page)
    assert '"sizeCurve":{' in read_page_text(page)


@pytest.mark.filterwarnings("ignore::gaintree.GaintreeWarning")
@pytest.mark.parametrize("algorithm", ["cart", "c45"])
def test_untested_text_is_never_written(algorithm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dose = np.random.default_rng(0).uniform(0, 10, 200)
    X = pl.DataFrame({"dose": dose, "email": [f"p{i % 40}@example.org" for i in range(200)]})
    X.with_columns(y=dose > 5).write_csv("t.csv")
    fit = run("fit", "t.csv", "-t", "y", "-a", algorithm, "-o", "m.json", "--handout", "h.md")
    assert fit.code == run("report", "m.json", "t.csv", "-o", "r.html").code == 0
    model = gt.TreeClassifier().fit(X, dose > 5)
    written = [(tmp_path / name).read_text(encoding="utf-8") for name in ("m.json", "h.md")]
    written += [
        read_page_text(tmp_path / "r.html"),
        model.to_sql(),
        model.to_python(),
        model.to_dot(),
    ]
    written += map(repr, [pickle.dumps((model, model.to_sklearn())), model.to_onnx()])
    assert [text[:40] for text in written if "example.org" in text] == []
    assert "of its 40 values" in written[1]


@pytest.mark.parametrize("command", ["show", "rules"])
def test_show_does_not_import_numba(command, tmp_path):
    run("fit", PENGUINS, "-t", "species", "-o", tmp_path / "model.json", "--cv", 0)
    printed = run_python(
        "import atexit, sys; from gaintree.cli import main\n"
        "atexit.register(lambda: print('numba' in sys.modules))\n"
        f"main([{command!r}, {str(tmp_path / 'model.json')!r}])"
    )
    assert "Gentoo" in printed
    assert printed.endswith("False")
