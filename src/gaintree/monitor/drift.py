"""Distribution drift of new rows, measured against the profiles saved in the model."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from gaintree._util.forks import check_polars_usable
from gaintree._util.text import format_count, make_printable
from gaintree._util.typing import Floats
from gaintree.errors import DataError, SettingError
from gaintree.model import Model
from gaintree.model.evaluation import format_percent
from gaintree.model.profiles import Profile, count_bins
from gaintree.schema import UNSEEN, Column
from gaintree.table import Rows, Values
from gaintree.table.conform import count_original_categories
from gaintree.tree.conditions import (
    Bound,
    RangeCondition,
    format_category,
    format_condition,
    format_value,
)
from gaintree.tree.predict import compute_leaf_fractions

MODERATE, MAJOR = 0.1, 0.25  # credit scoring's customary limits for the index
SIGNIFICANCE_LEVEL = 0.01  # of the chi-square test for a shift
MAX_EXAMPLES = 3
NO_PROFILES_MESSAGE = (
    "This model has no record of how its columns were distributed, because it is from release 1.0 "
    "or was learned on Dask or by the drop-in. So their stability and ranges cannot be checked; "
    "its leaves, new categories and newly missing values can. Fit it again, or refit it on its "
    "training rows."
)
COLUMNS = {
    "name": pl.String,
    "psi": pl.Float64,
    "shift": pl.String,
    "new_categories": pl.Int64,
    "new_missing": pl.Int64,
    "out_of_range": pl.Int64,
    "note": pl.String,
}


def compute_psi_terms(training_counts: Floats, new_counts: Floats) -> Floats:
    """Each bin's part of the population stability index, given two counts of rows by bin.

    An empty bin would make the index infinite, so it counts as half a row, or as unchanged where
    the other share is smaller than that.
    """
    old = training_counts / training_counts.sum()
    new = new_counts / new_counts.sum()
    old, new = (
        np.where(old > 0, old, np.minimum(0.5 / training_counts.sum(), new)),
        np.where(new > 0, new, np.minimum(0.5 / new_counts.sum(), old)),
    )
    return np.asarray((new - old) * np.log(np.divide(new, old, np.ones(len(old)), where=old > 0)))


@dataclass
class Histograms:
    """The training rows and the new rows in the same bins."""

    name: str
    bins: list[str]
    training_counts: Floats
    new_counts: Floats

    def summarize_shift(self) -> tuple[float, str, list[str]]:
        """Return the PSI, the severity of the shift, and notes on the largest change."""
        from scipy.special import chdtri

        terms = compute_psi_terms(self.training_counts, self.new_counts)
        n_training = self.training_counts.sum()
        n_current = self.new_counts.sum()
        psi = float(terms.sum())
        top = int(terms.argmax())
        if psi < MODERATE:
            return psi, "none", []
        # Between samples of one population the index is a multiple of chi-square.
        freedom = np.count_nonzero(self.training_counts + self.new_counts) - 1
        if psi < chdtri(freedom, SIGNIFICANCE_LEVEL) * (1 / n_training + 1 / n_current):
            return psi, "unclear", ["too few rows to tell from chance"]
        old = format_percent(self.training_counts[top] / n_training)
        new = format_percent(self.new_counts[top] / n_current)
        change = f"{self.bins[top]}: from {old} to {new}"
        return psi, "moderate" if psi < MAJOR else "major", [change]

    def to_frame(self) -> pl.DataFrame:
        columns = {
            "name": self.name,
            "bin": self.bins,
            "rows": self.new_counts,
            "training_share": self.training_counts / self.training_counts.sum(),
            "share": self.new_counts / self.new_counts.sum(),
            "psi": compute_psi_terms(self.training_counts, self.new_counts),
        }
        return pl.DataFrame(columns).filter(self.training_counts + self.new_counts > 0)


@dataclass
class ColumnCounts:
    """A running count of one column's new rows."""

    column: Column
    profile: Profile | None
    by_bin: Floats | float = 0.0
    n_missing: float = 0
    n_unseen: float = 0
    n_outside: float = 0
    examples: Counter[str] = field(default_factory=Counter)  # of the new categories

    def add_values(self, values: Values, frequencies: Floats) -> None:
        missing, profile = values.is_missing(), self.profile
        self.n_missing += frequencies[missing].sum()
        if self.column.categories:
            self.n_unseen += frequencies[values.data == UNSEEN].sum()
        if profile is None:
            return
        self.by_bin = self.by_bin + count_bins(profile, values, frequencies)
        known_values, frequencies = values.data[~missing].astype(np.float64), frequencies[~missing]
        if profile.low is not None:
            self.n_outside += frequencies[known_values < profile.low].sum()
        if profile.high is not None:
            self.n_outside += frequencies[known_values > profile.high].sum()

    def make_histograms(self) -> Histograms | None:
        if self.profile is None:
            return None
        bins = _format_bin_names(self.column, self.profile)
        training_counts = np.array(self.profile.rows, np.float64)
        new_counts = np.array(self.by_bin, np.float64)
        if self.column.categories:  # new ones leave the bin of the rare ones for their own
            new_counts[-2] -= self.n_unseen
            bins = [*bins, "new categories"]
            training_counts = np.append(training_counts, 0)
            new_counts = np.append(new_counts, self.n_unseen)
        return Histograms(self.column.name, bins, training_counts, new_counts)

    def summarize_shift(self) -> tuple[Any, ...]:
        """Return a row of `COLUMNS`, with None for a check that does not apply."""
        column, profile, histograms = self.column, self.profile, self.make_histograms()
        psi, shift, notes = histograms.summarize_shift() if histograms else (None, None, [])
        if self.examples:
            names = [name for name, _ in self.examples.most_common(MAX_EXAMPLES)]
            notes.append(
                "new: " + ", ".join([*names, "…"] if len(self.examples) > len(names) else names)
            )
        if profile and self.n_outside:
            low, high = (
                None if end is None else Bound(end, True) for end in (profile.low, profile.high)
            )
            notes.append(
                f"training had {format_condition(RangeCondition(column, low, high), named=False)}"
            )
        return (
            column.name,
            psi,
            shift,
            round(self.n_unseen) if column.categories else None,
            0 if column.has_missing else round(self.n_missing),
            round(self.n_outside) if profile and not column.is_category else None,
            "; ".join(notes) or None,
        )


