"""On noise, no sequence of steps claims to beat the baseline, and both front ends agree."""

import json

import numpy as np
import polars as pl
import pytest

import gaintree as gt
from gaintree.cli.commands import edit as edit_command
from gaintree.model.edits import Edit
from gaintree.model.write import write_model
from tests.cli.running import run

pytestmark = pytest.mark.filterwarnings("ignore::gaintree.GaintreeWarning")

OPTIONS = {"groups": "--group", "time": "--time", "sample_weight": "--weight"}
N_SEQUENCES = 16


def make_noise(rng, is_regression, roles):
    """Return rows whose target can be memorised, by clinic or by period, but not predicted."""
    n_rows = 360
    clinic, week = rng.integers(0, 60, n_rows), np.sort(rng.integers(0, 90, n_rows))
    columns = {name: rng.normal(size=n_rows).round(3) for name in "ab"}
    signal, arguments = rng.normal(size=n_rows) / 3, {}
    if "clinic" in roles:
        columns |= {"clinic": [f"K{k}" for k in clinic], "beds": rng.integers(20, 900, 60)[clinic]}
        signal = signal + rng.normal(size=60)[clinic]
        arguments |= {"groups": "clinic"} if rng.random() < 0.6 else {}
    if "week" in roles:
        columns["week"] = week
        signal = signal + np.cumsum(rng.normal(size=90))[week] / 2
        arguments |= {"time": "week"} if rng.random() < 0.6 or "clinic" in roles else {}
        arguments |= {"groups": "clinic"} if "clinic" in roles else {}
    if rng.random() < 0.5:
        columns["factor"] = rng.uniform(0.5, 3, n_rows).round(2)
        arguments["sample_weight"] = "factor"
    y = signal.round(3) if is_regression else np.where(signal > np.median(signal), "up", "down")
    return pl.DataFrame(columns | {"y": y}), arguments


def perturb_rows(rng, frame):
    """Return the rows as they are, shuffled, less a few, or only half of them."""
    fraction = rng.choice([1, 1, 0.98, 0.5])
    if fraction == 1 and rng.random() < 0.5:
        return frame
    return frame.sample(fraction=fraction, shuffle=True, seed=int(rng.integers(100)))


def grow_and_save(server, session, options):
    """Stand in for the browser: grow the tree by two levels, and save it."""
    session.apply(Edit("grow", levels=2))
    write_model(session.to_model(), options.output)


def run_step(rng, step, frame, directory):
    """Apply one step to model.json, through Python or the command."""
    path, data, output = (directory / name for name in ("model.json", "rows.csv", "next.json"))
    frame.write_csv(data)
    X, y, model = frame.drop("y"), frame["y"], gt.load(path)
    in_python = rng.random() < 0.5
    if step == "resize" and "sizes" not in json.loads(path.read_text()):
        return
    if in_python and step == "edit":
        model.edit(X, y).grow(0, levels=2).to_model().save(output)
    elif in_python:
        (model.refit(X, y) if step == "refit" else model.with_size(12)).save(output)
    else:
        arguments = {"edit": (data, "--model", path), "refit": (path, data), "resize": (path, 12)}
        result = run(step, *arguments[step], "-o", output)
        assert result.code == 0, result.err
    output.replace(path)


def test_no_sequence_beats_baseline_on_noise(tmp_path, monkeypatch):
    monkeypatch.setattr(edit_command, "_run_server", grow_and_save)
    model_path, data, claims = tmp_path / "model.json", tmp_path / "rows.csv", []
    for seed in range(N_SEQUENCES):
        rng, is_regression = np.random.default_rng(seed), seed % 2 == 1
        roles = [(), ("clinic",), ("week",), ("clinic", "week")][seed // 2 % 4]
        frame, arguments = make_noise(rng, is_regression, roles)
        frame.write_csv(data)
        options = [part for name, column in arguments.items() for part in (OPTIONS[name], column)]
        model_path.unlink(missing_ok=True)  # `fit` does not overwrite an edited tree
        result = run("fit", data, "-t", "y", *options, "-o", model_path, "--json").json
        claims.append(result["verdict"]["beats_baseline"])

        X, y = frame.drop("y"), frame["y"]
        estimator = gt.TreeRegressor() if is_regression else gt.TreeClassifier()
        assert estimator.fit(X, y, **arguments).to_text() == gt.load(model_path).to_text()
        scores = gt.cross_validate(estimator, X, y, **arguments)
        expected = {name: metric["tree"] for name, metric in result["verdict"]["metrics"].items()}
        assert dict(scores["metric", "value"].fill_nan(None).iter_rows()) == pytest.approx(expected)
        if seed in (2, 5):
            estimator = gt.AutoTreeRegressor(cv=2) if is_regression else gt.AutoTreeClassifier(cv=2)
            estimator.fit(X, y, **arguments).save(model_path)
            run_step(rng, "resize", frame, tmp_path)
        elif rng.random() < 0.5:
            estimator.save(model_path)

        for step in rng.choice(["edit", "edit", "refit"], 3):
            run_step(rng, step, perturb_rows(rng, frame), tmp_path)
            if saved := json.loads(model_path.read_text()).get("evaluation"):
                claims.append(saved["standing"] == "better")
        frame.write_csv(data)
        verdict = run("evaluate", model_path, data, "--json").json
        assert verdict["basis"] == gt.load(model_path).evaluate(X, y)["basis"][0]
        claims.append(verdict["beats_baseline"])
    assert len(claims) >= 2.5 * N_SEQUENCES
    assert np.mean(claims) <= 0.05


@pytest.mark.parametrize("is_regression", [False, True])
def test_evaluate_intervals_cover_population_value(is_regression):
    def draw(rng, n_rows):
        X = rng.normal(size=(n_rows, 2))
        signal = X[:, 0] + rng.normal(size=n_rows)
        return X, signal if is_regression else signal > 0.5, rng.uniform(0.5, 2, n_rows)

    rng = np.random.default_rng(0)
    estimator = gt.TreeRegressor if is_regression else gt.TreeClassifier
    model = estimator(max_depth=3).fit(*draw(rng, 2000)[:2])
    expected = model.evaluate(*draw(rng, 200_000))["value"]
    samples = [model.evaluate(*draw(rng, 400)) for _ in range(300)]
    coverage = np.mean(
        [(each["low"] <= expected) & (expected <= each["high"]) for each in samples], 0
    )
    assert ((coverage >= 0.91) & (coverage <= 0.985)).all(), coverage
