"""Running a search under a time limit, so that Ctrl-C and the progress bar work meanwhile."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

import numpy as np

from gaintree.learners.optimal._kernels.state import INFINITE_COST, SearchContext
from gaintree.learners.optimal.costs import make_context
from gaintree.learners.optimal.search import SubtreeSearch
from gaintree.splitting.presort import presort
from gaintree.table import make_table

POLL_INTERVAL = 0.1  # seconds


def run_with_deadline[Result](
    deadline: float,
    context: SearchContext,
    work: Callable[[], Result],
    on_poll: Callable[[], None] = lambda: None,
) -> Result:
    """Return the result of `work`, whose kernels are halted when `time.monotonic` passes
    `deadline`.

    One kernel call can take minutes, and cannot be interrupted by a signal. So `work` runs in a
    worker thread, and the caller only polls.
    """
    with ThreadPoolExecutor(1) as pool:
        try:
            context.halt[0] = time.monotonic() >= deadline
            future = pool.submit(work)
            while wait([future], min(POLL_INTERVAL, deadline - time.monotonic())).not_done:
                if time.monotonic() >= deadline:
                    break
                on_poll()
        finally:
            context.halt[0] = True
        return future.result()


@cache
def compile_kernels() -> None:
    """Solve a tiny table first, so that compiling is not timed and Ctrl-C can interrupt it."""
    table = make_table(np.arange(6.0)[:, None], np.arange(6) % 2)
    search = SubtreeSearch(make_context(table, 0, 0), presort(table, 1), INFINITE_COST)
    for depth, columns in search.iterate_depths(3):
        search.try_columns(depth, columns)
