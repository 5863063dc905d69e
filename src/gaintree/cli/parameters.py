"""Expose the learners' parameters as options, and build a learner from their values."""

from dataclasses import Field, fields
from inspect import Parameter, Signature, signature
from numbers import Real
from typing import TYPE_CHECKING, Annotated, Any, Literal

from gaintree.cli.options import FINE_TUNING, OTHER_ALGORITHMS, make_flag, make_option
from gaintree.errors import SettingError
from gaintree.learners.registry import LEARNERS, get_learner_class
from gaintree.objectives import list_criteria

if TYPE_CHECKING:
    from gaintree.learners.base import Learner
    from gaintree.schema import Task
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gaintree.schema import Category, Schema, Target


# The parameter that each option sets.
PARAMETER_BY_OPTION = {
    "cost": "costs",
    "positive": "pos_label",
    "increasing": "monotonic_cst",
    "decreasing": "monotonic_cst",
    "round": "round_to",
}
RepeatedOption = list[str] | None


def _make_constraint_option(help: str, metavar: str) -> Any:
    return make_option("Deciding", help, metavar=metavar)


@dataclass(frozen=True, kw_only=True)
class ConstraintOptions:
    """Costs, the positive class, monotonic constraints and rounding, as option text."""

    cost: Annotated[
        RepeatedOption,
        _make_constraint_option("Of a miss: bad=5, or ACTUAL:PREDICTED=5; others cost 1.", "COST"),
    ] = None
    positive: Annotated[
        str | None, _make_constraint_option("The positive class, whose rate is shown.", "CLASS")
    ] = None
    increasing: Annotated[
        RepeatedOption,
        _make_constraint_option("The prediction, or risk, never falls as this rises.", "COLUMN"),
    ] = None
    decreasing: Annotated[
        RepeatedOption, _make_constraint_option("It never rises as this rises.", "COLUMN")
    ] = None
    round: Annotated[
        RepeatedOption,
        _make_constraint_option(
            "Round the thresholds: auto, or a step such as income=500.", "STEP"
        ),
    ] = None

    def to_params(self, schema: Schema) -> dict[str, Any]:
        """Return the learner's parameters, resolving class and column names in `schema`."""
        from gaintree.io import match_column, match_columns

        target = schema.target
        params: dict[str, Any] = {}
        if self.cost:
            pairs = _parse_pairs(self.cost, "--cost", "like bad=5, or bad:good=5")
            params["costs"] = {_parse_cost_key(name, target): cost for name, cost in pairs}
        if self.positive is not None:
            params["pos_label"] = target.classes[target.find_class(self.positive, "--positive")]
        increasing, decreasing = (
            match_columns(names or (), schema.names) for names in (self.increasing, self.decreasing)
        )
        if conflicts := set(increasing) & set(decreasing):
            raise SettingError(f"{min(conflicts)!r} cannot be both --increasing and --decreasing.")
        if increasing or decreasing:
            params["monotonic_cst"] = dict.fromkeys(increasing, 1) | dict.fromkeys(decreasing, -1)
        if self.round == ["auto"]:
            params["round_to"] = "auto"
        elif self.round:
            pairs = _parse_pairs(self.round, "--round", "auto alone, or like income=500")
            params["round_to"] = {match_column(name, schema.names): step for name, step in pairs}
            _check_percent_steps(params["round_to"], schema, self.round)
        return params


def parse_class_weights(text: str, target: Target) -> str | dict[Category, float]:
    """Parse `balanced`, or `bad=5,good=1` into weights by class."""
    if text == "balanced":
        return text
    pairs = _parse_pairs([text], "--class-weight", "balanced, or like bad=5,good=1")
    return {
        target.classes[target.find_class(name, "--class-weight")]: weight for name, weight in pairs
    }


def _check_percent_steps(steps: Mapping[str, float], schema: Schema, texts: list[str]) -> None:
    """Raise for a step of 1 or more without `%` on a percentage column: 5 means 500%."""
    for name, step in steps.items():
        has_sign = any(f"{step * 100:g}%" in text for text in texts)
        if schema.columns[schema.find_position(name)].symbol == "%" and step >= 1 and not has_sign:
            raise SettingError(f"{name!r} holds percentages, so write its step as {step:g}%.")


def _parse_pairs(
    texts: Sequence[str], option_name: str, expected_format: str
) -> list[tuple[str, float]]:
    """Parse `a=5,b=1` into (name, number) pairs. A name may contain `,` or `=`."""
    from gaintree.tree.conditions import parse_number

    pairs: list[tuple[str, float]] = []
    for text in texts:
        *parts, rest = re.split(r"=\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+|%)?)\s*(?:,|$)", text)
        if rest.strip() or not parts:
            raise SettingError(f"{option_name} must be {expected_format}, not {text!r}.")
        pairs += zip(map(str.strip, parts[::2]), map(parse_number, parts[1::2]), strict=True)
    return pairs


def _parse_cost_key(name: str, target: Target) -> Any:
    actual, is_pair, predicted = name.partition(":")
    if not is_pair or name in target.classes:
        return target.classes[target.find_class(name, "--cost")]
    return tuple(
        target.classes[target.find_class(label.strip(), "--cost")] for label in (actual, predicted)
    )


ALGORITHMS = tuple(dict.fromkeys(name for name, _ in LEARNERS if name != "survival"))  # --duration
FIELDS_BY_LEARNER = {
    key: {field.name: field for field in fields(entry.params)} for key, entry in LEARNERS.items()
}
OPTION_FIELDS = {
    name: field
    for declared in FIELDS_BY_LEARNER.values()
    for name, field in declared.items()
    if field.metadata["help"]
}
COMMON_OPTIONS = {
    "Learning": ("criterion", "class_weight", "random_state"),
    "Size": ("max_depth", "max_leaf_nodes", "min_samples_leaf", "prune"),
}
HEADING_BY_OPTION = {name: heading for heading, names in COMMON_OPTIONS.items() for name in names}


