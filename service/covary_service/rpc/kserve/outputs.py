"""Result columns as output tensors."""

import struct
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covary.errors import InputError
from covary.names import match
from covary.rows import Results
from covary.schema import PER_TAG, Schema
from covary_service.rpc.kserve.messages import message

_Response = message("ModelInferResponse")
_NUMBERS = ("indices", "estimates", "process_change", "drift", *PER_TAG.values())  # the fields of Results
_DATATYPES = {"O": "BYTES", "b": "BOOL", "f": "FP64"}
_REMEMBERED = 256  # single rows' texts


class OutputTensors:
    """One choice of result columns. A reply may have hundreds, so none of the work per call is per column."""

    def __init__(self, schema: Schema, requested: tuple[str, ...]) -> None:
        self._schema = schema
        # In a row whose numbers count up from 0, each column shows where it comes from.
        columns = schema.columns(_counting_row(len(schema.tags), len(schema.targets)))
        self.names = [name if name in columns else match(name, columns, "output") for name in requested] or [*columns]
        if len(set(self.names)) < len(self.names):
            raise InputError("an output is requested twice")
        self.datatypes = [_DATATYPES[columns[name].dtype.kind] for name in self.names]
        self._sources = np.array([columns[name][0] for name in self.names if columns[name].dtype.kind == "f"], np.intp)
        self._others = [(at, name) for at, name in enumerate(self.names) if columns[name].dtype.kind != "f"]
        self._remembered: dict[bytes, list[bytes]] = {}
        self._descriptions = lru_cache(maxsize=8)(self._describe)

    def write(self, results: Results, response: Any) -> None:
        count = len(results.times)
        numbers = np.concatenate([getattr(results, field).reshape(count, -1) for field in _NUMBERS], axis=1)
        contents = np.ascontiguousarray(numbers.T[self._sources]).view(f"V{8 * count}").ravel().tolist()
        for (at, _), raw in zip(self._others, self._other_contents(results), strict=True):
            contents.insert(at, raw)
        response.MergeFromString(self._descriptions(count))
        response.raw_output_contents.extend(contents)

    def _describe(self, count: int) -> bytes:
        pairs = zip(self.names, self.datatypes, strict=True)
        outputs = [{"name": name, "datatype": datatype, "shape": [count]} for name, datatype in pairs]
        return bytes(_Response(outputs=outputs).SerializeToString())

    def _other_contents(self, results: Results) -> list[bytes]:
        """Of the columns that are text or flags."""
        if not self._others:
            return []
        codes = (results.status, results.reasons, results.alerts, results.suspects, results.target_status)
        key = b"".join([code.tobytes() for code in codes]) if len(results.times) == 1 else b""
        contents = self._remembered.get(key)
        if contents is None:
            columns = self._schema.columns(results)
            contents = [_raw(columns[name]) for _, name in self._others]
            if key and len(self._remembered) < _REMEMBERED:
                self._remembered[key] = contents
        return contents


def _counting_row(tags: int, targets: int) -> Results:
    sizes = (2, 4 * targets, 1, 1, *[tags] * len(PER_TAG))
    numbers = np.split(np.arange(float(sum(sizes)))[None], np.cumsum(sizes)[:-1], axis=1)
    fields = dict(zip(_NUMBERS, numbers, strict=True))
    fields["estimates"] = fields["estimates"].reshape(1, targets, 4)
    fields["process_change"], fields["drift"] = fields["process_change"][0], fields["drift"][0]
    return Results(
        times=np.zeros(1),
        status=np.zeros(1, np.uint8),
        reasons=np.zeros(1, np.uint32),
        alerts=np.zeros((1, 2), np.bool_),
        changes=np.zeros((1, 2), np.int8),
        suspects=np.zeros((1, tags), np.uint8),
        target_status=np.zeros((1, targets), np.uint8),
        causes=np.zeros((1, tags), np.uint8),
        marks=np.zeros(1, np.uint8),
        onsets=np.zeros(1),
        **fields,
    )


def _raw(column: NDArray[Any]) -> bytes:
    if column.dtype.kind != "O":
        return column.tobytes()
    encoded = {text: struct.pack("<I", len(data := text.encode())) + data for text in set(column)}
    return b"".join(map(encoded.__getitem__, column))
