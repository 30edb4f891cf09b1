"""A unit's memory between calls, and its stored form."""

import struct
import zlib
from functools import lru_cache
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np
from zlib_ng.zlib_ng import crc32

from covary.arrays import Floats
from covary.state.layout import Layout, decode_layout
from covary.state.overrides import NO_OVERRIDES, Overrides

FORMAT = 2
_MAGIC = b"CVST"
_HEADER = struct.Struct("<4sH16sqqII")  # magic, format, model version, sequence, revision, sections, checksum


class StateError(ValueError):
    """Stored bytes that are not a unit state that this release can open."""


class LabHistory(NamedTuple):
    """What one target keeps to match and undo lab results. Its length varies, and most calls only add to `recent`."""

    packed: bytes = b""  # older predictions, compressed
    recent: bytes = b""  # the newest predictions
    log: bytes = b""  # lab results and changes of the bias


class State(NamedTuple):
    """Never changed in place: every step returns a new one."""

    layout: Layout
    memory: Floats  # lags, timers and bias, in the named parts of the layout
    labs: tuple[LabHistory, ...] = ()  # one for each target
    overrides: Overrides = NO_OVERRIDES
    sequence: int = -1  # the caller's number for the last row; the engine only carries it
    revision: int = 0  # one more after every change

    @property
    def version(self) -> str:
        """Of the model whose memory this is."""
        return self.layout.version

    def to_bytes(self) -> bytes:
        return b"".join(self.pieces())

    def pieces(self) -> list[bytes]:
        """Of `to_bytes`, for a caller that has more to join to them."""
        overrides = (
            b"" if self.overrides is NO_OVERRIDES else self.overrides.model_dump_json(exclude_defaults=True).encode()
        )
        sections = [overrides, self.layout.encoded, self.memory.astype("<f8", copy=False).tobytes(), *chain(*self.labs)]
        body, checksum = [struct.pack(f"<{len(sections)}I", *map(len, sections)), *sections], 0
        for piece in body:
            checksum = crc32(piece, checksum)
        fields = (self.version.encode(), self.sequence, self.revision, len(sections), checksum)
        return [_HEADER.pack(_MAGIC, FORMAT, *fields), *body]

    @staticmethod
    def from_bytes(data: bytes) -> "State":
        if len(data) < _HEADER.size or not data.startswith(_MAGIC):
            raise StateError("this is not a covary unit state")
        _, stored_format, version, sequence, revision, count, checksum = _HEADER.unpack_from(data)
        if not 1 <= stored_format <= FORMAT:
            raise StateError(f"the unit state has format {stored_format}; this release reads {FORMAT}: upgrade covary")
        body = data[_HEADER.size :]
        if crc32(body) != checksum:
            raise StateError("the unit state is damaged: its checksum does not match")
        try:
            if stored_format == 1:  # it counts the bytes of the overrides, and only its model knows the layout
                orders, memory, labs = body[:count], body[count:], []
                layout = Layout(version=version.rstrip(b"\0").decode())
            else:
                edges = accumulate(struct.unpack_from(f"<{count}I", body), initial=4 * count)
                orders, encoded, memory, *labs = [body[start:stop] for start, stop in pairwise(edges)]
                layout = decode_layout(encoded)
            overrides = _overrides(orders) if orders else NO_OVERRIDES
            histories = tuple(LabHistory(*labs[k : k + 3]) for k in range(0, len(labs), 3))
            values = np.frombuffer(memory, "<f8").astype(np.float64)
        except (ValueError, struct.error, zlib.error) as error:
            raise StateError(f"the unit state is damaged: {error}") from error
        if layout.parts and (len(values), len(histories)) != (layout.starts[-1], len(layout.targets)):
            raise StateError("the unit state is damaged: it does not fit its own layout")
        return State(layout, values, histories, overrides, sequence, revision)


@lru_cache(maxsize=4096)  # a shared store is read for every call, and orders seldom change
def _overrides(text: bytes) -> Overrides:
    return Overrides.model_validate_json(text)
