"""Raise instead of deadlocking when Polars is called in a process forked after its threads started.

The package imports this module first, so that it observes every later fork. Its own imports are
deferred, because the command cannot catch Ctrl-C until the package is loaded.
"""

import os
import sys

_POLARS_THREADS = ("polars-0", "async-executor", "tokio-")
_running_before_fork = False
_threads_lost = False


def is_polars_usable() -> bool:
    return not _threads_lost


def check_polars_usable() -> None:
    if _threads_lost:
        from gaintree.errors import GaintreeError

        raise GaintreeError(
            "This call needs Polars, which would deadlock in a process forked after Polars was "
            'used. Start workers with multiprocessing.get_context("spawn"), or with joblib.'
        )
    _disable_main_preload()


def _disable_main_preload() -> None:
    """Make `forkserver` workers import `__main__` themselves, as `spawn` workers do.

    By default the server imports it. A script that reads a table at module level would then start
    Polars' threads in the process from which every worker is forked.
    """
    if sys.platform != "win32":
        from multiprocessing import forkserver

        modules = vars(forkserver)["_forkserver"]._preload_modules  # there is no public getter
        forkserver.set_forkserver_preload(
            [comm_path for comm_path in modules if comm_path != "__main__"]
        )


def _detect_polars_threads() -> None:
    global _running_before_fork
    if "polars" not in sys.modules:
        return
    from contextlib import suppress
    from pathlib import Path

    _running_before_fork = sys.platform != "linux"  # elsewhere, threads cannot be listed
    for comm_path in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # the thread has just ended
            _running_before_fork |= comm_path.read_text().startswith(_POLARS_THREADS)


def _mark_threads_lost() -> None:
    global _threads_lost
    _threads_lost |= _running_before_fork


if sys.platform != "win32":
    os.register_at_fork(before=_detect_polars_threads, after_in_child=_mark_threads_lost)
