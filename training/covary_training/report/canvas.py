"""matplotlib figures as small inline SVG.

A chart holds only numbers and dates. Names and engineering units are set around it by the page, where they are
escaped, wrap, and use the reader's own fonts whatever their script.
"""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC

import numpy as np
from markupsafe import Markup
from matplotlib import dates, style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from covary.arrays import Bools, Floats

INK, GREY, BLUE, PALE, ORANGE, RED = "#1c2530", "#5d6875", "#1a62b0", "#c9ddf3", "#d9730d", "#bb2d26"
RAMP = ("#f0c23b", "#8fc15a", "#2ba58b", "#2d73a3", "#43307c")  # ordered in lightness, so it survives a grey print
WIDE, LEFT, RIGHT = 920, 58, 14  # pixels; style.css lines the lanes up with these
_TOP, _BOTTOM, _DIGIT = 8, 24, 7
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "covary",
    "font.size": 11,
    "axes.edgecolor": "#aab3be",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9ecf0",
    "path.simplify_threshold": 0.3,
    "path.snap": False,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 7,
    "ytick.major.pad": 5,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_DATES = {
    "formats": ["%Y", "%b %Y", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"],
    "zero_formats": ["", "%b %Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"],
    "show_offset": False,
}
_TRIMS = (
    (r"(?s)^.*?<svg[^>]*?(viewBox=\"[^\"]*\")[^>]*>", r'<svg \1 role="img">'),
    (r"(?s)<style.*?</style>|<metadata>.*?</metadata>|(?<=<g) id=\"[^\"]*\"", ""),
    (r"font(-size|-family)?: [^;\"]*;? ?| transform=\"rotate\(-?0 [^\"]*\"", ""),
    (r"\s+", " "),
    (r"(?<=[ML]) (-?\d+\.?\d?)\d* (-?\d+\.?\d?)\d* ?", r"\1 \2"),
)
_STROKE = re.compile(r'M([\d.]+) ([\d.]+)L([\d.]+) \2(?=[M"])')


@contextmanager
def chart_style() -> Iterator[None]:
    """The same look whatever the user's matplotlibrc says."""
    with style.context(["default", _STYLE]):
        yield


def new_axes(width: int, height: int) -> Axes:
    """Margins are fixed, so that stacked charts line up and no time goes into layout."""
    figure = Figure((width / 72, height / 72), dpi=72, frameon=False)
    box = (LEFT / width, _BOTTOM / height, 1 - (LEFT + RIGHT) / width, 1 - (_TOP + _BOTTOM) / height)
    return figure.add_axes(box, facecolor="none")


def numbered(axis: Axis, most: int = 7, *, whole: bool = False) -> None:
    """Ticks in full, with no offset or power of ten in a corner to be overlooked. Call it after drawing."""
    low, high = sorted(axis.get_view_interval())
    ticks = np.asarray(MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole).tick_values(low, high))
    places = int(-np.floor(np.log10(ticks[1] - ticks[0]) + 1e-6))
    ticks = ticks[(ticks >= low) & (ticks <= high)]
    labels = [f"{tick:z,.{max(places, 0)}f}" if abs(places) <= 6 else f"{tick:z.12g}" for tick in ticks]
    needed = len(labels) * (_DIGIT * max(map(len, labels), default=0) + 12)
    every = 1 + int(needed / axis.axes.bbox.width) if axis is axis.axes.xaxis else 1
    axis.set_ticks(ticks[::every], [label.replace("-", "−") for label in labels[::every]])


def dots(ax: Axes, x: Floats, y: Floats, colour: str, size: float, alpha: float = 1.0) -> None:
    """One path of round-capped strokes, a fifth of the size of markers. Set the axes' limits first.

    Points that share a spot are drawn once, so that the size is bounded and every outlier stays.
    """
    known = np.isfinite(x + y)
    points = np.column_stack([x[known], y[known]])
    spots = np.round(ax.transData.transform(points) / ((0.6 if len(points) < 5000 else 0.9) * size)) @ [1.0, 1e5]
    points = points[np.unique(spots, return_index=True)[1]]
    nudge = [0.3 * np.ptp(ax.get_xlim()) / ax.bbox.width, 0.0]
    strokes = np.stack([points, points + nudge, np.full_like(points, np.nan)], axis=1).reshape(-1, 2)
    ax.plot(*strokes.T, color=colour, lw=size, alpha=alpha, solid_capstyle="round", scalex=False, scaley=False)


