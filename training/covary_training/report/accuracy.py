"""Charts of estimates against lab results."""

import numpy as np
from markupsafe import Markup

from covary_training.evaluation.buckets import Envelope, Trace
from covary_training.evaluation.pairs import Pairs
from covary_training.report.canvas import WIDE, Timeline
from covary_training.report.charts import HALF, estimate_chart, parity_chart


def over_time(pairs: Pairs, within: Timeline | None, width: int = WIDE, height: int = 230) -> Markup:
    runs = Envelope(np.column_stack([pairs.places, pairs.lab, pairs.estimate, pairs.low, pairs.high]))
    places, interval = runs.trace(0), Trace(runs.trace(3).low, runs.trace(4).high)
    line = Timeline(places.low, places.high, pairs.timed, within)
    return estimate_chart(line, runs.trace(2), interval, places.low, runs.trace(1), width, height)


def errors(pairs: Pairs, within: Timeline) -> Markup:
    misses = pairs.estimate - pairs.lab
    runs = Envelope(np.column_stack([pairs.places, misses, pairs.estimate - pairs.high, pairs.estimate - pairs.low]))
    places, interval = runs.trace(0), Trace(runs.trace(2).low, runs.trace(3).high)
    starts = np.arange(0, len(pairs), pairs.per_point)
    mean = np.add.reduceat(misses, starts) / np.diff(starts, append=len(pairs))
    mean = mean if pairs.per_point > 1 else np.full(len(pairs), np.nan)  # the dots say it all
    line = Timeline(places.low, places.high, pairs.timed, within)
    return estimate_chart(line, Trace(mean, mean), interval, places.low, runs.trace(1), WIDE, 140)


def close_up(pairs: Pairs) -> Markup:
    return over_time(pairs.latest(), None, HALF, 270)


def parity(pairs: Pairs) -> Markup:
    return parity_chart(pairs.lab, pairs.estimate, np.flatnonzero(~pairs.inside))
