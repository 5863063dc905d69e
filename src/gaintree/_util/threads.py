"""Run kernels in parallel. They release the GIL, so threads use every core."""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from typing import Any

_thread_state = threading.local()


def get_thread_count(n_jobs: int | None) -> int:
    """Return the number of threads for `n_jobs`: -1 is every available core, -2 all but one."""
    if n_jobs is None or n_jobs > 0:
        return n_jobs or 1
    n_cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    thread_limit = os.environ.get("NUMBA_NUM_THREADS", "")  # joblib sets it in its workers
    if thread_limit.isdigit():
        n_cores = min(n_cores, int(thread_limit))
    return max(n_cores + 1 + n_jobs, 1)


def map_in_threads[Task, Result](
    function: Callable[[Task], Result], tasks: Iterable[Task], n_threads: int
) -> list[Result]:
    """Return `function(task)` for each task, in order. No task starts after Ctrl-C or an error."""
    pending = list(enumerate(tasks))
    if n_threads == 1 or len(pending) < 2:
        return [function(task) for _, task in pending]
    results: dict[int, Result] = {}
    queue = iter(pending)  # shared by the threads; clearing the list ends it for all

    def run_pending() -> None:
        try:
            for index, task in queue:
                results[index] = function(task)
        finally:
            pending.clear()

    futures, cancelled = [], threading.Event()
    try:
        for _ in range(min(n_threads, len(pending)) - 1):
            futures.append(_submit_task(run_pending, cancelled))
        run_pending()
        started = [future for future in futures if not future.cancel()]
        _wait_interruptibly(started)
    except BaseException:
        pending.clear()
        cancelled.set()
        wait([future for future in futures if not future.cancel()])
        raise
    for future in started:
        future.result()
    return [results[index] for index in range(len(results))]


def run_task_queue[Task](
    function: Callable[[Task], list[Task]], initial_tasks: list[Task], n_threads: int
) -> None:
    """Run `function` on `initial_tasks` and on every task that it returns, newest first."""
    pending = list(initial_tasks)
    condition = threading.Condition()
    n_unfinished, failed = len(initial_tasks), False

    def run_pending(_thread: int) -> None:
        nonlocal n_unfinished, failed
        try:
            while n_unfinished and not failed:
                with condition:
                    if not pending:
                        condition.wait(0.1 if n_unfinished else 0)  # a timeout allows Ctrl-C
                        continue
                    task = pending.pop()
                raise_if_cancelled()
                new_tasks = function(task)
                with condition:
                    pending.extend(new_tasks)
                    n_unfinished += len(new_tasks) - 1
                    condition.notify_all()
        except BaseException:
            failed = True
            raise

    map_in_threads(run_pending, range(n_threads), n_threads)


def run_in_worker_thread[Result](function: Callable[[], Result]) -> Result:
    """Run `function` in a worker thread, so that Ctrl-C interrupts only the caller."""
    cancelled = threading.Event()
    try:
        future = _submit_task(function, cancelled)
        _wait_interruptibly([future])
        return future.result()
    finally:
        cancelled.set()


def raise_if_cancelled() -> None:
    """Raise `KeyboardInterrupt` in a worker thread whose task was cancelled."""
    if hasattr(_thread_state, "cancelled") and _thread_state.cancelled.is_set():
        raise KeyboardInterrupt


def split_range(count: int, n_slices: int) -> list[slice]:
    """Split `range(count)` into at most `n_slices` slices of nearly equal length."""
    n_slices = max(min(n_slices, count), 1)
    return [slice(*ends) for ends in pairwise(count * i // n_slices for i in range(n_slices + 1))]


def _submit_task[Result](
    function: Callable[[], Result], cancelled: threading.Event
) -> Future[Result]:
    def run_task() -> Result:
        _thread_state.cancelled = cancelled
        return function()

    return _get_pool(os.getpid()).submit(run_task)


def _wait_interruptibly(futures: list[Future[Any]]) -> None:
    """Wait with a timeout: an untimed wait ignores Ctrl-C under Polars' signal handler."""
    while wait(futures, timeout=0.1).not_done:
        pass


@cache
def _get_pool(process_id: int) -> ThreadPoolExecutor:
    """Return this process's thread pool. A forked child inherits no threads, so needs its own."""
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix=f"gaintree-{process_id}")
