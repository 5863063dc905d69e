"""Atomic file writes."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_atomically(path: str | os.PathLike[str], *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block ends without error.

    With `durable=False` there is no `fsync`, so a power failure may damage the file.
    """
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # a pipe or a device is written to, never replaced
        return
    target_path = Path(path).resolve()
    temporary_path = target_path.with_name(f".{uuid.uuid4().hex[:12]}{target_path.suffix}")
    try:
        temporary_path.touch()
        if target_path.exists():
            shutil.copymode(target_path, temporary_path)
        yield temporary_path
        if durable:
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
        temporary_path.replace(target_path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary_path)):
            error.filename = os.fspath(path)  # report the caller's path
        raise
    finally:
        temporary_path.unlink(missing_ok=True)
