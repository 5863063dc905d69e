"""The result of scoring a tree, as data and in words. The terminal and the report both show it."""

import math
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal

from gaintree._util.text import format_count, make_printable
from gaintree._util.typing import Floats
from gaintree.objectives import get_objective, list_criteria
from gaintree.schema import Category
from gaintree.table.identifiers import ENTITY_WORDS
from gaintree.tree.conditions import format_category

if TYPE_CHECKING:
    import polars as pl

type Basis = Literal["training", "mixed", "unverified", "hold-out", "cross-validated"]
type Standing = Literal["better", "unclear", "no_better"]

# Any other metric is labelled by its name, with spaces.
LABELS = {
    "auc": "AUC",
    "ks": "KS",
    "brier": "Brier score",
    "integrated_brier": "integrated Brier score",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "poisson_deviance": "Poisson deviance",
}
TITLES = {
    "training": "Training score",
    "mixed": "Score on training and other rows",
    "unverified": "Score on rows of unknown origin",
    "hold-out": "Hold-out score",
    "cross-validated": "Cross-validated score",
}
PERCENTAGES = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", "selection_rate")
UNITLESS_METRICS = (
    *("auc", "ks", "brier", "log_loss", "r2"),
    *("selection_ratio", "concordance", "integrated_brier"),
)
USEFUL_AUC = 0.6
MIN_ROWS_FOR_PROBABILITIES = 100  # on fewer, their scores are mostly noise


@dataclass(frozen=True)
class Folds:
    """How the rows were divided, to choose the tree's size or to score it."""

    kind: Literal["random", "copies", "groups", "time", "given"]
    count: int
    column: str = ""  # that gave the groups or the time

    def __str__(self) -> str:
        column = make_printable(self.column)
        return {
            "random": "The folds were drawn at random.",
            "copies": "The table has copies of rows, and the folds keep each row with its copies.",
            "groups": f"The folds keep the rows of each {column or 'group'} together.",
            "time": f"The latest rows by {column or 'time'} were scored by a tree from the "
            "earlier ones.",
            "given": "The folds were the ones given.",
        }[self.kind]


@dataclass(frozen=True)
class Metric:
    """One score of the tree and of the baseline. NaN means that the rows do not define it."""

    name: str
    tree: float
    baseline: float
    spread: float  # the standard deviation over the folds; NaN without folds
    low: float = math.nan  # the 95% interval of `tree`
    high: float = math.nan

    @property
    def label(self) -> str:
        return LABELS.get(self.name, self.name.replace("_", " "))

    @property
    def interval_text(self) -> str:
        """The 95% interval, such as `[0.71, 0.78]`; empty if there is none."""
        has_width = self.low < self.high
        return f"[{self.format(self.low)}, {self.format(self.high)}]" if has_width else ""

    def format(self, value: float) -> str:
        """`tree`, `baseline` or `spread`, to the digits that suit this score."""
        if math.isnan(value):
            return "n/a"
        if self.name in PERCENTAGES:
            return format_percent(value)
        if self.name in UNITLESS_METRICS:
            return f"{value:z.3f}" if value > -1000 else f"{value:.3g}"
        if self.name in ("cost", "weighted_errors") and 100 <= self.baseline < 1e15:
            return f"{value:,.0f}"
        return format_quantity(value, reference=self.baseline)


