"""The disk cache of compiled kernels, which replaces Numba's file format in Numba's directories.

Numba's cache misses an edit to a kernel that is called from another file, concurrent processes can
corrupt its shared index, and a damaged file crashes every later run. Here each compiled signature
is one checksummed file, named by a hash of its dependencies. A missing or damaged file, or a failed
write, causes recompilation. Every other error propagates.

No path enters the hash, so the files are relocatable. The package contains a read-only set of them
for a portable instruction set, which is searched after the writable cache.
"""

import hashlib
import pickle
import platform
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib import machinery, resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from gaintree._jit import portable
from gaintree._jit.linking import Callee
from gaintree._util.atomic import write_atomically

# A regular expression, because parsing the sources would add to the start-up time of every process.
_IMPORT = re.compile(
    r"^(?:lazy )?(?:from|import) (gaintree\.(?!_util)[\w.]+)(?: import (\([^)]*\)|.*))?",
    re.MULTILINE,
)

# The files that this process has loaded or written. The build copies them into the package.
used_files: set[Traversable] = set()


class KernelCache:
    """The cache of one kernel, with one file per signature and processor."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._fingerprint = (
            function.__qualname__,
            _hash_module_sources(function.__module__),
            machinery.EXTENSION_SUFFIXES[0],  # names Python's ABI and the operating system
            platform.machine(),
            numba.__version__,
            llvmlite.__version__,
            bool(numba.config.BOUNDSCHECK),
        )
        self.cache_path = _find_writable_directory(function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        for path in self._list_candidate_paths(signature, context.codegen()):
            entry = _read_entry(path)
            # The file name hashes `str(signature)`, which distinct types can share.
            if entry is None or entry[0] != signature:
                continue
            _, callees, code = entry
            # `context.refresh()` would also import Numba's typing rules, and SciPy through them.
            rtsys.initialize(context)
            for callee in callees:
                callee.load_symbol()
            result = compiler.CompileResult._rebuild(context, *code)
            self._register_file(path, signature, result)
            return result
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if self.cache_path is None or result.library.has_dynamic_globals:
            return
        code = result._replace(type_annotation="")._reduce()  # the annotation is only for debugging
        content = serialize.dumps((signature, result.library.callees, code))
        path = Path(self.cache_path) / self._get_name(signature, _get_processor(result.codegen))
        with suppress(OSError):  # such as a full disk
            path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(path, durable=False) as temporary_path:
                temporary_path.write_bytes(f"{_hash_bytes(content)}\n".encode() + content)
            self._register_file(path, signature, result)

    def _list_candidate_paths(self, signature: Any, codegen: Any) -> Iterator[Traversable]:
        processor = _get_processor(codegen)
        if self.cache_path is not None:
            yield Path(self.cache_path) / self._get_name(signature, processor)
        # A target that the user set is never replaced by another.
        if numba.config.CPU_NAME is None and numba.config.CPU_FEATURES is None:
            processor = portable.get_portable_processor()
        yield portable.get_precompiled_directory() / self._get_name(signature, processor)

    def _get_name(self, signature: Any, processor: portable.Processor) -> str:
        digest = _hash_bytes(str((self._fingerprint, signature, processor)).encode())
        return f"{self._function.__name__}-{digest}.nbc"

    def _register_file(self, path: Traversable, signature: Any, result: Any) -> None:
        """Let other kernels link to this machine code, now that later processes can load it."""
        names = self._function.__module__, self._function.__name__
        result.library.as_callee = Callee(*names, signature, result.fndesc.mangled_name)
        used_files.add(path)


def _find_writable_directory(function: Callable[..., Any]) -> str | None:
    """Return the first of Numba's cache directories for `function` that is writable, if any."""
    try:
        return str(caching.CompileResultCacheImpl(function).locator.get_cache_path())
    except RuntimeError as error:
        if "no locator available" not in str(error):
            raise
        return None


def _get_processor(codegen: Any) -> portable.Processor:
    _, name, features = codegen.magic_tuple()
    return portable.Processor(name, features)


def _read_entry(path: Traversable) -> Any:
    """Return the unpickled content of a cache file, or None if it is missing, damaged or stale."""
    try:
        checksum, _, content = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    if checksum.decode("latin-1") != _hash_bytes(content):
        return None
    try:
        return pickle.loads(content)
    except ImportError, AttributeError:  # the class of an argument has moved to another module
        return None


@cache
def _hash_module_sources(module: str) -> str:
    """Hash the source of `module` and of the gaintree modules that it imports, transitively."""
    modules = [module]
    for importer in modules:  # breadth-first search: the list is also the queue
        modules += [name for name in _find_imports(importer) if name not in modules]
    return _hash_bytes(b"".join(map(_read_source, modules)))


@cache
def _find_imports(module: str) -> list[str]:
    return list(dict.fromkeys(_parse_imports(_read_source(module).decode())))


def _parse_imports(source: str) -> Iterator[str]:
    """Yield the gaintree modules that `source` imports at module level, eagerly or lazily."""
    for module, imported_names in _IMPORT.findall(source):
        yield module
        if _locate_module(module).is_dir():
            candidates = (f"{module}.{name}" for name in re.findall(r"\w+", imported_names))
            yield from (name for name in candidates if _locate_source(name).is_file())


@cache
def _read_source(module: str) -> bytes:
    return _locate_source(module).read_bytes()


def _locate_module(module: str, suffix: str = "") -> Traversable:
    """Return the path of `module` within the package, which may be in a zip file."""
    return resources.files("gaintree") / ("/".join(module.split(".")[1:]) + suffix)


def _locate_source(module: str) -> Traversable:
    directory = _locate_module(module)
    return directory / "__init__.py" if directory.is_dir() else _locate_module(module, ".py")


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]
