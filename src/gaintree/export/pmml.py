"""Export the tree as a PMML 4.4 `TreeModel`.

Every predicate says whether a missing value satisfies it, and one branch of each categorical split
takes all other values. So the result does not depend on a consumer's missing-value strategies.
"""

import math
import re
import sys
from collections.abc import Iterator, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from gaintree._util.version import __version__
from gaintree.errors import ExportError
from gaintree.export import UniqueNames, check_not_blending
from gaintree.export.binary import compute_threshold, format_iso_timestamp
from gaintree.schema import Category, Column, Kind
from gaintree.table.category_normalization import map_normalized_codes
from gaintree.tree import Node, Tree
from gaintree.tree.conditions import (
    CategoryCondition,
    Condition,
    MissingCondition,
    RangeCondition,
)
from gaintree.tree.predict import EXACT_IN_FLOAT

MAX_PMML_DEPTH = 200  # libxml2 rejects elements that are nested more than 256 deep

_NAMESPACE = "http://www.dmg.org/PMML-4_4"
_INVALID_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_DATA_TYPES = {
    Kind.FLOAT: "double",
    Kind.INTEGER: "double",
    Kind.DATE: "date",
    Kind.TIMESTAMP: "dateTime",
}


def to_pmml(tree: Tree) -> str:
    """Return a document whose outputs are `prediction`, `leaf` and each `probability_<class>`."""
    check_not_blending(tree, "PMML")
    if tree.max_depth > MAX_PMML_DEPTH:
        raise ExportError(
            f"The tree is {tree.max_depth:,} levels deep, and XML parsers reject more than "
            f"{MAX_PMML_DEPTH}. Fit with a max_depth, or export to SQL, Python or JavaScript."
        )
    document = _DocumentBuilder(tree).build_document()
    ElementTree.indent(document)
    text = ElementTree.tostring(document, encoding="unicode")
    if invalid := _INVALID_XML.search(text):
        raise ExportError(
            f"XML cannot hold the character {invalid[0]!r}, which is in a name or a category. "
            f"Remove it and fit again, or export to Python."
        )
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


def export_bytes(tree: Tree) -> bytes:
    return to_pmml(tree).encode()


class _DocumentBuilder:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._target = tree.schema.target
        self._columns = [tree.schema.columns[feature] for feature in tree.features_used]
        self._names = UniqueNames(column.name for column in self._columns)
        self._target_name = self._names.reserve_name(self._target.name or "y")
        self._target_type = (
            "double" if self._target.is_regression else _get_category_type(self._target.classes)
        )
        self._normalized_names: dict[str, str] = {}
        self._spellings: dict[str, dict[int, list[str]]] = {}  # by column, then by code

    def build_document(self) -> Element:
        document = Element("PMML", xmlns=_NAMESPACE, version="4.4")
        SubElement(
            SubElement(document, "Header"), "Application", name="gaintree", version=__version__
        )
        document.append(self._build_data_dictionary())
        model = SubElement(
            document, "TreeModel", functionName=self._target.task, missingValueStrategy="none"
        )
        mining_schema = SubElement(model, "MiningSchema")
        SubElement(mining_schema, "MiningField", name=self._target_name, usageType="target")
        for column in self._columns:
            SubElement(mining_schema, "MiningField", name=column.name)
        model.append(self._build_output())
        if derived_fields := list(self._build_derived_fields()):
            SubElement(model, "LocalTransformations").extend(derived_fields)
        elements = {0: self._add_node(model, self._tree[0], Element("True"))}
        for node in self._tree.walk():
            for condition, child in node.branches:
                elements[child.id] = self._add_node(
                    elements[node.id], child, self._build_predicate(condition)
                )
        return document

    def _build_data_dictionary(self) -> Element:
        """Features list no valid values, because a new category must not be invalid."""
        dictionary = Element("DataDictionary", numberOfFields=str(1 + len(self._columns)))
        field = SubElement(
            dictionary, "DataField", self._get_target_attributes(), name=self._target_name
        )
        for label in self._target.classes:
            SubElement(field, "Value", value=_format_value(label))
        for column in self._columns:
            if not column.name:
                raise ExportError("PMML cannot have an empty column name. Rename it and fit again.")
            data_type = _DATA_TYPES.get(column.kind) or _get_category_type(column.categories)
            optype = "categorical" if column.is_category else "continuous"
            field = SubElement(
                dictionary, "DataField", name=column.name, optype=optype, dataType=data_type
            )
            if data_type == "double":
                SubElement(field, "Value", value="NaN", property="missing")
        return dictionary

    def _get_target_attributes(self) -> dict[str, str]:
        optype = "continuous" if self._target.is_regression else "categorical"
        return {"optype": optype, "dataType": self._target_type}

    def _build_output(self) -> Element:
        output = Element("Output")

        def add_field(name: str, feature: str, **attributes: str) -> None:
            SubElement(
                output,
                "OutputField",
                attributes,
                name=self._names.reserve_name(name),
                feature=feature,
            )

        add_field("prediction", "predictedValue", **self._get_target_attributes())
        add_field("leaf", "entityId", optype="categorical", dataType="string")
        for label in self._target.classes:
            add_field(
                f"probability_{label}",
                "probability",
                optype="continuous",
                dataType="double",
                value=_format_value(label),
            )
        return output

    def _build_derived_fields(self) -> Iterator[Element]:
        """Yield the trimmed, lower-case form of each text column that `predict` matches so."""
        for column in self._columns:
            codes = map_normalized_codes(column.categories)
            if not codes:
                continue
            spellings = self._spellings[column.name] = {}
            for text, code in codes.items():
                spellings.setdefault(code, []).append(text)
            name = self._names.reserve_name(f"{column.name}_normalized")
            self._normalized_names[column.name] = name
            field = Element("DerivedField", name=name, optype="categorical", dataType="string")
            # Without an "else", the result is missing. String functions reject a missing value.
            guard = SubElement(field, "Apply", function="if")
            SubElement(
                SubElement(guard, "Apply", function="isNotMissing"), "FieldRef", field=column.name
            )
            lowercase = SubElement(guard, "Apply", function="lowercase")
            SubElement(
                SubElement(lowercase, "Apply", function="trimBlanks"), "FieldRef", field=column.name
            )
            yield field

    def _add_node(self, parent: Element, node: Node, predicate: Element) -> Element:
        tree, classes = self._tree, self._target.classes
        values = tree.value[node.id].tolist()
        n_rows = int(tree.n_rows[node.id])
        score = classes[tree.label[node.id]] if classes else values[0]
        element = SubElement(
            parent, "Node", id=str(node.id), score=_format_value(score), recordCount=str(n_rows)
        )
        element.append(predicate)
        for label, probability in zip(classes, values, strict=False):
            SubElement(
                element,
                "ScoreDistribution",
                value=_format_value(label),
                recordCount=f"{probability * n_rows:.12g}",
                probability=repr(probability),
            )
        return element

    def _build_predicate(self, condition: Condition) -> Element:
        is_missing = Element("SimplePredicate", field=condition.column.name, operator="isMissing")
        if isinstance(condition, MissingCondition):
            return is_missing
        if isinstance(condition, RangeCondition):
            test = _build_range_predicate(condition)
        else:
            test = self._build_membership_predicate(condition)
        return _combine_predicates("or", [test, is_missing]) if condition.missing else test

    def _build_membership_predicate(self, condition: CategoryCondition) -> Element:
        column, negated = condition.column, condition.negated
        field = self._normalized_names.get(column.name, column.name)
        if spellings := self._spellings.get(column.name):
            values = [text for code in sorted(condition.codes) for text in spellings[code]]
        else:
            values = list(map(_format_value, condition.values))
        if not values:
            return (
                Element("SimplePredicate", field=field, operator="isNotMissing")
                if negated
                else Element("False")
            )
        # An array has no escape for a backslash, and consumers differ on its whitespace.
        if len(values) == 1 or not all(
            re.fullmatch(r'[^\s"\\]+( [^\s"\\]+)*', each) for each in values
        ):
            operator = "notEqual" if negated else "equal"
            tests = [
                Element("SimplePredicate", field=field, operator=operator, value=each)
                for each in values
            ]
            return _combine_predicates("and" if negated else "or", tests)
        predicate = Element(
            "SimpleSetPredicate", field=field, booleanOperator="isNotIn" if negated else "isIn"
        )
        array_type = {"integer": "int", "double": "real"}.get(_get_category_type(column.categories))
        array = SubElement(predicate, "Array", n=str(len(values)), type=array_type or "string")
        array.text = " ".join(each if array_type else f'"{each}"' for each in values)
        return predicate


