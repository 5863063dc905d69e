"""Export the tree as an Excel workbook whose formulas score the rows typed into it.

The formulas contain no user text and no threshold. They look those up in the sheets Tree and
Categories, because Excel rounds a number in a formula to 15 digits, and limits its length and
nesting. The sheet Steps encodes each row, and then moves it down one binary test per column.
"""

import io
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name

from gaintree.errors import ExportError
from gaintree.export import UniqueNames, check_not_blending
from gaintree.export.binary import BinaryNode, compute_threshold, to_binary
from gaintree.io.write import MAX_SHEET_COLUMNS, MAX_SHEET_ROWS, write_text_cell
from gaintree.schema import Category, Column, Kind
from gaintree.table import Rows, Values, conform_rows
from gaintree.table.category_normalization import (
    list_case_variants,
    lower_each_letter,
    map_normalized_codes,
)
from gaintree.table.conform import read_original_categories
from gaintree.tree import Tree, predict
from gaintree.tree.conditions import CategoryCondition, RangeCondition, format_condition

BLANK_ROWS = 100  # rows with formulas and no input, after those of X

_DAY_MILLISECONDS = 86_400_000
_EPOCH_SERIAL = 25_569  # Excel's number for 1970-01-01
_SERIAL_RANGE = (61, 2_958_466)  # from 1900-03-01, after Excel's false leap day, to the year 10000
_TREE_HEADER = (
    "step",
    "condition",
    "column",
    "threshold",
    "codes",
    "if true",
    "if false",
    "if missing",
)
_TREE_RANGES = {
    "test_column": "C:C",
    "test_threshold": "D:D",
    "test_codes": "E:E",
    "next_step": "F:H",
}


class _ExactFloat(float):
    """A number that XlsxWriter, which formats 16 digits, writes with all 17."""

    def __format__(self, format_spec: str) -> str:
        return repr(float(self)).upper().removesuffix(".0")


def to_excel(tree: Tree, X: Any = None) -> bytes:
    """Return an .xlsx file that has the tested columns of X, and blank rows to type into."""
    check_not_blending(tree, "the Excel export")
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        book.use_zip64()
        _WorkbookWriter(book, tree).write_sheets(X)
    return buffer.getvalue()


def export_bytes(tree: Tree, rows: Any = None) -> bytes:
    return to_excel(tree, rows)


