"""Running Weka, and comparing our trees with the ones that it prints."""

import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from gaintree.tree import Test

JAR = Path("/usr/share/java/weka.jar")
IS_INSTALLED = JAR.exists() and shutil.which("java") is not None

_LEAF = re.compile(r"(.*): (.*?)(?: \(([\d.]+)(?:/([\d.]+))?\))?")


class Line(NamedTuple):
    """One branch of a printed tree. The last three are None unless it ends in a leaf."""

    depth: int
    test: str
    threshold: float | None
    label: str | None
    weight: float | None
    errors: float | None


def run_weka(classifier, *options):
    """What one of Weka's classifiers prints, without cross-validation."""
    command = ["java", "-cp", JAR, f"weka.classifiers.{classifier}", "-no-cv", *options]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def run_j48(arff, option_sets):
    """J48's printed tree for each string of options. Stacking grows them all in one Java run."""
    learners = [word for o in option_sets for word in ("-B", f"weka.classifiers.trees.J48 {o}")]
    return split_printed_trees(run_weka("meta.Stacking", "-t", arff, "-X", "2", *learners))


def split_printed_trees(printed):
    return re.findall(r"(?s)J48 \w+ tree\n-+\n(.*?)Number of Leaves", printed)


def write_arff(path, X, y):
    """Write Polars columns, which are numbers or enums, in Weka's format."""
    frame = X.with_columns(y)
    header = ["@relation table"]
    for column in frame:
        names = [] if column.dtype.is_numeric() else column.dtype.categories
        kind = "{" + ",".join(f'"{name}"' for name in names) + "}" if len(names) else "numeric"
        header.append(f'@attribute "{column.name}" {kind}')
    data = frame.write_csv(include_header=False, null_value="?", quote_style="never")
    Path(path).write_text("\n".join([*header, "@data", data]))


def parse_tree(text):
    lines = []
    for printed in text.strip().splitlines():
        body = printed.lstrip("| ")
        depth = printed[: len(printed) - len(body)].count("|")
        leaf = _LEAF.fullmatch(body)
        test, label, weight, errors = leaf.groups() if leaf else (body, None, None, None)
        threshold = re.fullmatch(r"(.* (?:<=|>)) (-?[\d.]+)", test) if " = " not in test else None
        counts = (float(weight), float(errors or 0)) if weight else (None, None)
        lines.append(
            Line(
                depth,
                threshold[1] if threshold else test,
                threshold and float(threshold[2]),
                label,
                *counts,
            )
        )
    return lines


def format_tree_lines(tree):
    """Our tree as `parse_tree` reads Weka's."""
    lines = []
    for node in tree.preorder[tree.n_nodes > 1 :]:
        parent, test, threshold = tree.parent[node], "", None
        if node:
            column, branch = (
                tree.schema.columns[tree.feature[parent]],
                node - tree.first_child[parent],
            )
            if tree.test[parent] == Test.CATEGORY:
                test = f"{column.name} = {column.categories[branch]}"
            else:
                test, threshold = f"{column.name} {['<=', '>'][branch]}", tree.threshold[parent]
        label, weight = tree.label[node], tree.weight[node]
        leaf = (tree.schema.target.classes[label], weight, weight - tree.weights[node, label])
        depth = max(tree.depth[node] - 1, 0)
        lines.append(Line(depth, test, threshold, *(leaf if tree.is_leaf[node] else [None] * 3)))
    return lines


def assert_same_as_j48(tree, text):
    """The same tests and labels. J48 prints six decimals of a threshold and two of a weight."""
    actual, weka_value = format_tree_lines(tree), parse_tree(text)
    for line, expected in zip(actual, weka_value, strict=False):
        assert (line.depth, line.test, line.label) == (
            expected.depth,
            expected.test,
            expected.label,
        )
        assert abs((line.threshold or 0) - (expected.threshold or 0)) < 1.6e-6, (line, expected)
        if line.label is not None:
            assert abs(line.weight - expected.weight) < 0.011, (line, expected)
            assert abs(line.errors - expected.errors) < 0.011, (line, expected)
    assert len(actual) == len(weka_value)
