"""Rows and answers with every tag by name."""

from collections.abc import Container, Sequence
from functools import cache

import numpy as np

from covary.rows import Reason, Rows
from covary_service.registry import ServedModel
from covary_service.v1 import covary_pb2 as pb
from covary_service.wire.answers import Answer, RowAnswer
from covary_service.wire.packed import DETAILS, write_header


def read_rows(served: ServedModel, rows: Sequence[pb.Row]) -> Rows:
    shape = (len(rows), served.width + 1)  # the last column takes what the model knows and does not use
    values = np.full(shape, np.nan)
    times = np.array([row.time if row.HasField("time") else np.nan for row in rows])
    distrusted = np.zeros(shape, dtype=bool) if any(row.quality for row in rows) else None
    ages = np.full(shape, np.nan) if any(row.ages for row in rows) else None
    for i, row in enumerate(rows):
        numbers, levels = row.values, row.levels
        names = tuple(numbers)
        given = [numbers[name] for name in names]
        for name in levels:
            names += (name,)
            position = served.schema.position(name)
            given.append(served.schema.level(position, levels[name]) if position >= 0 else np.nan)
        values[i, served.positions(names)] = given
        if distrusted is not None:
            for name, quality in row.quality.items():
                distrusted[i, served.schema.position(name)] = quality not in (pb.QUALITY_UNSPECIFIED, pb.QUALITY_GOOD)
        if ages is not None:
            for name, age in row.ages.items():
                ages[i, served.schema.position(name)] = age
    return Rows(
        values[:, :-1].copy(),
        times,
        None if distrusted is None else distrusted[:, :-1].copy(),
        None if ages is None else ages[:, :-1].copy(),
    )


def encode_answer(answer: Answer, details: Container[int]) -> list[bytes]:
    response = pb.ScoreResponse()
    write_header(answer, response)
    for row in answer.rows():
        write_row(row, details, response.rows.add())
    return [response.SerializeToString()]


def write_row(row: RowAnswer, details: Container[int], result: pb.RowResult) -> None:
    result.time = row.time
    result.status = STATUSES[row.status]
    result.reasons.extend(_reasons(row.reasons))
    result.collinearity, result.extrapolation = row.collinearity, row.extrapolation
    result.collinearity_alert, result.extrapolation_alert = row.collinearity_alert, row.extrapolation_alert
    result.process_change, result.drift = row.process_change, row.drift
    for tag, causes in row.suspects.items():
        suspect = result.suspects.add(tag=tag, causes=_reasons(causes), corrected=row.corrected[tag])
        suspect.fault, suspect.probability, suspect.offset = row.faults[tag], row.probabilities[tag], row.offsets[tag]
    for target, estimate in row.estimates.items():
        entry = result.estimates[target]
        entry.value, entry.raw, entry.low, entry.high = estimate[:4]
        entry.status = STATUSES[estimate.status]
    for name, detail in DETAILS.items():
        if detail in details:
            getattr(result, name).update(getattr(row, name))


STATUSES = (pb.STATUS_GOOD, pb.STATUS_UNCERTAIN, pb.STATUS_BAD)


@cache
def _reasons(reasons: Reason) -> list[pb.Reason]:
    return [pb.Reason.Value(f"REASON_{reason.name}") for reason in reasons]
