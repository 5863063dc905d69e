"""The figure class, style, axes and text measurement that all plots share."""

import base64
import html
import io
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, wraps
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from gaintree._util.atomic import write_atomically
from gaintree._util.text import make_printable
from gaintree.errors import SettingError
from gaintree.report.labels import format_tick, isolate_rtl_text, shorten_text
from gaintree.report.palette import FAINT, INK, LINE, MUTED
from gaintree.schema import Column, Kind

FORMATS = ("svg", "png", "pdf")
MAX_PIXELS = 40e6

# Matplotlib's own font has Latin, Greek, Cyrillic, Arabic and Hebrew. These add other scripts.
_OTHER_SCRIPTS = (
    "Noto Sans CJK JP",
    "Noto Sans Devanagari",
    "Noto Sans Bengali",
    "Noto Sans Tamil",
    "Noto Sans Thai",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
)

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name such as $x^2$ stays text
    "text.usetex": False,
    "text.hinting": "no_hinting",  # so that text is as wide as it was measured, at any resolution
    "text.color": INK,
    "font.size": 10,
    "figure.facecolor": "white",
    "figure.constrained_layout.w_pad": 0.14,
    "figure.constrained_layout.h_pad": 0.14,
    "axes.facecolor": "white",
    "axes.edgecolor": LINE,
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "grid.color": FAINT,
    "xtick.color": LINE,
    "ytick.color": LINE,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "svg.fonttype": "none",  # text can be searched, and the viewer's fonts fill in any script
    "svg.hashsalt": "gaintree",
    "pdf.fonttype": 42,
}

MAX_PLOT_VALUE = 1e300  # Matplotlib's own arithmetic overflows not far above this
_DAYS_IN = {"Y": 365.2425, "M": 30.436875, "D": 1, "h": 1 / 24, "m": 1 / 1440, "s": 1 / 86_400}


class Picture(Figure):
    """A Matplotlib figure that displays in notebooks, and needs no screen or pyplot.

    The `plot` methods return it. It takes the parameters of `matplotlib.figure.Figure`.
    """

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the figure to a file atomically, and reproducibly.

        Parameters
        ----------
        path : str or path-like
            The output file. Its suffix, `.svg`, `.png` or `.pdf`, selects the format.
        """
        kind = get_plot_format(path)
        width, height = self.get_size_inches()
        dpi = min(200, (MAX_PIXELS / (width * height)) ** 0.5, 60_000 / max(width, height))
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
        content = io.BytesIO()  # on a full disk, Matplotlib's PDF writer hides the OSError
        self.savefig(content, format=kind, dpi=dpi, metadata=undated)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content.getvalue())

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        """Save the figure as Matplotlib does, keeping text as text in SVG and PDF.

        Parameters
        ----------
        *args : tuple
            Passed to `matplotlib.figure.Figure.savefig`.
        **kwargs : dict
            Passed to `matplotlib.figure.Figure.savefig`.
        """
        with use_plot_style():
            super().savefig(*args, **kwargs)

    def show(self, warn: bool = True) -> None:
        """Open the figure in a window.

        Parameters
        ----------
        warn : bool, default=True
            Ignored. It exists for compatibility with `matplotlib.figure.Figure.show`.
        """
        from matplotlib import pyplot

        pyplot.figure(self)
        pyplot.show()

    def _repr_svg_(self) -> str:
        text = io.StringIO()
        self.savefig(text, format="svg", metadata={"Date": None})
        return text.getvalue()


def to_html_image(figure: Picture) -> str:
    """An <img> element that holds the picture, and shrinks to fit a narrow page."""
    encoded = base64.b64encode(figure._repr_svg_().encode()).decode()
    source = f"data:image/svg+xml;base64,{encoded}"
    description = html.escape(str(figure.get_label()))
    return f'<img src="{source}" alt="{description}" style="max-width: 100%">'


def get_plot_format(path: str | os.PathLike[str]) -> str:
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise SettingError(f"A picture's name ends in .svg, .png or .pdf, not {os.fspath(path)!r}.")
    return kind


def with_plot_style[**Arguments](
    draw: Callable[Arguments, Picture],
) -> Callable[Arguments, Picture]:
    """Decorate `draw` to use the package's style, without changing global `rcParams`."""

    @wraps(draw)
    def draw_with_style(*arguments: Arguments.args, **options: Arguments.kwargs) -> Picture:
        with use_plot_style():
            figure = draw(*arguments, **options)
        for text in figure.findobj(Text):
            text.set_text(isolate_rtl_text(text.get_text()))
        return figure

    return draw_with_style


