"""One unit's output nodes. These are the only writes that the bridge makes."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

from asyncua import ua
from asyncua.common.ua_utils import data_type_to_variant_type, get_base_data_type
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.status_codes import StatusCodes

from covary.names import listing
from covary.rows import Status
from covary_service.bridge.columns import Kind, OutputValue, kind_of
from covary_service.bridge.config import Unit
from covary_service.bridge.session import Session
from covary_service.observability.logs import log

Type = ua.VariantType
_REAL = (Type.Double, Type.Float)
_WHOLE = (Type.Int32, Type.UInt32, Type.Int16, Type.UInt16, Type.Int64, Type.UInt64, Type.Byte, Type.SByte)
_SUBTYPES: dict[object, tuple[ua.VariantType, ...]] = {  # of the abstract data types
    ObjectIds.BaseDataType: tuple(Type),
    ObjectIds.Number: (*_REAL, *_WHOLE),
    ObjectIds.Integer: (Type.Int32, Type.Int16, Type.Int64, Type.SByte),
    ObjectIds.UInteger: (Type.UInt32, Type.UInt16, Type.UInt64, Type.Byte),
}
_TYPES = {  # in order of preference, for a node that takes several
    Kind.NUMBER: _REAL,
    Kind.STATUS: (*_WHOLE, *_REAL, Type.String, Type.Boolean),
    Kind.ALERT: (Type.Boolean, *_WHOLE, *_REAL),
    Kind.TEXT: (Type.String,),
    Kind.HEARTBEAT: (*_WHOLE, *_REAL, Type.Boolean),
}
_CODES = (StatusCodes.Good, StatusCodes.Uncertain, StatusCodes.Bad)  # by Status
_WITHDRAWN = StatusCodes.BadNoCommunication
_BEATS = 128  # the heartbeat wraps here, so that it fits every type
_LARGEST_FLOAT = 3.4e38


class WriteRefused(Exception):
    """The session works, but some node did not take its value."""


@dataclass
class _Output:
    column: str
    node: ua.NodeId
    kind: Kind
    type: ua.VariantType
    keeps_codes: bool  # whether the server takes and shows a status code beside the value
    last: float | str = Status.GOOD  # of a status; until one is written, assume that it reads good


class Outputs:
    def __init__(self, session: Session, unit: Unit, bad_value: float | None) -> None:
        self._session = session
        self._unit = unit
        self._bad_value = math.nan if bad_value is None else bad_value
        self._outputs: list[_Output] = []
        self._heartbeat: list[_Output] = []
        self._beat = 0
        self._warned: set[str] = set()

    @property
    def complete(self) -> bool:
        """Whether `withdraw` reaches every output."""
        return len(self._outputs) == len(self._unit.outputs)

    async def inspect(self) -> None:
        """Learn each node's type. If some are unfit it raises, and the others can still be withdrawn."""
        wanted = [(column, node, kind_of(column)) for column, node in self._unit.outputs.items()]
        wanted.append(("heartbeat", self._unit.heartbeat, Kind.HEARTBEAT))
        nodes = [self._session.nodes.get(node, ua.NodeId()) for _, node, _ in wanted]
        types = await self._session.read(nodes, AttributeIds.DataType)
        rights = await self._session.read(nodes, AttributeIds.UserAccessLevel)
        ranks = await self._session.read(nodes, AttributeIds.ValueRank)
        fit, faults = [], []
        for (column, text, kind), node, declared, right, rank in zip(wanted, nodes, types, rights, ranks, strict=True):
            if not (declared.Value and declared.Value.Value and right.Value):
                faults.append(f"{text} is not a variable on the server")
                continue
            base = await get_base_data_type(self._session.client.get_node(declared.Value.Value))
            taken = _SUBTYPES.get(base.nodeid.Identifier) or (await data_type_to_variant_type(base),)
            found = next((each for each in _TYPES[kind] if each in taken), None)
            if not (right.Value.Value or 0) & ua.AccessLevel.CurrentWrite.mask:
                faults.append(f"{text} is not writable for this user")
            elif rank.Value and rank.Value.Value is not None and rank.Value.Value >= ua.ValueRank.OneOrMoreDimensions:
                faults.append(f"{text} is an array")
            elif found is None:
                name, needed = (await base.read_browse_name()).Name, "/".join(each.name for each in _TYPES[kind])
                faults.append(f"{text} is {name}, but {column!r} needs {needed}")
            else:
                fit.append(_Output(column, node, kind, found, kind in (Kind.NUMBER, Kind.ALERT)))
        self._outputs = [output for output in fit if output.kind is not Kind.HEARTBEAT]
        self._heartbeat = [output for output in fit if output.kind is Kind.HEARTBEAT]
        if faults:
            raise ValueError("; ".join(faults[:5]))

    async def withdraw(self, reason: str) -> None:
        """Mark everything bad, and read it back: a server may accept a write, and drop its code or clamp it."""
        readings = {}
        for output in self._outputs:
            if output.kind is Kind.STATUS:
                readings[output.column] = OutputValue(Status.BAD)
            elif output.kind is Kind.TEXT:
                readings[output.column] = OutputValue(reason if output.column == "reason" else "")
            else:
                readings[output.column] = OutputValue(math.nan, Status.BAD)
        refusals = await self._write([o for o in self._outputs if o.kind is Kind.STATUS], readings)
        refusals += await self._write([o for o in self._outputs if o.kind is not Kind.STATUS], readings, _WITHDRAWN)
        coded = [output for output in self._outputs if output.keeps_codes]
        shown = await self._session.read([output.node for output in coded], AttributeIds.Value)
        dropped = [
            o for o, data in zip(coded, shown, strict=True) if data.StatusCode != ua.StatusCode(ua.UInt32(_WITHDRAWN))
        ]
        self._stop_codes(dropped)
        _raise(refusals + await self._write(dropped, readings))
        plain = [output for output in self._outputs if not output.keeps_codes and output.kind is not Kind.TEXT]
        shown = await self._session.read([output.node for output in plain], AttributeIds.Value)
        _raise(
            [
                f"{output.node.to_string()} (it reads {data.Value and data.Value.Value} after being marked bad)"
                for output, data in zip(plain, shown, strict=True)
                if not _shows(data, self._data(output, readings[output.column], _WITHDRAWN))
            ]
        )

    async def publish(self, readings: dict[str, OutputValue]) -> None:
        """Servers may apply one request's writes in any order, so no status shares a request with its value."""
        statuses = [output for output in self._outputs if output.kind is Kind.STATUS]
        worse = [output for output in statuses if float(readings[output.column].value) > float(output.last)]
        _raise(await self._write(worse, readings))
        _raise(await self._write([output for output in self._outputs if output.kind is not Kind.STATUS], readings))
        _raise(await self._write([output for output in statuses if output not in worse], readings))
        self._beat = (self._beat + 1) % _BEATS
        _raise(await self._write(self._heartbeat, {"heartbeat": OutputValue(self._beat)}))

    async def _write(
        self, outputs: Sequence[_Output], readings: dict[str, OutputValue], bad: int = StatusCodes.Bad
    ) -> list[str]:
        """Returns the refusals."""
        values = {output.node: self._data(output, readings[output.column], bad) for output in outputs}
        again, refusals = [], []
        for output, result in zip(outputs, await self._session.write(values), strict=True):
            reading = readings[output.column]
            # A clamped number is not the one that was sent, which matters unless a code marks it bad.
            clamped = result.value == StatusCodes.GoodClamped
            if result.is_good() and (not clamped or (output.keeps_codes and reading.quality is Status.BAD)):
                output.last = reading.value
            elif output.keeps_codes and reading.quality is not Status.GOOD and not clamped:
                again.append(output)  # BadWriteNotSupported is the standard's word, but not every server's
            else:
                refusals.append(f"{output.node.to_string()} ({result.name})")
        self._stop_codes(again)
        return refusals + await self._write(again, readings) if again else refusals

    def _stop_codes(self, outputs: Sequence[_Output]) -> None:
        for output in outputs:
            output.keeps_codes = False
        if columns := [output.column for output in outputs if output.column not in self._warned]:
            self._warned.update(columns)
            log("status_codes_not_kept", logging.WARNING, model=self._unit.model, unit=self._unit.unit, outputs=columns)

    def _data(self, output: _Output, reading: OutputValue, bad: int) -> ua.DataValue:
        """Without timestamps, which many servers refuse and all can set themselves."""
        value, quality = reading.value, reading.quality
        if output.type is Type.Float and abs(float(value)) > _LARGEST_FLOAT:
            quality = Status.BAD
        if quality is Status.BAD or (quality is Status.UNCERTAIN and not (output.keeps_codes or reading.told)):
            value = self._bad_value if output.kind is Kind.NUMBER else 1  # an alert that is not known stands
        code = ua.StatusCode(ua.UInt32(bad if quality is Status.BAD else _CODES[quality]))
        return ua.DataValue(ua.Variant(_typed(output, value), output.type), code if output.keeps_codes else None)


def _typed(output: _Output, value: float | str) -> float | str:
    if output.type is Type.String:
        return value.name.lower() if isinstance(value, Status) else value
    if output.type is Type.Boolean:
        return value == Status.GOOD if output.kind is Kind.STATUS else bool(int(value) % 2)
    return float(value) if output.type in _REAL else int(value)


def _shows(read: ua.DataValue, written: ua.DataValue) -> bool:
    if read.StatusCode and read.StatusCode.is_bad():
        return True
    got, wanted = (data.Value and data.Value.Value for data in (read, written))
    if isinstance(got, float) and isinstance(wanted, float):  # a Float node rounds
        return math.isclose(got, wanted, rel_tol=1e-6) or (math.isnan(got) and math.isnan(wanted))
    return bool(got == wanted)


def _raise(refusals: list[str]) -> None:
    if refusals:
        raise WriteRefused(f"the server refused to write {listing(refusals)}")
