"""`gaintree drift`: measure the shift of new rows from the training distribution."""

from typing import Annotated

from gaintree._util.text import format_row_count, format_table
from gaintree.cli.inputs import read_drift
from gaintree.cli.options import (
    AsJson,
    DataPath,
    InputOptions,
    ModelPath,
    TablePath,
    Weight,
    make_flag,
    resolve_output,
)
from gaintree.cli.output import (
    print_cells,
    print_info,
    print_paragraph,
    print_result,
    print_warning,
    write_result_table,
)
from gaintree.model.evaluation import format_percent
from gaintree.model.read import read_model
from gaintree.monitor import drift


def run_command(
    model_path: ModelPath,
    data: DataPath,
    input_options: InputOptions,
    by_bin: Annotated[
        bool, make_flag("--by-bin", "A line for each leaf, and each bin of a column.")
    ] = False,
    weight: Weight = None,
    output: TablePath = None,
    as_json: AsJson = False,
) -> None:
    path = resolve_output(output, model=model_path, data=data)
    accumulator = read_drift(read_model(model_path), data, input_options, weight)
    frame = accumulator.to_bin_frame() if by_bin else accumulator.to_frame()
    if accumulator.lacks_profiles:
        print_warning(drift.NO_PROFILES_MESSAGE)
    if output or as_json:
        write_result_table(frame, path, "line", as_json=as_json)
        print_info(accumulator.format_conclusion())
        return
    if by_bin:
        rows = [
            [name, bin_, format_row_count(n_rows), *map(format_percent, fractions), f"{psi:.3f}"]
            for name, bin_, n_rows, *fractions, psi in frame.iter_rows()
        ]
        print_result(format_table([["", "bin", "rows", "in training", "now", "PSI"], *rows], "<<>"))
    else:
        print_cells(drift.format_drift_cells(frame), "<><>>><")
    print_result()
    print_paragraph(drift.LEGEND, dim=True)
    print_paragraph(accumulator.format_conclusion())
