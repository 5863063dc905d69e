"""`gaintree edit` as a user runs it, for the tests, the benchmark and the README's image."""

import signal
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def serve_editor(*arguments):
    """The address of an editor, which Ctrl-C stops at the end."""
    command = [sys.executable, "-m", "gaintree", "edit", *map(str, arguments), "--no-browser"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell may ignore it
    ) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            yield address
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=60) == 128 + signal.SIGINT
        finally:
            process.kill()