def padded(*series: Floats, share: float = 0.05) -> tuple[float, float]:
    values = np.concatenate(series)
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    flat = high - low <= 1e-12 * abs(high)  # but for rounding, which no axis could divide
    pad = share * ((abs(high) or 1.0) if flat else high - low)
    return low - pad, high + pad


def svg(ax: Axes) -> Markup:
    assert isinstance(ax.figure, Figure)
    out = io.StringIO()
    FigureCanvasSVG(ax.figure).print_svg(out, metadata={"Date": None})  # type: ignore[no-untyped-call]
    text = out.getvalue()
    for pattern, replacement in _TRIMS:
        text = re.sub(pattern, replacement, text)
    return Markup(_STROKE.sub(_shortened, text))


def _shortened(stroke: re.Match[str]) -> str:
    """A dot needs only its first point."""
    return f"M{stroke[1]} {stroke[2]}h.1" if abs(float(stroke[3]) - float(stroke[1])) < 0.5 else stroke[0]


def _dated(axis: Axis, most: int) -> None:
    locator = dates.AutoDateLocator(UTC, minticks=3, maxticks=max(most + 1, 7))  # type: ignore[no-untyped-call]
    locator.set_axis(axis)
    ticks, (low, high) = np.asarray(locator()), axis.get_view_interval()
    # Days count afresh each month, which can put the 31st right beside the 1st.
    ticks = ticks[(ticks >= low) & (ticks <= high) & (np.diff(ticks, append=np.inf) > (high - low) / (2 * most))]
    labels = dates.ConciseDateFormatter(locator, UTC, **_DATES).format_ticks(ticks)  # type: ignore[no-untyped-call]
    axis.set_ticks(ticks, labels)


@dataclass(frozen=True)
class Timeline:
    """Where the runs of some `Buckets` lie: in seconds since 1970 if `timed`, else in rows from 0."""

    starts: Floats
    ends: Floats
    timed: bool
    within: "Timeline | None" = None  # a longer one whose axis this shares

    @property
    def limits(self) -> tuple[float, float]:
        if self.within:
            return self.within.limits
        low, high = float(self.starts.min()), float(self.ends.max())
        pad = 0.005 * (high - low) or 2.0
        return low - pad, high + pad

    def axes(self, height: int, width: int = WIDE) -> Axes:
        ax, (low, high) = new_axes(width, height), self.limits
        most = max(width // 110, 4)
        ax.set_xlim(*self.x(np.array([low, high])))
        if self.timed:
            _dated(ax.xaxis, most)
        else:
            numbered(ax.xaxis, most, whole=True)
        return ax

    def x(self, places: Floats) -> Floats:
        """Places on the axis: matplotlib's days, or rows from 1."""
        epoch: float = dates.date2num(np.datetime64(0, "s"))  # type: ignore[no-untyped-call]
        return places / 86400 + epoch if self.timed else places + 1

    def broken(self, *series: Floats) -> list[Floats]:
        """x and each series, with NaN at long gaps so that no line is drawn across time with no data."""
        gaps = np.flatnonzero(np.diff(self.starts) > self._longest_step()) + 1
        return [np.insert(values, gaps, np.nan) for values in (self.x(self.starts), *series)]

    def stretches(self, on: Bools) -> list[tuple[float, float]]:
        """Start and width, in thousandths of the axis, of each stretch of runs that are on. None is too thin to see."""
        steps, (low, high) = np.diff(self.starts, append=self.ends[-1]), self.limits
        joined = steps <= self._longest_step()
        stops = self.starts + np.where(joined, steps, np.median(steps))
        linked = on[:-1] & on[1:] & joined[:-1]
        first, last = self.starts[on & ~np.r_[False, linked]], stops[on & ~np.r_[linked, False]]
        scale = 1000 / (high - low)
        return [
            (round((a - low) * scale, 1), round(max((b - a) * scale, 1.5), 1))
            for a, b in zip(first.tolist(), last.tolist(), strict=True)
        ]

    def _longest_step(self) -> float:
        usual = np.median(np.diff(self.starts)) if len(self.starts) > 1 else 0.0
        return float(max(8 * usual, 0.02 * np.ptp(self.limits)))
