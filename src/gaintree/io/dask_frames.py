"""Open a directory or glob pattern of files as a Dask frame, with typed partition keys."""

from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import dask
import dask.dataframe as dd
import polars as pl
import pyarrow.parquet as pq
from fsspec.core import get_fs_token_paths

from gaintree._util.locations import format_location, is_url, redact_urls
from gaintree.errors import DataError
from gaintree.io.cells import cast_column, find_common_type
from gaintree.io.formats import add_partition_keys, check_same_columns, list_data_files
from gaintree.io.options import ReadOptions
from gaintree.io.partitions import parse_partition_keys
from gaintree.io.read import read_table_with_formats
from gaintree.io.source import detect_format


def read_dask_frame(location: str, options: ReadOptions) -> Any:
    """Return a frame whose partitions are Parquet row groups, or else whole files."""
    try:
        if is_url(location):
            return _read_parquet(_list_remote_files(location))
        paths = [path.absolute() for path in list_data_files(location)]
        if _is_readable_by_dask(paths[0], options):
            return _read_parquet([path.as_posix() for path in paths])
        return _read_files(paths, options)
    except (OSError, ValueError) as error:
        reason = redact_urls(str(error), [location])
        raise DataError(f"--cluster cannot read {format_location(location)!r}: {reason}") from None


def _list_remote_files(url: str) -> list[str]:
    file_system, _, matches = get_fs_token_paths(url)
    paths = [path for match in matches for path in file_system.find(match)]
    paths = [path for path in paths if path.endswith((".parquet", ".parq", ".pq"))]
    if not paths:
        raise DataError("No Parquet file matches it.")
    return [file_system.unstrip_protocol(path) for path in paths]


def _read_parquet(paths: list[str]) -> Any:
    """Declare the types of the partition keys, which Dask would read as unordered categories."""
    options = {"index": False, "dtype_backend": "pyarrow", "parquet_file_extension": None}
    stored_names = dd.read_parquet(paths[0], dataset={"partitioning": None}, **options).columns
    keys = parse_partition_keys(list(map(PurePosixPath, paths)))
    key_frame = pl.DataFrame([key for key in keys if key.name not in stored_names])
    partitioning = {"flavor": "hive", "schema": key_frame.to_arrow().schema}
    return dd.read_parquet(
        paths,
        split_row_groups="adaptive",
        blocksize="32MB",
        dataset={"partitioning": partitioning if key_frame.width else None},
        **options,
    )


def _is_readable_by_dask(path: Path, options: ReadOptions) -> bool:
    """Return whether this is Parquet without INT96 timestamps, which overflow in Dask's reader."""
    if (options.format or detect_format(str(path))) != "parquet":
        return False
    return all(column.physical_type != "INT96" for column in pq.read_metadata(path).schema)


def _read_files(paths: list[Path], options: ReadOptions) -> Any:
    """Read each file twice on the workers: for its types, and then as the types common to all."""
    keys = parse_partition_keys(paths)
    schemas = dask.compute(*(dask.delayed(_infer_types)(path, options) for path in paths))
    for schema in schemas:
        check_same_columns(list(schema), list(schemas[0]), paths[0])
    dtypes = {
        name: find_common_type({schema[name] for schema in schemas} - {pl.Null})
        for name in schemas[0]
    }
    # A file whose own codes look like numbers must keep them as they are written.
    mixed_names = [
        name
        for name, dtype in dtypes.items()
        if dtype == pl.String
        and any(schema[name] not in (pl.String, pl.Null) for schema in schemas)
    ]
    options = replace(options, categorical=(*options.categorical, *mixed_names))

    def convert_frame(frame: pl.DataFrame, file_index: int) -> Any:
        typed = pl.DataFrame(cast_column(frame[name], dtype) for name, dtype in dtypes.items())
        return add_partition_keys(typed, keys, file_index).to_pandas(
            use_pyarrow_extension_array=True
        )

    def read_partition(file_index: int) -> Any:
        return convert_frame(read_table_with_formats(paths[file_index], options).frame, file_index)

    meta = convert_frame(pl.DataFrame(schema=dtypes), 0)
    return dd.from_map(read_partition, range(len(paths)), meta=meta)


def _infer_types(path: Path, options: ReadOptions) -> dict[str, pl.DataType]:
    frame = read_table_with_formats(path, options).frame
    return {column.name: pl.Null() if column.is_null().all() else column.dtype for column in frame}
