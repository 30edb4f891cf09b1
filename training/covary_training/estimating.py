"""A soft sensor for each target, learned from the rows as the engine repairs them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from covary.arrays import Floats, Ints
from covary.clock import RESTART
from covary.engine import Engine
from covary.manifest import LabRule, Target
from covary.rows import Reason, Rows, Status
from covary_training.commissioning import History
from covary_training.soft_sensor import Inputs, SoftSensor, fit_soft_sensor

FAILED = int(Reason.INCONSISTENT | Reason.SPIKE)
CLAMP_ERRORS = 6.0  # the default largest bias, in held-out errors, unless twice the target's spread is more


@dataclass(frozen=True)
class Estimate:
    target: Target
    sensor: SoftSensor  # in logs if the target is
    results: Floats  # (n,) what it learned from, in engineering units
    held_out: Floats  # predictions for `sensor.rows`, in engineering units
    linear_error: float  # in engineering units


def repaired_inputs(engine: Engine, history: History, rows: Rows) -> tuple[Inputs, Floats]:
    """The predictors' inputs, and the lab results that can be paired with them."""
    manifest = engine.manifest
    columns = [j for j, tag in enumerate(manifest.tags) if tag.role != "monitor"]
    names = [*(manifest.tags[j].name for j in columns), *(tag.name for tag in manifest.calculated)]
    if not names:
        raise ValueError("no tag has the role input or setpoint, so nothing is left to predict from")
    columns += range(len(manifest.tags), len(manifest.tags) + len(manifest.calculated))
    count, at = len(rows.values), 0
    values, steps = np.empty((count, len(columns))), np.empty(count, np.int64)
    bad, failed = np.empty(count, bool), np.empty(count, bool)
    for results, judged in engine.inspect(rows):
        piece = slice(at, at := at + len(judged.steps))
        values[piece], steps[piece] = engine.with_calculated(judged.repaired)[:, columns], judged.steps
        bad[piece], failed[piece] = results.status == Status.BAD, results.reasons & FAILED > 0
    bad |= ~history.usable
    # An excluded period must not reach the rows after it through their lags.
    stretch: Ints = np.flatnonzero(bad[:-1] & ~bad[1:]) + 1
    steps[stretch] = RESTART
    # Rows with a failed sensor are better left out than learned as repaired, if they can be spared.
    unpaired = bad | (failed if failed.mean() < 0.05 else False)
    levels = {tag.name: len(tag.levels) for tag in manifest.tags if tag.levels and tag.name in names}
    inputs = Inputs(tuple(names), values, steps, levels, history.regular)
    return inputs, np.where(unpaired[:, None], np.nan, history.results)


def fit_estimate(
    engine: Engine, history: History, rule: LabRule, inputs: Inputs, results: Floats, progress: Callable[[str], None]
) -> Estimate:
    given = history.config.targets[rule.name]
    y = np.log(results) if given.log else results
    try:
        sensor = fit_soft_sensor(inputs, y, history.config.model, lambda text: progress(f"{rule.name}: {text}"))
    except ValueError as cause:
        raise ValueError(f"cannot model {rule.name!r}: {cause}") from cause
    held_out = np.exp(sensor.held_out) if given.log else sensor.held_out
    error = float(np.sqrt(np.mean((held_out - results[sensor.rows]) ** 2))) if given.log else sensor.error
    target = Target(
        **rule.model_dump(),
        engineering_unit=history.table.units.get(rule.name, ""),
        log=given.log,
        minimum=given.minimum,
        maximum=given.maximum,
        error=error,
        half_width=sensor.half_width,
        sensitivity=_per_live_tag(engine, inputs, sensor.sensitivity),
        drift=sensor.drift,
        max_bias=given.max_bias or max(CLAMP_ERRORS * sensor.error, 2 * float(np.nanstd(y))),
        members=sensor.members,
    )
    return Estimate(target, sensor, results, held_out, sensor.linear_error * error / (sensor.error or 1.0))


def _per_live_tag(engine: Engine, inputs: Inputs, sensitivity: dict[str, float]) -> dict[str, float]:
    """A calculated tag passes its weight on to the tags that it is worked out from."""
    tags = engine.manifest.tags
    total = {tag.name: sensitivity.get(tag.name, 0.0) for tag in tags}
    # One row per tag, with that tag half a deviation up, and then the same with it down.
    nudges = 0.5 * np.diag([tag.scale for tag in tags])
    typical = np.array([tag.typical for tag in tags])
    moves = np.abs(engine.with_calculated(typical + nudges) - engine.with_calculated(typical - nudges))[:, len(tags) :]
    for calculated, column in zip(engine.manifest.calculated, moves.T, strict=True):
        weight = sensitivity.get(calculated.name, 0.0) / (
            inputs.values[:, inputs.names.index(calculated.name)].std() or 1
        )
        total = {name: value + weight * move for (name, value), move in zip(total.items(), column, strict=True)}
    return {name: float(value) for name, value in total.items()}
