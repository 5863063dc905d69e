"""The `gaintree` command: parse, call, print."""

import gc
import io
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TextIO

from gaintree._util.locations import redact_urls
from gaintree.errors import GaintreeError


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit. User errors print a message, not a traceback."""
    with _handle_exit_signals():
        _run_command(sys.argv[1:] if arguments is None else arguments)


def _run_command(arguments: Sequence[str]) -> None:
    gc.set_threshold(200_000)  # importing and compiling make many objects, all long-lived
    from gaintree.cli.app import make_app  # here, where Ctrl-C is handled
    from gaintree.cli.output import print_error, print_warning

    _prepare_stdout()
    stdout = sys.stdout  # Typer replaces it when the pipe is closed
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print_warning(str(message))
            make_app(arguments)(arguments, prog_name="gaintree")
    except GaintreeError as error:
        print_error(redact_urls(str(error), arguments))
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        print_error(redact_urls(message, arguments))
    except MemoryError:
        print_error("There is not enough memory for this. Try fewer rows or columns.")
    finally:
        _drop_unwritable_output(stdout)
    sys.exit(1)


@contextmanager
def _handle_exit_signals() -> Iterator[None]:
    """Handle SIGTERM and SIGHUP like Ctrl-C, so that partly written files are removed."""
    received_signals: list[int] = []

    def handle_signal(signal_number: int, frame: object) -> None:
        received_signals.append(signal_number)
        # A second SIGTERM or SIGHUP must not interrupt the clean-up.
        if signal_number == signal.SIGINT or len(received_signals) == 1:
            raise KeyboardInterrupt

    is_main_thread = threading.current_thread() is threading.main_thread()
    names = ("SIGINT", "SIGTERM", "SIGHUP") if is_main_thread else ()
    signal_numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    default_handlers = (signal.SIG_DFL, signal.default_int_handler)  # keep others, such as nohup's
    previous_handlers = {
        n: signal.signal(n, handle_signal)
        for n in signal_numbers
        if signal.getsignal(n) in default_handlers
    }
    try:
        yield
    except BaseException as error:  # an interrupted import can raise anything
        if not received_signals and not isinstance(error, KeyboardInterrupt):
            raise
        sys.exit(128 + (received_signals[0] if received_signals else signal.SIGINT))
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)


def _prepare_stdout() -> None:
    if not isinstance(sys.stdout, io.TextIOWrapper):
        return
    if isinstance(sys.stdout.buffer, io.RawIOBase):
        # With PYTHONUNBUFFERED, a raw write can be silently partial. A buffer completes it.
        # The raw stream is reused, because a Windows console needs its own class of stream.
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(sys.stdout.buffer))
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def _drop_unwritable_output(stdout: TextIO) -> None:
    """Close stdout if it cannot be flushed, or Python would retry at exit and print an error."""
    try:
        stdout.flush()
    except OSError:
        with suppress(OSError):
            stdout.close()
