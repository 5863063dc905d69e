"""The jobs that are compiled ahead of time. Each fits synthetic tables that reach its kernels.

To add a learner, add a line to `JOBS`. A job of `DEFAULT_GROUPS` runs in every `pip install`, so it
must be cheap, and may import only the packages in `build-system.requires` of pyproject.toml.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from gaintree._util.typing import Array
from gaintree.explain.shapley import compute_shap_values
from gaintree.learners.cart.histogram_splitter import MIN_TABLE_ROWS
from gaintree.learners.registry import get_learner_class
from gaintree.schema import Task
from gaintree.splitting.presort import MIN_KERNEL_ROWS
from gaintree.tree.predict import predict


class Job(NamedTuple):
    """Work for one process. `group` is the name by which users select it."""

    group: str
    run: Callable[[], None]


def fit_synthetic_table(
    algorithm: str,
    n_classes: int,
    X: Any = None,
    *,
    is_weighted: bool = False,
    **settings: Any,
) -> None:
    """Fit and predict `X`, by default a mixed frame. `n_classes=0` means regression."""
    X = make_mixed_frame(MIN_KERNEL_ROWS) if X is None else X
    generator = np.random.default_rng(0)
    matrix = X.select(pl.all().to_physical().fill_null(0)).to_numpy() if hasattr(X, "select") else X
    signal = (matrix / matrix.std(axis=0)).sum(axis=1) + generator.normal(size=len(X))
    y = np.digitize(signal, np.linspace(-1, 1, n_classes + 1)[1:-1]) if n_classes else signal
    weights = generator.uniform(1, 2, len(X)) if is_weighted else None
    task: Task = "classification" if n_classes else "regression"
    learner = get_learner_class(algorithm, task)(n_jobs=1, **settings)
    table = learner.build_table(X, y, weights)
    tree = learner.fit(table).tree
    predict(tree, table)
    if algorithm in ("cart", "c45") and "max_depth" not in settings:
        compute_shap_values(tree, table.take(np.arange(2)))


def make_mixed_frame(n_rows: int) -> pl.DataFrame:
    """Return a frame with a column of each type that a table stores, and missing values."""
    matrix = np.random.default_rng(1).normal(size=(4, n_rows))
    categories = pl.Series([*"abcd", None]).gather(np.digitize(matrix[3], [-1, 0, 1, 2]))
    return pl.DataFrame(
        {
            "float64": matrix[0],
            "integer": (matrix[1] * 100).astype(np.int64),
            "float32": matrix[2].astype(np.float32),
            "category": categories.cast(pl.Enum(list("abcd"))),
        }
    )


def _generate_layouts(n_rows: int) -> Iterator[Any]:
    """Yield a table in each data type and memory layout that specialises a kernel."""
    for dtype in (np.float32, np.float64):
        matrix: Array = np.random.default_rng(1).normal(size=(n_rows, 4)).astype(dtype)
        yield from (matrix, np.asfortranarray(matrix), matrix[:, :3])
    yield (matrix * 100).astype(np.int64)


def _fit_binary_trees(n_classes: int, is_weighted: bool = False) -> None:
    fit = partial(fit_synthetic_table, "cart", n_classes, is_weighted=is_weighted)
    fit()
    # With a limit on the leaves, Python calls each step that is otherwise within one kernel.
    fit(max_leaf_nodes=8)
    fit(make_mixed_frame(MIN_TABLE_ROWS), max_depth=10, prune="none")


def _fit_layouts() -> None:
    for X in _generate_layouts(MIN_KERNEL_ROWS):
        fit_synthetic_table("cart", 2, X, prune="none")
    for X in _generate_layouts(MIN_TABLE_ROWS):
        fit_synthetic_table("cart", 2, X, max_depth=10, prune="none")


def _fit_multiway_trees() -> None:
    for algorithm in ("c45", "id3"):
        fit_synthetic_table(algorithm, 3)
    fit_synthetic_table("c45", 2, make_mixed_frame(50), is_weighted=True, prune="auto")


def _fit_random_trees(n_classes: int) -> None:
    for is_weighted in (False, True):
        fit_synthetic_table("cart", n_classes, is_weighted=is_weighted, max_features=1)


def _fit_distilled_trees() -> None:
    for n_classes in (0, 2, 3):
        fit_synthetic_table("auto", n_classes, make_mixed_frame(200))


# Jobs start in this order. One that starts after another has ended loads the kernels they share.
JOBS = (
    Job("classification", partial(_fit_binary_trees, 2)),
    Job("c45", _fit_multiway_trees),
    Job("regression", partial(_fit_binary_trees, 0)),
    Job("classification", partial(_fit_binary_trees, 3)),
    Job("classification", _fit_layouts),
    *(Job("weights", partial(_fit_binary_trees, k, is_weighted=True)) for k in (2, 3, 0)),
    Job("optimal", partial(fit_synthetic_table, "optimal", 2, make_mixed_frame(50))),
    Job("absolute_error", partial(fit_synthetic_table, "cart", 0, criterion="absolute_error")),
    Job("auto", _fit_distilled_trees),
    *(Job("max_features", partial(_fit_random_trees, k)) for k in (2, 3, 0)),
)
GROUPS = tuple(dict.fromkeys(job.group for job in JOBS))
DEFAULT_GROUPS = ("classification", "regression", "c45", "weights")
