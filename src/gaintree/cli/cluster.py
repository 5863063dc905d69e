"""The steps of `gaintree fit --cluster`: the same as in memory, from files on Dask."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import polars as pl

from gaintree._util.text import format_count
from gaintree._util.threads import get_thread_count
from gaintree.cli.fitting import (
    configure_learner,
    print_model,
    read_test_table,
    report_evaluation,
    save_model,
)
from gaintree.cli.inputs import make_read_options
from gaintree.cli.options import ColumnOptions, InputOptions, ResultOptions
from gaintree.cli.output import print_info
from gaintree.cli.parameters import LearnerOptions, make_learner
from gaintree.cli.training import (
    make_training_file,
    print_columns,
    print_exclusions,
    print_task,
    warn_target_leakage,
)
from gaintree.errors import GaintreeError, SettingError, import_extra
from gaintree.evaluate.scoring import score_model
from gaintree.io import match_column, match_columns
from gaintree.model.labelled import DataSpec
from gaintree.table import Table

SAMPLE_ROWS = 50_000  # from the start of each partition: they decide the task and the identifiers
CONNECT_TIMEOUT_SECONDS = 10
MIN_WORKER_MEMORY = 700 * 10**6  # for a worker, whose libraries take half of that


def fit_on_cluster(
    data: str,
    input_options: InputOptions,
    roles: ColumnOptions,
    learner_options: LearnerOptions,
    result_options: ResultOptions,
    cluster: str,
    memory_limit: str | None,
) -> None:
    import_extra("dask.distributed", "dask")
    from gaintree.io.dask_frames import read_dask_frame
    from gaintree.learners.dask import learner as distributed

    distributed.validate_dask_params(
        make_learner(learner_options, learner_options.infer_task() or "classification")
    )
    if result_options.show_work or result_options.handout:
        raise SettingError("The working needs the rows in memory, so it cannot go with --cluster.")
    if roles.numeric:
        raise SettingError("--numeric cannot go with --cluster: store the column as numbers.")
    if input_options.missing_value:
        raise SettingError("--missing-value cannot go with --cluster: write such values as nulls.")
    if roles.exposure:
        raise SettingError("--exposure cannot go with --cluster.")
    if roles.group or roles.time:
        raise SettingError("--group and --time need the rows in memory: leave --cluster out.")
    if input_options.table or input_options.query:
        raise SettingError(
            "--table and --query cannot go with --cluster: export the rows to Parquet."
        )
    with _connect_to_cluster(cluster, memory_limit, learner_options.explicit.get("n_jobs")):
        frame = read_dask_frame(data, make_read_options(input_options))
        frame = frame.drop(columns=match_columns(roles.ignore or (), frame.columns))
        target = match_column(roles.target, frame.columns)
        weight = roles.weight and match_column(roles.weight, frame.columns)
        categorical = match_columns(roles.categorical or (), frame.columns)
        frame, n_unlabelled = _drop_unlabelled_rows(frame, target)
        sample = _read_sample(frame, categorical, roles, learner_options)
        names = list(sample.schema.names)
        learner = replace(
            distributed.validate_dask_params(
                configure_learner(sample, learner_options, result_options, roles)
            ),
            categorical_features=[name for name in categorical if name in names],
        )
        columns = frame[names], frame[target], frame[weight] if weight else None
        shards = distributed.make_shards(learner, *columns)
        summary = _describe_shards(shards, sample, n_unlabelled, roles)
        test = read_test_table(result_options, input_options, DataSpec(shards.schema, sample.roles))

        model = replace(distributed.fit_shards(learner, shards), roles=sample.roles)
        save_model(model, result_options)
        if not result_options.as_json:
            print_model(model, result_options)
        evaluation = score_model(model, test) if test else None
        if result_options.cv and not test:
            evaluation = _score_on_hold_out(learner, shards, columns)
    report_evaluation(replace(model, evaluation=evaluation), summary, result_options)


def _describe_shards(
    shards: Any, sample: Table, n_unlabelled: int, roles: ColumnOptions
) -> dict[str, Any]:
    """Print a summary of the training data, and return its fields for the JSON output."""
    partitions = format_count(len(shards.tables), "partition")
    print_info(f"Learning from {format_count(shards.n_rows, 'row')} in {partitions}.")
    if n_unlabelled:
        print_info(f"Left out {format_count(n_unlabelled, 'row')} without a label.")
    print_columns(shards.schema)
    print_info(f"Judging by a sample of {format_count(sample.n_rows, 'row')}:")
    print_exclusions(sample)
    print_task(sample, is_inferred=roles.task is None)
    return {
        "rows": shards.n_rows,
        "rows_without_label": n_unlabelled,
        **warn_target_leakage(sample),
    }


def _score_on_hold_out(learner: Any, shards: Any, columns: tuple[Any, Any, Any]) -> Any:
    """Learn again without a hold-out, and score on that, with the rows' own weights alone."""
    from gaintree.learners.dask import learner as distributed

    parts = distributed.draw_hold_out(learner, shards, distributed.HOLD_OUT_FRACTION)
    if parts is None:
        return None
    training_shards, held_out = parts
    if learner.class_weight is not None:
        unweighted_shards = distributed.make_shards(replace(learner, class_weight=None), *columns)
        if unweighted_shards.n_rows != shards.n_rows:
            raise SettingError(
                "A class weight of 0 leaves nothing to score that class on: add --cv 0."
            )
        fraction = distributed.HOLD_OUT_FRACTION
        _, held_out = distributed.draw_hold_out(learner, unweighted_shards, fraction) or parts
    return score_model(distributed.fit_shards(learner, training_shards), held_out)


