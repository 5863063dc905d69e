"""Listeners and guards for compilation: the first-run notice, Ctrl-C and forks."""

import gc
import os
import sys
import threading
import warnings
from typing import Any

from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from gaintree._util.threads import raise_if_cancelled, run_in_worker_thread
from gaintree.errors import GaintreeWarning

_COMPILATION_NOTICE = (
    "gaintree: compiling, because no precompiled code matches this job, processor and Numba "
    "release. This takes a while, and later runs reuse the result."
)


def guard_compilation(dispatcher: Any) -> None:
    """Move the compilation of `dispatcher` off the main thread, where signals are raised.

    A `KeyboardInterrupt` inside the compiler is sometimes swallowed, or leaves a lock held that
    deadlocks the next fit.
    """
    compile_inline = dispatcher.compile

    def compile_safely(signature: Any) -> Any:
        is_main_thread = threading.current_thread() is threading.main_thread()
        if is_main_thread and not global_compiler_lock.is_locked():
            return run_in_worker_thread(lambda: compile_inline(signature))
        return compile_inline(signature)

    dispatcher.compile = compile_safely


def suppress_notice() -> None:
    """Do not report compilation in this process, where it is expected."""
    _NoticeListener.is_printed = True


class _CancellationListener(event.Listener):  # type: ignore[misc]
    """After Ctrl-C, stop the compiler between two passes, where that is safe."""

    def on_start(self, start_event: Any) -> None:
        raise_if_cancelled()

    def on_end(self, end_event: Any) -> None:
        """Do nothing: the start of the next pass checks for cancellation."""


class _NoticeListener(event.Listener):  # type: ignore[misc]
    """Report the first compilation, or warn if its result cannot be cached."""

    is_printed = False

    def on_start(self, start_event: Any) -> None:
        if self.is_printed or not _is_gaintree_kernel(start_event):
            return
        _NoticeListener.is_printed = True
        if start_event.data["dispatcher"].stats.cache_path is None:
            warnings.warn(
                "No cache directory is writable, so gaintree compiles again in every process. "
                "Set NUMBA_CACHE_DIR to a writable directory.",
                GaintreeWarning,
                stacklevel=1,
            )
        elif sys.stderr:
            print(_COMPILATION_NOTICE, file=sys.stderr, flush=True)

    def on_end(self, end_event: Any) -> None:
        """Do nothing."""


class _GarbageCollectionListener(event.Listener):  # type: ignore[misc]
    """Disable garbage collection during compilation, where it takes a seventh of the time."""

    pausing_event_data: Any = None

    def on_start(self, start_event: Any) -> None:
        if _is_gaintree_kernel(start_event) and gc.isenabled():
            self.pausing_event_data = start_event.data
            gc.disable()

    def on_end(self, end_event: Any) -> None:
        if end_event.data is self.pausing_event_data:
            self.pausing_event_data = None
            gc.enable()


def _is_gaintree_kernel(compile_event: Any) -> bool:
    module: str = getattr(compile_event.data.get("dispatcher"), "__module__", "")
    return module.startswith("gaintree.")


event.register("numba:compile", _GarbageCollectionListener())
event.register("numba:run_pass", _CancellationListener())
event.register("numba:compile", _NoticeListener())

if sys.platform != "win32":
    # A child forked while another thread compiles would deadlock on that thread's lock.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
