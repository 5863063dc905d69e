import numba
import pytest


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """An empty cache directory for the kernels that the test defines."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