class _WorkbookWriter:
    def __init__(self, book: Any, tree: Tree) -> None:
        self._book = book
        self._tree = tree
        self._columns = [tree.schema.columns[feature] for feature in tree.features_used]
        self._positions = {column.name: j for j, column in enumerate(self._columns, 1)}
        self._binary = to_binary(tree)
        self._bold = book.add_format({"bold": True})
        names = UniqueNames(self._positions, ignore_case=True)
        probability_names = (f"probability_{label}" for label in tree.schema.target.classes)
        self._output_names = list(
            map(names.reserve_name, ["prediction", "leaf", *probability_names])
        )

    def write_sheets(self, X: Any) -> None:
        inputs, leaves = ([], []) if X is None else _read_inputs(self._tree, X)
        depth = _compute_depth(self._binary)
        n_rows = len(leaves) + BLANK_ROWS
        width = len(self._columns) + max(depth + 1, len(self._output_names) + len(_TREE_HEADER))
        if (
            max(n_rows, len(self._binary)) >= MAX_SHEET_ROWS
            or max(width, 2 * len(self._columns)) > MAX_SHEET_COLUMNS
        ):
            raise ExportError(
                f"An Excel sheet holds at most {MAX_SHEET_ROWS:,} rows and {MAX_SHEET_COLUMNS:,} "
                f"columns. Pass fewer rows, or fit a smaller tree with max_leaf_nodes."
            )
        self._write_rows(inputs, leaves, depth)
        self._write_tree()
        self._write_steps(n_rows, depth, self._write_categories())

    def _add_sheet(self, name: str, header: Sequence[str]) -> Any:
        sheet = self._book.add_worksheet(name)
        sheet.freeze_panes(1, 0)
        for j, title in enumerate(header):
            sheet.set_column(j, j, min(max(len(title), 10), 40) + 2)
            write_text_cell(sheet, 0, j, title, self._bold)
        return sheet

    def _write_rows(self, inputs: list[list[Any]], leaves: list[int], depth: int) -> None:
        n_inputs = len(self._columns)
        sheet = self._add_sheet("Rows", [*self._positions, *self._output_names])
        for j, column in enumerate(self._columns):
            style = self._book.add_format({"num_format": _get_number_format(column)})
            sheet.set_column(j, j, min(max(len(column.name), 18), 40) + 2, style)
            for i, value in enumerate(inputs[j] if inputs else (), 1):
                _write_cell(sheet, i, j, value)
        output_style = self._book.add_format({"bg_color": "#F2F2F2"})
        last_step_column = xl_col_to_name(n_inputs + depth)
        last_input_column = xl_col_to_name(max(n_inputs - 1, 0))
        for i, leaf in enumerate([*leaves, *[None] * BLANK_ROWS], 1):
            # The stored results are for programs that show a workbook without calculating it.
            results = [""] * len(self._output_names) if leaf is None else self._get_outputs(leaf)
            for k, result in enumerate(results):
                letter = xl_col_to_name(len(_TREE_HEADER) + k)
                step = f"INDEX(Steps!${last_step_column}:${last_step_column},ROW())"
                formula = f"INDEX(Tree!${letter}$2:${letter}${len(self._binary) + 1},{step})"
                if leaf is None and n_inputs:
                    formula = f'IF(COUNTA($A{i + 1}:${last_input_column}{i + 1})=0,"",{formula})'
                sheet.write_formula(
                    i, n_inputs + k, f"={formula}", output_style, _as_stored_result(result)
                )

    def _get_outputs(self, leaf: int) -> list[Any]:
        classes = self._tree.schema.target.classes
        values = self._tree.value[leaf].tolist()
        return (
            [_as_cell(classes[self._tree.label[leaf]]), leaf, *values]
            if classes
            else [values[0], leaf]
        )

    def _write_tree(self) -> None:
        sheet = self._add_sheet("Tree", [*_TREE_HEADER, *self._output_names])
        sheet.set_column(1, 1, 50)
        for step, node in enumerate(self._binary, 1):
            if node.condition is None:  # a leaf leads to itself
                cells = [None, 0, None, None, step, step, step, *self._get_outputs(node.nodes[0])]
            else:
                cells = self._get_test_cells(node)
            for j, value in enumerate([step, *cells]):
                _write_cell(sheet, step, j, value)
        for name, letters in _TREE_RANGES.items():
            self._book.define_name(
                name, f"=Tree!${letters[0]}$2:${letters[-1]}${len(self._binary) + 1}"
            )

    def _get_test_cells(self, node: BinaryNode) -> list[Any]:
        condition = node.condition
        true_step, false_step = node.true_child + 1, node.false_child + 1
        assert condition is not None
        missing_step = true_step if condition.missing else false_step
        threshold: float | None = None
        codes = None
        if isinstance(condition, CategoryCondition):
            codes = "|" + "".join(f"{code + 1}|" for code in sorted(condition.codes))
        else:
            assert isinstance(condition, RangeCondition)
            threshold = _convert_threshold(condition)
            if math.isinf(threshold):  # every number takes the same branch
                true_step = false_step = true_step if threshold > 0 else false_step
                threshold = 0
        text = format_condition(condition, max_categories=10)[:1000]
        return [
            text,
            self._positions[condition.column.name],
            threshold,
            codes,
            true_step,
            false_step,
            missing_step,
        ]

    def _write_categories(self) -> list[str]:
        """List each column's categories, and return the formula template that encodes its cell."""
        category_columns = [column for column in self._columns if column.is_category]
        header = [title for column in category_columns for title in (column.name, "code")]
        sheet = self._add_sheet("Categories", header)
        templates = {}
        for index, column in enumerate(category_columns):
            keys, match_template = _list_category_keys(column)
            for i, (key, code) in enumerate(keys, 1):
                _write_cell(sheet, i, 2 * index, key)
                _write_cell(sheet, i, 2 * index + 1, code + 1)
            key_range, code_range = (
                f"Categories!${letter}$2:${letter}${max(len(keys), 1) + 1}"
                for letter in map(xl_col_to_name, (2 * index, 2 * index + 1))
            )
            is_match = match_template.replace("{keys}", key_range)
            templates[column.name] = f'IF(ISBLANK({{cell}}),"",SUMPRODUCT({is_match}*{code_range}))'
        return [
            templates.get(column.name) or _get_number_template(column) for column in self._columns
        ]

    def _write_steps(self, n_rows: int, depth: int, templates: list[str]) -> None:
        n_inputs = len(self._columns)
        sheet = self._add_sheet(
            "Steps", [*self._positions, *(f"depth {d}" for d in range(depth + 1))]
        )
        letters = list(map(xl_col_to_name, range(n_inputs + depth + 1)))
        for i in range(1, n_rows + 1):
            for j, template in enumerate(templates):
                # INDEX keeps the rows aligned when the user sorts, cuts or deletes cells in Rows.
                cell = f"INDEX(Rows!${letters[j]}:${letters[j]},ROW())"
                sheet.write_formula(i, j, "=" + template.format(cell=cell), None, "")
            sheet.write_number(i, n_inputs, 1)
            for j in range(n_inputs, n_inputs + depth):
                step = f"{letters[j]}{i + 1}"
                value = (
                    f"INDEX($A{i + 1}:${letters[n_inputs - 1]}{i + 1},1,INDEX(test_column,{step}))"
                )
                # GESTEP compares exactly, whereas >= rounds both sides to 15 digits.
                range_branch = f"1+GESTEP({value},INDEX(test_threshold,{step}))"
                category_branch = f'2-ISNUMBER(FIND("|"&{value}&"|",INDEX(test_codes,{step})))'
                branch = f'IF(INDEX(test_codes,{step})="",{range_branch},{category_branch})'
                branch = f'IF({value}="",3,{branch})'
                formula = (
                    f"=IF(INDEX(test_column,{step})=0,{step},INDEX(next_step,{step},{branch}))"
                )
                sheet.write_formula(i, j + 1, formula, None, "")


