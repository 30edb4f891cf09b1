"""Each kind of chart, from arrays to SVG."""

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from covary.arrays import Floats, Ints
from covary_training.evaluation.buckets import Trace
from covary_training.report.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
    RAMP,
    RED,
    WIDE,
    Timeline,
    dots,
    new_axes,
    numbered,
    padded,
    svg,
)

THIRD, HALF = 300, 450  # pixels
DENSE = 0.12  # of the axis: runs that usually span more are drawn as a band, since a zigzag would only shimmer
LINEAR_UP_TO = 4.0  # an index that goes higher is drawn on a log scale above its limit


def estimate_chart(
    line: Timeline, estimate: Trace, interval: Trace, sampled: Floats, lab: Trace, width: int = WIDE, height: int = 230
) -> Markup:
    ax = line.axes(height, width)
    ax.set_ylim(padded(interval.low, interval.high, lab.low, lab.high))
    x, low, high = line.broken(interval.low, interval.high)
    ax.fill_between(x, low, high, color=PALE, lw=1)
    _zigzag(ax, line, estimate, BLUE)
    x, y = np.tile(line.x(sampled), 2), np.concatenate([lab.low, lab.high])
    dots(ax, x, y, INK, _dot_size(2000 * np.isfinite(lab.low).sum() / width), 0.85)
    numbered(ax.yaxis, height // 28)
    return svg(ax)


def parity_chart(lab: Floats, estimate: Floats, outside: Ints) -> Markup:
    """`outside` lists the results that missed their interval."""
    ax, limits = new_axes(HALF, 270), padded(lab, estimate)
    ax.set(xlim=limits, ylim=limits)
    size = max(_dot_size(len(lab)), 3.0)
    dots(ax, np.delete(lab, outside), np.delete(estimate, outside), BLUE, size, 0.7)
    dots(ax, lab[outside], estimate[outside], ORANGE, size, 0.8)
    ax.plot(limits, limits, color=INK, lw=0.8)
    return _finished(ax)


def index_chart(line: Timeline, index: Trace) -> Markup:
    top = float(np.nanmax(index.high, initial=1.2))
    decades = np.log10(top)

    def height(values: Floats) -> Floats:
        return values if top <= LINEAR_UP_TO else np.minimum(values, 1) + 1.5 * np.log10(np.fmax(values, 1)) / decades

    ax = line.axes(150)
    ax.set_ylim(0, 1.06 * height(np.array([top]))[0])
    _zigzag(ax, line, Trace(height(index.low), height(index.high)), BLUE, 0.9)
    ax.axhline(1, color=RED, lw=1.1, dashes=(5, 3))
    if top <= LINEAR_UP_TO:
        numbered(ax.yaxis, 5)
    else:
        above = [2, 4] if top < 10 else 10 ** np.arange(0, decades + 1e-9, np.ceil(decades / 4))[1:]
        ticks = np.array([0, 0.5, 1, *above])
        ax.set_yticks(height(ticks), [f"{tick:,g}" for tick in ticks])
    return svg(ax)


def tag_chart(line: Timeline, measured: Trace, corrected: Trace | None) -> Markup:
    ax, traces = line.axes(140), [measured, corrected] if corrected else [measured]
    ax.set_ylim(padded(*(side for trace in traces for side in (trace.low, trace.high))))
    for trace, colour in zip(traces, (ORANGE, BLUE), strict=False):
        _zigzag(ax, line, trace, colour, 0.9)
    numbered(ax.yaxis, 5)
    return svg(ax)


def curve_chart(x: Floats, y: Floats, limits: tuple[float, float], data: Floats) -> Markup:
    """With a tick at every twentieth of the `data`, to show where the curve is well supported."""
    ax = new_axes(THIRD, 160)
    ax.set(xlim=padded(x, share=0.03), ylim=limits)
    ticks = np.repeat(np.quantile(data, np.linspace(0.05, 0.95, 19)), 3)
    ax.plot(ticks, np.tile([0, 0.05, np.nan], 19), color=GREY, lw=0.8, transform=ax.get_xaxis_transform())
    ax.plot(x, y, color=BLUE, lw=2)
    return _finished(ax, 5)


def surface_chart(x: Floats, y: Floats, z: Floats, width: int = HALF, height: int = 270) -> tuple[Markup, list[float]]:
    """Filled contours of z (len(y), len(x)), blank where it is NaN, and the edges of their bands."""
    ax, edges = new_axes(width, height), np.linspace(*padded(z.ravel(), share=1e-6), len(RAMP) + 1)
    ax.contourf(x, y, z, levels=edges, colors=RAMP)
    ax.contour(x, y, z, levels=np.linspace(edges[0], edges[-1], 2 * len(RAMP) + 1), colors="white", linewidths=0.5)
    return _finished(ax, 7 if width > THIRD else 5), edges.tolist()


def map_chart(x: Floats, y: Floats, bands: Ints) -> Markup:
    """`bands` picks each point's colour from RAMP."""
    ax = new_axes(HALF, 300)
    ax.set(xlim=padded(x), ylim=padded(y))
    for band, colour in enumerate(RAMP):
        dots(ax, x[bands == band], y[bands == band], colour, max(_dot_size(len(x)), 3.5), 0.8)
    return _finished(ax)


def _finished(ax: Axes, ticks: int = 7) -> Markup:
    numbered(ax.xaxis, ticks)
    numbered(ax.yaxis, ticks)
    return svg(ax)


def _dot_size(count: float) -> float:
    return 5.0 if count <= 200 else 3.6 if count <= 900 else 2.4


def _zigzag(ax: Axes, line: Timeline, trace: Trace, colour: str, width: float = 1.2) -> None:
    """Through each run's least and greatest value, which looks as the line through every row would."""
    x, low, high = line.broken(trace.low, trace.high)
    if np.median(np.nan_to_num(high - low)) > DENSE * np.ptp(ax.get_ylim()):
        ax.fill_between(x, low, high, facecolor=(colour, 0.35), edgecolor=colour, lw=0.7)
        return
    falling = np.diff(low + high, append=np.inf) < 0
    y = np.column_stack([np.where(falling, high, low), np.where(falling, low, high)]).ravel()
    ax.plot(np.repeat(x, 2), y, color=colour, lw=width, solid_capstyle="round")
    alone = np.isfinite(low) & np.isnan(np.r_[np.nan, low[:-1]]) & np.isnan(np.r_[low[1:], np.nan])
    if alone.any():
        dots(ax, x[alone], high[alone], colour, 2 * width)
