"""Threads, forks, signals and imports."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import gaintree as gt
from gaintree._util.threads import get_thread_count, map_in_threads
from gaintree.learners.cart.sorted_splitter import SortedSplitter
from tests.jit.utils import run_python
from tests.tables import get_bundled_path, make_random_table


def fit_and_apply(_=None):
    X, y = make_random_table(0, 40_000)
    return gt.TreeClassifier(prune="none", n_jobs=3, max_depth=6).fit(X, y).apply(X).tolist()


def test_concurrent_fits_match_serial_fit():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit_and_apply, range(4))) == [fit_and_apply()] * 4


@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe on Linux only")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_child_fits_after_parent_used_threads():
    X, y = make_random_table(0, 40_000)
    X, y = X.to_dict(as_series=False), y.to_list()  # Polars itself does not survive a fork
    model = gt.TreeClassifier(prune="none", n_jobs=3, max_depth=6)
    expected, context = model.fit(X, y).to_text(), multiprocessing.get_context("fork")
    children = [
        context.Process(target=lambda: os._exit(model.fit(X, y).to_text() != expected))
        for _ in range(2)
    ]
    for child in children:
        child.start()
    for child in children:
        child.join(120)
        child.kill()
    assert [child.exitcode for child in children] == [0, 0]


@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe on Linux only")
def test_forked_child_raises_if_parent_used_polars():
    code = f"""
import multiprocessing, polars, gaintree as gt
def read():
    try:
        return len(gt.read_table({str(get_bundled_path("iris"))!r}))
    except gt.GaintreeError as error:
        return "spawn" in str(error)
for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply_async(read).get(60), read())
"""
    assert run_python(code).split() == ["150", "150", "True", "150"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork server")
def test_read_table_works_in_forkserver_worker_after_module_level_call(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"""
import multiprocessing, gaintree as gt
def count_rows():
    return len(gt.read_table({str(get_bundled_path("iris"))!r}))
count_rows()
if __name__ == "__main__":
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        print(pool.apply_async(count_rows).get(120))
""")
    assert subprocess.check_output([sys.executable, script], text=True) == "150\n"


def test_sigint_stops_fit_and_leaves_estimator_usable(monkeypatch):
    X, y = make_random_table(0, 40_000)
    model, grow, once = (
        gt.TreeClassifier(prune="none", n_jobs=2),
        SortedSplitter.grow_subtree,
        threading.Lock(),
    )

    def interrupt_and_grow(*arguments):
        if once.acquire(blocking=False):
            signal.raise_signal(signal.SIGINT)
        return grow(*arguments)

    monkeypatch.setattr(SortedSplitter, "grow_subtree", interrupt_and_grow)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert not hasattr(model, "tree_")
    assert model.fit(X, y).score(X, y) == 1


def test_map_in_threads_propagates_error():
    with pytest.raises(ZeroDivisionError):
        map_in_threads(lambda n: 1 / n, range(-50, 50), 4)


def test_get_thread_count_respects_joblib_limit(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert (get_thread_count(-1), get_thread_count(None), get_thread_count(3)) == (1, 1, 3)


def test_package_import_loads_no_heavy_dependency():
    assert (
        run_python(
            "import sys, gaintree; print({'numpy', 'numba', 'sklearn', 'polars'} & {*sys.modules})"
        )
        == "set()"
    )