def use_plot_style() -> AbstractContextManager[None]:
    return mpl.rc_context({**_STYLE, "font.family": _list_fonts()})


def measure_text_width(text: str, size: float, weight: str = "normal") -> float:
    """The width of one line, in points."""
    font = FontProperties(family=_list_fonts(), size=size, weight=weight)
    return float(text_to_path.get_text_width_height_descent(text, font, ismath=False)[0])


@cache
def _list_fonts() -> list[str]:
    installed = set(fontManager.get_font_names())
    return ["DejaVu Sans", *(name for name in _OTHER_SCRIPTS if name in installed), "sans-serif"]


def create_figure(width: float, height: float) -> tuple[Picture, Axes]:
    """Return a figure of `width` by `height` inches, and its only axes."""
    figure = Picture(figsize=(width, height), layout="constrained")
    return figure, figure.add_subplot()


def set_heading(axes: Axes, title: str, subtitle: str) -> None:
    """A title that says what the chart finds, and a line that says how to read it."""
    above = {"xy": (0, 1), "xycoords": "axes fraction", "textcoords": "offset points"}
    placement: dict[str, Any] = {**above, "va": "bottom"}
    n_lines = subtitle.count("\n") + 1
    axes.annotate(title, xytext=(0, 13 + 11 * n_lines), size=12, weight="bold", **placement)
    axes.annotate(subtitle, xytext=(0, 9), size=9, color=MUTED, **placement)


def format_percent_tick(fraction: float, _position: float) -> str:
    return f"{100 * fraction:z.4g}%"


def configure_column_axis(axis: Axis, column: Column) -> None:
    """Label `axis` with the column's name, and format its ticks as numbers or dates."""
    axis.set_label_text(shorten_text(make_printable(column.name), 50))
    if column.is_number:
        axis.set_major_locator(
            MaxNLocator(7, steps=[1, 2, 5, 10], integer=column.kind is Kind.INTEGER)
        )
        axis.set_major_formatter(lambda value, _: format_tick(column, value))
        return
    low, high = sorted(axis.get_view_interval())
    per_day = column.ticks_per_day
    fitting = (unit for unit, days in _DAYS_IN.items() if high - low >= 3 * days * per_day)
    unit = next(fitting, "s") if column.kind is Kind.TIMESTAMP or high - low >= 3 else "D"
    length = _DAYS_IN[unit] * per_day
    origin = 1970 if unit == "Y" else 0
    locator = MaxNLocator(5 if unit in "YMD" else 3, steps=[1, 2, 5, 10], integer=True)
    counts = np.unique(np.round(locator.tick_values(low / length + origin, high / length + origin)))
    datetimes = (counts.astype(np.int64) - origin).astype(f"datetime64[{unit}]")
    tick_positions = datetimes.astype("datetime64[s]").astype(np.int64) * (per_day / 86_400)
    inside = (low <= tick_positions) & (tick_positions <= high)
    labels = np.datetime_as_string(
        datetimes[inside].astype(f"datetime64[{unit.replace('h', 'm')}]")
    )
    axis.set_ticks(tick_positions[inside], [label.replace("T", "\n") for label in labels])
    if column.time_zone:
        axis.set_label_text(f"{axis.get_label_text()} (UTC)")
