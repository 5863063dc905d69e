"""Simulates three tables of `docs/getting-started.md`. No real borrower is in them.

python docs/examples/make_loans.py
"""

from pathlib import Path

import numpy as np
import polars as pl

HERE = Path(__file__).parent
HOMES = ["own", "mortgage", "rent"]
PURPOSES = ["car", "home", "study", "travel"]


def simulate(year: int, n_rows: int, *, debt: float = 30, renting: float = 1.0) -> pl.DataFrame:
    """`debt` is the typical debt, and `renting` is what a rented home adds to the log odds."""
    rng = np.random.default_rng(year)
    debts = rng.gamma(6, debt / 6, n_rows).clip(1, 95).round(1)
    incomes = rng.lognormal(np.log(2600), 0.4, n_rows).round().astype(int)
    late = rng.poisson(0.45, n_rows)
    homes = rng.choice(HOMES, n_rows, p=[0.25, 0.35, 0.4])
    log_odds = (
        -3.3
        + 0.06 * (debts - 30)
        - 1.1 * np.log(incomes / 2600)
        + 0.9 * late
        + renting * (homes == "rent")
    )
    is_bad = rng.random(n_rows) < 1 / (1 + np.exp(-log_odds))
    return pl.DataFrame(
        {
            "opened": np.datetime64(f"{year}-01-01") + np.sort(rng.integers(365, size=n_rows)),
            "debt": debts,
            "income": incomes,
            "late": late,
            "home": homes,
            "purpose": rng.choice(PURPOSES, n_rows),
            "status": np.where(is_bad, "bad", "good"),
        }
    )


def main() -> None:
    simulate(2022, 5000).write_csv(HERE / "loans-2022.csv")
    simulate(2023, 2500, renting=1.5).write_csv(HERE / "loans-2023.csv")
    # A year on, debts are higher, the form has a new kind of home, and income may be left blank.
    row = pl.int_range(pl.len())
    applications = simulate(2024, 1000, debt=39).drop("status")
    applications.with_columns(
        home=pl.when(row % 30 == 7).then(pl.lit("shared")).otherwise("home"),
        income=pl.when(row % 50 != 3).then("income"),
    ).write_csv(HERE / "applications-2024.csv")


if __name__ == "__main__":
    main()
