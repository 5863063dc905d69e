"""On worker processes."""

import logging
import os
import signal

import dask
import dask.array as da
import numpy as np
import polars as pl
import pytest

import gaintree as gt
from gaintree.learners.dask import hand_off
from tests.cli.running import run
from tests.learners.dask.helpers import assert_same_tree, make_partitioned_frame
from tests.tables import make_random_table


@pytest.mark.parametrize(
    ("seed", "n_classes", "hand_off"), [(0, 2, 0), (1, 3, 0), (2, 2, 12), (3, 3, 70), (4, 2, 1000)]
)
def test_cluster_tree_matches_in_memory_tree(client, seed, n_classes, hand_off):
    X, y = make_random_table(seed, 150, n_classes)
    order = X["text"].arg_sort()  # so that some categories, and gaps, are in one partition only
    assert_same_tree(X[order], y[order], seed=seed, hand_off=hand_off)


def test_arrays_fit_and_predict_lazily(client):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 4)).astype(np.float32), rng.integers(0, 2, 400)
    expected = gt.TreeClassifier(prune="none", max_depth=3).fit(X, y)
    lazy = da.from_array(X, (150, 3))
    with dask.config.set({"gaintree.hand-off-rows": 0}):
        model = gt.TreeClassifier(prune="none", max_depth=3).fit(lazy, da.from_array(y, 90))
    assert model.to_text() == expected.to_text()
    assert model.predict(lazy).chunks == ((150, 150, 100),)
    np.testing.assert_array_equal(model.predict(lazy).compute(), expected.predict(X))
    np.testing.assert_array_equal(model.predict_proba(lazy).compute(), expected.predict_proba(X))


def test_fit_command_connects_to_cluster(client, tmp_path):
    X, y = make_random_table(0, 400)
    frame = X.with_columns(y.scatter([5], None), customer_id=pl.int_range(400))
    for number, part in enumerate(frame.iter_slices(150)):
        part.write_parquet(tmp_path / f"part-{number}.parquet")
    frame.write_parquet(tmp_path / "whole.pq")
    options = ("--target", "Y", "--json", "--class-weight", "balanced")
    result = run(
        "fit", tmp_path / "*.parquet", "--cluster", client.scheduler.address, *options
    ).json
    assert (
        result["nodes"]
        == run("fit", tmp_path / "whole.pq", "--format", "parquet", *options).json["nodes"]
    )
    assert (result["rows"], result["identifiers"]) == (399, ["customer_id"])
    assert (result["verdict"]["basis"], result["verdict"]["weighted"]) == ("hold-out", False)


def test_fit_survives_worker_death(client, caplog):
    worker_pids = list(client.run(os.getpid).values())[:1]

    class Killer(logging.Handler):
        def emit(self, record):
            if worker_pids and record.args[0] == 1:
                os.kill(worker_pids.pop(), signal.SIGKILL)

    log, killer = logging.getLogger("gaintree.distributed"), Killer()
    caplog.set_level(logging.INFO, log.name)
    log.addHandler(killer)
    try:
        assert_same_tree(*make_random_table(5, 200), hand_off=30)
    finally:
        log.removeHandler(killer)
    assert not worker_pids


def test_frames_predict_lazily_and_score(client):
    X, y = make_random_table(0, 90)
    model = gt.TreeClassifier(prune="none", max_depth=2).fit(X, y)
    weights = pl.Series("w", np.arange(90.0))
    frame = make_partitioned_frame(X.with_columns(y, weights), 0)
    assert model.predict(frame).compute().tolist() == model.predict(X).tolist()
    assert model.score(frame, frame["y"], frame["w"]) == model.score(X, y, weights) < 1


def test_shuffled_rows_give_same_tree(client, monkeypatch):
    monkeypatch.setattr(hand_off, "MAX_PIECES", 0)
    assert_same_tree(*make_random_table(6, 150), hand_off=50)
