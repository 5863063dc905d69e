"""Methods that change a tree by hand, or give it new rows."""

from typing import Self

from gaintree._util.lazy_types import (
    Editor,
)
from gaintree._util.typing import ColumnLike, RoleLike, TableLike, TestRows
from gaintree.errors import SettingError
from gaintree.estimators.docstrings import fill_docstrings
from gaintree.estimators.fitted import FittedModelMixin, ravel_target
from gaintree.learners.base import Learner
from gaintree.learners.registry import restore_learner
from gaintree.model import Model
from gaintree.model.labelled import DataSpec, conform_labelled
from gaintree.table.roles import RoleArguments


@fill_docstrings
class EditMixin(FittedModelMixin):
    """The methods that change a tree by hand, or recount it on new rows."""

    def _make_learner(self) -> Learner:
        raise NotImplementedError

    def edit(
        self,
        X: TableLike,
        y: ColumnLike,
        holdout: float = 0.25,
        *,
        sample_weight: RoleLike = None,
        groups: RoleLike = None,
        exposure: RoleLike = None,
        time: RoleLike = None,
        test: TestRows | None = None,
    ) -> Editor[Self]:
        """Open an editor on this tree or, if the estimator is not fitted, on a bare root.

        The estimator itself is unchanged. A tree that learned from these rows is first fitted
        again without those that are held out. The weights, groups, exposure and time that the
        model was fitted with must be passed, or be columns of `X`.

        Parameters
        ----------
        $X $y
        holdout : float, default=0.25
            The fraction of the rows that is set aside to score each step; 0 with `test`.
        $sample_weight $groups $exposure $time $test

        Returns
        -------
        Editor
            Its `to_model` gives a fitted estimator of this class.
        """
        from gaintree.editor import editor
        from gaintree.editor.session_factory import open_session

        if test is not None and not (isinstance(test, tuple | list) and len(test) in (2, 3)):
            raise SettingError("test must be a pair: test=(X_test, y_test).")
        model = self._with_current_params()._model if self.__sklearn_is_fitted__() else None
        learner = restore_learner(model) if model else self._make_learner()
        arguments = RoleArguments(
            sample_weight=sample_weight, groups=groups, exposure=exposure, time=time
        )
        if model:
            spec = model.data_spec
            table = conform_labelled(spec, X, ravel_target(y), arguments)
        else:
            table = learner.build_table(X, ravel_target(y), **vars(arguments))
            learner = learner.bind_input(X, table) if table.schema.target.exposure else learner
            spec = DataSpec(table.schema, table.roles)
        held_out = None
        if test:
            test_arguments = RoleArguments(sample_weight=test[2] if len(test) == 3 else None)
            held_out = conform_labelled(spec, test[0], ravel_target(test[1]), test_arguments)
        session = open_session(learner, model, table, holdout, held_out)
        passed = tuple(name for name, value in vars(arguments).items() if value is not None)
        return editor.Editor(session, self._wrap_model, passed)

    def refit(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: RoleLike = None,
        exposure: RoleLike = None,
        *,
        groups: RoleLike = None,
        time: RoleLike = None,
    ) -> Self:
        """Return a new model with the same splits, and the counts and predictions of these rows.

        A leaf that no row reaches predicts as its parent does. The weights, groups, exposure
        and time that the model was fitted with must be passed, or be columns of `X`. Any `costs`,
        `class_weight` or `pos_label` from `set_params` take effect, and replace a tuned threshold.

        Parameters
        ----------
        $X $y $sample_weight $exposure $groups $time

        Returns
        -------
        estimator
            A fitted estimator of the same class. This one is unchanged.
        """
        from gaintree.editor.recount import refit_model

        current = self._with_current_params()
        table = current._read_table(
            X, y, sample_weight, exposure, groups=groups, time=time, tested_only=True
        )
        return self._wrap_model(refit_model(current._fitted, table))

    def _with_current_params(self) -> Self:
        """Return the estimator with what `set_params` has changed about its decisions."""
        from gaintree.editor.recount import with_decision_settings

        return self._wrap_model(with_decision_settings(self._fitted, vars(self._make_learner())))

    def _wrap_model(self, model: Model) -> Self:
        estimator = type(self)(**model.settings)
        estimator._model = model
        return estimator
