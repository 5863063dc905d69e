"""Aliases for array and table types."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from narwhals.typing import IntoFrame, IntoSeries
    from scipy.sparse import sparray, spmatrix

type Array = NDArray[Any]
type Floats = NDArray[np.float64]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]
# What the estimators accept as `X`.
type TableLike = IntoFrame | Mapping[str, ArrayLike] | ArrayLike | sparray | spmatrix
type ColumnLike = IntoSeries | ArrayLike
# A value for each row, or the name of the column of X that holds them.
type RoleLike = ColumnLike | str | None
type TestRows = tuple[TableLike, ColumnLike] | tuple[TableLike, ColumnLike, ColumnLike]
type FoldsLike = int | CrossValidator | Iterable[tuple[ArrayLike, ArrayLike]]


class CrossValidator(Protocol):
    """A splitter in the style of scikit-learn's `KFold`."""

    def split(self, X: Any, y: Any, /) -> Iterable[tuple[ArrayLike, ArrayLike]]: ...