class Drift:
    """Counts new rows, a batch at a time, into the leaves and into each tested column's bins."""

    def __init__(self, model: Model) -> None:
        check_polars_usable()
        self.tree, self.n_rows = model.tree, 0.0
        self._by_node = np.zeros(self.tree.n_nodes)
        profiles = {profile.column: profile for profile in model.profiles}
        features = sorted(self.tree.features_used, key=lambda j: -self.tree.importances[j])
        self._columns = {
            j: ColumnCounts(self.tree.schema.columns[j], profiles.get(j)) for j in features
        }

    @property
    def lacks_profiles(self) -> bool:
        return any(counts.profile is None for counts in self._columns.values())

    def add_rows(self, rows: Rows, X: Any = None, frequencies: Floats | None = None) -> Drift:
        """Count `rows`. Pass their source table as `X` to name the unseen categories."""
        if frequencies is None:
            frequencies = np.ones(rows.n_rows)
        elif self.tree.schema.target.weight_kind != "frequency":
            raise SettingError(
                "Drift compares counts of rows, so it takes sample_weight (--weight) only for a "
                'model with weight_kind="frequency". Leave the weights out.'
            )
        row, leaf, fraction = compute_leaf_fractions(self.tree, rows)
        self.n_rows += frequencies.sum()
        self._by_node += np.bincount(leaf, fraction * frequencies[row], self.tree.n_nodes)
        for feature, counts in self._columns.items():
            values, n_unseen = rows.column(feature), counts.n_unseen
            counts.add_values(values, frequencies)
            if X is not None and counts.n_unseen > n_unseen:
                unseen_counts = count_original_categories(
                    X, self.tree.schema, feature, values.data == UNSEEN
                )
                counts.examples.update({format_category(c): n for c, n in unseen_counts.items()})
                counts.examples = Counter(dict(counts.examples.most_common(1000)))
        return self

    def to_frame(self) -> pl.DataFrame:
        """A row for the leaves, and then one for each tested column, the most important first."""
        psi, shift, notes = self._make_leaf_histograms().summarize_shift()
        leaves = ("leaf", psi, shift, None, None, None, "; ".join(notes) or None)
        rows = [leaves, *(counts.summarize_shift() for counts in self._columns.values())]
        return pl.DataFrame(rows, schema=COLUMNS, orient="row")

    def to_bin_frame(self) -> pl.DataFrame:
        """A row for each leaf, and then for each bin of each column."""
        parts = [
            self._make_leaf_histograms(),
            *(counts.make_histograms() for counts in self._columns.values()),
        ]
        frame = pl.concat([part.to_frame() for part in parts if part])
        return frame if self.tree.blends else frame.cast({"rows": pl.Int64})

    def format_conclusion(self) -> str:
        """Summarize the drift table in a few sentences."""
        frame = self.to_frame()
        leaves, columns = frame.row(0, named=True), frame[1:]
        verb = {
            "none": "fall into the leaves as the training rows did",
            "unclear": "are too few to show whether the leaves' shares have shifted",
        }.get(leaves["shift"], f"show a {leaves['shift']} shift among the leaves")
        sentences = [f"These {format_count(self.n_rows, 'row')} {verb} (PSI {leaves['psi']:.3f})."]
        for label, applies in (
            ("Shifted", pl.col("shift").is_in(["moderate", "major"])),
            ("New categories", pl.col("new_categories") > 0),
            ("Newly missing", pl.col("new_missing") > 0),
            ("Out of range", pl.col("out_of_range") > 0),
        ):
            if names := list(map(make_printable, columns.filter(applies)["name"])):
                more = f" and {len(names) - MAX_EXAMPLES} more" if len(names) > MAX_EXAMPLES else ""
                sentences.append(f"{label}: {', '.join(names[:MAX_EXAMPLES])}{more}.")
        return " ".join(sentences)

    def _make_leaf_histograms(self) -> Histograms:
        if not self.n_rows:
            raise DataError("There are no rows to compare with the training rows.")
        leaves = self.tree.preorder[self.tree.is_leaf[self.tree.preorder]]
        names = [f"leaf {leaf}" for leaf in leaves]
        training_counts = self.tree.n_rows if self.tree.frequency is None else self.tree.frequency
        return Histograms("leaf", names, training_counts[leaves], self._by_node[leaves])


