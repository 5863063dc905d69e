"""Open a file or stdin: decompress it, detect its format and decode its text."""

import gzip
import io
import logging
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, cast

import chardet

from gaintree._util.forks import check_polars_usable
from gaintree._util.limits import FREE_UNPACKED_BYTES, MAX_EXPANSION, MAX_ROW_CHARACTERS
from gaintree._util.locations import format_location, is_dataset, is_url
from gaintree._util.text import make_printable
from gaintree.errors import DataError
from gaintree.io.options import ReadOptions, format_option
from gaintree.io.registry import DATASET, DEFAULT_FORMAT, READERS

type FilePath = str | os.PathLike[str]
# "fit" needs only typed columns, "score" all the raw cells, and "predict" one batch at a time.
type Purpose = Literal["fit", "score", "predict"]

HEAD_BYTES = 32 * 2**20  # inspected to detect the format and the encoding
SIGNATURE_BYTES = 4096  # enough to detect a binary format
BLOCK_CHARACTERS = 8 * 2**20

# Chosen by measurement. With cp1250, cp1257, cp950 or GB 18030, chardet misreads Western files.
DETECTED_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1252", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp874", "cp932", "cp949"),
)

logger = logging.getLogger("gaintree.io")


@dataclass(frozen=True)
class Source:
    """An open source of rows, and its format."""

    location: str
    format: str
    text: io.TextIOWrapper[io.BufferedReader]  # a binary format reads `text.buffer`
    path: Path | None  # set if a library can read the same bytes from there
    purpose: Purpose

    @property
    def label(self) -> str:
        return format_location(self.location)


@contextmanager
def open_source(path: FilePath, options: ReadOptions, purpose: Purpose) -> Iterator[Source]:
    """Open a file, dataset or URL, or stdin for "-". A `DataError` in the block gains its name."""
    check_polars_usable()
    location = os.fspath(path)
    try:
        if is_url(location) or is_dataset(location):
            format = _match_url_format(location) if is_url(location) else DATASET
            empty_text = io.TextIOWrapper(_make_peekable(io.BytesIO(), 1), "utf-8")
            yield Source(location, format, empty_text, None, purpose)
        else:
            with _open_file(location, options, purpose) as source:
                yield source
    except DataError as error:
        raise DataError(f"{format_location(location)}: {error}") from None


def _match_url_format(url: str) -> str:
    for format, reader in READERS.items():
        if reader.url_pattern and re.match(reader.url_pattern, url):
            return format
    raise DataError("The only supported URL is postgresql://. Download the table to a file.")


def detect_format(location: str) -> str:
    """Return the format of a URL, a dataset or an uncompressed file, without consuming a pipe."""
    if is_url(location):
        return _match_url_format(location)
    path = Path(location).expanduser()
    if not path.is_file():
        return DATASET if is_dataset(location) else DEFAULT_FORMAT
    with path.open("rb") as file:
        return _detect_format(path, file.read(SIGNATURE_BYTES))


def is_database(location: str | None) -> bool:
    reader = READERS.get(detect_format(location)) if location else None
    return reader is not None and "table" in reader.options


@contextmanager
def _open_file(location: str, options: ReadOptions, purpose: Purpose) -> Iterator[Source]:
    is_stdin = location == "-"
    label = format_location(location)
    if options.format and READERS[options.format].url_pattern:
        raise DataError(
            f"The {options.format} format needs a URL, such as {options.format}://HOST/DATABASE."
        )
    try:
        with ExitStack() as stack:
            path = Path(location).expanduser()
            raw_stream = sys.stdin.buffer if is_stdin else stack.enter_context(path.open("rb"))
            is_plain_file = not is_stdin and path.is_file()
            is_binary = (
                is_plain_file and READERS[options.format or detect_format(location)].is_binary
            )
            stream = _make_peekable(raw_stream, SIGNATURE_BYTES if is_binary else HEAD_BYTES)
            stack.callback(stream.detach)  # or it would close stdin
            head = stream.peek()
            if head.startswith(b"\x1f\x8b"):
                is_plain_file = False
                compressed_stream = stream if stream.seekable() else io.BytesIO(stream.read())
                stream = _make_peekable(_LimitedGzip(fileobj=compressed_stream), HEAD_BYTES)
                head = stream.peek()
            format = options.format or _detect_format(path, head)
            encoding = "latin-1" if READERS[format].is_binary else options.encoding
            text = io.TextIOWrapper(stream, encoding or _detect_encoding(head, label))
            stack.callback(text.detach)
            del head  # which is large, and would live as long as the file is open
            yield Source(location, format, text, path if is_plain_file else None, purpose)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"the gzip file is damaged or cut short ({error}).") from None


