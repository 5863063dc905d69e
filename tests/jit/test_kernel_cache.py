"""The disk cache of kernels, and the parts of Numba's private interface that it uses."""

import errno
import shutil
import sys
import zipfile
from pathlib import Path

import numba
import pytest
from numba.core import caching

import gaintree as gt
from gaintree._jit import cache, portable
from gaintree._jit.interrupts import _NoticeListener
from tests.jit.utils import make_kernel, run_python


def is_cache_hit(number=21):
    double = make_kernel()
    assert double(number) == 2 * number
    return bool(double.stats.cache_hits)


def test_cache_stores_one_file_per_signature(empty_cache):
    assert [is_cache_hit(number) for number in (1, 1.5, 2, 2.5)] == [False, False, True, True]
    assert len(list(empty_cache.glob("*/*"))) == 2


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-1], lambda data: data[:900] + bytes(600) + data[1500:]],
    ids=["emptied", "cut short", "zeroed inside"],
)
def test_damaged_cache_file_is_replaced(empty_cache, damage):
    is_cache_hit()
    [file] = empty_cache.glob("*/*")
    file.write_bytes(damage(file.read_bytes()))
    assert [is_cache_hit(), is_cache_hit()] == [False, True]


def test_bounds_checks_do_not_reuse_unchecked_code(empty_cache, monkeypatch):
    is_cache_hit()
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", not numba.config.BOUNDSCHECK)
    assert not is_cache_hit()


def test_full_disk_only_disables_cache(empty_cache, monkeypatch):
    def raise_os_error(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    double = make_kernel()
    monkeypatch.setattr(Path, "write_bytes", raise_os_error)
    assert double(21) == 42
    assert not list(empty_cache.glob("*/*"))


def test_unwritable_cache_directory_warns(monkeypatch):
    def raise_os_error(*_):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", raise_os_error)
    monkeypatch.setattr(_NoticeListener, "is_printed", False)
    with pytest.warns(gt.GaintreeWarning, match="NUMBA_CACHE_DIR"):
        assert not is_cache_hit()


@pytest.mark.parametrize("keyword", ["", "lazy "], ids=["eager", "lazy"])
def test_cache_is_invalidated_when_callee_changes(keyword, tmp_path, monkeypatch):
    if keyword and sys.version_info < (3, 15):
        pytest.skip("lazy imports need Python 3.15")
    ignored = shutil.ignore_patterns("__pycache__")
    kernels = shutil.copytree(Path(gt.__file__).parent, tmp_path / "gaintree", ignore=ignored)
    kernels /= "splitting"
    header = "from gaintree._jit.decorators import inlined, kernel\n"
    caller = "from gaintree.splitting.step import step\n@kernel\ndef caller(): return step()\n"
    (kernels / "caller.py").write_text(header + keyword + caller)
    (kernels / "step.py").write_text(f"{header}step = inlined(lambda: 1)\n")
    monkeypatch.chdir(tmp_path)
    call = "from gaintree.splitting.caller import caller as c\n"
    call += "print(c(), len(c.compiled.stats.cache_hits))"
    assert [run_python(call), run_python(call)] == ["1 0", "1 1"]
    (kernels / "step.py").write_text(f"{header}step = inlined(lambda: 22)\n")
    assert run_python(call) == "22 0"


def test_cached_caller_links_to_recompiled_callee(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("NUMBA_CPU_NAME", portable.get_host_processor().name)  # not precompiled
    call = """
import numpy as np
from gaintree.splitting import radix
entries = np.array([5, 1, 3, 2], np.uint64)
radix.sort_columns(entries[None], 0)
print(*entries, *(len(k.compiled.stats.cache_hits) for k in (radix.radix_sort, radix._sort_bits)))
"""
    assert [run_python(call), run_python(call)] == ["1 2 3 5 0 0", "1 2 3 5 1 1"]
    # Compiled again after another function, the callee has a symbol that its caller does not know.
    [callee] = tmp_path.glob("*/_sort_bits-*")
    callee.unlink()
    earlier = "import numba; [numba.njit(lambda: 1)() for _ in range(3)]"
    assert [run_python(earlier + call), run_python(call)] == ["1 2 3 5 1 0", "1 2 3 5 1 1"]


def test_cache_key_covers_every_import_form():
    source = (
        "lazy from gaintree._jit.native import Native\n"
        "import gaintree._jit.linking\n"
        "from gaintree._jit import (\n    cache,\n    not_a_module,\n)\n"
    )
    expected = {f"gaintree._jit{name}" for name in (".native", ".linking", "", ".cache")}
    assert set(cache._parse_imports(source)) == expected


@pytest.fixture
def precompiled_file(empty_cache, tmp_path, monkeypatch):
    """The file of `make_kernel()`, moved from the writable cache to the precompiled directory."""
    is_cache_hit()
    [file] = empty_cache.glob("*/*")
    host = portable.get_host_processor()
    monkeypatch.setattr(portable, "get_portable_processor", lambda: host)
    monkeypatch.setattr(portable, "get_precompiled_directory", lambda: tmp_path)
    return file.move_into(tmp_path)


@pytest.mark.usefixtures("precompiled_file")
def test_precompiled_code_loads_without_writable_directory(monkeypatch):
    monkeypatch.setattr(cache, "_find_writable_directory", lambda function: None)
    assert is_cache_hit()


@pytest.mark.usefixtures("precompiled_file")
@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (numba, "__version__", "0.1"),
        (portable, "get_portable_processor", lambda: portable.Processor("older", "")),
    ],
    ids=["numba", "processor"],
)
def test_mismatched_precompiled_code_compiles_once(monkeypatch, capsys, owner, name, value):
    monkeypatch.setattr(owner, name, value)
    monkeypatch.setattr(_NoticeListener, "is_printed", False)
    assert [is_cache_hit(), is_cache_hit()] == [False, True]
    assert capsys.readouterr().err.count("compiling") == 1


def test_portable_processor_needs_every_feature(monkeypatch):
    features = portable._X86_64_V3_FEATURES
    for host_features, expected in [
        (features + ",+avx512f", "x86-64-v3"),
        (features.replace("+bmi2", "-bmi2"), "generic"),
    ]:
        host = portable.Processor("host", host_features)
        monkeypatch.setattr(portable, "get_host_processor", lambda host=host: host)
        assert portable.get_portable_processor().name == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("sys.modules['numba.core.compiler_lock'] = None", "compiler_lock"),
        ("del numba.core.codegen.CPUCodeLibrary._optimize_functions", "does not support Numba"),
    ],
)
def test_missing_numba_internal_raises(change, message):
    code = f"import sys, numba; {change}; import gaintree._jit.compiler"
    with pytest.raises(AssertionError, match=message):
        run_python(code)


def test_cache_works_from_zip_file(tmp_path, monkeypatch):
    package = Path(gt.__file__).parent
    with zipfile.ZipFile(tmp_path / "gaintree.zip", "w") as archive:
        for path in package.rglob("*.py"):
            archive.write(path, path.relative_to(package.parent))
        source = "from gaintree._jit.decorators import kernel\n@kernel\ndef one(): return 1\n"
        archive.writestr("gaintree/one.py", source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "gaintree.zip"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    call = "from gaintree.one import one; print(one(), len(one.compiled.stats.cache_hits))"
    assert [run_python(call), run_python(call)] == ["1 0", "1 1"]
