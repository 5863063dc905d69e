import numpy as np
import polars as pl
import pytest

from tests.cli.running import run


@pytest.fixture(scope="session")
def credit():
    """An ID column, 12% defaults, and a risk that depends on `late` and `home`."""
    rng, n_rows = np.random.default_rng(0), 500
    late, home = rng.poisson(0.7, n_rows), rng.choice(["own", "rent", "other"], n_rows)
    risk = np.where((late >= 2) & (home != "own"), 0.9, 0.03)
    return pl.DataFrame(
        {
            "customer": [f"C{row:04}" for row in range(n_rows)],
            "income": rng.lognormal(8, 0.4, n_rows).round(2),
            "late": late,
            "home": home,
            "status": np.where(rng.random(n_rows) < risk, "bad", "good"),
        }
    )


@pytest.fixture(scope="session")
def credit_file(credit, tmp_path_factory):
    path = tmp_path_factory.mktemp("credit") / "credit.csv"
    credit.write_csv(path)
    return path


@pytest.fixture(scope="session")
def credit_model(credit_file):
    path = credit_file.with_name("model.json")
    result = run("fit", credit_file, "-t", "status", "--cv", 0, "-o", path)
    assert result.code == 0, result.err
    return path


@pytest.fixture
def saved(tmp_path):
    """Write a frame, or a dict of columns, as a CSV file."""

    def save(columns, name="data.csv"):
        pl.DataFrame(columns).write_csv(tmp_path / name)
        return tmp_path / name

    return save
