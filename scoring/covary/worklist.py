"""Which instruments to look at first: each offset, and what it costs the estimates. See docs/guides/history.md."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from covary.arrays import Bools, Bytes, Floats
from covary.bundle.manifest import Manifest
from covary.checks.tags import ABSENT
from covary.rows import Reason, fault_name

_DAY = 86_400.0
_VISIBLE = 0.5  # of what the others cannot tell of a tag; a smaller offset is not listed
_RECENT_POINTS = 200  # an offset under the limit is their median, since one row's belief wavers between like tags
_MOST_SHARE = 2.0  # of the present offset, for which an earlier one counts
_CLEARLY, _LEAST_POINTS = 0.02, 8  # a ramp must fit better than a step by this share, and over so many points


class Judgements(Protocol):
    """One unit's rows in order of time, perhaps thinned. `covary.rows.Results` is one, and explains the fields."""

    @property
    def times(self) -> Floats: ...
    @property
    def offsets(self) -> Floats: ...
    @property
    def corrected(self) -> Floats: ...
    @property
    def probabilities(self) -> Floats: ...
    @property
    def suspects(self) -> Bytes: ...
    @property
    def causes(self) -> Bytes: ...
    @property
    def estimates(self) -> Floats: ...


@dataclass(frozen=True)
class Instrument:
    """A tag that needs a look. Sizes are in engineering units."""

    tag: str
    engineering_unit: str
    fault: str  # see `covary.rows.fault_name`; empty while it is under the limit, and so still trusted
    offset: float  # how far it is believed to read high
    limit: float  # the least sudden offset for which it is named
    trend: float  # of the offset, per day; 0 if it is steady
    since: float
    confidence: float  # that the fault or offset is real
    effects: dict[str, float]  # by target: how far the fault moves the estimate unless the tag is rebuilt
    cost: float  # the largest effect over that estimate's expected error, or else offset over limit; times confidence


class Worklist:
    """Judges the instruments of one model's units."""

    def __init__(self, manifest: Manifest) -> None:
        self._tags, self._targets = manifest.tags, manifest.targets
        # What the others cannot tell of a healthy tag. A limit is three of these, or more on a plant that wanders.
        self._noise = np.array([t.scale * max(t.rebuild_error, (t.offset_limit or 0.0) / 3, 1e-9) for t in self._tags])

    def listed(self, offsets: Floats, suspects: Bytes) -> list[int]:
        """The tags that one row may put on the list. An operator knows of one that is out of service."""
        doubtful = (suspects > 0) | (np.abs(offsets) > _VISIBLE * self._noise)
        return [j for j in doubtful.nonzero()[0].tolist() if not suspects[j] & Reason.OUT_OF_SERVICE]

    def instruments(self, rows: Judgements, measured: Floats) -> list[Instrument]:
        """As they stood on the last row that could be judged, in order of `urgency`."""
        judged = np.flatnonzero(np.isfinite(rows.offsets).any(axis=1))
        if not len(judged):
            return []
        last, times, found = int(judged[-1]), rows.times[judged], []
        for j in self.listed(rows.offsets[last], rows.suspects[last]):
            spec, noise, offsets = self._tags[j], float(self._noise[j]), rows.offsets[judged, j].astype(np.float64)
            fault, offset = fault_name(int(rows.causes[last, j]), int(rows.suspects[last, j])), float(offsets[-1])
            if not fault:
                offset = float(np.median(offsets[-_RECENT_POINTS:]))
                if offset * np.sign(offsets[-1]) <= _VISIBLE * noise:
                    continue
            if fault in ("", "offset", "drift"):
                since, trend = _course(times, offsets, offset, fault == "drift")
                size = abs(offset)
            else:  # stuck, noisy or absent: the monitor follows no offset for it, so its readings must tell
                run = judged[_run_start(rows.suspects[judged, j] > 0) :]
                errors = measured[run, j] - rows.corrected[run, j] if spec.redundant else rows.offsets[run, j]
                errors = np.where(np.isfinite(errors) & (rows.suspects[run, j] & ABSENT == 0), errors, 0.0).tolist()
                since, trend, offset = float(rows.times[run[0]]), 0.0, errors[-1]
                size = math.hypot(*errors) / math.sqrt(len(errors))
            confidence = float(rows.probabilities[last, j]) if fault else math.erf(abs(offset) / noise / math.sqrt(2))
            size = max(size, noise)  # a tag that must be rebuilt is off by that much at least
            effects = {
                target.name: target.sensitivity.get(spec.name, 0.0) * size / spec.scale * (value if target.log else 1)
                for target, value in zip(self._targets, np.abs(rows.estimates[last, :, 0]).tolist(), strict=True)
            }
            costs = (effects[target.name] / (target.error or math.inf) for target in self._targets)
            cost = confidence * max(costs, default=size / (3 * noise))
            found.append(
                Instrument(
                    spec.name, spec.engineering_unit, fault, offset, 3 * noise, trend, since, confidence, effects, cost
                )
            )
        return sorted(found, key=urgency)


def urgency(instrument: Instrument) -> tuple[bool, float, float]:
    """A key that sorts the costliest first; and of those that no estimate uses, the farthest off.

    Suspects lead, since an offset under the limit may be no more than the season.
    """
    return not instrument.fault, -instrument.cost, -abs(instrument.offset) / instrument.limit


def _course(times: Floats, offsets: Floats, offset: float, drifting: bool) -> tuple[float, float]:
    """Since when, and the trend per day: of the step or the ramp up to the present `offset` that fits the past best."""
    ages, shares = times[-1] - times, np.clip(offsets / (offset or 1.0), -_MOST_SHARE, _MOST_SHARE)
    weights = np.diff(times, prepend=times[0])  # each point stands for the time since the last, as old ones are thinned

    def onwards(terms: Floats) -> Floats:
        return np.cumsum((weights * terms)[::-1])[::-1]

    # What each shape, begun at each point, takes off the squared error. A ramp is 1 - age / the age of its start.
    rates = np.divide(1.0, ages, out=np.zeros(len(ages)), where=ages > 0)
    step = onwards(2 * shares - 1)
    ramp = step + 2 * rates * onwards(ages * (1 - shares)) - rates**2 * onwards(ages**2)
    start = int(np.argmax(ramp))
    gradual = drifting or ramp[start] > (1 + _CLEARLY) * step.max()
    if gradual and ramp[start] > 0 and len(times) - start >= _LEAST_POINTS:
        return float(times[start]), float(offset * rates[start] * _DAY)
    return float(times[np.argmax(step)]), 0.0


def _run_start(holds: Bools) -> int:
    """The first row of the run of true values at the end."""
    return min(int(np.flatnonzero(~holds).max(initial=-1)) + 1, len(holds) - 1)
