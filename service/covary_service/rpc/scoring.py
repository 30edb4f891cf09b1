"""covary's own API for scoring and for models: converts messages, and delegates."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import grpc

from covary.errors import InputError
from covary.rows import Rows
from covary_service.batching.scheduler import Scheduler
from covary_service.registry import Registry, ServedModel
from covary_service.rpc.handlers import Context, Handlers, PendingReply, parse
from covary_service.security import ANY_RIGHT
from covary_service.stores.base import Store
from covary_service.stores.stored_unit import UnitKey
from covary_service.v1 import covary_pb2 as pb
from covary_service.wire import by_name, packed
from covary_service.wire.answers import Answer

PATH = "/covary.v1.CovaryService/"
_INLINE_VALUES = 1024  # more than this are converted by name in a thread

# The part of a manifest that is in the contract. It is fixed, so that clients and servers can be upgraded apart.
_TAG_KEYS = {"name", "live_name", "engineering_unit", "role", "levels", "mean", "scale", "typical", "low", "high"}
_TAG_KEYS |= {"margin", "instrument_low", "instrument_high", "sentinels", "max_age", "frozen_rows", "rests", "spike"}
_TAG_KEYS |= {"step", "related", "rebuild_error", "redundant"}
_TARGET_KEYS = {"name", "sentinels", "held", "valid", "delay", "sample_time", "engineering_unit", "log", "minimum"}
_TARGET_KEYS |= {"maximum", "error", "half_width", "sensitivity", "drift", "max_bias", "members"}
_DESCRIBED: dict[str, Any] = {
    **dict.fromkeys(("format", "unused", "calculated", "features", "running", "time_column", "period"), True),
    **dict.fromkeys(("lab_window", "reading", "settings", "fingerprint", "files"), True),
    "tags": {"__all__": _TAG_KEYS},
    "targets": {"__all__": _TARGET_KEYS},
    "alerting": {"false_alert_rate", "on_delay", "off_delay", "deadband"},
    "limits": {"distance", "hole"},
}


@dataclass(frozen=True)
class ScoringServicer:
    registry: Registry
    scheduler: Scheduler
    store: Store

    def add_to(self, handlers: Handlers) -> None:
        handlers.scoring(PATH + "Score", PATH + "ScoreStream", self)
        handlers.unary(PATH + "ListModels", ANY_RIGHT, pb.ListModelsRequest, self._list_models)
        handlers.unary(PATH + "DescribeModel", ANY_RIGHT, pb.DescribeModelRequest, self._describe_model)

    async def begin(self, data: bytes, streamed: bool) -> PendingReply:
        request = parse(pb.ScoreStreamRequest, data).request if streamed else parse(pb.ScoreRequest, data)
        served = self.registry.get(request.model, request.model_version)
        count = len(request.rows)
        slow = count * served.width > _INLINE_VALUES
        if not request.HasField("packed"):
            rows = await self.scheduler.lay_out(served, count, partial(by_name.read_rows, served, request.rows), slow)
        elif count:
            raise InputError("give either rows or packed, not both")
        else:
            rows = self._packed_rows(served, request)
        unit = request.unit
        write = by_name.encode_answer if count and not request.packed_reply else packed.encode_answer
        details = packed.ALL_DETAILS.intersection(request.details[:])  # a cache's key, so it must stay small

        def encode(answer: Answer) -> bytes:
            response = write(answer, details)
            if not streamed:
                return b"".join(response)
            start = packed.field_start(pb.ScoreStreamResponse, "response", sum(map(len, response)))
            return b"".join([start, *response, _unsaved(self.store.unsaved_from(UnitKey(served.name, unit)))])

        sequence = request.sequence if request.HasField("sequence") else None
        answer = self.scheduler.submit(served, unit, rows, sequence, streamed)
        return PendingReply(len(rows.values), rows.values.size, answer, encode, slow)

    def refusal(self, data: bytes, code: grpc.StatusCode, message: str) -> bytes:
        refusal = pb.Refusal(code=code.value[0], message=message)
        return bytes(pb.ScoreStreamResponse(refusal=refusal).SerializeToString())

    def _packed_rows(self, served: ServedModel, request: pb.ScoreRequest) -> Rows:
        given = request.packed
        if not (given.tags or request.model_version):
            # A new version may order its tags differently, and nothing else would show it.
            raise InputError("packed rows need their tags, or else the model_version whose order they follow")
        tags, rows = packed.read_rows(given, served.width)
        self.scheduler.check_size(served, len(rows.values))
        if not tags or tags == served.names.tags:
            return rows
        return packed.in_model_order(rows, served.positions(tags), served.width)

    async def _list_models(self, request: pb.ListModelsRequest, context: Context) -> pb.ListModelsResponse:
        statuses = self.registry.statuses()
        return pb.ListModelsResponse(
            models=[pb.ModelStatus(name=name, version=version, error=error) for name, version, error in statuses]
        )

    async def _describe_model(self, request: pb.DescribeModelRequest, context: Context) -> pb.DescribeModelResponse:
        served = self.registry.get(request.model)
        manifest = served.model.manifest
        tag_fields, target_fields = (set(kind.DESCRIPTOR.fields_by_name) for kind in (pb.Tag, pb.Target))
        return pb.DescribeModelResponse(
            model_version=served.version,
            tags=[pb.Tag(**tag.model_dump(include=tag_fields)) for tag in manifest.tags],
            targets=[pb.Target(**target.model_dump(include=target_fields)) for target in manifest.targets],
            period=manifest.period,
            manifest_json=manifest.model_dump_json(include=_DESCRIBED),
            verdict=manifest.verdict or "unknown",
            forced=manifest.forced,
        )


@lru_cache(maxsize=4096)  # it stays the same between two writes of the store
def _unsaved(first: int | None) -> bytes:
    return bytes(pb.ScoreStreamResponse(unsaved_from=first).SerializeToString())
