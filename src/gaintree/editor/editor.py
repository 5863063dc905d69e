"""The Python interface of the tree editor."""

import datetime as dt
import html
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
import polars as pl

from gaintree._util.forks import check_polars_usable
from gaintree.editor import formatting
from gaintree.editor.formatting import to_script
from gaintree.editor.session import Session, get_node_path
from gaintree.errors import SettingError, warn_user
from gaintree.model import Model
from gaintree.model.edits import Action, Edit
from gaintree.schema import Category
from gaintree.tree import Tree
from gaintree.tree.text import to_text

type Threshold = Category | dt.date | np.generic
type Categories = Iterable[Category] | Iterable[Iterable[Category]]


class Editor[Estimator]:
    """Interactive editor of a decision tree, returned by an estimator's `edit`.

    Nodes are numbered level by level from the root, 0, so an edit can renumber them. Each edit
    returns the editor. An invalid edit raises `GaintreeError` and changes nothing.

    Parameters
    ----------
    session : Session
        The rows, the learner and the edit history.
    as_estimator : callable
        Converts the edited model to a fitted estimator.
    extras : tuple of str
        The names of the row arguments, such as `sample_weight`, that `edit` received.
    """

    def __init__(
        self, session: Session, as_estimator: Callable[[Model], Estimator], extras: tuple[str, ...]
    ) -> None:
        self._session, self._as_estimator, self._extras = session, as_estimator, extras

    @property
    def tree_(self) -> Tree:
        """The current tree."""
        return self._session.tree

    def candidates(self, node: int = 0) -> pl.DataFrame:
        """List each column's best split at a node, starting with the learner's choice.

        Parameters
        ----------
        node : int, default=0
            The node number.

        Returns
        -------
        polars.DataFrame
            The `feature`, its `test`, its `gain`, the `score` that the learner compares,
            whether it is the `winner`, and any `note`. A column without a split has no row.
        """
        check_polars_usable()
        get_node_path(self.tree_, node)
        session, tree = self._session, self.tree_
        winner = session.find_candidates(int(node)).winner
        rows = [
            (
                tree.schema.names[candidate.split.feature],
                formatting.format_split(candidate.split, tree),
                candidate.gain,
                candidate.score,
                candidate.split.feature == winner,
                candidate.note,
            )
            for candidate in session.rank_candidates(int(node))
        ]
        types = {"feature": str, "test": str, "gain": float, "score": float, "winner": bool}
        return pl.DataFrame(rows, types | {"note": str}, orient="row")

    def split(
        self,
        node: int,
        column: str | int,
        *,
        at: Threshold | None = None,
        categories: Categories | None = None,
        missing: int | None = None,
    ) -> Self:
        """Split a node on a column, replacing its subtree.

        Parameters
        ----------
        node : int
            The node number.
        column : str or int
            The column's name or index. Without `at` or `categories`, its best split is used.
        at : number, date, datetime or ordered category, optional
            The threshold. Values from it up take the second branch; in C4.5, those above it.
        categories : list or list of lists, optional
            The categories of the first branch, or one list per branch.
        missing : int, optional
            The branch index for missing values. By default, the one with the highest gain.

        Returns
        -------
        Editor
            This editor.
        """
        schema = self.tree_.schema
        name = schema.names[schema.find_position(column)]
        return self._apply_edit(
            "split", node, column=name, **_make_split_arguments(at, categories, missing)
        )

    def move(
        self,
        node: int,
        *,
        at: Threshold | None = None,
        categories: Categories | None = None,
        missing: int | None = None,
    ) -> Self:
        """Change the threshold or categories of a split, keeping the splits below it.

        A split below whose rows would all take one branch is removed, with a warning.

        Parameters
        ----------
        node : int
            The number of an internal node.
        at : number, date, datetime or ordered category, optional
            The new threshold, as in `split`.
        categories : list or list of lists, optional
            The new categories, as in `split`.
        missing : int, optional
            The new branch index for missing values.

        Returns
        -------
        Editor
            This editor.
        """
        return self._apply_edit("move", node, **_make_split_arguments(at, categories, missing))

    def collapse(self, node: int) -> Self:
        """Replace the subtree of a node with a leaf.

        Parameters
        ----------
        node : int
            The number of an internal node.

        Returns
        -------
        Editor
            This editor.
        """
        return self._apply_edit("collapse", node)

    def grow(self, node: int = 0, levels: int | None = None) -> Self:
        """Grow every unlocked leaf in the subtree of a node, keeping existing splits.

        Parameters
        ----------
        node : int, default=0
            The node number.
        levels : int, optional
            Grow each leaf by this many levels, without pruning. By default, grow it fully and
            prune it as the automatic tree was pruned.

        Returns
        -------
        Editor
            This editor.
        """
        return self._apply_edit("grow", node, levels=_validate_optional_integer("levels", levels))

    def lock(self, node: int) -> Self:
        """Protect the subtree of a node from `split`, `move`, `collapse` and `grow`.

        Parameters
        ----------
        node : int
            The node number.

        Returns
        -------
        Editor
            This editor.
        """
        return self._apply_edit("lock", node)

    def unlock(self, node: int) -> Self:
        """Remove the lock of a node.

        Parameters
        ----------
        node : int
            The number of a locked node.

        Returns
        -------
        Editor
            This editor.
        """
        return self._apply_edit("unlock", node)

    def undo(self) -> Self:
        """Revert the last edit.

        Returns
        -------
        Editor
            This editor.
        """
        self._session.undo()
        return self

    def redo(self) -> Self:
        """Reapply the edit that was last reverted.

        Returns
        -------
        Editor
            This editor.
        """
        self._session.redo()
        return self

    def score(self) -> float:
        """Score the tree on the held-out rows, or with `holdout=0` on the training rows.

        Returns
        -------
        float
            The accuracy for classification, or R² for regression.
        """
        name = "r2" if self.tree_.schema.target.is_regression else "accuracy"
        return float(self.scores().filter(metric=name)["tree"].item())

    def scores(self) -> pl.DataFrame:
        """Compute every metric on the rows that `score` uses.

        Returns
        -------
        polars.DataFrame
            One row per `metric`, for this `tree`, the `automatic` tree and the `baseline`.
        """
        check_polars_usable()
        current, automatic = (
            self._session.evaluate_tree(self.tree_),
            self._session.automatic_evaluation,
        )
        rows = [
            (metric.name, metric.tree, other.tree, metric.baseline)
            for metric, other in zip(current.metrics, automatic.metrics, strict=True)
        ]
        return pl.DataFrame(rows, ["metric", "tree", "automatic", "baseline"], orient="row")

    def to_model(self) -> Estimator:
        """Convert the current tree to an estimator.

        Returns
        -------
        estimator
            A fitted estimator with the tree, its edit history and its held-out score.
        """
        return self._as_estimator(self._session.to_model())

    def to_script(self) -> str:
        """Generate Python code that repeats the edits on the same `X` and `y`.

        Returns
        -------
        str
            A script that assigns the result to `model`.
        """
        argument_names = ", ".join(["X", "y", *self._extras])
        return to_script(
            self._session, f"# The editor was given {argument_names}.", extras=self._extras
        )

    def __repr__(self) -> str:
        lines = [to_text(self.tree_, numbered=True), *formatting.format_status(self._session)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        from gaintree.report.plots.figure import to_html_image
        from gaintree.report.plots.tree import plot_tree

        # The picture numbers only its leaves, and an edit may name any node.
        return f"{to_html_image(plot_tree(self.tree_))}<pre>{html.escape(repr(self))}</pre>"

    def _apply_edit(self, action: Action, node: int, **details: Any) -> Self:
        self._session.apply(Edit(action, get_node_path(self.tree_, node), **details))
        if note := self._session.state.note:
            warn_user(note)
        return self


def _make_split_arguments(
    at: Any, categories: Iterable[Any] | None, missing: int | None
) -> dict[str, Any]:
    """Convert the arguments of a split to values that a model file can store."""
    groups = None
    if categories is not None:
        listed = _as_list(categories)
        is_nested = bool(listed) and all(map(_is_collection, listed))
        nested = [_as_list(group) for group in listed] if is_nested else [listed]
        groups = tuple(tuple(map(_to_builtin, group)) for group in nested)
    threshold = None if at is None else _to_builtin(at)
    return {
        "at": threshold,
        "categories": groups,
        "missing": _validate_optional_integer("missing", missing),
    }


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _as_list(values: Any) -> list[Any]:
    return list(values) if _is_collection(values) else [values]


def _to_builtin(value: Any) -> Category:
    if isinstance(value, dt.datetime) and value.tzinfo:
        value = value.astimezone(dt.UTC).replace(tzinfo=None)
    if isinstance(value, np.generic) and not isinstance(value, np.datetime64):
        value = value.item()
    return value if isinstance(value, str | bool | int | float) else str(value)


def _validate_optional_integer(name: str, value: Any) -> int | None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, int | np.integer)):
        raise SettingError(f"{name} must be a whole number, not {value!r}.")
    return None if value is None else int(value)
