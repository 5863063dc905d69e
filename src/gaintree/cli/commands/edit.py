"""`gaintree edit`: read the data, select the initial tree, and serve the editor."""

import webbrowser
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated

import polars as pl
import typer

from gaintree._util.locations import is_url, remove_password
from gaintree._util.text import format_count
from gaintree.cli.fitting import configure_learner, read_edited_model, read_test_table
from gaintree.cli.options import (
    ColumnOptions,
    DataPath,
    InputOptions,
    ResultOptions,
    check_not_table_suffix,
    check_output,
    make_column_option,
    make_flag,
)
from gaintree.cli.output import print_info, print_result
from gaintree.cli.parameters import LearnerOptions, make_learner, parse_class_weights
from gaintree.cli.training import (
    TrainingFile,
    parse_category_orders,
    read_training,
    warn_target_leakage,
)
from gaintree.editor.formatting import to_script
from gaintree.editor.session import Session
from gaintree.editor.session_factory import open_session, replay_edits
from gaintree.editor.web.server import EditorServer
from gaintree.errors import SettingError
from gaintree.io import match_columns
from gaintree.io.inference.column import NON_TEXT_MISSING_MARKERS, mask_missing_values
from gaintree.io.inference.inferrer import infer_column_type
from gaintree.learners.registry import restore_learner
from gaintree.model import Model
from gaintree.model.labelled import DataSpec, conform_labelled
from gaintree.model.read import read_model
from gaintree.schema import Column


@dataclass(frozen=True, kw_only=True)
class EditColumnOptions(ColumnOptions):
    """The column options of `edit`, where `--model` can replace `--target`."""

    target: Annotated[
        str | None,
        make_column_option("The column to predict, unless --model says.", "--target", "-t"),
    ] = None  # type: ignore[assignment]


@dataclass(frozen=True, kw_only=True)
class EditOptions:
    """The initial tree, the evaluation rows, the output and the server of `edit`."""

    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="MODEL",
            help="Where every edit is saved. An edited model there is carried on.",
        ),
    ]
    model: Annotated[
        Path | None,
        typer.Option(
            "--model",
            "-m",
            metavar="MODEL",
            help="The tree to start from; by default, a bare root.",
        ),
    ] = None
    holdout: Annotated[
        float,
        typer.Option(
            metavar="SHARE", help="Of the rows, set aside to score each step; 0 for none."
        ),
    ] = 0.25
    test: Annotated[
        str | None, typer.Option(metavar="FILE", help="Score on this file, and set no rows aside.")
    ] = None
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="On 127.0.0.1; 0 is any free one.")
    ] = 0
    no_browser: Annotated[bool, make_flag("--no-browser", "Only print the address.")] = False


def run_command(
    data: DataPath,
    edit_options: EditOptions,
    explicit_columns: EditColumnOptions,
    learner_options: LearnerOptions,
    input_options: InputOptions,
) -> None:
    output = edit_options.output
    check_output(output, data=data, test_rows=edit_options.test)
    check_not_table_suffix(output, "a model", ".json")
    initial_model = read_model(edit_options.model) if edit_options.model else None
    saved_model = read_edited_model(output)
    if not saved_model:
        check_output(output, model=edit_options.model)
        if output.is_file() and output.stat().st_size:
            raise SettingError(
                f"{output} exists and holds no edited tree, so the first edit would destroy it. "
                "Name another file with -o; to start from a saved tree, add --model."
            )
    model = saved_model or initial_model
    if model:
        _check_options_match_model(
            model, output if saved_model else edit_options.model, explicit_columns, learner_options
        )
        missing_markers = (*(input_options.missing_value or ()), *model.tree.schema.missing_markers)
        input_options = replace(input_options, missing_value=list(dict.fromkeys(missing_markers)))
    column_options = _resolve_column_options(explicit_columns, model)
    training = read_training(data, input_options, column_options, learner_options.infer_task())
    result_options = ResultOptions(cv=0, test=edit_options.test)
    if model:
        learner, spec = restore_learner(model), model.data_spec
        table = conform_labelled(spec, training.X, training.y, training.arguments)
    else:
        table = training.build_table()
        warn_target_leakage(table)
        learner = configure_learner(table, learner_options, result_options, column_options)
        learner.keep_features = training.list_kept_features(table) or None
        spec = DataSpec(table.schema, table.roles)
    training.print_omissions(table)
    print_info(
        f"Learning the automatic tree from {format_count(table.n_rows, 'row')}, to compare with."
    )
    test = read_test_table(result_options, input_options, spec)
    overwrites_model = bool(
        edit_options.model and output.is_file() and output.samefile(edit_options.model)
    )
    source = None if overwrites_model else initial_model
    session = open_session(learner, source or model, table, edit_options.holdout, test)
    if saved_model:
        if source and not replay_edits(session, saved_model):
            session, source = (
                open_session(learner, saved_model, table, edit_options.holdout, test),
                None,
            )
        print_info(f"Carrying on from {output}. To start afresh, name another file with -o.")
    if session.note:
        print_info(session.note)

    script = _prepare_script(session, data, input_options, column_options, training)
    # The steps of an edited model that were replayed are in the script, so it must not load them.
    is_replayed = bool(source and source.edits) and session.start != "model"
    model_file = str(edit_options.model) if source and not is_replayed else None
    script = partial(script, model_file=model_file, saved_file=str(output))
    _run_server(EditorServer(session, output, script), session, edit_options)


