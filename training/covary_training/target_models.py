"""A soft sensor for each target, learned from the rows as the engine repairs them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from covary.arrays import Floats
from covary.bundle.manifest import Target
from covary.checks.clock import RESTART
from covary.engine import Engine
from covary.judge import Judged
from covary.rows import Reason, Results, Status
from covary_training.commissioning import PlantHistory
from covary_training.numerics.series import rms
from covary_training.soft_sensor import Inputs, SoftSensor, fit_soft_sensor

FAILED = int(Reason.INCONSISTENT | Reason.SPIKE)
CLAMP_ERRORS = 6.0  # the default largest bias, in held-out errors, unless twice the target's spread is more


@dataclass(frozen=True)
class TargetModel:
    target: Target
    sensor: SoftSensor  # in logs if the target is
    results: Floats  # for each row of the inputs, in engineering units
    # Held-out errors in engineering units: its own, a linear model's, with no gain held to a sign, and on a new unit.
    held_out_error: float
    linear_error: float
    free_error: float
    new_unit_error: float


def repaired_inputs(
    engine: Engine, history: PlantHistory, chunks: Iterable[tuple[Results, Judged]]
) -> tuple[Inputs, Floats]:
    """The predictors' inputs, and the lab results that can be paired with them."""
    manifest = engine.manifest
    columns = [j for j, tag in enumerate(manifest.tags) if tag.role != "monitor"]
    names = [*(manifest.tags[j].name for j in columns), *(tag.name for tag in manifest.calculated)]
    if not names:
        raise ValueError("no tag has the role input or setpoint, so nothing is left to predict from")
    columns += range(len(manifest.tags), len(manifest.tags) + len(manifest.calculated))
    count, at = len(history.usable), 0
    values, steps = np.empty((count, len(columns))), np.empty(count, np.int64)
    bad, failed = np.empty(count, bool), np.empty(count, bool)
    for results, judged in chunks:
        chunk = slice(at, at := at + len(judged.steps))
        values[chunk], steps[chunk] = engine.schema.with_calculated(judged.repaired)[:, columns], judged.steps
        bad[chunk], failed[chunk] = results.status == Status.BAD, results.reasons & FAILED > 0
    kept = np.flatnonzero(~bad)
    if not len(kept):
        raise ValueError("no row has enough trusted tags to learn an estimate from")
    values, steps, failed = values[kept] if bad.any() else values, steps[kept], failed[kept]
    steps[np.diff(kept, prepend=-1) > 1] = RESTART  # lags must not reach across rows that were left out
    # Rows with a failed sensor are better left out than learned as repaired, if they can be spared.
    unpaired = failed & (failed.mean() < 0.05)
    levels = {tag.name: len(tag.levels) for tag in manifest.tags if tag.levels and tag.name in names}
    inputs = Inputs(tuple(names), values, steps, kept, levels, history.regular, history.units.starts)
    return inputs, np.where(unpaired[:, None], np.nan, history.results[kept])


def fit_target(
    engine: Engine, history: PlantHistory, t: int, inputs: Inputs, labs: Floats, progress: Callable[[str], None]
) -> TargetModel:
    """Target number `t`, from what `repaired_inputs` gives."""
    rule, results = history.rules[t], labs[:, t].copy()
    given = history.config.targets[rule.name]
    y = np.log(results) if given.log else results
    try:
        signs = {tag: 1.0 if sign == "+" else -1.0 for tag, sign in given.gains.items()}
        sensor = fit_soft_sensor(inputs, y, history.config.model, lambda text: progress(f"{rule.name}: {text}"), signs)
    except ValueError as cause:
        raise ValueError(f"cannot model {rule.name!r}: {cause}") from cause

    def error(held_out: Floats) -> float:
        return rms((np.exp(held_out) if given.log else held_out) - results[sensor.rows])

    units = inputs.units(sensor.rows)
    offsets = sensor.unit_offsets[units]
    members = sensor.estimator.members(lambda held_out: error(held_out + offsets))
    known = {history.units.names[k]: float(sensor.unit_offsets[k]) for k in np.unique(units)} if np.ptp(units) else {}
    if given.max_bias and (beyond := [name for name, offset in known.items() if abs(offset) >= given.max_bias]):
        raise ValueError(
            f"max_bias of {rule.name!r} is {given.max_bias:g}, but unit {beyond[0]!r} needs a bias of "
            f"{known[beyond[0]]:.3g} from the start. Raise max_bias, or leave it unset."
        )
    target = Target(
        **rule.model_dump(),
        engineering_unit=history.table.units.get(rule.name, ""),
        log=given.log,
        minimum=given.minimum,
        maximum=given.maximum,
        error=sensor.forward.optimism * error(sensor.held_out),
        half_width=sensor.half_width,
        scatter=sensor.scatter,
        sensitivity=_per_live_tag(engine, sensor),
        drift=sensor.drift,
        deviation=float(y[sensor.rows].std()),
        history_rows=max(int(np.ptp(inputs.history_rows[sensor.rows[units == k]])) for k in np.unique(units)) + 1,
        max_bias=given.max_bias
        or max(CLAMP_ERRORS * sensor.error, 2 * float(y[sensor.rows].std())) + float(np.abs(offsets).max()),
        members=members,
        unit_offsets=known,
    )
    return TargetModel(
        target,
        sensor,
        results,
        error(sensor.held_out),
        error(sensor.estimator.line_held_out_ + offsets),
        error(sensor.free_held_out),
        error(sensor.held_out - offsets),
    )


def _per_live_tag(engine: Engine, sensor: SoftSensor) -> dict[str, float]:
    """Per `Tag.scale`, which the engine counts in. A calculated tag passes its weight on to the tags that it reads."""
    tags = engine.manifest.tags
    slopes = {name: value / sensor.deviations[name] for name, value in sensor.sensitivity.items()}
    total = {t.name: (sensor.sensitivity if t.levels else slopes).get(t.name, 0.0) * t.scale for t in tags}
    # One row per tag, with that tag half a deviation up, and then the same with it down.
    nudges = 0.5 * np.diag([tag.scale for tag in tags])
    typical = np.array([tag.typical for tag in tags])
    up, down = (engine.schema.with_calculated(typical + sign * nudges)[:, len(tags) :] for sign in (1, -1))
    for calculated, column in zip(engine.manifest.calculated, np.abs(up - down).T, strict=True):
        weight = slopes[calculated.name]
        total = {name: value + weight * move for (name, value), move in zip(total.items(), column, strict=True)}
    return {name: float(value) for name, value in total.items()}
