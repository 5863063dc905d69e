"""The command registry, and the Typer application that it builds."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from gaintree._util.locations import redact_urls
from gaintree._util.version import __version__
from gaintree.cli.options import ADVANCED_PANELS, check_inputs, make_flag

HELP_ALL = "--help-all"


def _get_help_option_names(arguments: Sequence[str]) -> list[str]:
    return ["-h", "--help", HELP_ALL] if HELP_ALL in arguments else ["-h", "--help"]


class Group(TyperGroup):
    def get_help_option(self, ctx: Any) -> Any:
        return _remove_metavar(super().get_help_option(ctx))


class Command(TyperCommand):
    """A command whose `--help` only names the advanced options. `--help-all` describes them."""

    def get_help_option(self, ctx: Any) -> Any:
        return _remove_metavar(super().get_help_option(ctx))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        arguments = list(args)
        try:
            return super().parse_args(ctx, args)
        except Exception as error:  # Typer does not export the class of its usage errors
            if hasattr(error, "message"):
                error.message = redact_urls(error.message, arguments)
            raise

    def format_help(self, ctx: Any, formatter: Any) -> None:
        advanced_options: list[Any] = [
            option
            for option in self.params
            if getattr(option, "rich_help_panel", None) in ADVANCED_PANELS
        ]
        if advanced_options and HELP_ALL not in ctx.help_option_names:
            for option in advanced_options:
                option.hidden = True
            names = ", ".join(option.opts[0] for option in advanced_options)
            self.epilog = f"{HELP_ALL} also describes {names}."
        super().format_help(ctx, formatter)


def _remove_metavar(option: Any) -> Any:
    if option is not None:
        option.metavar = ""  # or it is listed as taking a `<bool>`
    return option


# The help text of each module of `commands/`, by the heading that lists it.
COMMAND_HELP = {
    "Learn": {
        "fit": "Learn a tree from a file, print it, and say how good it is.",
        "edit": "Build or change a tree by hand, in your browser.",
        "refit": "Keep a saved tree's splits, and take its counts and predictions from new rows.",
        "threshold": "Choose the decision threshold for a required recall or other rate.",
        "update": "Make the few edits to a saved tree that clearly gain on new rows.",
        "resize": "Take another size of a saved auto tree, without fitting again.",
        "compile": "Compile every common job for this processor. It takes a few minutes.",
    },
    "Explain": {
        "show": "Print a saved tree.",
        "rules": "Print a saved tree as rules, each with its evidence.",
        "explain": "Say why each row of a file gets its prediction, or what would change it.",
        "gains": "Rank the columns of a file by their gain, or show one column's gain curve.",
        "plot": "Draw the tree, or a chart: importances, gain, lift, ROC and others.",
        "report": "Write one HTML page with the tree, its split explanations, rules "
        "and score.\n\n"
        "DATA is the file that the tree learned from.",
    },
    "Check": {
        "evaluate": "Score a saved tree on a labelled file, beside the baseline.",
        "segments": "List the leaves, riskiest first, with the rates expected and observed.",
        "drift": "Measure how far a file's rows are from the training rows. It needs no labels.",
        "stability": "Refit on resamples, and say how often each split and decision recurs.\n\n"
        "DATA is the file that the tree learned from.",
        "diff": "Compare two saved trees: their splits, their decisions and their scores.\n\n"
        "The scores need labels in DATA. -o writes each row's old and new prediction.",
    },
    "Use": {
        "predict": "Add a saved tree's predictions to the rows of a file.",
        "export": "Write a saved tree as SQL, Python, JavaScript, ONNX, PMML, Excel or DOT.",
    },
}
COMMANDS = [name for commands in COMMAND_HELP.values() for name in commands]


def make_app(arguments: Sequence[str]) -> typer.Typer:
    """Build the parser. Commands that `arguments` do not invoke are listed, but not imported."""
    invoked_name = next((argument for argument in arguments if not argument.startswith("-")), None)
    _check_first_input(arguments)
    app = typer.Typer(
        cls=Group,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": _get_help_option_names(arguments)},
    )
    app.callback()(_declare_global_options)
    for heading, commands in COMMAND_HELP.items():
        for name, help_text in commands.items():
            register = app.command(
                name,
                cls=Command,
                help=help_text,
                no_args_is_help=name != "compile",
                rich_help_panel=heading,
            )
            is_invoked = name == invoked_name
            register(_load_command(name) if is_invoked else lambda: None)
    return app


def _check_first_input(arguments: Sequence[str]) -> None:
    """Raise for a missing `DATA` or `MODEL` after the command name, before any slow import."""
    name, path, *_ = (*arguments, "", "")
    is_skipped = any(word.startswith(("--cluster", "--help", "-h")) for word in arguments)
    if name in COMMANDS and name != "compile" and not path.startswith("-") and not is_skipped:
        check_inputs(path)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"gaintree {__version__}")
        raise typer.Exit


def _declare_global_options(
    version: Annotated[
        bool, make_flag("--version", "Print the version.", callback=_print_version)
    ] = False,
) -> None:
    """Learn one exact decision tree from a table as it is, and see why.

    Start with: gaintree fit DATA --target COLUMN
    """


def _load_command(command_name: str) -> Callable[..., None]:
    """Import a command, and expand each of its option group parameters into separate options.

    Typer sees the class's parameters; the command gets them back as one object.
    """
    command = import_module(f"gaintree.cli.commands.{command_name}").run_command
    signature = inspect.signature(command, eval_str=True)
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in signature.parameters.items():
        annotation = parameter.annotation
        if dataclasses.is_dataclass(annotation) or hasattr(annotation, "__signature__"):
            groups[name] = annotation
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter)

    def run_with_groups(**values: Any) -> None:
        if not values.get("cluster"):  # whose files may be a pattern, or on other machines
            check_inputs(*map(values.get, ("model_path", "data", "test")))
        for name, group in groups.items():
            members = {member: values.pop(member) for member in inspect.signature(group).parameters}
            values[name] = group(**members)
        command(**values)

    keyword_parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters
    ]
    run_with_groups.__signature__ = signature.replace(parameters=keyword_parameters)  # type: ignore[attr-defined]
    run_with_groups.__annotations__ = {
        parameter.name: parameter.annotation for parameter in parameters
    }
    return run_with_groups
