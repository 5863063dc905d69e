"""The learners by name. Each is imported on first use, so a fit loads only its own kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from gaintree.errors import SettingError
from gaintree.learners import params

if TYPE_CHECKING:
    from gaintree.learners.base import Learner
    from gaintree.model import Model
    from gaintree.schema import Task


class LearnerEntry(NamedTuple):
    params: type[params.CommonParams]
    module: str
    name: str


LEARNERS: dict[tuple[str, Task], LearnerEntry] = {
    ("cart", "classification"): LearnerEntry(
        params.CartClassifierParams, "cart.learner", "CartClassifier"
    ),
    ("cart", "regression"): LearnerEntry(params.CartParams, "cart.learner", "CartRegressor"),
    ("survival", "regression"): LearnerEntry(
        params.SurvivalParams, "cart.learner", "SurvivalLearner"
    ),
    ("id3", "classification"): LearnerEntry(params.ID3Params, "multiway.id3", "ID3Learner"),
    ("c45", "classification"): LearnerEntry(params.C45Params, "multiway.c45", "C45Learner"),
    ("auto", "classification"): LearnerEntry(
        params.AutoClassifierParams, "distill.learner", "AutoClassifier"
    ),
    ("auto", "regression"): LearnerEntry(params.AutoParams, "distill.learner", "AutoRegressor"),
    ("optimal", "classification"): LearnerEntry(
        params.OptimalParams, "optimal.learner", "OptimalLearner"
    ),
}


def get_learner_class(algorithm: str, task: Task = "classification") -> type[Learner]:
    if (algorithm, task) not in LEARNERS:
        raise SettingError(f"There is no algorithm {algorithm!r} for {task}.")
    _, module, name = LEARNERS[algorithm, task]
    learner_class: type[Learner] = getattr(import_module(f"gaintree.learners.{module}"), name)
    return learner_class


def restore_learner(model: Model) -> Learner:
    """Return the learner that fitted `model`, with the same settings."""
    try:
        return get_learner_class(model.algorithm, model.tree.schema.target.task)(**model.settings)
    except (TypeError, SettingError) as error:
        raise model.make_settings_error(str(error)) from None