@contextmanager
def _connect_to_cluster(
    cluster: str, memory_limit: str | None, n_jobs: int | None
) -> Iterator[None]:
    from dask.distributed import KilledWorker

    try:
        with (
            _start_local_cluster(memory_limit, n_jobs)
            if cluster == "local"
            else _connect_to_scheduler(cluster)
        ):
            yield
    except KilledWorker:
        raise GaintreeError(
            "Workers kept dying, most likely for lack of memory. Give them more, or write the "
            "data with smaller row groups."
        ) from None


def _connect_to_scheduler(address: str) -> Any:
    from dask.distributed import Client

    try:
        return Client(address, timeout=CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise GaintreeError(
            f"No Dask scheduler answers at {address!r} ({error}). "
            "Check the address, or use --cluster local."
        ) from None


def _start_local_cluster(memory_limit: str | None, n_jobs: int | None) -> Any:
    """Start one worker per core, or as many as fit in memory."""
    from distributed.system import MEMORY_LIMIT

    from gaintree.learners.dask.workers import start_local_cluster

    worker_memory = _parse_memory_limit(memory_limit) if memory_limit else MIN_WORKER_MEMORY
    n_workers = max(min(get_thread_count(n_jobs or -1), MEMORY_LIMIT // worker_memory), 1)
    return start_local_cluster(
        n_workers, worker_memory if memory_limit else MEMORY_LIMIT // n_workers
    )


def _parse_memory_limit(memory_limit: str) -> int:
    from dask.utils import parse_bytes

    with suppress(ValueError, OverflowError):
        if (size := int(parse_bytes(memory_limit))) >= MIN_WORKER_MEMORY:
            return size
    raise SettingError(
        f"--memory-limit must be a size such as 2GB, and at least {MIN_WORKER_MEMORY // 10**6}MB, "
        f"not {memory_limit!r}."
    )


def _drop_unlabelled_rows(frame: Any, target: str) -> tuple[Any, int]:
    """Return the rows that have a label, and the number of those that have none."""
    labels = frame[target]
    # To Arrow a NaN is a value, though it does not equal itself.
    has_label = (labels == labels).fillna(False)
    n_unlabelled = int((~has_label).sum().compute())
    return frame[has_label] if n_unlabelled else frame, n_unlabelled


def _read_sample(
    frame: Any, categorical: list[str], roles: ColumnOptions, learner_options: LearnerOptions
) -> Table:
    heads = frame.map_partitions(
        lambda part: part.head(SAMPLE_ROWS // frame.npartitions + 1)
    ).compute()
    rows = pl.from_pandas(heads).cast(dict.fromkeys(categorical, pl.String))
    return make_training_file(
        rows, {}, replace(roles, ignore=None), learner_options.infer_task()
    ).build_table()
