"""What the fitted models say about whether they should be deployed."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from covary.bundle.manifest import Manifest
from covary.names import listing
from covary_training.commissioning import PlantHistory, patterns
from covary_training.commissioning.periods import row_times
from covary_training.commissioning.roles import numbers
from covary_training.evaluation.tag_trust import critical_tags, is_checked
from covary_training.evaluation.wording import grain, moment
from covary_training.findings import Finding
from covary_training.monitoring import FittedMonitor
from covary_training.numerics.rows import standardise
from covary_training.soft_sensor import Inputs, quick_error
from covary_training.target_models import TargetModel

LEAST_SAMPLES = 20
USELESS, WEAK = 0.95, 0.8  # held-out error over the target's standard deviation
NEAR_COPY = 0.98
WORSE = 1.2
MOST_UNSEEN = 0.15  # of the rows


def assess_monitor(manifest: Manifest, monitor: FittedMonitor) -> Iterator[Finding]:
    drift_allowance, share = monitor.limits.drift_allowance, monitor.unseen.any(axis=1).mean()
    if share > MOST_UNSEEN:
        counts = monitor.unseen.sum(axis=0)
        worst = listing((manifest.tags[j].name for j in np.argsort(-counts, kind="stable") if counts[j]), 5)
        text = (
            f"{share:.0%} of held-out rows lie outside the ranges of the rest of the history ({worst}). Expect as many "
        )
        yield Finding("check", "short_history", text + "alerts live, unless you train on more or ignore those tags.")
    if not any(map(is_checked, manifest.tags)):
        text = "No tag can be rebuilt from the others, so a sensor that reads wrong cannot be named."
        yield Finding("note" if manifest.targets else "check", "no_redundancy", text)
    if drift_allowance:
        text = f"The tags' relation wanders, so each is allowed a drift of {drift_allowance:.2g} standard deviations."
        yield Finding("note", "wandering", text)
    for target in manifest.targets:
        critical = critical_tags(manifest.tags, target)
        if names := tuple(tag.name for tag in critical if not is_checked(tag)):
            text = f"{target.name} depends on {listing(names)}, which no other tag can stand in for or check. "
            text += "Only lab results can show that such a sensor reads wrong."
            yield Finding("note", "critical", text, names)
        if names := tuple(tag.name for tag in critical if is_checked(tag)):
            text = f"{target.name} depends on {listing(names)}, which the other tags can check, but not rebuild "
            text += "closely enough: the loss of such a sensor adds more than the model’s own error."
            yield Finding("note", "critical", text, names)


class Outlier(NamedTuple):
    when: str
    value: float


def outliers(history: PlantHistory, inputs: Inputs, fitted: TargetModel) -> list[Outlier]:
    """The lab results that training left out, for a gross error in them or a spike in a tag."""
    frame, rows = history.table.frame, inputs.history_rows[fitted.sensor.outliers]
    times = row_times(frame)
    shown = grain(times) if isinstance(frame.index, pd.DatetimeIndex) else None
    values = fitted.results[fitted.sensor.outliers].tolist()
    return [Outlier(moment(time, shown), value) for time, value in zip(times[rows], values, strict=True)]


def assess_target(history: PlantHistory, inputs: Inputs, fitted: TargetModel) -> Iterator[Finding]:
    name, sensor = fitted.target.name, fitted.sensor
    samples = sensor.independent_samples
    if not fitted.target.valid:  # each sample point of a cycling analyser is visited once a cycle
        cycling = [tag for tag, proposal in history.proposals.items() if proposal.kind == "cycling"]
        cycles = (patterns.cycles(numbers(history.table.frame[tag])[history.usable]) for tag in cycling)
        samples = min([samples, *filter(None, cycles)])
    if samples < LEAST_SAMPLES:
        text = (
            f"{name} has about {samples:.0f} independent samples; {LEAST_SAMPLES} are the least that can be validated."
        )
        yield Finding("fail", "too_few_samples", text, (name,))
    if wrong := outliers(history, inputs, fitted):
        text = f"Gross outliers of {name}, neither learned nor counted in its error: {len(wrong):,} "
        text += f"({listing(f'{value:.15g} at {when}' for when, value in wrong)})."
        yield Finding("note", "outliers", text, (name,))
    share, later = fitted.held_out_error / float(fitted.results[sensor.rows].std()), sensor.forward.share
    if (worst := max(share, later)) > WEAK:
        where = "On held-out blocks" if share >= later else "On the later half of the history"
        text = f"{where} the error of {name} is {worst:.0%} of its own spread: "
        text += "no better than its mean." if worst > USELESS else "the tags say little about it."
        yield Finding("fail" if worst > USELESS else "check", "weak", text, (name,))
    if (ratio := fitted.held_out_error / (fitted.linear_error or math.inf)) > WORSE:
        text = f"The model of {name} that was asked for has {ratio:.1f} times the error of a linear one."
        yield Finding("check", "worse_than_linear", text, (name,))
    if offsets := fitted.target.unit_offsets:
        shown = listing(f"{unit} {offset:+.3g}" for unit, offset in offsets.items())
        text = f"Each unit starts with its own offset of {name}{', in logs' * fitted.target.log}: {shown}. "
        text += f"On a new unit, expect an error of {fitted.new_unit_error:.4g} or more until it has lab results."
        yield Finding("note", "units", text, (name,))
    yield from _gains(history.config.targets[name].gains, fitted)
    yield from _near_copies(history, inputs, fitted)


def _gains(signs: Mapping[str, str], fitted: TargetModel) -> Iterator[Finding]:
    name, sensor = fitted.target.name, fitted.sensor
    if sensor.held_signs:
        cost = fitted.held_out_error / (fitted.free_error or math.inf)
        held = listing(f"{tag} ({signs[tag]})" for tag in sensor.held_signs)
        text = f"The gain of {name} is held to its sign for {held}. That costs {cost - 1:+.1%} in held-out error: "
        text += f"{fitted.held_out_error:.4g}, against {fitted.free_error:.4g} without."
        text += " The data clearly disagree, so check the sign." * (cost > WORSE)
        yield Finding("check" if cost > WORSE else "note", "gain_held", text, sensor.held_signs)
    for tag, sign in signs.items():
        if not sensor.gains.get(tag):
            text = f"{name} does not depend on {tag}; its gain should be {sign}."
            yield Finding("note" if tag in sensor.held_signs else "check", "gain_unused", text, (tag,))


def _near_copies(history: PlantHistory, inputs: Inputs, fitted: TargetModel) -> Iterator[Finding]:
    name, rows = fitted.target.name, fitted.sensor.rows
    x, y = standardise(inputs.values[rows])[0], standardise(fitted.results[rows])[0]
    correlations = np.abs(y @ x) / len(y)
    given = {tag for tag, config in history.config.tags.items() if config.role}
    copies = [tag for tag, r in zip(inputs.names, correlations, strict=True) if r > NEAR_COPY and tag not in given]
    kept = [j for j, tag in enumerate(inputs.names) if tag not in copies]
    if not copies or not kept:
        return
    names = tuple(inputs.names[j] for j in kept)
    levels = {tag: count for tag, count in inputs.levels.items() if tag in names}
    settings = history.config.model.model_copy(update={"lags": {}})
    both = (inputs, replace(inputs, names=names, values=inputs.values[:, kept], levels=levels))
    having, lacking = (quick_error(each, fitted.results, settings) for each in both)
    text = (
        f"{listing(copies)} nearly copies {name} (correlation {correlations.max():.3f}). A linear model's error is "
        f"{having:.3g} with it and {lacking:.3g} without. Ignore it if it comes from the same analyser or lab."
    )
    yield Finding("check", "near_copy", text, tuple(copies))
