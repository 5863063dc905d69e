"""Classify the location of a table, and remove the password from a URL."""

import re
from collections.abc import Iterable
from pathlib import Path

_URL_PASSWORD = re.compile(r"(\b[a-z][\w+.-]+:/+[^:/@\s]*):.*@", re.IGNORECASE)
_PASSWORD_PARAMETER = re.compile(r"(?<=[?&])(?:ssl)?password=[^&]*&?", re.IGNORECASE)


def is_url(location: str) -> bool:
    return bool(re.match(r"[a-zA-Z][\w+.-]+://", location))


def is_dataset(location: str) -> bool:
    """Return whether `location` is a directory, or a glob pattern that is not a file's name."""
    if not location or location == "-" or is_url(location):
        return False
    path = Path(location).expanduser()
    return path.is_dir() or (bool(re.search(r"[*?\[]", location)) and not path.exists())


def list_dataset_files(location: str) -> list[Path]:
    """List the files of a directory or glob pattern, with the numbers in their names ascending.

    Names that start with "." or "_", such as Spark's `_SUCCESS`, are metadata and are skipped.
    """
    path = Path(location).expanduser()
    relative_pattern = str(path.relative_to(path.anchor))
    matches = [path] if path.is_dir() else Path(path.anchor).glob(relative_pattern)
    files = set()
    for match in matches:
        if match != path and _is_metadata_name(match.name):
            continue
        if match.is_file():
            files.add(match)
        for directory, subdirectories, names in match.walk(follow_symlinks=True):
            subdirectories[:] = [name for name in subdirectories if not _is_metadata_name(name)]
            files.update(directory / name for name in names if not _is_metadata_name(name))
    return sorted(files, key=_make_natural_sort_key)


def _is_metadata_name(name: str) -> bool:
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def _make_natural_sort_key(path: Path) -> tuple[str, Path]:
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), str(path)), path


def remove_password(text: str) -> str:
    """Remove the password of a URL, even one that is not percent-encoded."""
    without_parameter = _PASSWORD_PARAMETER.sub("", text)
    if without_parameter != text:
        without_parameter = without_parameter.rstrip("?&")
    return _URL_PASSWORD.sub(r"\1@", without_parameter)


def format_location(location: str) -> str:
    """Return the location for a message. A URL's parameters may be secrets, and are omitted."""
    if is_url(location):
        return re.split("[?&]", remove_password(location.partition("password=")[0]))[0]
    return "stdin" if location == "-" else location


def redact_urls(message: str, arguments: Iterable[str]) -> str:
    """Apply `format_location` to each URL among `arguments` that `message` quotes."""
    for url in filter(is_url, arguments):
        for spelling in (url, str(Path(url))):  # as a path, it has one slash less
            message = message.replace(spelling, format_location(url))
    return message
