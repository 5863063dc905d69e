"""The client's half of the rounds: finding the exact best split of several open nodes at once."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np

from gaintree._util.typing import Bools, Ints
from gaintree.learners.dask._bins import BinnedRows, Bins, BinUpdates
from gaintree.learners.dask.rounds import (
    BinSums,
    HistogramReply,
    HistogramRequest,
    ListedRows,
    compute_partition_histograms,
    get_sums_width,
    merge_replies,
    select_requested_rows,
)
from gaintree.learners.dask.search import Histogram, NodeSearch
from gaintree.learners.dask.shards import Shards
from gaintree.learners.dask.workers import can_persist, can_spill
from gaintree.schema import Schema
from gaintree.splitting.histogram.keys import LOWEST
from gaintree.table import Table

NUMBERS_PER_ROUND = 5 * 2**17  # in the bins of a reply, whose size this bounds
LISTED_PER_BIN = 4  # a listed row is in one shard's reply, but a bin is in all of them
MAX_BINS, MIN_BINS = 256, 16

type NodeColumn = tuple[int, int]  # a node's slot, and a column
type RequestedBins = dict[
    NodeColumn, tuple[Ints, Bools]
]  # edges, and which of their bins are requested

FAN_IN = 4  # replies merged by one task
MAX_COPIED_FRACTION = 0.4  # the rows that still matter are copied once they are this share or less


def count_bins_per_round(schema: Schema) -> int:
    return max(NUMBERS_PER_ROUND // (3 + get_sums_width(schema)), MIN_BINS)


def count_nodes_per_round(schema: Schema) -> int:
    return max(count_bins_per_round(schema) // (MIN_BINS * len(schema.columns)), 1)


def _group_pairs(pairs: list[tuple[int, int]]) -> dict[int, list[int]]:
    groups = defaultdict(list)
    for group, member in pairs:
        groups[group].append(member)
    return groups


def _make_bins_by_column(request: RequestedBins, *, with_missing: bool) -> dict[int, Bins]:
    slots = _group_pairs([(feature, slot) for slot, feature in request])
    return {
        j: _make_bins(slots[j], [request[slot, j] for slot in slots[j]], with_missing)
        for j in slots
    }


def _make_bins(slots: list[int], requests: list[tuple[Ints, Bools]], with_missing: bool) -> Bins:
    return Bins(
        nodes=np.array(slots),
        starts=np.cumsum([0, *(len(edges) + 1 for edges, _ in requests)]),
        edges=np.concatenate([np.append(LOWEST, edges) for edges, _ in requests]),
        is_requested=np.concatenate(
            [np.append(with_missing, is_requested) for _, is_requested in requests]
        ),
    )


def _sum_by_value(rows: ListedRows, width: int) -> tuple[Ints, BinSums]:
    """The totals of each distinct value, in order, and the bin that each value lies in."""
    order = np.lexsort((rows.key, rows.bin))
    bin_indices, keys = rows.bin[order], rows.key[order]
    is_new = np.append(True, (bin_indices[1:] != bin_indices[:-1]) | (keys[1:] != keys[:-1]))
    binned = BinnedRows(order, keys, np.cumsum(is_new) - 1)
    # Copied, since arrays off the network may be read-only, which would need another compilation.
    updates = BinUpdates(rows.sum_index.copy(), rows.increment.copy(), rows.weight.copy())
    return bin_indices[is_new], BinSums.from_rows(binned, updates, int(is_new.sum()), width)


def _choose_bins(live: dict[NodeColumn, Bools], n_bins: int) -> tuple[dict[NodeColumn, Bools], int]:
    """The live bins that one round has room to divide, and into how many parts."""
    chosen, n_left = {}, n_bins // 4
    for pair, flags in live.items():
        if n_left > 0:
            chosen[pair] = flags & (np.cumsum(flags) <= n_left)
            n_left -= int(flags.sum())
    n_chosen = sum(int(flags.sum()) for flags in chosen.values())
    return chosen, min(max(n_bins // n_chosen, 2), MAX_BINS)


@dataclass
class TransferStats:
    """The passes, rounds and bytes of one level, for the log."""

    n_passes: int = 0  # over the whole table
    n_rounds: int = 0
    n_bytes: int = 0


@dataclass(frozen=True)
class RowSource:
    """The shards, or a copy of those of their rows that still matter."""

    shards: Shards
    tables: list[Any]
    n_rows: int  # at most


@dataclass
class HistogramQuery:
    """Sends requests about some open nodes to every shard, and reads as few rows as will do."""

    source: RowSource
    request: HistogramRequest  # less its bins
    transfer_stats: TransferStats

    def fetch_reply(self, bins: dict[int, Bins], *, lists_rows: bool) -> HistogramReply:
        """The replies are merged on the workers, in a fixed order so that sums repeat."""
        replies = self._map_shards(
            compute_partition_histograms, self.request._replace(bins=bins, lists_rows=lists_rows)
        )
        while len(replies) > 1:
            groups = [replies[i : i + FAN_IN] for i in range(0, len(replies), FAN_IN)]
            replies = list(map(dask.delayed(merge_replies), groups))
        reply: HistogramReply = replies[0].compute()
        self.transfer_stats.n_rounds += 1
        self.transfer_stats.n_bytes += reply.n_bytes
        return reply

    def narrow_source(self, bins: dict[int, Bins], n_rows: int) -> None:
        """Switch to a copy of the `n_rows` requested rows, if they are few and memory allows."""
        has_room = can_spill() or can_persist(n_rows, self.source.shards.dtypes)
        if has_room and n_rows <= MAX_COPIED_FRACTION * self.source.n_rows:
            tables = dask.persist(
                *self._map_shards(select_requested_rows, self.request._replace(bins=bins))
            )
            self.source = RowSource(self.source.shards, list(tables), n_rows)

    def _map_shards(
        self, function: Callable[[Table, Any], Any], request: HistogramRequest
    ) -> list[Any]:
        self.transfer_stats.n_passes += self.source.tables is self.source.shards.tables
        delayed_request = dask.delayed(request, traverse=False)
        return [dask.delayed(function)(table, delayed_request) for table in self.source.tables]


@dataclass
class LevelSearch:
    """The rounds for some open nodes, which are known to the workers by their slots."""

    schema: Schema
    guides: list[list[Histogram]]  # by slot and column: the parent's, to choose the first bins
    query: HistogramQuery

    def run_first_round(self, *, with_bins: bool) -> tuple[HistogramReply, list[list[Histogram]]]:
        """Each node's sums and, if it may be split, a rough histogram of each column."""
        features = range(len(self.schema.columns) if with_bins else 0)
        n_bins = count_bins_per_round(self.schema) // (len(self.guides) * len(self.schema.columns))
        request = {
            (slot, feature): guides[feature].make_initial_bins(min(max(n_bins, MIN_BINS), MAX_BINS))
            for slot, guides in enumerate(self.guides)
            for feature in features
        }
        reply, histograms = self._run_round(request, with_missing=True)
        return reply, [[histograms[slot, j] for j in features] for slot in range(len(self.guides))]

    def finish_searches(self, searches: dict[int, NodeSearch]) -> None:
        """Divide live bins until there are none, and each search has the exact best split."""
        histograms = {
            (slot, j): p for slot in searches for j, p in enumerate(searches[slot].histograms)
        }
        changed = list(histograms)
        while changed:
            for slot, features in _group_pairs(changed).items():
                searches[slot].update_features(features)
            live = {
                pair: histogram.live.copy()
                for pair, histogram in histograms.items()
                if histogram.live.any()
            }
            changed = list(self._divide_bins(histograms, live)) if live else []

    def _divide_bins(
        self, histograms: dict[NodeColumn, Histogram], live: dict[NodeColumn, Bools]
    ) -> dict[NodeColumn, Bools]:
        """One round, which lists the live bins' values if they are few. Gives those divided."""
        n_rows = int(sum(histograms[pair].sizes[flags].sum() for pair, flags in live.items()))
        request = {pair: histograms[pair].subdivide_bins(flags, 1) for pair, flags in live.items()}
        lists_rows = n_rows <= LISTED_PER_BIN * count_bins_per_round(self.schema)
        if not lists_rows:
            self.query.narrow_source(_make_bins_by_column(request, with_missing=False), n_rows)
            live, n_parts = _choose_bins(live, count_bins_per_round(self.schema))
            request = {
                pair: histograms[pair].subdivide_bins(flags, n_parts)
                for pair, flags in live.items()
            }
        for pair, parts in self._run_round(request, lists_rows=lists_rows)[1].items():
            histograms[pair].replace_bins(live[pair], parts)
        return live

    def _run_round(
        self, request: RequestedBins, *, with_missing: bool = False, lists_rows: bool = False
    ) -> tuple[HistogramReply, dict[NodeColumn, Histogram]]:
        bins = _make_bins_by_column(request, with_missing=with_missing)
        reply, histograms = self.query.fetch_reply(bins, lists_rows=lists_rows), {}
        for feature, column_bins in bins.items():
            if lists_rows:
                bin_indices, sums = _sum_by_value(
                    reply.listed[feature], get_sums_width(self.schema)
                )
            else:
                extents, sums_by_bin = reply.bin_sums[feature]
                bin_indices = np.flatnonzero(column_bins.is_requested & (extents[:, 0] > 0))
                sums = BinSums(extents[bin_indices], sums_by_bin[bin_indices])
            ends = np.searchsorted(bin_indices, column_bins.starts)
            for i, slot in enumerate(column_bins.nodes.tolist()):
                node_bins = slice(ends[i], ends[i + 1])
                has_missing = int(column_bins.starts[i] in bin_indices[node_bins][:1])
                histograms[slot, feature] = Histogram.from_reply(
                    sums.extents[node_bins], sums.sums_by_bin[node_bins], has_missing
                )
        return reply, histograms