@dataclass(frozen=True)
class ClassScore:
    """How one class fared. The label None gathers the classes that training never saw."""

    label: Category | None
    rows: int
    precision: float  # NaN if it was never predicted
    recall: float  # NaN if no row has it

    @property
    def name(self) -> str:
        return "(new classes)" if self.label is None else format_category(self.label)


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluation:
    """A tree's scores beside those of the baseline: the best fixed answer for the scored rows."""

    basis: Basis
    n_rows: int
    n_folds: int  # 0 unless cross-validated
    weighted: bool  # by the rows' own weights
    baseline: Category  # the one answer that the baseline gives
    metrics: tuple[Metric, ...]  # the tree's own loss first
    standing: Standing  # "unclear": ahead of the baseline, but by under two standard errors
    classes: tuple[ClassScore, ...] = ()  # none for regression
    confusion: Floats | None = None  # actual by predicted, as `classes`; None if those are many
    folds: Folds | None = None  # how the scored rows were chosen, unless the user gave them
    deciding_metric: str = ""  # that `standing` rests on, if it is not the first
    positive_class: Category | None = None
    threshold: float | None = None  # if a tuned one is why `deciding_metric` decides
    lacks_weights: bool = False  # the model was fitted with weights, and these rows have none
    known_groups: str = ""  # the column of the groups, if some of them had training rows
    # Under an inferred scheme: the metrics on random folds, which are those of known groups.
    optimistic_metrics: tuple[Metric, ...] = ()

    @property
    def is_independent(self) -> bool:
        """Whether nothing shows that the tree learned from these rows, or from their groups."""
        return self.basis not in ("training", "mixed") and not self.known_groups

    @property
    def main_metric(self) -> Metric:
        """The metric that `standing` rests on."""
        return next(m for m in self.metrics if self.deciding_metric in ("", m.name))

    @property
    def scheme_labels(self) -> tuple[str, str]:
        """The headings of `metrics` and of `optimistic_metrics`."""
        if self.folds is None or self.folds.kind == "time":
            return "on later rows", "on random rows"
        name = make_printable(self.folds.column)
        is_owner = name.lower() in ENTITY_WORDS
        plural = f"{name.lower()}s" if is_owner else f"{name} groups"
        return f"on new {plural}", f"on known {plural}"

    @property
    def title(self) -> str:
        """Which rows were scored, such as `Cross-validated score (5 folds, 344 rows)`."""
        prefix = "unweighted " if self.lacks_weights else "weighted " if self.weighted else ""
        rows = format_count(self.n_rows, f"{prefix}row")
        folds = f"{self.n_folds} folds, " if self.n_folds else ""
        return f"{TITLES[self.basis]} ({folds}{rows})"

    @property
    def shown_metrics(self) -> list[Metric]:
        """Those that are worth a reader's time. JSON has them all."""
        noisy = ("ks", "brier", "log_loss") if self.n_rows < MIN_ROWS_FOR_PROBABILITIES else ()
        return [metric for metric in self.metrics if metric.name not in noisy]

    @property
    def baseline_description(self) -> str:
        """What the baseline does, such as `always predicting good`."""
        if self.classes:
            return f"always predicting {format_category(self.baseline)}"
        first = self.metrics[0]
        if first.name == "concordance":
            return "giving every row the same survival curve"
        objectives = [get_objective(name) for name in list_criteria("regression")]
        objective = next((o for o in objectives if o.metric == first.name), objectives[0])
        reference = float(self.baseline) if objective.models_counts else first.baseline
        center = objective.center_name
        return f"always predicting the {center}, {format_quantity(float(self.baseline), reference)}"

    @property
    def conclusion(self) -> str:
        """Whether the tree beats the baseline, in a sentence or two."""
        main = self.main_metric
        baseline = "chance" if self.deciding_metric else self.baseline_description
        figures = f"{main.label} {main.format(main.tree)}, against {main.format(main.baseline)}"
        figures += f" for {baseline}"
        if self.standing == "better":
            sentence = f"The tree beats the baseline: {figures}."
        elif self.standing == "no_better":
            sentence = f"The tree does not beat the baseline: {figures}."
        elif self.is_independent:
            sentence = f"The tree does not clearly beat the baseline: {figures}."
            sentence += " A lead this small could be chance."
        else:
            sentence = f"These rows cannot show that the tree beats the baseline: {figures}."
        return " ".join([sentence, *self._list_caveats()])

    def _list_metric_caveats(self) -> list[str]:
        caveats = []
        if self.threshold is not None:
            caveats.append("The threshold was tuned, so the probabilities decide, not accuracy.")
        elif self.deciding_metric:
            rare = "One class dominates"
            if self.positive_class is not None:
                rare = (
                    f"The classes are unbalanced (positive: {format_category(self.positive_class)})"
                )
            caveats.append(f"{rare}, so the probabilities decide, not accuracy.")
        if self.main_metric.name == "weighted_errors":
            caveats.append(
                "Errors count by the class weights, and the probabilities are weighted too."
            )
        if self.lacks_weights:
            caveats.append("This score is unweighted, though the tree was fitted with weights.")
        return caveats

    def _list_caveats(self) -> list[str]:
        caveats = self._list_metric_caveats()
        if self.basis in ("training", "mixed"):
            some = "some of " if self.basis == "mixed" else ""
            return [*caveats, f"It learned from {some}these rows, so expect worse on new ones."]
        if self.basis == "unverified":
            caveats.append("The model cannot tell whether it learned from these rows.")
        if self.known_groups:
            column = make_printable(self.known_groups)
            caveats.append(
                f"It learned from other rows of the same {column}, so expect worse on a new one."
            )
        if self.folds and self.folds.kind == "time":
            caveats.append(
                f"That is on later rows, by {make_printable(self.folds.column) or 'time'}."
            )
        elif self.optimistic_metrics:
            caveats.append(f"That is {self.scheme_labels[0]}.")
        for metric in self.optimistic_metrics:
            if metric.name == self.main_metric.name:
                label = self.scheme_labels[1]
                caveats.append(f"{label[0].upper()}{label[1:]} it is {metric.format(metric.tree)}.")
        return caveats + self._describe_ranking()

    def to_frame(self) -> pl.DataFrame:
        """Return a row for each metric."""
        import polars as pl

        columns: dict[str, Any] = {
            "metric": [metric.name for metric in self.metrics],
            "value": [metric.tree for metric in self.metrics],
            "low": [metric.low for metric in self.metrics],
            "high": [metric.high for metric in self.metrics],
            "baseline": [metric.baseline for metric in self.metrics],
            "basis": self.basis,
            "weighted": self.weighted,
            "standing": self.standing,
        }
        if self.positive_class is not None:
            columns["positive_class"] = self.positive_class
        if self.folds:
            columns |= {"fold_kind": self.folds.kind, "fold_column": self.folds.column}
        if self.optimistic_metrics:
            columns["optimistic_value"] = [metric.tree for metric in self.optimistic_metrics]
        return pl.DataFrame(columns)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        return {
            "basis": self.basis,
            "rows": self.n_rows,
            "folds": self.n_folds,
            "fold_kind": self.folds and self.folds.kind,
            "fold_column": (self.folds and self.folds.column) or None,
            "weighted": self.weighted,
            "baseline": self.baseline,
            "standing": self.standing,
            "beats_baseline": self.standing == "better",
            "conclusion": self.conclusion,
            "deciding_metric": self.main_metric.name,
            "positive_class": self.positive_class,
            "known_groups": self.known_groups or None,
            "metrics": _metrics_to_dict(self.metrics),
            "optimistic_metrics": _metrics_to_dict(self.optimistic_metrics) or None,
            "classes": [asdict(item) for item in self.classes],
            "confusion": None if self.confusion is None else self.confusion.tolist(),
        }

    def _describe_ranking(self) -> list[str]:
        """A tree can tell risks apart even where its decisions do not beat the baseline."""
        auc = next((metric for metric in self.metrics if metric.name == "auc"), None)
        if not auc or self.standing == "better" or self.deciding_metric or self.known_groups:
            return []
        if not (auc.tree >= USEFUL_AUC and auc.low > auc.baseline):
            return []
        return [
            f"Its probabilities still help to rank rows: AUC {auc.format(auc.tree)}, where 0.5 is "
            f"chance."
        ]


def _metrics_to_dict(metrics: tuple[Metric, ...]) -> dict[str, dict[str, float]]:
    return {
        m.name: {key: value for key, value in vars(m).items() if key != "name"} for m in metrics
    }


def format_percent(fraction: float) -> str:
    """A percentage to one decimal, which reads 100% only when it is."""
    return (
        "n/a" if math.isnan(fraction) else ">99.9%" if 0.9995 <= fraction < 1 else f"{fraction:.1%}"
    )


def format_quantity(value: float, reference: float) -> str:
    """Format a value in the target's units, with the decimals that give `reference` four digits."""
    size = abs(reference or value)
    if not 1e-6 < size < 1e15:
        return f"{value:.4g}"
    return f"{value:z,.{max(3 - math.floor(math.log10(size)), 0)}f}"
