"""Running the command inside the test's own process."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest import mock

import pytest

from gaintree.cli import main


@dataclass
class CommandResult:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


class Stream(io.TextIOWrapper):
    def __init__(self, content=b"", terminal=False):
        super().__init__(io.BytesIO(content), encoding="utf-8", write_through=True)
        self.terminal = terminal

    def isatty(self):
        return self.terminal


def run(*arguments, stdin=b"", terminal=False):
    """Run `gaintree ARGUMENTS`, and return its exit code and output. `terminal` fakes a TTY."""
    out, err = Stream(terminal=terminal), Stream()
    with (
        mock.patch.object(sys, "stdin", Stream(stdin)),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as stop,
    ):
        main([str(argument) for argument in arguments])
    return CommandResult(
        stop.value.code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode()
    )