LEGEND = (
    f"PSI is the population stability index: from {MODERATE} a shift is moderate, and from {MAJOR} "
    "major. The counts are of rows."
)


def format_drift_cells(frame: pl.DataFrame) -> list[dict[str, str]]:
    """Format the rows of `Drift.to_frame` as text, keyed by heading."""
    counts = {
        "new categories": "new_categories",
        "newly missing": "new_missing",
        "out of range": "out_of_range",
    }
    return [
        {
            "": make_printable(row["name"]),
            "PSI": "n/a" if row["psi"] is None else f"{row['psi']:.3f}",
            "shift": row["shift"] or "",
            **{title: "" if row[key] is None else f"{row[key]:,}" for title, key in counts.items()},
            "note": row["note"] or "",
        }
        for row in frame.iter_rows(named=True)
    ]


def _format_bin_names(column: Column, profile: Profile) -> list[str]:
    if profile.codes:
        names = [format_category(column.categories[code]) for code in profile.codes]
        return [*names, "rarer categories", "missing"]
    if not profile.cuts:
        return ["not missing", "missing"]
    edges = [format_value(column, edge) for edge in profile.cuts]
    between = [f"{low} to under {high}" for low, high in pairwise(edges)]
    return [f"under {edges[0]}", *between, f"{edges[-1]} and over", "missing"]
