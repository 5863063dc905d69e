"""What a tree optimizes: the registry of objectives. Each is imported on first use."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from gaintree.errors import SettingError, suggest

if TYPE_CHECKING:
    from gaintree.objectives.base import Objective
    from gaintree.schema import Task

# By value of `criterion`: the task, module and class. The first of each task is its default.
OBJECTIVES: dict[str, tuple[Task, str, str]] = {
    "entropy": ("classification", "classification", "Entropy"),
    "gini": ("classification", "classification", "Gini"),
    "squared_error": ("regression", "squared_error", "SquaredError"),
    "poisson": ("regression", "poisson", "Poisson"),
    "absolute_error": ("regression", "absolute_error", "AbsoluteError"),
}
# Further values of `criterion`, which have the impurity of one above.
ALIASES = {"gain_ratio": "entropy", "log_loss": "entropy"}
EXPOSURE_CRITERION = "poisson"  # replaces the default if the rows have an exposure


@cache
def get_objective(criterion: str) -> Objective:
    """Return the objective that `criterion` names, or raise `SettingError`."""
    name = ALIASES.get(criterion, criterion)
    if name not in OBJECTIVES:
        raise SettingError(f"Unknown criterion {name!r}.{suggest(name, list(OBJECTIVES))}")
    task, module, class_name = OBJECTIVES[name]
    objective: Objective = getattr(import_module(f"{__name__}.{module}"), class_name)(name, task)
    return objective


def list_criteria(task: Task) -> list[str]:
    """Return the values of `criterion` for a task, the default first."""
    names = [name for name, entry in OBJECTIVES.items() if entry[0] == task]
    return names + [alias for alias, name in ALIASES.items() if name in names]


def get_default_objective(task: Task) -> Objective:
    return get_objective(list_criteria(task)[0])
