"""The errors and the warning that gaintree raises. A message names the cause and the way out."""

import difflib
import importlib
import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import takewhile
from types import ModuleType

_warning_label: ContextVar[str] = ContextVar("warning_label", default="")


class GaintreeError(ValueError):
    """Something the caller can mend. The command prints it without a traceback."""


class DataError(GaintreeError):
    """A table, file, target or weight that cannot be used as it is."""


class CellTypeError(DataError, TypeError):
    """A value of a type that no column can hold."""


class SettingError(GaintreeError):
    """A parameter or option outside what it allows."""


class ModelFileError(GaintreeError):
    """A model file that is damaged, or from a newer release."""


class ExportError(GaintreeError):
    """An export that could not agree with `predict` on every row."""


class MissingExtraError(GaintreeError, ImportError):
    """An optional dependency that is not installed."""


class GaintreeWarning(UserWarning):
    """Something that works, but is probably not what the caller wants."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error about `name`, or nothing when no known name is close."""
    by_lower_case = {option.lower(): option for option in known}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which comes with gaintree's {extra!r} extra. "
            f'Run: pip install "gaintree[{extra}]"'
        ) from error


def warn_user(message: str) -> None:
    """Give a `GaintreeWarning` that points at the line which called gaintree."""
    frames = traceback.walk_stack(sys._getframe())
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    n_ours = len(list(takewhile(lambda module: module.startswith("gaintree."), modules)))
    if label := _warning_label.get():
        message = f"{message} (In {label}.)"  # a suffix, because filters match a message's start
    warnings.warn(message, GaintreeWarning, stacklevel=n_ours + 1)


@contextmanager
def label_warnings(label: str) -> Iterator[None]:
    """Append `label`, such as a file's name, to each `warn_user` message within the block."""
    with _warning_label.set(label):
        yield


def iter_with_warning_label[Item](items: Iterator[Item], label: str) -> Iterator[Item]:
    """Apply `label_warnings` while each item is produced, but not while it is consumed."""
    while True:
        with label_warnings(label):
            try:
                item = next(items)
            except StopIteration:
                return
        yield item
