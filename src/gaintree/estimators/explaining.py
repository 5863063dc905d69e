"""Methods that say why: the working, rules, reasons and SHAP values."""

from gaintree._util.lazy_types import (
    DataFrame,
    Working,
)
from gaintree._util.typing import ColumnLike, Floats, RoleLike, TableLike
from gaintree.estimators.docstrings import fill_docstrings
from gaintree.estimators.fitted import FittedModelMixin
from gaintree.tree.conditions import MAX_LISTED_CATEGORIES


@fill_docstrings
class ExplainMixin(FittedModelMixin):
    """The methods that explain splits, rules and predictions."""

    def working(
        self,
        X: TableLike,
        y: ColumnLike,
        node: int = 0,
        *,
        sample_weight: RoleLike = None,
        exposure: RoleLike = None,
    ) -> Working:
        """Explain a node: which splits competed there and why one won, or why it is a leaf.

        Pass the training rows, since a model keeps none. Other rows work too, and are noted.

        Parameters
        ----------
        $X $y
        node : int, default=0
            The node's index. Nodes are numbered level by level from the root, 0.
        $sample_weight $exposure

        Returns
        -------
        Working
            The split explanation. Print it, or call its `to_frame` or `to_markdown`.
        """
        from gaintree.explain.split_explanation.explainer import SplitExplainer

        return SplitExplainer(
            self._fitted, self._read_table(X, y, sample_weight, exposure)
        ).make_working(node)

    def rules(self, *, max_categories: int | None = MAX_LISTED_CATEGORIES) -> DataFrame:
        """Return one rule per leaf, in the order in which the tree is printed.

        Parameters
        ----------
        $max_categories

        Returns
        -------
        polars.DataFrame
            The `leaf`, its `rule` in words, its `prediction`, and the training `rows` it covers.
            For classes, `agreeing` of them have the predicted class, a `rate` whose 95% interval
            is `low` to `high`; for numbers, `sd` is their spread and the interval is the mean's.
            Rates and means are weighted by `sample_weight`, and the intervals allow for the
            selection bias of the split search.
            `takes_gaps` and `takes_new` list the rule's columns in which a missing value, or a
            category that training never saw, also satisfies it. In an edited tree, `by_hand` lists
            those whose splits a person chose.
            Then come the predicted class's `probability`, or the rows' own `mean`; and any
            `positive_class`, with its `positive_rate`, `positive_low` and `positive_high`.
        """
        from gaintree.explain.rules import extract_rules

        return extract_rules(self.tree_, max_categories)

    def explain(self, X: TableLike) -> DataFrame:
        """Explain each row's prediction by the tests on its path.

        Parameters
        ----------
        $X

        Returns
        -------
        polars.DataFrame
            For each `row`: the `prediction`, its `probability` if it is a class, the `leaf`, the
            `reason` (the tests met, each with the row's own value), the leaf's `evidence`, and
            the reason's `tests` as a list. Where C4.5 blends, `leaves` and `shares` list every
            leaf that the row reaches, and `leaf` and `reason` are those of the largest share.
        """
        from gaintree.explain.decision_paths import explain_rows

        return explain_rows(self.tree_, X, self.n_jobs)

    def shap_values(self, X: TableLike) -> Floats:
        """Compute exact Tree SHAP values, for the columns as they were given.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_classes)
            Summed over the columns and added to `expected_value_`, they give `predict_proba`,
            or `predict` for regression.
        """
        from gaintree.explain.shapley import compute_shap_values

        values = compute_shap_values(self.tree_, self._read_rows(X), self.n_jobs)
        return values[:, :, 0] if self.tree_.schema.target.is_regression else values

    @property
    def expected_value_(self) -> Floats | float:
        """The base from which `shap_values` start: the mean prediction over the training rows."""
        from gaintree.explain.shapley import compute_expected_value

        base = compute_expected_value(self.tree_)
        return float(base[0]) if self.tree_.schema.target.is_regression else base
