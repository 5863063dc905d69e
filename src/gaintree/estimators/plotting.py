"""Methods that draw the model and write its report.

Each picture is a Matplotlib figure. A notebook shows it; `.save(path)` writes it as SVG, PNG or
PDF; `.show()` opens it in a window.
"""

import os
from collections.abc import Sequence
from typing import Any, Literal

from sklearn import get_config

from gaintree._util.lazy_types import (
    Axes,
    Picture,
)
from gaintree._util.typing import ColumnLike, RoleLike, TableLike, TestRows
from gaintree.errors import SettingError
from gaintree.estimators.docstrings import fill_docstrings
from gaintree.estimators.fitted import FittedModelMixin
from gaintree.schema import Category
from gaintree.table.groups import with_breakdown


@fill_docstrings
class PlotMixin(FittedModelMixin):
    """The methods that plot a model and write its report."""

    def plot(
        self,
        *,
        max_leaves: int = 16,
        max_depth: int | None = None,
        title: str | None = None,
        ax: Axes | None = None,
        notes: bool = True,
        node_ids: bool = True,
    ) -> Any:
        """Plot the tree.

        Parameters
        ----------
        max_leaves : int, default=16
            In a larger tree the branches that explain least are folded, until this many are left.
        max_depth : int, optional
            Branches below this depth are folded.
        title : str, optional
            The heading of the figure.
        ax : matplotlib.axes.Axes, optional
            Existing axes to draw on, scaled to fit.
        notes : bool, default=True
            Whether to draw the footnotes.
        node_ids : bool, default=True
            Whether each box shows its node's number.

        Returns
        -------
        matplotlib.figure.Figure
            That of `ax`, or else a new figure that also has `save(path)` and `show()`.
        """
        from gaintree.report.plots.tree import plot_tree, plot_tree_on

        if ax is not None:
            return plot_tree_on(ax, self.tree_, max_leaves, max_depth, title, notes, node_ids)
        return plot_tree(
            self.tree_,
            max_leaves=max_leaves,
            max_depth=max_depth,
            title=title,
            notes=notes,
            node_ids=node_ids,
        )

    def plot_importances(self) -> Picture:
        """Plot `feature_importances_` as bars.

        Returns
        -------
        matplotlib.figure.Figure
            A figure that also has `save(path)` and `show()`.
        """
        from gaintree.report.plots.charts import plot_importances

        return plot_importances(self.tree_)

    def plot_pruning_curve(
        self,
        X: TableLike | None = None,
        y: ColumnLike | None = None,
        sample_weight: RoleLike = None,
    ) -> Picture:
        """Plot training and validation score against tree size, and mark the model's size.

        The training rows are needed only if validation did not choose the size, so that the
        model holds no curve. One is then cross-validated from them.

        Parameters
        ----------
        $X $y $sample_weight

        Returns
        -------
        matplotlib.figure.Figure
            A figure that also has `save(path)` and `show()`.
        """
        from gaintree.evaluate.validation import get_size_curve
        from gaintree.report.plots.charts import plot_pruning_curve

        table = None if X is None else self._read_table(X, y, sample_weight)
        return plot_pruning_curve(get_size_curve(self._fitted, table))

    def plot_regions(
        self, X: TableLike, y: ColumnLike, features: Sequence[str | int] | None = None
    ) -> Picture:
        """Plot the decision regions over two columns, with the rows of `X` on top.

        Parameters
        ----------
        $X $y
        features : pair of str or int, optional
            The columns for the two axes; by default the two most important. Where the tree
            tests others, the shading averages over them, weighted as in training.

        Returns
        -------
        matplotlib.figure.Figure
            A figure that also has `save(path)` and `show()`.
        """
        from gaintree.report.plots.regions import plot_regions

        return plot_regions(self.tree_, self._read_table(X, y), features)

    def report(
        self,
        X: TableLike,
        y: ColumnLike,
        path: str | os.PathLike[str],
        *,
        sample_weight: RoleLike = None,
        exposure: RoleLike = None,
        test: TestRows | None = None,
        cv: int | Literal["auto"] = "auto",
        title: str | None = None,
        drift: TableLike | None = None,
        summary: bool = False,
        by: RoleLike = None,
        selected: Category | None = None,
        n_resamples: int = 0,
        previous: FittedModelMixin | None = None,
    ) -> None:
        """Write one HTML file with the tree, its split explanations, its rules and its scores.

        Pass the training rows. Other rows work too, and the page says that they are others.

        Parameters
        ----------
        $X $y
        path : str or path-like
            The HTML file to write.
        $sample_weight $exposure $test
        cv : int or "auto", default="auto"
            The folds of a cross-validated score, or 0 for none. "auto" is 5 where that is quick.
        title : str, optional
            The heading of the page.
        drift : frame or array-like, optional
            New rows, which need no labels, to check for drift. By default the test rows.
        summary : bool, default=False
            Whether to write one page for printing instead: conclusion, tree, segments, settings.
        $by $selected
        n_resamples : int, default=0
            Adds the result of `assess_stability` with so many refits.
        previous : gaintree estimator, optional
            Adds the result of `compare_models` with this earlier model, on the test rows if any.
        """
        from gaintree.estimators.stability import compare_models
        from gaintree.monitor.drift import Drift
        from gaintree.report.page.render import write_report
        from gaintree.stability.assessment import assess_stability

        if test is not None and not (isinstance(test, tuple | list) and len(test) in (2, 3)):
            raise SettingError("test must be a pair: test=(X_test, y_test).")
        held_out = self._read_table(*test) if test else None
        table = self._read_table(X, y, sample_weight, exposure)
        if held_out and test:  # the groups are scored on the test rows
            held_out = with_breakdown(held_out, test[0], by)
        else:
            table = with_breakdown(table, X, by)
        counts = None if drift is None else Drift(self._fitted).add_rows(self._read_rows(drift))
        sections = []
        if n_resamples:
            sections.append(assess_stability(self._fitted, table, n_resamples)._to_section())
        if previous is not None:
            rows, labels, *weights = test or (X, y, sample_weight)
            difference = compare_models(
                previous,
                self,
                rows,
                labels,
                sample_weight=weights[0] if weights else None,
                exposure=None if test else exposure,
            )
            sections.append(difference._to_section())
        write_report(
            self._fitted,
            table,
            path,
            test=held_out,
            cv=cv,
            title=title,
            drift=counts,
            summary=summary,
            selected=selected,
            sections=sections,
        )

    @property
    def _shows_tree(self) -> bool:
        return self.__sklearn_is_fitted__() and get_config()["display"] == "diagram"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """In a notebook a fitted model shows its tree, and an unfitted one its parameters."""
        if not self._shows_tree:
            return dict(super()._repr_mimebundle_(**options))  # type: ignore[misc]
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    @property
    def _repr_html_(self) -> Any:
        """Some notebooks ask for HTML directly, so the tree takes precedence here too."""
        if not self._shows_tree:
            return super()._repr_html_  # type: ignore[misc]
        from gaintree.report.plots.figure import to_html_image

        return lambda: to_html_image(self.plot())
