"""Rows and answers as packed arrays, in both directions."""

from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from covary.arrays import Ints
from covary.errors import InputError
from covary.rows import Results, Rows
from covary.schema import PER_TAG
from covary.state.overrides import NO_OVERRIDES, Overrides
from covary_service.v1 import covary_pb2 as pb
from covary_service.wire.answers import Answer, ColumnNames

DETAILS = {name: pb.Detail.Value(f"DETAIL_{name.upper()}") for name in PER_TAG.values()}
ALL_DETAILS = frozenset(DETAILS.values())
Piece = bytes | memoryview

_FLOAT = np.dtype("<f8")
_NAN = np.array(np.nan, _FLOAT).tobytes()
_TO_WIRE = bytes.maketrans(b"\0\1\2", b"\1\2\3")  # a proto enum keeps 0 for "unspecified"
_FROM_WIRE = bytes.maketrans(b"\1\2\3", b"\0\1\2")
_copied = np.ndarray.tobytes  # for one row that is quicker than a view
_MOST_CACHED = 65_536  # bytes of tag names
_names = lru_cache(maxsize=64)(ColumnNames)


def write_rows(tags: tuple[str, ...], rows: Rows, packed: pb.PackedRows) -> None:
    shape = np.shape(rows.values)
    if len(shape) != 2 or shape[1] != len(tags):
        raise InputError(f"values have shape {shape}, but {len(tags)} tags need the shape (rows, {len(tags)})")
    packed.tags.extend(tags)
    packed.values = np.asarray(rows.values, _FLOAT).tobytes()
    if rows.times is not None:
        packed.times = np.asarray(rows.times, _FLOAT).tobytes()
    if rows.distrusted is not None:
        packed.quality = np.where(rows.distrusted, pb.QUALITY_BAD, pb.QUALITY_GOOD).astype(np.uint8).tobytes()
    if rows.ages is not None:
        packed.ages = np.asarray(rows.ages, _FLOAT).tobytes()


def read_rows(packed: pb.PackedRows, width: int) -> tuple[tuple[str, ...], Rows]:
    """The caller's tags, and the arrays, which are taken out of `packed`. Without tags they have `width` columns."""
    values, times, quality, ages = packed.values, packed.times, packed.quality, packed.ages
    packed.values = packed.times = packed.quality = packed.ages = b""
    encoded = packed.SerializeToString()
    tags = _usual_tags(encoded) if len(encoded) <= _MOST_CACHED else tuple(packed.tags)
    columns = len(tags) or width
    n, rest = divmod(len(values), 8 * columns)
    if rest:
        raise InputError(f"values has {len(values)} bytes, which is not whole rows of {columns} float64 numbers")
    return tags, Rows(
        _request_array("values", values, _FLOAT, n, columns),
        _request_array("times", times, _FLOAT, n) if times else None,
        _request_array("quality", quality, np.uint8, n, columns) > pb.QUALITY_GOOD if quality else None,
        _request_array("ages", ages, _FLOAT, n, columns) if ages else None,
    )


@lru_cache(maxsize=64)
def _usual_tags(encoded: bytes) -> tuple[str, ...]:
    """Callers send the same names every time, and decoding them takes longer than the rest of a request."""
    return tuple(pb.PackedRows.FromString(encoded).tags)


def in_model_order(rows: Rows, positions: Ints, width: int) -> Rows:
    """Move column k to `positions[k]`. Columns at -1 are dropped, and tags not given are missing."""

    def placed(given: NDArray[Any], absent: float) -> NDArray[Any]:
        full = np.full((len(given), width + 1), absent, given.dtype)
        full[:, positions] = given
        return np.ascontiguousarray(full[:, :width])

    return Rows(
        placed(rows.values, np.nan),
        rows.times,
        None if rows.distrusted is None else placed(rows.distrusted, False),
        None if rows.ages is None else placed(rows.ages, np.nan),
    )


def write_header(answer: Answer, response: pb.ScoreResponse) -> None:
    response.model_version = answer.model_version
    if answer.repeated_rows:
        response.repeated_rows = answer.repeated_rows
    if answer.new_unit:
        response.new_unit = True
    overrides = answer.overrides
    if overrides is not NO_OVERRIDES and (overrides.out_of_service or overrides.offsets or overrides.frozen):
        response.overrides.CopyFrom(overrides_of(overrides))


def overrides_of(overrides: Overrides) -> pb.Overrides:
    return pb.Overrides(out_of_service=overrides.out_of_service, offsets=overrides.offsets, frozen=overrides.frozen)


