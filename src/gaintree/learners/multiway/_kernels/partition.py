"""From the winning splits of a level to their branches, and from those to the next level.

The winning column is sorted, so its entries already lie in branches. With ? for a missing value:

    | a a a | c c | ? ? |    ->    a: ? ? a a a    b: (empty)    c: ? ? c c

Every other column is then copied to the branches in its own order, which keeps it sorted.
"""

from typing import Any

import numpy as np

from gaintree._jit.decorators import inlined, lean_kernel
from gaintree._util.typing import Array, Floats, Ints
from gaintree.learners.multiway._kernels.state import (
    CONSTANT,
    ORDERED,
    ColumnInfo,
    GrowthRules,
    Level,
)
from gaintree.splitting.criteria import EPSILON
from gaintree.splitting.entries import MISSING_KEY, get_key, get_row, with_key


@lean_kernel
def make_branches(
    level: Level,
    columns: ColumnInfo,
    rules: GrowthRules,
    column_splits: Array,
    winners: Ints,
    branches: Array,
    rows: Floats,
    weights: Floats,
) -> None:
    """Describe the winners' `branches`, and add up their `rows` and `weights` by class.

    Those two have a spare last row, in which a node's missing values are counted.
    """
    missing_rows, missing_weights, stop = rows[-1], weights[-1], 0
    for node in range(len(winners)):
        column = winners[node]
        if column < 0:
            continue
        candidate = column_splits[column, node]
        first, stop = stop, stop + candidate["n_branches"]
        entries = level.entries[column, level.start[node] : level.start[node + 1]]
        known_entries, missing = entries[: candidate["n_known"]], entries[candidate["n_known"] :]
        if columns.n_categories[column] == ORDERED:
            _mark_sides(known_entries, candidate["n_low"], level.row, branches[first:stop])
        else:
            n_missing_branches = len(missing) > 0 and not rules.is_c45
            lists_all = columns.n_categories[column] + n_missing_branches == stop - first
            n_listed = columns.n_categories[column] if lists_all else 0
            _mark_categories(known_entries, n_listed, branches[first:stop])

        known_weight = 0.0
        for b in range(first, stop):
            run = known_entries[branches[b]["first"] : branches[b]["stop"]]
            branches[b]["missing_share"] = _sum_class_weights(run, level, rows[b], weights[b])
            known_weight += branches[b]["missing_share"]
        _sum_class_weights(missing, level, missing_rows, missing_weights)
        for b in range(first, stop):
            branch = branches[b]
            share = branch["missing_share"] / known_weight
            if not rules.is_c45:
                share = np.float64(b - first == candidate["missing_branch"])
            if not (share > EPSILON and len(missing) > 0):
                share = 0.0
            branch["parent"], branch["column"] = node, column
            branch["missing_share"], branch["n_missing"] = share, len(missing)
            branch["size"] = branch["stop"] - branch["first"] + (len(missing) if share else 0)
            for k in range(len(missing_rows)):
                rows[b, k] += share * missing_rows[k]
                weights[b, k] += share * missing_weights[k]


@inlined
def _mark_sides(known_entries: Array, n_low: int, row: Ints, sides: Array) -> None:
    low, high = sides[0], sides[1]
    low["first"], low["stop"], high["first"], high["stop"] = 0, n_low, n_low, len(known_entries)
    low["code"], high["code"] = -1, -1
    low["edge_row"] = row[get_row(known_entries[n_low - 1])]
    high["edge_row"] = row[get_row(known_entries[min(n_low, len(known_entries) - 1)])]


@inlined
def _mark_categories(known_entries: Array, n_listed: int, branches: Array) -> None:
    """A branch for each of `n_listed` categories or, if that is 0, for each that occurs."""
    stop = 0
    for b in range(len(branches)):
        code = b
        if b >= n_listed:
            code = int(np.int64(get_key(known_entries[stop]))) if stop < len(known_entries) else -1
        branches[b]["code"], branches[b]["first"] = code, stop
        while stop < len(known_entries) and np.int64(get_key(known_entries[stop])) == code:
            stop += 1
        branches[b]["stop"] = stop