def _build_range_predicate(condition: RangeCondition) -> Element:
    column, bound = condition.column, condition.low or condition.high
    if bound is None:
        return Element("SimplePredicate", field=column.name, operator="isNotMissing")
    is_lower_bound = condition.low is not None
    if column.is_number:
        _check_exact_threshold(column, bound.value)
        value, inclusive = bound.value, bound.inclusive
        if math.isinf(value):  # x >= inf is x > the largest float
            value, inclusive = math.copysign(sys.float_info.max, value), not inclusive
        text = _format_value(value)
    else:
        timestamp = format_iso_timestamp(column, int(compute_threshold(condition, is_integer=True)))
        text = timestamp[:10] if column.kind is Kind.DATE else timestamp.replace(" ", "T")
        inclusive = is_lower_bound
    operator = ("greater" if is_lower_bound else "less") + ("OrEqual" if inclusive else "Than")
    return Element("SimplePredicate", field=column.name, operator=operator, value=text)


def _check_exact_threshold(column: Column, threshold: float) -> None:
    if column.kind is Kind.INTEGER and abs(threshold) >= EXACT_IN_FLOAT:
        raise ExportError(
            f"The tree tests {column.name!r} at {threshold}, and PMML's numbers are exact only up "
            f"to 2**53. Convert that column to floats and fit again, or export to Python."
        )


def _combine_predicates(operator: str, predicates: list[Element]) -> Element:
    if len(predicates) == 1:
        return predicates[0]
    compound = Element("CompoundPredicate", booleanOperator=operator)
    compound.extend(predicates)
    return compound


def _get_category_type(categories: Sequence[Category]) -> str:
    """Return the PMML type of categories. Consumers' integers have 32 bits, so longer are text."""
    first = next(iter(categories), "")
    if type(first) is int and all(abs(int(each)) < 2**31 for each in categories):
        return "integer"
    return (
        "boolean" if isinstance(first, bool) else "double" if isinstance(first, float) else "string"
    )


def _format_value(value: Category) -> str:
    if isinstance(value, float) and math.isinf(value):
        return "INF" if value > 0 else "-INF"
    return str(value).lower() if isinstance(value, bool) else str(value)
