"""The parts of a unit's memory. Each stage declares its own records; this lays them out in one float64 array.

To add a field, declare it in its stage: stored states get its default. To add a part, list it in all three places here.
"""

import math
from typing import Any, NamedTuple, cast

import numpy as np

from covary._numba.blocks import part
from covary._numba.jit import inline_subroutine
from covary._numba.structs import Records, Struct, fields
from covary.arrays import Floats, Ints
from covary.bundle.storage import checksum
from covary.checks.alerts import Alert
from covary.checks.clock import Clock
from covary.checks.feed import Feed
from covary.checks.tags import TagMemory
from covary.monitor.faults import Fault
from covary.monitor.hypotheses import MOST_FAULTS, MOST_HYPOTHESES, Beam, Hypothesis
from covary.monitor.memory import (
    CHANNEL_ROWS,
    MOST_CENTRES,
    Progress,
    StandingAlert,
    Suspicion,
    TagNormal,
    TagScale,
    Watch,
    first_channels,
)
from covary.monitor.parameters import MonitorArrays
from covary.prediction.archive import Prediction
from covary.prediction.bias import TABLE, Bias, restarted, target_rules
from covary.prediction.lab import LabMemory, LogEntry
from covary.prediction.lag_errors import InputDoubt, Newest, Slot
from covary.prediction.lags import depth
from covary.prediction.position import grade_count, grade_tags
from covary.rows import ALERTS
from covary.schema import Schema
from covary.state.layout import Layout, Part

OVERLAP_ROWS = 16  # kept beyond the lags, so that another model can predict the latest rows again
CHECKED_PARTS = 15  # the leading parts, which the checks own


class Number(Struct):
    value: float


class Memory(NamedTuple):
    clock: Records[Clock]  # (1,)
    feed: Records[Feed]  # (1,)
    alerts: Records[Alert]  # (2,)
    sensors: Records[TagMemory]  # (m,)
    watch: Watch
    newest: Records[Newest]  # (1,)
    history: Floats  # a ring of repaired values for each input
    slots: Records[Slot]  # a ring in step with those
    doubts: Records[InputDoubt]  # (m,)
    labs: Records[LabMemory]  # (t,)
    filters: Records[Bias]  # for each target, those of `covary.prediction.lab.Feedback`
    tables: Floats


_CLOCK, _FEED, _ALERT, _SENSOR = (k.dtype for k in (Clock, Feed, Alert, TagMemory))
_PROGRESS, _STANDING, _SUSPICION = (k.dtype for k in (Progress, StandingAlert, Suspicion))
_SCALE, _NORMAL, _HYPOTHESIS, _FAULT = (k.dtype for k in (TagScale, TagNormal, Hypothesis, Fault))
_NEWEST, _SLOT, _DOUBT, _LAB, _BIAS = (k.dtype for k in (Newest, Slot, InputDoubt, LabMemory, Bias))
_NUMBER = np.dtype(np.float64)


@inline_subroutine
def view(memory: Any, at: Ints) -> Memory:
    """`at` is `Layout.starts`. The views must not outlive the kernel that takes them."""
    beam = Beam(
        part(memory, at, 11, _HYPOTHESIS, (-1,)),
        part(memory, at, 12, _FAULT, (-1, MOST_FAULTS)),
        part(memory, at, 13, _NUMBER, (MOST_HYPOTHESES, 3, -1)),
        part(memory, at, 14, _NUMBER, (MOST_HYPOTHESES, -1)),
    )
    watch = Watch(
        part(memory, at, 4, _PROGRESS, (-1,)),
        part(memory, at, 5, _STANDING, (-1,)),
        part(memory, at, 6, _SUSPICION, (-1,)),
        part(memory, at, 7, _SCALE, (-1,)),
        part(memory, at, 8, _NORMAL, (-1, 2)),
        part(memory, at, 9, _NUMBER, (len(CHANNEL_ROWS), -1)),
        part(memory, at, 10, _NUMBER, (MOST_CENTRES, -1)),
        beam,
    )
    return Memory(
        part(memory, at, 0, _CLOCK, (-1,)),
        part(memory, at, 1, _FEED, (-1,)),
        part(memory, at, 2, _ALERT, (-1,)),
        part(memory, at, 3, _SENSOR, (-1,)),
        watch,
        part(memory, at, 15, _NEWEST, (-1,)),
        part(memory, at, 16, _NUMBER, (-1,)),
        part(memory, at, 17, _SLOT, (-1,)),
        part(memory, at, 18, _DOUBT, (-1,)),
        part(memory, at, 19, _LAB, (-1,)),
        part(memory, at, 20, _BIAS, (-1,)),
        part(memory, at, 21, _NUMBER, (-1,)),
    )


