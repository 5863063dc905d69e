"""The editor's script rebuilds the saved model, after any edits, restarts and options."""

from contextlib import suppress

import numpy as np
import pytest

import gaintree as gt
from gaintree.cli.commands import edit
from gaintree.editor.session import get_node_path
from gaintree.errors import SettingError
from gaintree.model.edits import Edit
from tests.cli.running import run
from tests.tables import make_random_table


def apply_random_edits(session, rng):
    for _ in range(3):
        path = get_node_path(session.tree, int(rng.integers(session.tree.n_nodes)))
        column = str(rng.choice(session.schema.names))
        edits = (
            Edit("split", path, column=column),
            Edit("grow", path, levels=1),
            Edit("collapse", path),
        )
        with suppress(SettingError):
            choice = rng.integers(4)
            session.undo() if choice == 3 else session.apply(edits[choice])


@pytest.mark.parametrize("seed", range(16))
def test_script_rebuilds_saved_model(seed, tmp_path, monkeypatch):
    rng, scripts = np.random.default_rng(seed), []
    monkeypatch.chdir(tmp_path)
    for name, table_seed in [("rows.csv", 0), ("test.csv", 1)]:
        X, y = make_random_table(table_seed, 200)
        X["float", "integer", "text", "flag"].with_columns(y).write_csv(name)
    gt.read_table("rows.csv").sort("float").write_csv("sorted.csv")

    def edit_and_save(server, session, options):
        apply_random_edits(session, rng)
        server._save_model()
        scripts.append(server.script())

    monkeypatch.setattr(edit, "_run_server", edit_and_save)
    start = ["-t", "y", *(["--ignore", "float"] if rng.random() < 0.5 else [])]
    if rng.random() < 0.5:
        run("fit", "rows.csv", *start, "--cv", 0, "-o", "fitted.json")
        start = ["--model", "fitted.json"]
    output = "0.json"
    for round_number in range(1, 4):
        data = rng.choice(["rows.csv", "rows.csv", "sorted.csv"])
        options = [[], ["--test", "test.csv"], ["--holdout", 0]][rng.integers(3)]
        result = run("edit", data, *start, *options, "-o", output)
        assert result.code == 0, result.err
        namespace = {}
        exec(scripts[-1], namespace)
        assert namespace["model"].to_text() == gt.load(output).to_text(), scripts[-1]
        if rng.random() < 0.6:
            start, output = ["--model", output], f"{round_number}.json"
