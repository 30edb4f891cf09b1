"""What a call changed in a unit's record. A row alters about an eighth of it, so a store can append just that."""

import struct
from collections.abc import Iterator
from itertools import accumulate, chain, pairwise

import numpy as np
from zlib_ng.zlib_ng import crc32

from covary.state.stored import LabHistory, State, StateError
from covary_service.history.journal import Journal

_FRAME = struct.Struct("<II")  # the length and checksum of what follows
_NUMBERS = struct.Struct("<4q")  # sequence, revision, and the journal's rows and written

Content = tuple[State, Journal, bytes]  # the last is the record's spans


def difference(before: Content, after: Content) -> bytes | None:
    """None if they differ in the model or the overrides, which a change does not hold.

    After the numbers come, for each piece, the bytes that it loses at its start and those that it gains at its end,
    then the gains themselves, a bit for each value of the memory, and the values whose bit is set.
    """
    (old, old_journal, _), (state, journal, _) = before, after
    same_model = old.layout is state.layout and old_journal.columns is journal.columns
    if not same_model or old.overrides is not state.overrides:
        return None
    added = journal.tail[max(len(journal.tail) - journal.rows + old_journal.rows, 0) :]
    gains = [b"".join(added)]
    sizes = [sum(map(len, old_journal.tail[: len(old_journal.tail) + len(added) - len(journal.tail)])), len(gains[0])]
    for was, now in zip(_pieces(before), _pieces(after), strict=True):  # unlike the tail, these grow or are replaced
        kept = len(was) if now.startswith(was) else 0
        sizes += len(was) - kept, len(now) - kept
        gains.append(now[kept:])
    bits = state.memory.view(np.int64)  # since NaN is not equal to itself
    changed = bits != old.memory.view(np.int64)
    numbers = _NUMBERS.pack(state.sequence, state.revision, journal.rows, journal.written)
    values = bits.take(changed.nonzero()[0]).astype("<i8", copy=False).tobytes()
    body = b"".join([numbers, struct.pack(f"<{len(sizes)}I", *sizes), *gains, np.packbits(changed).tobytes(), values])
    return _FRAME.pack(len(body), crc32(body)) + body


def applied(content: Content, changes: bytes) -> Content:
    """`changes` are results of `difference`, end to end."""
    (state, journal, _), pieces = content, [b"".join(content[1].tail), *_pieces(content)]
    memory, table = state.memory.copy(), struct.Struct(f"<{2 * len(pieces)}I")
    for body in _bodies(changes):
        sequence, revision, rows, written = _NUMBERS.unpack_from(body)
        sizes = table.unpack_from(body, _NUMBERS.size)
        edges = accumulate([*sizes[1::2], -(-len(memory) // 8)], initial=_NUMBERS.size + table.size)
        *gains, mask, values = [body[start:stop] for start, stop in pairwise([*edges, len(body)])]
        pieces = [piece[lost:] + gain for piece, lost, gain in zip(pieces, sizes[::2], gains, strict=True)]
        changed = np.unpackbits(np.frombuffer(mask, np.uint8), count=len(memory)).view(np.bool_)
        memory[changed.nonzero()] = np.frombuffer(values, "<f8")
    tail, ledger, episode, spans, *labs = pieces
    histories = tuple(LabHistory(*labs[k : k + 3]) for k in range(0, len(labs), 3))
    state = State(state.layout, memory, histories, state.overrides, sequence, revision)
    return state, Journal(journal.columns, rows, written, journal.columns.split(tail), ledger, episode), spans


def _pieces(content: Content) -> list[bytes]:
    state, journal, spans = content
    return [journal.ledger, journal.episode, spans, *chain(*state.labs)]


def _bodies(changes: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(changes):
        length, checksum = _FRAME.unpack_from(changes, at)
        at += _FRAME.size + length
        if crc32(body := changes[at - length : at]) != checksum:
            raise StateError("its record is damaged: a checksum does not match")
        yield body
