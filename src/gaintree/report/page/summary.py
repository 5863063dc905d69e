"""The summary's parts, cut to what one printed page holds.

Lengths are counted in characters of DejaVu Sans, the widest of the usual fonts, and heights in
lines. `summary.css` sets the sizes that these figures go with.
"""

import math
from typing import Any

from rich.cells import cell_len

from gaintree.model import Model
from gaintree.monitor.outcome import Outcome
from gaintree.monitor.segments import compute_segments
from gaintree.report import labels, palette
from gaintree.report.page.evaluation import mask_visible_leaves, serialize_segments
from gaintree.tree import Tree
from gaintree.tree.conditions import format_condition
from gaintree.tree.text import EDITED_MARKER, list_displayed_branches, select_expanded_nodes

MAX_SEGMENTS = 14
MAX_CATEGORIES = 3
PAGE_LINES = 57  # that the verdict, the tree, the settings and the segments share
PAGE_WIDTH, VERDICT_WIDTH, SETTINGS_WIDTH = 122, 92, 38
MAX_SETTINGS_LINES, MAX_RULE_LINES = 26, 6
SEGMENT_PADDING = 0.4  # lines


def serialize_summary(model: Model, outcome: Outcome, verdict: str, drift: str) -> dict[str, Any]:
    """Return the summary with the largest number of segments that fits on the page."""
    verdict = labels.shorten_text(verdict, 4 * VERDICT_WIDTH)
    drift = labels.shorten_text(drift, 3 * PAGE_WIDTH)
    sentences, settings_lines = _fit_settings(model)
    free_lines = (
        PAGE_LINES - 1.3 * _count_lines(verdict, VERDICT_WIDTH) - _count_lines(drift, PAGE_WIDTH)
    )
    for max_segments in range(min(MAX_SEGMENTS, max(model.tree.n_leaves, 2)), 1, -1):
        outline = _make_outline(outcome, max_segments)
        segments = serialize_segments(outcome, max_segments, MAX_CATEGORIES)
        needed = max(1.1 * len(outline), settings_lines) + _fit_segments(segments["rows"])
        notes = f"{segments['finding']} {segments['note']}"
        if needed + _count_lines(notes, PAGE_WIDTH) <= free_lines:
            break
    return {
        "verdict": verdict,
        "sentences": sentences,
        "outline": outline,
        "segments": segments,
        "drift": drift,
    }


def _count_lines(text: str, width: int) -> int:
    """Estimate the wrapped line count of `text`, allowing for wide characters."""
    n_lines, used = 1, 0.0
    for word in text.split():
        length = cell_len(word) + 0.4 * sum(c.isupper() or c in "mw%<=>" for c in word)
        if used and used + length > width:
            n_lines, used = n_lines + 1, 0
        n_lines += int((used + length) // (width + 1))
        used = (used + length) % (width + 1) + 0.6
    return n_lines


def _fit_settings(model: Model) -> tuple[list[str], float]:
    sentences = [
        labels.shorten_text(sentence, 5 * SETTINGS_WIDTH)
        for sentence in labels.describe_settings(model)
    ]
    heights = [_count_lines(sentence, SETTINGS_WIDTH) + 0.25 for sentence in sentences]
    n_sentences = len(sentences)
    while sum(heights[:n_sentences]) > MAX_SETTINGS_LINES:
        n_sentences -= 1
    if n_sentences < len(sentences):
        sentences[n_sentences:], heights[n_sentences:] = ["The full report has the rest."], [1]
    return sentences, sum(heights)


def _fit_segments(rows: list[dict[str, str]]) -> float:
    """Shorten the cells that are too long, and give the table's height."""
    for row in rows:
        row.pop("exposure", None)
        if "predicts" in row:
            row["predicts"] = labels.shorten_text(row["predicts"], 12)
    figures = [name for name in rows[0] if name != "rule"]
    taken = sum(
        max(0.9 * len(name), *(1.1 * cell_len(row[name]) for row in rows)) + 1.2 for name in figures
    )
    width = max(math.floor(PAGE_WIDTH - taken), 16)
    for row in rows:
        row["rule"] = labels.shorten_text(row["rule"], MAX_RULE_LINES * (width - 6))
    return sum(_count_lines(row["rule"], width) + SEGMENT_PADDING for row in rows)


def _make_outline(outcome: Outcome, max_segments: int) -> list[dict[str, Any]]:
    """A line per node of the folded tree, with the guides that join it to its parent."""
    tree = outcome.tree
    expanded = select_expanded_nodes(tree, max_segments)
    leaves_below = tree.sum_subtrees(tree.is_leaf)
    # A folded node is a segment, and shows what the table of segments expects of it.
    segments = compute_segments(outcome, segment_mask=mask_visible_leaves(tree, expanded))
    expected = outcome.expected.copy()
    expected[segments["leaf"].to_numpy()] = segments["expected"].to_numpy()
    colours, lines = palette.get_node_colours(tree), []
    pending: list[tuple[int | None, str, list[str]]] = [(0, "all rows", [])]
    while pending:
        node, test, guides = pending.pop()
        line = {"test": test, "guides": guides, "is_end": node not in expanded}
        lines.append(line | dict.fromkeys(("colour", "figure", "rows", "tag"), ""))
        if node is None:
            continue
        lines[-1] |= {
            "figure": outcome.format_value(expected[node]),
            "rows": f"{tree.n_rows[node]:,.0f}",
        }
        if outcome.is_mistakes:
            lines[-1]["figure"] = labels.shorten_text(labels.format_prediction(tree[node])[0], 20)
        if node in expanded:
            pending += _list_branches(tree, node, guides, max_segments)[::-1]
        elif tree.is_leaf[node]:
            lines[-1] |= {"colour": colours[node], "tag": f"leaf {node}"}
        else:
            lines[-1]["tag"] = f"{leaves_below[node]:,.0f} leaves"
    return lines


def _list_branches(
    tree: Tree, node: int, guides: list[str], max_segments: int
) -> list[tuple[int | None, str, list[str]]]:
    mark = f" ({EDITED_MARKER})" if node in tree.edited_nodes else ""
    branches: list[tuple[int | None, str]] = [
        (child.id, format_condition(condition, max_categories=MAX_CATEGORIES) + mark)
        for condition, child in list_displayed_branches(tree[node])
    ]
    if len(branches) > max_segments:
        branches[max_segments - 1 :] = [
            (None, f"{len(branches) - max_segments + 1:,} more branches")
        ]
    above = [{"fork": "through", "last": "blank"}.get(guide, guide) for guide in guides]
    return [
        (child, test, [*above, "last" if number == len(branches) else "fork"])
        for number, (child, test) in enumerate(branches, start=1)
    ]