def check_expansion(compressed_size: int, uncompressed_size: int) -> None:
    if uncompressed_size > max(FREE_UNPACKED_BYTES, MAX_EXPANSION * compressed_size):
        raise DataError(
            f"The file unpacks to more than {MAX_EXPANSION} times its size, which is the limit. "
            "If it really is a table, give it as plain CSV."
        )


def _detect_format(path: Path, head: bytes) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    for format, reader in READERS.items():
        if reader.signature and re.match(reader.signature, head):
            return format
    return next((name for name in READERS if suffix in READERS[name].suffixes), DEFAULT_FORMAT)


def _make_peekable(source: Any, n_bytes: int) -> io.BufferedReader:
    """Buffer `n_bytes`, so that the start of a pipe can be inspected without consuming it."""
    return io.BufferedReader(source, n_bytes)


class _LimitedGzip(gzip.GzipFile):
    def readinto(self, buffer: Any) -> int:
        n_bytes = super().readinto(buffer)
        check_expansion(cast(io.IOBase, self.fileobj).tell(), self.tell())
        return n_bytes


def _detect_encoding(head: bytes, label: str) -> str:
    if head.isascii() and b"\0" not in head:  # nothing to detect, and the rest may be UTF-8
        return "utf-8"
    encoding = chardet.detect(
        head, include_encodings=DETECTED_ENCODINGS, max_bytes=HEAD_BYTES, compat_names=False
    )["encoding"]
    if encoding is None:
        raise DataError(
            f"This is a binary file, not a table. The supported formats are {', '.join(READERS)}, "
            f"which may be gzipped. If it is text, pass {format_option('encoding')}."
        )
    if not encoding.startswith("utf-8"):
        # Unless logging is configured, this prints to stderr, for the command and Python alike.
        hint = f"If that is wrong, pass {format_option('encoding')}."
        logger.warning("Decoded %s as %s. %s", make_printable(label), encoding, hint)
    return encoding


def iter_text_blocks(text: io.TextIOWrapper) -> Iterator[str]:
    """Yield blocks of complete lines. Each block ends in a line feed."""
    try:
        block = text.read(BLOCK_CHARACTERS).removeprefix("\ufeff")
        while block:
            rest = text.readline(MAX_ROW_CHARACTERS)
            if len(rest) == MAX_ROW_CHARACTERS:
                raise make_long_row_error()
            block += rest
            yield block if block.endswith("\n") else block + "\n"
            block = text.read(BLOCK_CHARACTERS)
    except UnicodeError as error:
        raise DataError(
            f"The file is not {text.encoding} text ({getattr(error, 'reason', error)}). Name its "
            f"encoding with {format_option('encoding')}, such as utf-8, utf-16 or cp1252."
        ) from None


def iter_numbered_lines(text: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
    """Yield the line number and stripped text of each non-blank line."""
    lines = (line.strip() for block in iter_text_blocks(text) for line in io.StringIO(block))
    return ((number, line) for number, line in enumerate(lines, 1) if line)


def make_long_row_error() -> DataError:
    return DataError(
        f"A row is too long: the limit is {MAX_ROW_CHARACTERS:,} characters. Check that the file "
        "is a table with one row on each line."
    )