@inlined
def _sum_class_weights(entries: Array, level: Level, rows: Floats, weights: Floats) -> float:
    for k in range(len(rows)):
        rows[k], weights[k] = 0.0, 0.0
    total = 0.0
    for entry in entries:
        member = get_row(entry)
        rows[np.uint32(level.label[member])] += level.share[member]
        weights[np.uint32(level.label[member])] += level.weight[member]
        total += level.weight[member]
    return total


@lean_kernel
def assign_members(level: Level, branches: Array, child_level: Level, moves: Array) -> None:
    """Fill in the members of the level `child_level`, whose nodes are these `branches`.

    `moves` gets an entry for each member that goes on: its new node as the key, and its new
    number as the row. A missing value that is shared out gets `MISSING_KEY`, and its index among
    the missing values.
    """
    for node in range(len(branches)):
        branch = branches[node]
        parent, share = branch["parent"], branch["missing_share"]
        entries = level.entries[branch["column"], level.start[parent] : level.start[parent + 1]]
        n_missing = branch["n_missing"] if share else 0
        for i in range(n_missing):
            member, member_index = (
                get_row(entries[len(entries) - n_missing + i]),
                child_level.start[node] + i,
            )
            _copy_member(level, member, share, child_level, np.uint64(member_index))
            if share == 1:
                moves[member] = _encode_move(level, member, member_index, np.uint64(node))
            else:
                moves[member] = _encode_move(level, member, i, MISSING_KEY)
        member_index = child_level.start[node] + n_missing
        for entry in entries[branch["first"] : branch["stop"]]:
            _copy_member(level, get_row(entry), 1.0, child_level, np.uint64(member_index))
            moves[get_row(entry)] = _encode_move(
                level, get_row(entry), member_index, np.uint64(node)
            )
            member_index += 1


@inlined
def _encode_move(level: Level, member: Any, member_index: int, child: np.uint64) -> np.uint64:
    """Return an entry whose key is the member's new node, and whose row is its new index."""
    return with_key(np.uint64(2 * member_index + (level.label[member] & 1)), child)


@inlined
def _copy_member(
    level: Level, member: Any, share: float, child_level: Level, member_index: Any
) -> None:
    child_level.row[member_index], child_level.label[member_index] = (
        level.row[member],
        level.label[member],
    )
    child_level.share[member_index] = level.share[member] * share
    child_level.weight[member_index] = level.weight[member] * share


@lean_kernel
def partition_level(
    level: Level,
    column_splits: Array,
    branches: Array,
    moves: Array,
    child_level: Level,
    first: int,
    stop: int,
    write_indices: Array,
) -> None:
    """Fill in the entries of the level `child_level` for the columns [first, stop).

    A member that has reached a leaf is sent to a spare slot after the last entry, so that the loop
    needs no test for it. `write_indices` is working space: the next free index of each node.
    """
    discard_slot = np.uint64(len(branches))
    write_indices[discard_slot] = child_level.start[discard_slot]
    first_child = 0
    while first_child < len(branches):
        parent, end = branches[first_child]["parent"], first_child + 1
        while end < len(branches) and branches[end]["parent"] == parent:
            end += 1
        for column in range(first, stop):
            target = child_level.entries[column]
            for node in range(first_child, end):
                write_indices[node] = child_level.start[node]
                target[write_indices[node]] = with_key(np.uint64(0), MISSING_KEY)
            if column_splits[column, parent]["status"] == CONSTANT:
                continue  # it stays so; the key just written makes the search skip it
            for entry in level.entries[column, level.start[parent] : level.start[parent + 1]]:
                move = moves[get_row(entry)]
                child = get_key(move)
                if child != MISSING_KEY:
                    write_index = write_indices[child]
                    write_indices[child] = write_index + np.uint64(child != discard_slot)
                    target[write_index] = with_key(move, get_key(entry))
                    continue
                for node in range(first_child, end):
                    if branches[node]["missing_share"]:
                        renumbered = move + np.uint64(2 * child_level.start[node])
                        target[write_indices[node]] = with_key(renumbered, get_key(entry))
                        write_indices[node] += np.uint64(1)
        first_child = end