def _check_options_match_model(
    model: Model,
    path: Path | None,
    column_options: EditColumnOptions,
    learner_options: LearnerOptions,
) -> None:
    """Raise if an option differs from the target or the parameters of `model`."""
    schema, target = model.tree.schema, model.tree.schema.target.name
    parsed = make_learner(
        LearnerOptions(model.algorithm, **learner_options.explicit), schema.target.task
    )
    requested = {name: getattr(parsed, name) for name in learner_options.explicit}
    if "class_weight" in requested:
        requested["class_weight"] = parse_class_weights(
            learner_options.explicit["class_weight"], schema.target
        )
    differing = [
        name
        for name, value in (requested | learner_options.constraints.to_params(schema)).items()
        if value != model.settings.get(name)
    ]
    if learner_options.algorithm not in ("cart", model.algorithm):
        differing.append("algorithm")
    if column_options.target and column_options.target.lower() != target.lower():
        differing.append("target")
    if differing:
        raise SettingError(
            f"{path} holds a tree with another {differing[0]}. Leave the "
            "option out to edit that tree, or start a new one in another file."
        )


def _resolve_column_options(
    explicit_columns: EditColumnOptions, model: Model | None
) -> ColumnOptions:
    """Return options that read the columns with the types that `model` was trained on."""
    if model is None:
        if not explicit_columns.target:
            raise SettingError("Name the column to predict with --target, or a tree with --model.")
        return ColumnOptions(**vars(explicit_columns))
    schema = model.tree.schema
    if survival := schema.target.survival:
        explicit_columns = replace(
            explicit_columns,
            event=schema.target.name,
            duration=schema.target.exposure,
            event_value=str(survival.event_value),
        )
    as_text = [column.name for column in schema.columns if _has_ambiguous_categories(column)]
    return replace(
        ColumnOptions(**vars(explicit_columns)),
        target=schema.target.name,
        task=schema.target.task,
        categorical=[*(explicit_columns.categorical or ()), *as_text],
    )


def _has_ambiguous_categories(column: Column) -> bool:
    """Return whether type inference would read categories as numbers, dates or missing."""
    names = pl.Series(
        [category for category in column.categories if isinstance(category, str)], dtype=pl.String
    )
    if names.is_empty():
        return False
    has_marker = mask_missing_values(names, NON_TEXT_MISSING_MARKERS).has_nulls()
    return has_marker or infer_column_type(names, is_text_declared=False) is not None


def _prepare_script(
    session: Session,
    data: str,
    input_options: InputOptions,
    column_options: ColumnOptions,
    training: TrainingFile,
) -> partial[str]:
    """Bind `to_script` to Python that reads the same rows in the same roles."""
    table, scheme = session.training, session.rows.validation
    role_columns = DataSpec(table.schema, table.roles).recorded_columns
    if table.groups:
        role_columns["groups"] = table.groups.name
    features = [column.name for column in table.schema.columns if not column.is_excluded]
    # An inferred scheme is found again from its column, which must be in X but not a feature.
    ignored = (
        [scheme.column] if scheme and scheme.is_inferred and scheme.column not in features else []
    )

    options = {
        name: value for name, value in vars(input_options).items() if name != "missing_value"
    }
    options["missing_values"] = input_options.missing_value
    options["categorical"] = [
        *(column_options.categorical or ()),
        *parse_category_orders(column_options),
    ]
    options["numeric"] = column_options.numeric
    used = {name.lower() for name in (*role_columns.values(), *ignored)}
    options["ignore"] = [name for name in column_options.ignore or () if name.lower() not in used]
    keyword_text = "".join(f", {k}={v!r}" for k, v in options.items() if v is not None and v != [])
    target = training.y.name
    location = remove_password(data) if is_url(data) else data  # libpq then reads PGPASSWORD
    lines = [f"table = gt.read_table({location!r}, target={target!r}{keyword_text})"]
    if training.n_unlabelled:
        column = f"table[{target!r}]" + (".fill_nan(None)" if training.y.dtype.is_float() else "")
        lines.append(f"table = table.filter({column}.is_not_null())")
    cast = ".cast(str)" if training.has_labels_as_text else ""
    lines.append(f"X, y = table[{[*features, *ignored]!r}], table[{target!r}]{cast}")
    if table.schema.target.survival:
        lines.append(f"y = table[{[target, role_columns.pop('exposure')]!r}]")
    lines += [f"{parameter} = table[{name!r}]" for parameter, name in role_columns.items()]

    categorical = match_columns(column_options.categorical or (), training.X.columns)
    settings = {
        "ignore_features": ignored or None,
        "categorical_features": [name for name in categorical if name in features] or "auto",
    }
    return partial(
        to_script, session, "\n".join(lines), extras=tuple(role_columns), settings=settings
    )


def _run_server(editor: EditorServer, session: Session, edit_options: EditOptions) -> None:
    server = editor.bind_server(edit_options.port)
    session.find_candidates(0)  # so that the first click waits for no compiler
    print_info(
        f"Each edit is saved to {edit_options.output}. Press Ctrl-C to stop. The editor is at:"
    )
    print_result(editor.get_url(server))
    if not edit_options.no_browser:
        webbrowser.open(editor.get_url(server))
    server.serve_forever()  # returns on KeyboardInterrupt
    with editor.lock:  # wait until a running edit is saved
        if editor.save_error:
            print_info(f"The last edits were not saved. {editor.save_error}")
        if editor.has_written or read_edited_model(editor.output):
            print_info(f"The tree is in {editor.output}.")
        else:
            print_info("Nothing was saved.")
