import pytest


@pytest.fixture
def save_file(tmp_path):
    """Return a function that writes text or bytes to a file and returns its path."""

    def save_content(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save_content


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("gaintree.io.source.BLOCK_CHARACTERS", 200)