def _make_parameter(field: Field[Any]) -> Parameter:
    name, metadata = field.name, field.metadata
    is_common = name in FIELDS_BY_LEARNER["cart", "classification"]
    heading = HEADING_BY_OPTION.get(name, FINE_TUNING if is_common else OTHER_ALGORITHMS)
    value_type = metadata["constraint"].option_type
    option_info = make_option(
        heading, metadata["help"], metavar="" if value_type is bool else metadata["metavar"]
    )
    if field.default is False:
        option_info = make_flag(_format_option_name(name), metadata["help"], heading)
    annotation = Annotated[(str if value_type is Real else value_type) | None, option_info]  # type: ignore[valid-type]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _make_signature() -> Signature:
    help_text = "cart (binary), id3, c45, auto (slower, often better) or optimal."
    option_info = make_option(
        "Learning", help_text, "--algorithm", "-a", metavar="NAME", case_sensitive=False
    )
    annotation = Annotated[Literal[ALGORITHMS], option_info]  # type: ignore[valid-type]
    algorithm = Parameter(
        "algorithm", Parameter.KEYWORD_ONLY, default="cart", annotation=annotation
    )
    constraints = signature(ConstraintOptions).parameters.values()
    common = [_make_parameter(OPTION_FIELDS[name]) for name in HEADING_BY_OPTION]
    others = [
        _make_parameter(field)
        for name, field in OPTION_FIELDS.items()
        if name not in HEADING_BY_OPTION
    ]
    return Signature([algorithm, *common, *constraints, *others])


def _format_option_name(name: str) -> str:
    return "--" + name.replace("_", "-")


class LearnerOptions:
    """The algorithm, and the parameters that the command line sets."""

    __signature__ = _make_signature()

    def __init__(self, algorithm: str = "cart", **options: Any) -> None:
        self.algorithm = algorithm
        self.constraints = ConstraintOptions(
            **{name: options.pop(name, None) for name in PARAMETER_BY_OPTION}
        )
        self.explicit = {name: value for name, value in options.items() if value is not None}

    def infer_task(self) -> Task | None:
        """Return the task that these options imply, or None if they suit any."""
        if self.explicit.get("criterion") in list_criteria("regression"):
            return "regression"
        return "classification" if self.find_classification_only_option() else None

    def find_classification_only_option(self) -> str | None:
        """Return the text of the first option that regression does not support."""
        regression_fields = FIELDS_BY_LEARNER.get((self.algorithm, "regression"))
        if regression_fields is None:
            return f"--algorithm {self.algorithm}"
        for name, value in vars(self.constraints).items():
            if value and PARAMETER_BY_OPTION[name] not in regression_fields:
                return _format_option_name(name)
        for name, value in self.explicit.items():
            if name not in regression_fields:
                return _format_option_name(name)
            if name in ("criterion", "prune") and not regression_fields[name].metadata[
                "constraint"
            ].test(value):
                return f"{_format_option_name(name)} {value}"
        return None


def make_learner(learner_options: LearnerOptions, task: Task, cv: int = 0) -> Learner:
    """Return the learner without class weights or constraints, with `cv` if it has one."""
    algorithm, settings = learner_options.algorithm, dict(learner_options.explicit)
    if (algorithm, task) not in FIELDS_BY_LEARNER:
        raise SettingError(f"--algorithm {algorithm} is not for {task}.")
    for name, value in vars(learner_options.constraints).items():
        if value and PARAMETER_BY_OPTION[name] not in FIELDS_BY_LEARNER[algorithm, task]:
            raise _make_unsupported_option_error(
                algorithm, task, PARAMETER_BY_OPTION[name], _format_option_name(name)
            )
    for name, value in settings.items():
        if name not in FIELDS_BY_LEARNER[algorithm, task]:
            raise _make_unsupported_option_error(algorithm, task, name, _format_option_name(name))
        if FIELDS_BY_LEARNER[algorithm, task][name].metadata["constraint"].option_type is Real:
            settings[name] = _parse_number_or_keyword(value)
    settings.pop("class_weight", None)
    if cv and "cv" in FIELDS_BY_LEARNER[algorithm, task]:
        settings["cv"] = cv
    try:
        return get_learner_class(algorithm, task)(**settings)
    except SettingError as error:
        name, _, rest = str(error).partition(" ")  # name the option, not the parameter
        raise SettingError(f"{_format_option_name(name)} {rest.replace(', or None', '')}") from None


def _make_unsupported_option_error(
    algorithm: str, task: Task, name: str, option_name: str
) -> SettingError:
    algorithms = dict.fromkeys(
        other for (other, _), declared in FIELDS_BY_LEARNER.items() if name in declared
    )
    if algorithm in algorithms:
        return SettingError(f"{option_name} is not for {task}.")
    message = f"{option_name} is for --algorithm {' or '.join(algorithms)}, not {algorithm}."
    if name == "missing":
        message += " For a word that marks a missing value, use --missing-value."
    return SettingError(message)


def _parse_number_or_keyword(text: str) -> int | float | str:
    """Parse a number, keeping the count `1` distinct from the fraction `1.0`."""
    from gaintree.tree.conditions import parse_number

    try:
        return int(text) if text.lstrip("+-").isdigit() else parse_number(text)
    except ValueError:
        return text  # such as auto or sqrt; the learner validates it
