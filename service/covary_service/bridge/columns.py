"""Between OPC UA and one version of a model: values to a row, and an answer to result columns with a quality."""

import math
from enum import Enum
from typing import NamedTuple

import numpy as np
from asyncua import ua

from covary.names import listing, match
from covary.rows import ALERTS, Status
from covary.schema import VERSION_COLUMN
from covary_service.bridge.config import Unit
from covary_service.client.requests import Quality, Row, schema_of
from covary_service.v1 import covary_pb2 as pb
from covary_service.wire.answers import Answer

_QUALITIES: tuple[Quality, ...] = ("good", "uncertain", "bad", "bad")  # by the top two bits of a status code


class Kind(Enum):
    NUMBER = "number"
    STATUS = "status"
    ALERT = "alert"
    TEXT = "text"
    HEARTBEAT = "heartbeat"


def kind_of(column: str) -> Kind:
    """Known from the name alone, because outputs must be marked bad even if the service never answers."""
    if column.rpartition(".")[2] == "status":
        return Kind.STATUS
    if column in [f"{alert}_alert" for alert in ALERTS]:
        return Kind.ALERT
    return Kind.TEXT if column in ("reason", "suspect", VERSION_COLUMN) else Kind.NUMBER


class OutputValue(NamedTuple):
    value: float | str
    quality: Status = Status.GOOD
    told: bool = False  # one of the unit's status outputs tells this quality too


class ModelMapping:
    """Creating it refuses a unit that does not fit the model."""

    def __init__(self, unit: Unit, description: pb.DescribeModelResponse, shortest: float) -> None:
        self.version = description.model_version
        self._unit = unit
        self._schema = schema = schema_of(description)
        places = dict(zip(unit.inputs, schema.positions(list(unit.inputs)).tolist(), strict=True))
        if absent := [tag for j, tag in enumerate(schema.tags) if j not in places.values()]:
            raise ValueError(f"the model needs more inputs: {listing(absent)}")
        tags = {name: schema.manifest.tags[j] for name, j in places.items() if j >= 0}
        self._levels = {name: tag.levels for name, tag in tags.items()}
        self._ages = dict.fromkeys(tags.keys() - unit.must_change, 0.0)
        for name in unit.must_change:
            if name not in tags or tags[name].max_age is None:
                raise ValueError(f"`must_change` names {name!r}, for which the model has no max_age")
        self.period = _period(unit.period, schema.manifest.period, shortest)

        self._slowest = {name: max(self.period, tag.max_age or 0.0) for name, tag in tags.items()}

        # The status column that gives each column's quality. The others describe the row, and are good if known.
        self._judges = {f"{tag}.corrected": "status" for tag in schema.tags}
        for target in schema.targets:
            judge = schema.target_column(target, ".status")
            self._judges |= {schema.target_column(target, part): judge for part in ("", ".raw", ".low", ".high")}
        for column in unit.outputs:
            if (found := match(column, [*schema.column_names, VERSION_COLUMN], "result column")) != column:
                raise ValueError(f"output {column!r} must be spelled {found!r}")
            if column in self._judges and kind_of(column) is not Kind.NUMBER:
                raise ValueError(f"target {column!r} has the name of a status: rename it and train again")

    def require_current(self, sampling: dict[str, float]) -> None:
        """Refuse inputs that the server samples so seldom that an old value would pass for a steady one."""
        for name, slowest in self._slowest.items():
            node = self._unit.inputs[name]
            if sampling.get(node, 0.0) > slowest:
                raise ValueError(
                    f"the server samples {node} only every {sampling[node]:g} s, and the model needs {name!r} every "
                    f"{slowest:g} s: have the server sample it faster, or train with a max_age for it"
                )

    def row(self, present: dict[str, ua.DataValue], time: float) -> Row:
        values = {tag: _value(present[tag], levels) for tag, levels in self._levels.items()}
        codes = {tag: present[tag].StatusCode for tag in values}
        quality = {tag: _QUALITIES[code.value >> 30] for tag, code in codes.items() if code and code.value >> 30}
        return Row(values, time, quality, self._ages)

    def readings(self, answer: Answer) -> dict[str, OutputValue]:
        columns, readings = self._schema.columns(answer.results), {}
        columns[VERSION_COLUMN] = np.array([answer.model_version], dtype=object)
        for name in self._unit.outputs:
            value, kind, judge = columns[name][0], kind_of(name), self._judges.get(name)
            if kind is Kind.STATUS:
                readings[name] = OutputValue(Status[value.upper()])
            elif kind is Kind.TEXT:
                readings[name] = OutputValue(value)
            else:
                quality = Status[columns[judge][0].upper()] if judge else Status.GOOD
                quality = quality if math.isfinite(value) else Status.BAD
                readings[name] = OutputValue(float(value), quality, judge in self._unit.outputs)
        return readings


def _period(given: float | None, trained: float | None, shortest: float) -> float:
    period = trained or given
    if period is None:
        raise ValueError("the model has no period of its own: give `period`, in seconds")
    if given and not math.isclose(given, period):
        raise ValueError(f"the model's lags and limits hold only at its period of {period:g} s: leave `period` out")
    if period < shortest:
        raise ValueError(
            f"the period is {period:g} s, but the server reports only every {shortest:g} s: lower `sampling_interval`"
        )
    return period


def _value(data: ua.DataValue, levels: tuple[str, ...]) -> float | str | None:
    """What is neither a number nor a level, such as an array, is a missing value."""
    value = data.Value.Value if data.Value else None
    if not isinstance(value, int | float):
        return value if levels and isinstance(value, str) else None
    if not levels:
        return float(value)
    return str(value) if str(value) in levels else f"{value:.15g}"
