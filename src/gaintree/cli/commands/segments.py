"""`gaintree segments`: compare the expected and observed rate of each leaf."""

from typing import Annotated

from gaintree.cli.inputs import read_outcome
from gaintree.cli.options import (
    AsJson,
    DataPath,
    InputOptions,
    LabelOptions,
    ModelPath,
    Positive,
    TablePath,
    make_flag,
    resolve_output,
)
from gaintree.cli.output import (
    print_cells,
    print_info,
    print_paragraph,
    print_result,
    write_result_table,
)
from gaintree.model.read import read_model
from gaintree.monitor import segments
from gaintree.tree.conditions import MAX_LISTED_CATEGORIES

MAX_SEGMENTS = 40  # printed; a file or --all has every one


def run_command(
    model_path: ModelPath,
    data: DataPath,
    label_options: LabelOptions,
    input_options: InputOptions,
    positive: Positive = None,
    output: TablePath = None,
    show_all: Annotated[bool, make_flag("--all", "Never shorten the table or its lists.")] = False,
    as_json: AsJson = False,
) -> None:
    path = resolve_output(output, model=model_path, data=data)
    outcome = read_outcome(read_model(model_path), data, input_options, label_options, positive)
    frame = segments.compute_segments(
        outcome, None if show_all or output or as_json else MAX_LISTED_CATEGORIES
    )
    conclusion = segments.format_conclusion(outcome, frame)
    if output or as_json:
        write_result_table(frame, path, "segment", as_json=as_json)
        print_info(f"{segments.format_heading(outcome)} {conclusion}")
        return
    cells = segments.format_segment_cells(outcome, frame if show_all else frame[:MAX_SEGMENTS])
    rules = [f"Leaf {row['leaf']}: {row.pop('rule')}" for row in cells]
    print_paragraph(segments.format_heading(outcome), bold=True)
    print_cells(cells, "><>" if "predicts" in cells[0] else ">")
    if len(cells) < len(frame):
        print_result(f"… and {len(frame) - len(cells):,} more: add --all, or -o FILE.", dim=True)
    print_result()
    print_paragraph("\n".join(rules))
    print_result()
    if legend := segments.format_legend(outcome):
        print_paragraph(legend, dim=True)
    print_paragraph(conclusion, fg="yellow" if frame["differs"].count() else None)
