"""How much the workers may be given to hold."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask
import numpy as np
from dask.distributed import Client, get_client
from dask.sizeof import sizeof

# Of a worker's memory, once for shards that are kept and once for nodes that its threads grow.
# Dask pauses a worker at 0.8, and its libraries take their part too.
MEMORY_FRACTION = 0.2
DEFAULT_MEMORY_LIMIT = 2**31 + 1  # stands in for a limit where none is set


def can_persist(n_rows: int, dtypes: list[np.dtype]) -> bool:
    """Whether the shards fit the workers, so that they need not be read again for each round."""
    return n_rows * _count_row_bytes(dtypes) <= _get_shard_memory()


def get_max_subtree_rows(dtypes: list[np.dtype]) -> int:
    """The most rows that one worker's thread is given to finish with the in-memory grower."""
    configured = dask.config.get("gaintree.hand-off-rows", None)
    if configured is not None:
        return int(configured)
    memory = MEMORY_FRACTION * min(limit / n_threads for limit, n_threads in _list_workers())
    sorted_entries, buffers = 8 * len(dtypes), 100
    return int(memory / (2 * _count_row_bytes(dtypes) + sorted_entries + buffers))


def can_spill() -> bool:
    """Whether Dask would move to disk what does not fit, as workers with a memory limit do."""
    return all(limit != DEFAULT_MEMORY_LIMIT for limit, _ in _list_workers())


def persist_if_small(parts: list[Any]) -> list[Any]:
    """These delayed partitions, computed once and for all if a few of them suggest that all fit."""
    sizes = dask.compute(*map(dask.delayed(sizeof), parts[:: len(parts) // 3 + 1]))
    return list(dask.persist(*parts)) if max(sizes) * len(parts) <= _get_shard_memory() else parts


def _get_shard_memory() -> float:
    return MEMORY_FRACTION * sum(limit for limit, _ in _list_workers())


def _count_row_bytes(dtypes: list[np.dtype]) -> int:
    return sum(dtype.itemsize for dtype in dtypes) + 16  # with its target and weight


def _list_workers() -> list[tuple[int, int]]:
    """Each one's memory and threads."""
    try:
        workers = get_client().scheduler_info(n_workers=-1)["workers"].values()
    except ValueError:  # no cluster: Dask's own threads
        workers = []
    described = [
        (worker["memory_limit"] or DEFAULT_MEMORY_LIMIT, worker["nthreads"]) for worker in workers
    ]
    return described or [(DEFAULT_MEMORY_LIMIT, 1)]


SETTINGS = {
    # A worker with nothing left to spill would stay paused for ever. A crash gives an error.
    "distributed.worker.memory.pause": False,
    # Dask's own sizes for the shuffle's buffers come to more than a small worker has.
    "distributed.p2p.comm.buffer": "16 MiB",
    "distributed.p2p.storage.buffer": "16 MiB",
}


@contextmanager
def start_local_cluster(n_workers: int, memory_limit: int | str) -> Iterator[Any]:
    """A client of one-thread workers on loopback, which log nothing: errors reach the caller."""
    with (
        dask.config.set(SETTINGS),
        Client(
            n_workers=n_workers,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # it serves HTTP regardless
            silence_logs=logging.CRITICAL,
        ) as client,
    ):
        yield client
