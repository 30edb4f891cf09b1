"""A numbered row counts once: which answers are kept, and how a retry gets them back."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from zlib_ng.zlib_ng import crc32

from covary.arrays import Floats
from covary.rows import Results, Rows
from covary_service.errors import SequenceReused, WrongVersion
from covary_service.settings import RETRY_CALLS, RETRY_ROWS, RETRY_SECONDS
from covary_service.v1 import covary_pb2 as pb
from covary_service.wire.answers import Answer, ColumnNames
from covary_service.wire.packed import ALL_DETAILS, DETAILS, encode_answer, read_answer

Span = tuple[int, int]  # a call's first sequence number, and how many rows it had


class FirstAnswer(NamedTuple):
    """Encoded only when it is written, by which time a busy unit has pushed most answers out of the window."""

    first: int
    values: Floats
    answer: Answer

    def to_bytes(self) -> bytes:
        return b"".join([_checksums(self.values), *encode_answer(self.answer, ALL_DETAILS)])


def window(spans: tuple[Span, ...], added: Sequence[Span]) -> tuple[Span, ...]:
    """The calls whose answers are still kept once `added` have been scored. The last always is."""
    spans = (*spans, *added)[-RETRY_CALLS:]
    if spans[-1][0] + spans[-1][1] - spans[0][0] <= RETRY_ROWS:
        return spans
    while len(spans) > 1 and sum(count for _, count in spans) > RETRY_ROWS:
        spans = spans[1:]
    return spans


def overlapping(spans: Sequence[Span], first: int, count: int) -> list[Span]:
    return [span for span in spans if span[0] < first + count and first < span[0] + span[1]]


def recall(
    stored: Sequence[tuple[Span, bytes | None]], first: int, rows: Rows, names: ColumnNames, last_sequence: int
) -> Answer:
    """The first answers of those of `rows`, numbered from `first`, that the unit has already seen."""
    stop = min(first + len(rows.values), last_sequence + 1)
    advice = f"number new rows from {last_sequence + 1}"
    parts = []
    for (start, count), data in stored:
        if data is None:
            continue
        response = pb.ScoreResponse.FromString(data[4 * count :])
        for name in DETAILS:  # an earlier release kept fewer
            if not getattr(response.packed, name):
                setattr(response.packed, name, np.full(len(response.packed.suspects), np.nan).tobytes())
        answer = read_answer(response)
        low, high = max(first, start) - start, min(stop, start + count) - start
        answer = answer._replace(results=answer.results.part(low, high))
        again = slice(start + low - first, start + high - first)
        # Values laid out for other tags cannot be compared.
        differs = answer.names == names and data[4 * low : 4 * high] != _checksums(rows.values[again])
        if rows.times is not None:
            differs |= bool((np.abs(rows.times[again] - answer.results.times) > 0).any())
        if differs:
            raise SequenceReused(f"sequence {start + low} was already used for a different row; {advice}")
        parts.append(answer)
    if sum(len(part.results.times) for part in parts) != stop - first:
        raise SequenceReused(
            f"sequence {first} is not after the unit's last, and not among the answers kept for retries "
            f"({RETRY_CALLS} calls, {RETRY_ROWS} rows, {RETRY_SECONDS} s); {advice}"
        )
    return joined(parts)._replace(repeated_rows=stop - first)


def require_one_version(versions: Sequence[str]) -> None:
    if len(set(versions)) > 1:
        raise WrongVersion(
            "some of these rows were scored by another version of the model, and a reply names only one; "
            "retry them in the calls in which they were first sent"
        )


def joined(parts: Sequence[Answer]) -> Answer:
    require_one_version([part.model_version for part in parts])
    results = Results.joined(part.results for part in parts)
    return parts[0]._replace(results=results, overrides=parts[-1].overrides)


def _checksums(values: Floats) -> bytes:
    if len(values) == 1:  # going through an array's rows takes longer than this
        return crc32(values.tobytes()).to_bytes(4, "little")
    return struct.pack(f"<{len(values)}I", *map(crc32, values))
