"""Which of a target's values are lab results, and when each was sampled."""

import numpy as np
import pandas as pd

from covary.arrays import Bools, Floats
from covary.bundle.manifest import LabRule
from covary.frames import LabSamples, on_sampling_rows
from covary.names import match
from covary_tables.options import span_seconds
from covary_training.commissioning import patterns
from covary_training.commissioning.periods import row_times
from covary_training.commissioning.units import Units
from covary_training.config import TargetConfig
from covary_training.findings import Finding


def lab_results(
    frame: pd.DataFrame, usable: Bools, units: Units, name: str, config: TargetConfig, sentinels: tuple[float, ...]
) -> tuple[LabRule, Floats, Bools, list[Finding]]:
    """The rule, each row's result or NaN, the rows on which the target is parked, and what was found."""
    if not pd.api.types.is_float_dtype(frame[name]):
        raise ValueError(f"target {name!r} holds text or times, not numbers")
    if (config.delay or config.sample_time) and not isinstance(frame.index, pd.DatetimeIndex):
        raise ValueError(f"the delay or sample time of {name!r} needs a table with a time column")
    values, findings = np.where(usable, frame[name].to_numpy(), np.nan), []
    if not np.isfinite(values).any():
        raise ValueError(f"target {name!r} has no value on any row that may be learned from")
    floor = patterns.parked_value(values) if config.parked is not False else None
    floor = float(np.nanmin(values)) if floor is None and config.parked else floor
    parked = values == (np.nan if floor is None else floor)
    if floor is not None:
        share = parked.sum() / np.isfinite(values).sum()
        text = f"{name} is parked at {floor:g} on {share:.0%} of its rows; those are not learned."
        findings.append(Finding("note", "parked", text, (name,)))
    rule = LabRule(
        name=name,
        sentinels=(*sentinels, *config.sentinels, *([] if floor is None else [floor])),
        held=patterns.is_held(np.where(parked, np.nan, values)) if config.held is None else config.held,
        valid=config.valid,
        delay=span_seconds(config.delay) if config.delay else 0.0,
        sample_time=config.sample_time and match(config.sample_time, frame.columns, "column"),
    )
    times = row_times(frame)
    samples = LabSamples([rule]).take(frame, times)
    if rule.held:  # the value from before a shutdown is no new result when it shows again after it
        samples[values == pd.Series(values).ffill().shift().to_numpy()] = np.nan
    placed = [on_sampling_rows(samples[unit], times[unit]) for unit in units.slices(len(frame))]
    results = np.where(usable, np.vstack(placed)[:, 0], np.nan)
    if rule.held:
        count, timed = np.isfinite(results).sum(), config.delay or config.sample_time
        text = f"{name} is held until the next result: its {np.isfinite(values).sum():,} rows are {count:,} samples."
        advice = "" if timed else " If results appear later than they were sampled, give its `delay` or `sample_time`."
        findings.append(Finding("note" if timed else "check", "held", text + advice, (name,)))
    low, high = (
        -np.inf if config.minimum is None else config.minimum,
        np.inf if config.maximum is None else config.maximum,
    )
    if (impossible := (results < low) | (results > high) | (config.log & (results <= 0))).any():
        what = "not positive, or outside" if config.log else "outside"
        text = f"{impossible.sum():,} results for {name} are {what} its physical limits; they are not learned."
        findings.append(Finding("check", "impossible", text, (name,)))
    return rule, np.where(impossible, np.nan, results), parked, findings