def _compute_depth(binary: list[BinaryNode]) -> int:
    depths = [0] * len(binary)
    for index, node in enumerate(binary):
        if node.condition is not None:
            depths[node.true_child] = depths[node.false_child] = depths[index] + 1
    return max(depths)


def _convert_threshold(condition: RangeCondition) -> float:
    """Return the lowest encoded value that fails `condition`. Times are in milliseconds."""
    column = condition.column
    if condition.high is None:
        return math.inf
    is_long_integer = (
        column.kind is Kind.INTEGER
        and predict.EXACT_IN_FLOAT <= abs(condition.high.value) < math.inf
    )
    threshold = compute_threshold(condition, is_integer=is_long_integer or not column.is_number)
    if not column.is_number:
        milliseconds = -(-threshold * _DAY_MILLISECONDS // column.ticks_per_day)
        return float(milliseconds + _EPOCH_SERIAL * _DAY_MILLISECONDS)
    if 0 < abs(threshold) < sys.float_info.min:  # Excel has no subnormal numbers
        return sys.float_info.min if threshold > 0 else 0.0
    rounded = float(threshold)
    return rounded if rounded >= threshold else math.nextafter(rounded, math.inf)


def _get_number_template(column: Column) -> str:
    """Return the formula that encodes a number or a time. Text, or an early date, gives #N/A."""
    value = "{cell}"
    if not column.is_number:
        value = f"IF({{cell}}<{_SERIAL_RANGE[0]},NA(),ROUND({{cell}}*{_DAY_MILLISECONDS},0))"
    return f'IF({{cell}}="","",IF(ISNUMBER({{cell}}),{value},NA()))'


def _get_number_format(column: Column) -> str:
    if column.is_category:  # so that Excel keeps 02134 as it is typed
        return (
            "@" if any(isinstance(_as_cell(each), str) for each in column.categories) else "General"
        )
    formats = {Kind.DATE: "yyyy-mm-dd", Kind.TIMESTAMP: "yyyy-mm-dd hh:mm:ss"}
    return formats.get(column.kind, "General")


def _list_category_keys(column: Column) -> tuple[list[tuple[Any, int]], str]:
    """Return the (cell, code) pairs of a column, and the formula that compares a cell with them."""
    if codes := map_normalized_codes(column.categories):
        # Spreadsheets differ on the lower case of a few letters, such as the Greek final sigma.
        spellings = {
            lower_each_letter(variant): code
            for key, code in codes.items()
            for variant in list_case_variants(key)
        }
        # TRIM also shortens inner runs of spaces, so FIND checks that those are the same.
        is_contained = "((LEN({keys})=0)+ISNUMBER(FIND({keys},LOWER({cell})))>0)"
        return list(
            (spellings | codes).items()
        ), f"EXACT(TRIM({{keys}}),LOWER(TRIM({{cell}})))*{is_contained}"
    keys = [(_as_cell(category), code) for code, category in enumerate(column.categories)]
    if any(isinstance(key, str) for key, _ in keys):
        return [(str(key), code) for key, code in keys], "EXACT({keys},{cell})"
    if len({f"{key:.14g}" for key, _ in keys if isinstance(key, float)}) not in (0, len(keys)):
        raise ExportError(
            f"Excel cannot tell the categories of {column.name!r} apart, because it compares 15 "
            f"digits. Give that column as text and fit again."
        )
    return keys, "({keys}={cell})"


def _as_cell(value: Category) -> Category:
    """Return a category as Excel can store it: as text if it is infinite or has over 15 digits."""
    is_long = type(value) is int and abs(value) >= 10**15
    return str(value) if is_long or value in (math.inf, -math.inf) else value


def _as_stored_result(value: Category) -> Category:
    """Return "" for text that XlsxWriter would store as an error, or could not escape."""
    is_unsafe = isinstance(value, str) and (value.startswith("#") or not value.isprintable())
    return "" if is_unsafe else value


def _write_cell(sheet: Any, row: int, column: int, value: Category | None) -> None:
    if value == "":  # as a constant it would be a blank cell, which is a missing value
        sheet.write_formula(row, column, '=""', None, "")
    elif isinstance(value, str):
        if any("\ud800" <= character <= "\udfff" for character in value):
            raise ExportError(
                f"Excel cannot hold the text {value!r}. Remove its broken characters and fit again."
            )
        write_text_cell(sheet, row, column, value)
    elif isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif value is not None:
        sheet.write_number(row, column, _ExactFloat(value))


def _read_inputs(tree: Tree, X: Any) -> tuple[list[list[Any]], list[int]]:
    """Return the cells of each tested column, and each row's leaf."""
    rows = conform_rows(X, tree.schema, tree.features_used)
    inputs = []
    stored_columns = {}
    for feature in tree.features_used:
        column, values = tree.schema.columns[feature], rows.column(feature)
        if column.is_category:
            original = read_original_categories(X, tree.schema, feature)
            # An unseen or differently typed value stays as it is only where text is compared.
            is_text = any(isinstance(each, str) for each in column.categories[:1])
            pairs = zip(values.data.tolist(), original.values.data.tolist(), strict=True)
            cells = [
                _as_cell(
                    column.categories[code]
                    if code >= 0 and not is_text
                    else original.column.categories[original_code]
                )
                if original_code >= 0
                else None
                for code, original_code in pairs
            ]
            stored_columns[feature] = values
        else:
            cells, stored_columns[feature] = _convert_numbers(column, values)
        inputs.append(cells)
    leaves = predict.apply(tree, rows)
    stored_rows = Rows(schema=tree.schema, n_rows=rows.n_rows, columns=stored_columns)
    if len(changed_rows := np.flatnonzero(predict.apply(tree, stored_rows) != leaves)):
        raise ExportError(
            f"Data row {changed_rows[0] + 1:,} would reach another leaf in Excel, which has no "
            f"infinity, no integers past 2**53 and no times finer than a millisecond. Leave that "
            f"row out."
        )
    return inputs, leaves.tolist()


def _convert_numbers(column: Column, values: Values) -> tuple[list[Any], Values]:
    """Return the cells of numbers or times, and the values that Excel reads back from them."""
    is_missing = values.is_missing()
    data = np.where(is_missing, 0, values.data)
    if column.is_number:
        numbers = data.astype(np.float64).clip(-sys.float_info.max, sys.float_info.max)
        numbers[np.abs(numbers) < sys.float_info.min] = 0
        stored = Values(np.where(is_missing, np.nan, numbers))
    else:
        ticks_per_millisecond = max(column.ticks_per_day // _DAY_MILLISECONDS, 1)
        ticks = data // ticks_per_millisecond * ticks_per_millisecond
        days, remainder = np.divmod(ticks, column.ticks_per_day)
        numbers = days + _EPOCH_SERIAL + remainder / column.ticks_per_day
        if ((numbers < _SERIAL_RANGE[0]) | (numbers >= _SERIAL_RANGE[1])).any():
            raise ExportError(
                f"Column {column.name!r} has a date before March 1900 or after 9999, which Excel "
                f"cannot hold. Leave that row out."
            )
        stored = Values(ticks, is_missing)
    return [
        None if missing else number
        for missing, number in zip(is_missing, numbers.tolist(), strict=True)
    ], stored
