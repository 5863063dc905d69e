"""The time of every public function, estimator method and command, on a small and a large table.

    python -m benchmarks.methods [--small]    # --small leaves out the large table

Needs GAINTREE_TABLES naming the directory of public tables. Calls are found by inspection and their
arguments by name, so a new one is timed too, or is listed as not timed.
"""

import inspect
import os
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import gaintree as gt
from benchmarks.publish import describe_machine, format_duration, format_table
from benchmarks.speed.measure import measure_median_time
from benchmarks.speed.runner import run_python
from gaintree.cli.app import COMMANDS
from tests.tables import get_bundled_path

SECONDS_OF_REPEATS = 0.2
ESTIMATORS = [name for name in gt.__all__ if name.endswith(("Classifier", "Regressor"))]
SETTINGS = {"OptimalTreeClassifier": {"max_depth": 2}}  # deeper, it would reach its time limit
# Each table's file, class column, numeric column and category column.
TABLES = {
    "penguins": (get_bundled_path("penguins"), "species", "body_mass_g", "island"),
    "adult": (Path(os.environ.get("GAINTREE_TABLES", ""), "adult.csv.gz"), "income", "age", "race"),
}
# `edit` serves a page until it is closed, and `benchmarks.editor` times it.
COMMAND_ARGUMENTS = {
    "fit": "{data} -t {target}",
    "refit": "{model} {data} -o {directory}/refit.json",
    "resize": "{auto_model} 3 -o {directory}/resized.json",
    "show": "{model}",
    "rules": "{model}",
    "explain": "{model} {data}",
    "gains": "{data} -t {target}",
    "plot": "{model} -o {directory}/tree.png",
    "report": "{model} {data} -o {directory}/report.html",
    "evaluate": "{model} {data}",
    "segments": "{model} {data}",
    "drift": "{model} {data}",
    "predict": "{model} {data} -o {directory}/predictions.csv",
    "export": "{model} --format sql",
    "stability": "{model} {data}",
    "diff": "{model} {auto_model} {data}",
    "update": "{model} {data} -o {directory}/updated.json",
}


def bind_arguments(function, values):
    """Return the call with its required arguments taken from `values`, or None if one is absent."""
    required = [
        parameter.name
        for parameter in inspect.signature(function).parameters.values()
        if parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD
    ]
    if not set(required) <= set(values):
        return None
    return partial(function, **{name: values[name] for name in required})


def list_methods(model):
    """Return gaintree's own public methods, without those that scikit-learn's classes add."""
    return {
        name: getattr(model, name)
        for name, function in inspect.getmembers(type(model), inspect.isfunction)
        if not name.startswith(("_", "set_")) and function.__module__.startswith("gaintree")
    }


def list_calls(table, directory):
    """Return each name's call on this table, or None if there are no arguments for it."""
    path, target, number, category = table
    frame = gt.read_table(path).drop_nulls(number)
    X, y = frame.drop(target), frame[target]
    inputs = {
        "Classifier": {"X": X, "y": y},
        "Regressor": {"X": frame.drop(number), "y": frame[number]},
    }
    calls = {}
    for name in ESTIMATORS:
        values = inputs["Classifier" if name.endswith("Classifier") else "Regressor"]
        calls[f"{name}.fit"] = partial(getattr(gt, name)(**SETTINGS.get(name, {})).fit, **values)
    models = {name: calls[f"{name}.fit"]() for name in ("TreeClassifier", "AutoTreeClassifier")}
    models["TreeRegressor"] = calls["TreeRegressor.fit"]()
    model, auto_model = models["TreeClassifier"], models["AutoTreeClassifier"]
    paths = {"model": directory / "model.json", "auto_model": directory / "auto.json"}
    model.save(paths["model"])
    auto_model.save(paths["auto_model"])

    methods = {}
    for name, fitted in models.items():
        values = inputs["Regressor" if name == "TreeRegressor" else "Classifier"]
        values = values | {"path": directory / "output.html", "n_leaves": 3}
        for method_name, method in list_methods(fitted).items():
            methods.setdefault(method_name, bind_arguments(method, values))
    del methods["fit"]
    calls |= methods

    values = {"X": X, "y": y, "x": X[category], "estimator": model, "name": "penguins"}
    values |= {"old": model, "new": auto_model, "p": [0.5, 0.5], "q": [0.9, 0.1]}
    overrides = {"load": {"path": paths["model"]}, "read_table": {"path": path}}
    overrides |= {name: {"x": X[number]} for name in ("best_split", "gain_curve")}
    for name in gt.__all__:
        if inspect.isfunction(function := getattr(gt, name)):
            calls[f"gt.{name}"] = bind_arguments(function, values | overrides.get(name, {}))
    calls |= {f"gt.{name}": partial(getattr(gt, name), y) for name in ("entropy", "gini")}

    fields = {"data": path, "target": target, "directory": directory, **paths}
    for name in COMMANDS:
        words = [word.format(**fields) for word in COMMAND_ARGUMENTS.get(name, "").split()]
        call = partial(run_python, "-m", "gaintree", name, *words)
        calls[f"gaintree {name}"] = call if words else None
    return calls


def measure_calls(table):
    """Return the seconds of each call. A command's are those of its whole process."""
    seconds = {}
    with tempfile.TemporaryDirectory() as directory:
        for name, call in list_calls(table, Path(directory)).items():
            seconds[name] = None
            try:
                if call and not name.startswith("gaintree "):
                    call()  # imports, and loads the kernels
                seconds[name] = call and measure_median_time(call, SECONDS_OF_REPEATS)[0]
            except (gt.GaintreeError, SystemExit) as error:  # it does not apply to this model
                print(name, error, file=sys.stderr)
    return seconds


def main():
    warnings.simplefilter("ignore")
    names = ["penguins"] if "--small" in sys.argv else list(TABLES)
    columns = [measure_calls(TABLES[name]) for name in names]
    timed = [call for call in columns[0] if any(column[call] for column in columns)]
    timed.sort(key=lambda call: -(columns[-1][call] or 0))
    rows = [
        [
            f"`{call}`",
            *(format_duration(column[call]) if column[call] else "" for column in columns),
        ]
        for call in timed
    ]
    others = ", ".join(f"`{call}`" for call in columns[0] if call not in timed)
    print(format_table(["call", *names], rows))
    print(f"\nNot timed: {others}. On {describe_machine()}.")


if __name__ == "__main__":
    main()
