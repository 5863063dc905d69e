"""Render a branch's condition in SQL. Where it fails it is false or NULL, as WHEN requires."""

import math
import sys
from functools import cache

from gaintree.export.binary import compute_threshold
from gaintree.export.sql.dialects import BigQuery, Dialect
from gaintree.schema import Column
from gaintree.table.category_normalization import list_case_variants, map_normalized_codes
from gaintree.tree.conditions import CategoryCondition, Condition, MissingCondition, RangeCondition

# Every column is read through this alias. SQLite treats an unknown bare "name" as a string.
ROW_ALIAS = "t"


class ConditionWriter:
    """A renderer of conditions in one dialect."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._quote_name = cache(dialect.quote_name)
        self._render_literal = cache(dialect.render_literal)
        self._text_variants: dict[str, dict[int, list[str]]] = {}

    def render_reference(self, column: Column) -> str:
        return f"{ROW_ALIAS}.{self._quote_name(column.name)}"

    def render_comparable(self, column: Column) -> str:
        """Render the column in the normalised form that tests compare."""
        reference = self.render_reference(column)
        if not column.is_category and not column.is_number:
            return self.dialect.render_comparable_datetime(column, reference)
        if not _is_text(column):
            return reference
        exact_template = self.dialect.exact_text_template
        return (
            self.dialect.normalized_text_template
            if self._get_text_variants(column)
            else exact_template
        ).format(reference)

    def render_without_collation(self, column: Column) -> str:
        """Render the column for a recursive query, where BigQuery rejects collated text."""
        reference = self.render_reference(column)
        if _is_text(column) and isinstance(self.dialect, BigQuery):
            exact_text = self.dialect.exact_text_template.format(reference)
            return f"{exact_text} AS {self._quote_name(column.name)}"
        return reference

    def render_is_missing(self, column: Column) -> str:
        return " OR ".join(
            filter(None, [f"{self.render_reference(column)} IS NULL", self._render_is_nan(column)])
        )

    def render_condition(self, condition: Condition) -> str:
        column = condition.column
        if isinstance(condition, MissingCondition):
            return self.render_is_missing(column)
        if isinstance(condition, RangeCondition):
            test, passes_nan = self._render_range(condition), condition.high is None
        else:
            test, passes_nan = self._render_membership(condition), condition.negated
        if condition.missing:
            return f"{test} OR {self.render_is_missing(column)}"
        nan_test = self._render_is_nan(column)  # most databases put NaN above every number
        return f"{test} AND NOT {nan_test}" if nan_test and passes_nan else test

    def _render_is_nan(self, column: Column) -> str | None:
        """Render a NaN test. Integer columns need one too: a table may store them as floats."""
        is_numeric = column.is_number or any(type(c) in (int, float) for c in column.categories[:1])
        template = self.dialect.nan_template
        return template.format(self.render_reference(column)) if is_numeric and template else None

    def _render_range(self, condition: RangeCondition) -> str:
        column, bound = condition.column, condition.low or condition.high
        if bound is None:
            return f"{self.render_reference(column)} IS NOT NULL"
        is_lower_bound = condition.low is not None
        if not column.is_number:  # >= and <, so that a finer unit rounds as in `predict`
            timestamp = self.dialect.render_datetime(
                column, int(compute_threshold(condition, is_integer=True))
            )
            return f"{self.render_comparable(column)} {'>=' if is_lower_bound else '<'} {timestamp}"
        value, inclusive = bound.value, bound.inclusive
        if math.isinf(value):  # x >= inf is x > the largest float, which every database can write
            value, inclusive = math.copysign(sys.float_info.max, value), not inclusive
        operator = (">" if is_lower_bound else "<") + ("=" if inclusive else "")
        return f"{self.render_reference(column)} {operator} {self.dialect.render_literal(value)}"

    def _render_membership(self, condition: CategoryCondition) -> str:
        column, negated = condition.column, condition.negated
        if texts := self._get_text_variants(column):
            values = [
                self._render_literal(text)
                for code in sorted(condition.codes)
                for text in texts[code]
            ]
        else:
            values = list(
                map(
                    self._render_literal if _is_text(column) else self.dialect.render_literal,
                    condition.values,
                )
            )
            if _is_text(column):
                values = list(map(self.dialect.exact_operand_template.format, values))
        if not values:
            return (
                f"{self.render_reference(column)} IS NOT NULL"
                if negated
                else self.dialect.false_condition
            )
        if len(values) == 1:
            return f"{self.render_comparable(column)} {'<>' if negated else '='} {values[0]}"
        operator = "NOT IN" if negated else "IN"
        return f"{self.render_comparable(column)} {operator} ({', '.join(values)})"

    def _get_text_variants(self, column: Column) -> dict[int, list[str]]:
        """Map each code to what the database's LOWER and TRIM give for its category's variants."""
        if column.name not in self._text_variants:
            texts = self._text_variants[column.name] = {}
            for key, code in map_normalized_codes(column.categories).items():
                cases = [str(column.categories[code]).strip(" "), *list_case_variants(key)]
                variants = [*texts.get(code, ()), key, *map(self.dialect.apply_lower, cases)]
                texts[code] = list(dict.fromkeys(variants))
        return self._text_variants[column.name]


def _is_text(column: Column) -> bool:
    return any(isinstance(value, str) for value in column.categories[:1])