def fresh(schema: Schema, learned: MonitorArrays, version: str) -> tuple[Layout, Floats]:
    """A model's layout, and the memory of a unit that has had no row."""
    manifest, tags, targets = schema.manifest, schema.tags, schema.targets
    m, q, p = len(tags), len(learned.centre), learned.factors.shape[1]
    length, fit = depth(manifest.features) + OVERLAP_ROWS - 1, manifest.files.get("arrays", "")
    if outside := [(t.name, t.low, t.high, t.levels) for t in manifest.tags if not t.related]:
        fit += f"-{checksum(repr(outside).encode())}"  # the arrays say nothing of these tags
    typical, low, high = (
        np.array([(t.typical, t.low, t.high) for t in manifest.tags]).T - schema.means
    ) / schema.scales
    grades = grade_count(manifest)
    filters = 2 * (1 + grades)
    tables = restarted(target_rules(manifest), filters).reshape(len(targets), filters * math.prod(TABLE))
    one = ("",)
    parts: dict[str, tuple[Records[Any], tuple[str, ...], str]] = {
        "clock": (Clock.array(1, 1), one, ""),
        "feed": (Feed.array(1, 1), one, ""),
        # So that a row scored by itself can alert.
        "alerts": (Alert.array(2, 1, count=manifest.alerting.on_delay - 1), ALERTS, ""),
        "sensors": (TagMemory.array(m, 1, z=typical[:, None]), tags, ""),
        "progress": (Progress.array(1, 1), one, fit),
        "standing": (StandingAlert.array(1, 1), one, ""),
        "suspicions": (Suspicion.array(m, 1), tags, ""),
        "scales": (TagScale.array(m, 1), tags, fit),
        "normal": (TagNormal.array(m, 2, low=low[:, None], high=high[:, None]), tags, fit),
        "channels": (Number.array(len(CHANNEL_ROWS), q, value=first_channels(learned)), CHANNEL_ROWS, fit),
        "centres": (Number.array(1, MOST_CENTRES * p), one, fit),
        "hypotheses": (Hypothesis.array(1, MOST_HYPOTHESES), one, fit),
        "faults": (Fault.array(1, MOST_HYPOTHESES * MOST_FAULTS), one, fit),
        "hypothesis_channels": (Number.array(1, MOST_HYPOTHESES * 3 * q), one, fit),
        "hypothesis_rows": (Number.array(1, MOST_HYPOTHESES * m), one, fit),
        "newest": (Newest.array(1, 1), one, ""),
        "history": (Number.array(len(schema.inputs), length), schema.inputs, ""),
        "slots": (Slot.array(1, length), one, ""),
        "doubts": (InputDoubt.array(m, 1), tags, ""),
        "labs": (LabMemory.array(len(targets), 1), targets, ""),
        "filters": (Bias.array(len(targets), filters, grade=([0.0] + [np.nan] * grades) * 2), targets, ""),
        "tables": (Number.array(*tables.shape, value=tables), targets, ""),
    }
    layout = Layout(
        version=version,
        parts={
            name: Part(fields=fields(records), keys=keys, length=records.shape[1], basis=basis)
            for name, (records, keys, basis) in parts.items()
        },
        period=manifest.period,
        predictor=manifest.files.get("predict", ""),
        targets={target.name: target.log for target in manifest.targets},
        levels={tag.name: tag.levels for tag in manifest.tags if tag.levels},
        grade_tags=tuple(sorted(tag.name for tag in grade_tags(manifest).values())),
        prediction_fields=fields(Prediction),
        log_fields=fields(LogEntry),
    )
    values = [cast(Any, records).ravel().view(np.float64) for records, _, _ in parts.values()]
    return layout, np.concatenate(values)
