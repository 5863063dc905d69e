"""The command as a process: when it is stopped, and when its output cannot be written."""

import io
import os
import signal
import subprocess
import sys
import time

import pytest

from gaintree import __version__
from gaintree.cli import main

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and limits")

COMMAND = [sys.executable, "-m", "gaintree"]


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_main_removes_partial_file_on_signal(name, credit_model, tmp_path):
    number, command = getattr(signal, name), [*COMMAND, "predict", credit_model, "-"]
    with subprocess.Popen(
        [*command, "-o", tmp_path / "out.parquet"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        while len(list(tmp_path.iterdir())) < 2:  # the scratch file, and the folder of batches
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(number)
        assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 128 + number)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("module", ["difflib", "gaintree.errors", "typer"])
def test_main_exits_silently_on_interrupted_import(module):
    code = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda *e: e[0] == "import" and e[1][0] == "{module}" and signal.raise_signal(2))
from gaintree.__main__ import main
main()
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert (result.returncode, result.stderr) == (130, b"")


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_main_fails_on_partial_write(unbuffered, credit_model, tmp_path):
    import resource

    with (tmp_path / "out").open("wb") as out:
        result = subprocess.run(
            [*COMMAND, "export", credit_model, "--format", "python"],
            stdout=out,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300)),
        )
    assert (result.returncode, result.stderr) == (1, b"Error: [Errno 27] File too large\n")


def test_main_keeps_raw_stream_of_unbuffered_stdout(monkeypatch):
    """A Windows console must be written through its own raw stream, not its file descriptor."""
    chunks = []

    class Console(io.RawIOBase):
        def writable(self):
            return True

        def write(self, data):
            chunks.append(bytes(data))
            return len(data)

    original_stdout = io.TextIOWrapper(Console())
    monkeypatch.setattr(sys, "stdout", original_stdout)
    with pytest.raises(SystemExit):
        main(["--version"])
    sys.stdout.flush()
    assert __version__.encode() in b"".join(chunks)
