"""Export a tree to other languages. Each export equals `predict` on every row, or raises.

All of them render `Node.branches`. A new format is one module and one entry in `EXPORTERS`.
"""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from gaintree.errors import ExportError

if TYPE_CHECKING:
    from gaintree.tree import Tree


class Exporter(NamedTuple):
    """One format of `gaintree export`, and the module that writes it.

    The module is imported only when it is used. It defines `export_bytes(tree, **options)` and,
    if `is_runnable`, `make_runner(tree, content, **options)`, which returns a `check.Runner`.
    """

    module: str
    suffixes: tuple[str, ...]
    is_text: bool = True
    predicts: bool = True
    is_runnable: bool = True  # by `--check`
    options: tuple[str, ...] = ()  # command options that only this format accepts


EXPORTERS = {
    "sql": Exporter(
        "gaintree.export.sql", (".sql",), options=("dialect", "table", "reasons", "adverse")
    ),
    "python": Exporter("gaintree.export.python", (".py",)),
    "onnx": Exporter("gaintree.export.onnx", (".onnx",), is_text=False, options=("tested_only",)),
    "javascript": Exporter("gaintree.export.javascript", (".js", ".mjs")),
    "pmml": Exporter("gaintree.export.pmml", (".pmml", ".xml"), is_runnable=False),
    "excel": Exporter(
        "gaintree.export.excel", (".xlsx",), is_text=False, is_runnable=False, options=("rows",)
    ),
    "dot": Exporter("gaintree.export.dot", (".dot", ".gv"), predicts=False, is_runnable=False),
}

INVALID_CHARACTERS = re.compile(
    "[\0\ud800-\udfff]"
)  # C strings end at NUL; UTF-8 has no surrogates


def check_not_blending(tree: Tree, format_title: str) -> None:
    if tree.blends and tree.n_nodes > 1:
        raise ExportError(
            f"This tree blends its branches for a missing value, which {format_title} cannot "
            'express. Fit with missing="branch" (--missing branch), or export to Python.'
        )


class UniqueNames:
    """A generator of names that differ from `reserved_names` even ignoring case, as SQL does."""

    def __init__(self, reserved_names: Iterable[str], ignore_case: bool = False) -> None:
        """With `ignore_case`, the generated names also differ from each other ignoring case."""
        self._reserved_casefolded = {name.casefold() for name in reserved_names}
        self._ignore_case = ignore_case
        self._generated: set[str] = set()

    def reserve_name(self, preferred_name: str) -> str:
        """Return `preferred_name`, with the first free suffix `_2`, `_3`, ... if it is in use."""
        name, suffix = preferred_name, 1
        while name.casefold() in self._reserved_casefolded or name in self._generated:
            suffix += 1
            name = f"{preferred_name}_{suffix}"
        self._generated.add(name)
        if self._ignore_case:
            self._reserved_casefolded.add(name.casefold())
        return name
