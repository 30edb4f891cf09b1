"""A shadow's evidence on the wire, in both directions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from covary import Model
from covary.evidence import COUNTED, Evidence, Translation
from covary.rows import Rows
from covary_service.client.blocking import Client
from covary_service.v1 import covary_pb2 as pb
from covary_service.wire import packed


def write_evidence(evidence: Evidence, tags: tuple[str, ...], samples: Sequence[Rows]) -> pb.GetShadowResponse:
    live, candidate = (dict(zip(COUNTED, counts, strict=True)) for counts in evidence.counts.tolist())
    response = pb.GetShadowResponse(
        rows=evidence.rows,
        learned_rows=evidence.learned_rows,
        live_rows=live,
        candidate_rows=candidate,
        lab_results={target: pairs.astype("<f8").tobytes() for target, pairs in evidence.pairs.items()},
    )
    for rows in samples:
        packed.write_rows(tags, rows, response.recent.add())
    return response


def fetch_evidence(connection: Mapping[str, Any], model: str, live: Model, candidate: Model) -> Evidence:
    """From the server, which must be running these very versions."""
    with Client(**connection) as client:
        response = client.shadow(model)
    if (response.live_version, response.candidate_version) != (live.version, candidate.version):
        raise ValueError(
            f"the server runs version {response.candidate_version} in the shadow of {response.live_version}, "
            f"which says nothing about {candidate.version} against {live.version}"
        )
    translate = Translation(live.schema, candidate.schema)
    recent = [packed.read_rows(rows, len(rows.tags))[1] for rows in response.recent]
    return Evidence(
        rows=response.rows,
        learned_rows=response.learned_rows,
        counts=np.array([[rows[kind] for kind in COUNTED] for rows in (response.live_rows, response.candidate_rows)]),
        pairs={target: np.frombuffer(data, "<f8").reshape(-1, 7) for target, data in response.lab_results.items()},
        stretches=[(rows, translate(rows)) for rows in recent],
    )
