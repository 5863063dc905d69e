"""Format counts and tables as plain text."""

from collections.abc import Iterable, Sequence


def format_row_count(row_count: float) -> str:
    """Format a row count, with decimals only if it is fractional, as under C4.5."""
    return f"{row_count:,.2f}".rstrip("0").removesuffix(".")


def format_count(count: float, singular: str, plural: str = "") -> str:
    """Format a count with its noun: `1 row`, `1,200 rows`."""
    number = format_row_count(count)
    return f"{number} {singular if number == '1' else plural or singular + 's'}"


def format_table(rows: Iterable[Sequence[str]], align: str) -> str:
    """Align cells in columns. `align` has a `<` or `>` for each column; the last one repeats."""
    cells = [[make_printable(cell) for cell in row] for row in rows]
    widths = [max(map(_measure_width, column)) for column in zip(*cells, strict=True)]
    alignments = align.ljust(len(widths), align[-1])
    lines = (
        "  ".join(map(_pad_cell, row, widths, alignments, strict=True)).rstrip() for row in cells
    )
    return "\n".join(lines)


def _measure_width(cell: str) -> int:
    """Return the width in terminal columns. Simple text avoids the slow import of rich."""
    if all(character < "\u0300" or character in "→↓│…" for character in cell):
        return len(cell)
    from rich.cells import cell_len

    return cell_len(cell)


def _pad_cell(cell: str, width: int, alignment: str) -> str:
    padding = " " * (width - _measure_width(cell))
    return cell + padding if alignment == "<" else padding + cell


_JOINERS = "\u200c\u200d\u00a0"  # invisible, but part of ordinary writing


def make_printable(text: str) -> str:
    """Escape the control characters in user text, so that a terminal does not interpret them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in _JOINERS else ascii(c)[1:-1] for c in text)
