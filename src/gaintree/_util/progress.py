"""A progress bar that appears only after a delay."""

import sys
import threading
import time
from typing import TYPE_CHECKING, ClassVar, Self

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

DELAY_SECONDS = 1.0


class Progress:
    """Use as a context and call `advance`, from any thread. Only the outermost one is drawn.

    The bar goes to stderr when that is a terminal. `verbose` draws it at once, and anywhere.
    """

    _terminal_lock: ClassVar = threading.Lock()

    def __init__(self, label: str, total: float, *, verbose: bool | int = False) -> None:
        self.label = label
        self.total = total
        self.completed = 0.0
        self._verbose = bool(verbose)
        self._display_time = time.monotonic() + (0 if verbose else DELAY_SECONDS)
        self._bar: Bar | None = None
        self._update_lock = threading.Lock()

    def __enter__(self) -> Self:
        is_enabled = self._verbose or (sys.stderr is not None and sys.stderr.isatty())
        self._visible = is_enabled and self._terminal_lock.acquire(blocking=False)
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar:
            self._bar.stop()
        if self._visible:
            self._terminal_lock.release()

    def advance(self, increment: float = 1, label: str | None = None) -> None:
        with self._update_lock:
            self.completed += increment
            self.label = label or self.label
            if self._visible and time.monotonic() >= self._display_time:
                bar = self._bar = self._bar or self._start_bar()
                bar.update(bar.task_ids[0], completed=self.completed, description=self.label)

    def _start_bar(self) -> Bar:
        from rich.console import Console
        from rich.progress import Progress as Bar

        bar = Bar(console=Console(stderr=True), transient=not self._verbose, redirect_stdout=False)
        bar.add_task(self.label, total=self.total)
        bar.start()
        return bar
