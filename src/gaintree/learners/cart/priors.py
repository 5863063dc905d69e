"""Each column's prior penalty, which decides ties and near ties without the order of the columns.

A column's evidence is the adjusted gain of its best split of a sample of all training rows. Among
columns that split a node about equally well, the one with the most evidence is the least likely to
do so by chance.
"""

import numpy as np

from gaintree._util.typing import Floats, Ints
from gaintree.learners.cart._kernels.state import SplitInfo
from gaintree.learners.cart.candidates import make_node_splitter
from gaintree.learners.cart.sorted_splitter import SortedSplitter
from gaintree.learners.cart.splitter import NodeSummary
from gaintree.learners.cart.training_data import TrainingData
from gaintree.splitting.adjustment import sample_step
from gaintree.splitting.entries import get_rows
from gaintree.splitting.selection_bias import compute_null_gain

MAX_PRIOR = 4.0  # of a column without evidence, in units of `NullGain.spread`
HALF_EVIDENCE = 8.0  # the evidence, in the same units, that halves the penalty
TIE_BREAK = 1e-3  # the range of the part of the penalty that ranks the columns
MAX_SAMPLE_CELLS = 2**22  # with more, the columns are ranked by name alone


def with_priors(data: TrainingData, rows: Ints | None = None) -> TrainingData:
    """Return `data` with the priors that these `rows` give, so that none uses held-out targets."""
    if data.adjustment is None:
        return data
    step = sample_step(data.table.n_rows)
    sampled = np.arange(0, data.table.n_rows, step) if rows is None else rows[rows % step == 0]
    return data.with_priors(compute_priors(data, sampled))


def compute_priors(data: TrainingData, rows: Ints) -> Floats:
    """Rank the columns by evidence, then by the relative gap at their threshold, then by name."""
    columns = data.table.schema.columns
    evidence = np.full(len(columns), -np.inf)
    gaps = np.zeros(len(columns))
    if 1 < len(rows) <= MAX_SAMPLE_CELLS // len(columns):
        splitter = make_node_splitter(data, rows)
        summary = splitter.summarize_node(splitter.root)
        infos = [] if summary.stop_reason else splitter.search_every_feature(summary)
        if infos:
            null_gain = compute_null_gain(splitter.targets.scoring, summary.stats, summary.totals)
            # Rounded, so that equal gains tie.
            scores = [float(f"{info.score / null_gain.spread:.9e}") for info in infos]
            evidence[[info.feature for info in infos]] = scores
        _, groups, counts = np.unique(evidence, return_inverse=True, return_counts=True)
        for info in infos:
            if counts[groups[info.feature]] > 1:
                gaps[info.feature] = _compute_relative_gap(splitter, summary, info)
    names = np.array([column.name for column in columns])
    ranks = np.argsort(np.lexsort((names, -gaps, -evidence)))
    penalties = MAX_PRIOR * HALF_EVIDENCE / (HALF_EVIDENCE + np.maximum(evidence, 0))
    return np.asarray(penalties - penalties.min() + TIE_BREAK * ranks / len(columns))


def _compute_relative_gap(splitter: SortedSplitter, summary: NodeSummary, info: SplitInfo) -> float:
    """Return the gap at the threshold as a fraction of the column's range; 1 for categories."""
    table = splitter.data.table
    if table.schema.columns[info.feature].is_category:
        return 1.0
    values = table.column(info.feature).take(
        get_rows(splitter.get_column(summary.node, info.feature))
    )
    ascending = values.data[~values.is_missing()].astype(np.float64) / 2  # no difference overflows
    if info.cut >= len(ascending):  # the split is on missingness
        return 1.0
    with np.errstate(invalid="ignore"):
        gap = (ascending[info.cut] - ascending[info.cut - 1]) / (ascending[-1] - ascending[0])
    return round(float(np.nan_to_num(gap)), 9)