def encode_answer(answer: Answer, details: frozenset[int]) -> list[Piece]:
    """A `ScoreResponse` in pieces. Framed here, since protobuf would copy each array four times on its way out."""
    version, names, results, overrides, repeated_rows, new_unit = answer
    header = _plain_header(version)
    if overrides is not NO_OVERRIDES or repeated_rows or new_unit:
        write_header(answer, response := pb.ScoreResponse())
        header = response.SerializeToString()
    status, causes = results.status.tobytes(), results.causes.tobytes()
    frame = _frame(names.encoded, len(status), details, causes != bytes(len(causes)))
    pieces = frame.pieces.copy()
    pieces[0], pieces[4] = header, status.translate(_TO_WIRE)
    pieces[8::2] = map(_copied if len(status) == 1 else _viewed, frame.plain(results))
    if names.targets:
        pieces[6] = results.target_status.tobytes().translate(_TO_WIRE)
    return pieces


def _viewed(array: NDArray[Any]) -> Piece:
    return array.ravel().data.cast("B")


@lru_cache(maxsize=1024)
def _plain_header(version: str) -> bytes:
    return bytes(pb.ScoreResponse(model_version=version).SerializeToString())


class _Frame(NamedTuple):
    pieces: list[Piece]  # room for the header; the start; the names; then each field's start, and room for it
    plain: Callable[[Results], Any]  # the fields after the two statuses, which go out as they are


@lru_cache(maxsize=1024)
def _frame(names: bytes, rows: int, details: frozenset[int], causes: bool) -> _Frame:
    """What is the same in every `ScoreResponse` with these `ColumnNames.encoded`, so many rows, and these fields."""
    named = pb.PackedResults.FromString(names)
    m, t = len(named.tags), len(named.targets)
    sizes = {"status": 1, "target_status": t, "times": 8, "reasons": 4, "indices": 16, "alerts": 2, "changes": 2}
    sizes |= {"suspects": m, "process_change": 8, "drift": 8, "marks": 1, "onsets": 8}
    sizes |= ({"causes": m} if causes else {}) | ({"estimates": 32 * t} if t else {})
    sizes |= {name: 8 * m for name, detail in DETAILS.items() if detail in details}
    starts = [field_start(pb.PackedResults, name, rows * size) if size else b"" for name, size in sizes.items()]
    length = len(names) + sum(map(len, starts)) + rows * sum(sizes.values())
    pieces: list[Piece] = [b"", field_start(pb.ScoreResponse, "packed", length), names]
    pieces += [piece for start in starts for piece in (start, b"")]
    return _Frame(pieces, itemgetter(*map(Results._fields.index, list(sizes)[2:])))


@lru_cache(maxsize=1024)
def field_start(message: Any, name: str, size: int) -> bytes:
    """The key and the length of a length-delimited field, each as a varint."""
    start = bytearray()
    for number in message.DESCRIPTOR.fields_by_name[name].number << 3 | 2, size:
        while number > 0x7F:
            start.append(number & 0x7F | 0x80)
            number >>= 7
        start.append(number)
    return bytes(start)


def read_answer(response: pb.ScoreResponse) -> Answer:
    packed = response.packed
    names = _names(tuple(packed.tags), tuple(packed.targets))
    n, m, t = len(packed.status), len(names.tags), len(names.targets)
    results = Results(
        times=_array(packed.times, _FLOAT, n),
        status=_array(packed.status.translate(_FROM_WIRE), np.uint8, n),
        reasons=_array(packed.reasons, "<u4", n),
        indices=_array(packed.indices, _FLOAT, n, 2),
        alerts=_array(packed.alerts, np.bool_, n, 2),
        changes=_array(packed.changes, np.int8, n, 2),
        suspects=_array(packed.suspects, np.uint8, n, m),
        estimates=_array(packed.estimates, _FLOAT, n, t, 4),
        target_status=_array(packed.target_status.translate(_FROM_WIRE), np.uint8, n, t),
        causes=_array(packed.causes or bytes(n * m), np.uint8, n, m),
        # Answers that release 0.1 kept for retries have none of the next four.
        marks=_array(packed.marks or bytes(n), np.uint8, n),
        process_change=_array(packed.process_change or _NAN * n, _FLOAT, n),
        drift=_array(packed.drift or _NAN * n, _FLOAT, n),
        onsets=_array(packed.onsets or _NAN * n, _FLOAT, n),
        **{name: _array(getattr(packed, name), _FLOAT, n, -1) for name in DETAILS},
    )
    overrides = NO_OVERRIDES
    if response.HasField("overrides"):
        given = response.overrides
        overrides = Overrides(
            out_of_service=dict(given.out_of_service), offsets=dict(given.offsets), frozen=tuple(given.frozen)
        )
    return Answer(response.model_version, names, results, overrides, response.repeated_rows, response.new_unit)


def _array(data: bytes, dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    # Copied: numba would compile its kernels a second time for read-only arrays.
    return np.frombuffer(bytearray(data), dtype).reshape(shape)


def _request_array(field: str, data: bytes, dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    try:
        return _array(data, dtype, *shape)
    except ValueError:
        wanted = f"{np.dtype(dtype).name} of shape {list(shape)}"
        raise InputError(f"{field} has {len(data)} bytes, which does not fit {wanted}") from None
