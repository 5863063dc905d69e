"""The estimators' export methods."""

import os
from collections.abc import Sequence

from gaintree._util.atomic import write_atomically
from gaintree._util.lazy_types import (
    ModelProto,
    Pipeline,
)
from gaintree._util.typing import Array, TableLike
from gaintree.estimators.fitted import FittedModelMixin
from gaintree.schema import Category


class ExportMixin(FittedModelMixin):
    """Export methods. Each export equals `predict` on every row, or raises with the reason."""

    def to_sql(
        self,
        table: str | Sequence[str] = "data",
        dialect: str = "duckdb",
        *,
        reasons: int = 0,
        adverse: Category | None = None,
    ) -> str:
        """Export the tree as a SQL query.

        Parameters
        ----------
        table : str or list of str, default="data"
            The table's exact name, such as `loans` or `bank.loans`. Pass a list of its parts if one
            of them contains a dot.
        dialect : str, default="duckdb"
            One of "duckdb", "sqlite", "postgres" (or "postgresql"), "mysql" (or "mariadb"),
            "sqlserver" (or "tsql"), "bigquery", "snowflake" and "spark".
        reasons : int, default=0
            The number of reason codes to add, as `reason_1`, `reason_2` and so on.
        adverse : class label, optional
            The class that the reasons are for, as in `get_reason_codes`.

        Returns
        -------
        str
            A SELECT of the table's columns, `prediction`, `leaf` and each `probability_<class>`.
        """
        from gaintree.export.sql import to_sql

        return to_sql(self.tree_, table, dialect, reasons, adverse)

    def to_python(self) -> str:
        """Export the tree as a Python module that needs only the standard library.

        Returns
        -------
        str
            Source that defines `predict(row)`, `apply(row)` and, for a classifier,
            `predict_proba(row)`. A row is a dict.
        """
        from gaintree.export.python import to_python

        return to_python(self.tree_)

    def to_javascript(self) -> str:
        """Export the tree as a JavaScript module without dependencies.

        Returns
        -------
        str
            An ES module that exports `predict(row)`, `apply(row)` and, for a classifier,
            `predictProba(row)` and `CLASSES`. A row is an object.
        """
        from gaintree.export.javascript import to_javascript

        return to_javascript(self.tree_)

    def to_pmml(self) -> str:
        """Export the tree as PMML 4.4.

        Returns
        -------
        str
            An XML document with a `TreeModel`, whose outputs are `prediction`, `leaf` and each
            `probability_<class>`. Save it as UTF-8.
        """
        from gaintree.export.pmml import to_pmml

        return to_pmml(self.tree_)

    def to_excel(self, path: str | os.PathLike[str], X: TableLike | None = None) -> None:
        """Write an Excel workbook whose formulas score the rows typed into it.

        Parameters
        ----------
        path : str or path
            The `.xlsx` file to write.
        X : dataframe or array-like of shape (n_samples, n_features), optional
            Rows to fill in. Only the columns that the tree tests are written. Blank rows follow.
        """
        from gaintree.export.excel import to_excel

        content = to_excel(self.tree_, X)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)

    def to_onnx(self, *, tested_only: bool = False) -> ModelProto:
        """Export the tree as an ONNX model.

        This requires the `onnx` extra.

        Parameters
        ----------
        tested_only : bool, default=False
            Whether to declare inputs only for the columns that the tree tests.

        Returns
        -------
        onnx.ModelProto
            A model with the outputs `prediction`, `probabilities` (for a classifier) and `leaf`. It
            has one input per column and, if that input's type has no NaN, a boolean
            `<column>_missing`. `onnx_inputs` builds them from a table.
        """
        from gaintree.export.onnx import to_onnx

        return to_onnx(self.tree_, tested_only)

    def onnx_inputs(self, X: TableLike, *, tested_only: bool = False) -> dict[str, Array]:
        """Convert a table to the inputs of the model that `to_onnx` returns.

        Parameters
        ----------
        X : dataframe or array-like of shape (n_samples, n_features)
            Any input that `predict` accepts.
        tested_only : bool, default=False
            The value that was passed to `to_onnx`.

        Returns
        -------
        dict of str to ndarray of shape (n_samples,)
            The inputs by name, for `onnxruntime.InferenceSession.run`.
        """
        from gaintree.export.onnx import make_onnx_inputs

        return make_onnx_inputs(self.tree_, self._read_rows(X), tested_only)

    def to_dot(self) -> str:
        """Export the tree in Graphviz's DOT language.

        Returns
        -------
        str
            A directed graph with one box per node and the conditions on its edges.
        """
        from gaintree.export.dot import to_dot

        return to_dot(self.tree_)

    def to_sklearn(self) -> Pipeline:
        """Convert the tree to a fitted scikit-learn pipeline, for tools that require one.

        Returns
        -------
        sklearn.pipeline.Pipeline
            An encoder followed by a scikit-learn decision tree. `pipeline[:-1].transform(X)` is the
            tree's input, and `pipeline[:-1].get_feature_names_out()` names its columns.
        """
        from gaintree.export.sklearn import to_sklearn

        return to_sklearn(self.tree_)
