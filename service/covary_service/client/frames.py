"""pandas frames to requests, and answers back to frames. Imported only by callers that have frames."""

from collections import deque
from collections.abc import Iterable, Iterator

import pandas as pd

from covary.frames import to_frame, to_rows
from covary_service.client.requests import Table, schema_of
from covary_service.v1 import covary_pb2 as pb
from covary_service.wire.answers import Answer

_ROWS, _VALUES = 1000, 100_000  # at most, in one request


class FrameConverter:
    """Holds one version of a model: its tags fix the result columns, and its levels the categorical values."""

    def __init__(self, description: pb.DescribeModelResponse) -> None:
        self._schema = schema_of(description)
        self._version = description.model_version
        self._indexes: deque[pd.Index] = deque()  # of the tables that await their answers

    def tables(self, frames: Iterable[pd.DataFrame]) -> Iterator[Table]:
        size = min(_ROWS, _VALUES // len(self._schema.tags))
        for frame in frames:
            rows = to_rows(self._schema, frame)
            for start in range(0, len(frame), size):
                self._indexes.append(frame.index[start : start + size])
                yield Table(self._schema.tags, rows.part(start, start + size), self._version)

    def frame(self, answer: Answer) -> pd.DataFrame:
        return to_frame(self._schema, answer.results, self._indexes.popleft(), answer.model_version)
