"""The RPC that gives a shadow's evidence."""

from dataclasses import dataclass

from covary_service.errors import NotFound
from covary_service.registry import Registry
from covary_service.rpc.handlers import Context, Handlers
from covary_service.rpc.scoring import PATH
from covary_service.security import Right
from covary_service.shadow.messages import write_evidence
from covary_service.shadow.runs import Shadows
from covary_service.v1 import covary_pb2 as pb


@dataclass(frozen=True)
class ShadowServicer:
    registry: Registry
    shadows: Shadows

    def add_to(self, handlers: Handlers) -> None:
        handlers.unary(PATH + "GetShadow", Right.READ, pb.GetShadowRequest, self._get_shadow)

    async def _get_shadow(self, request: pb.GetShadowRequest, context: Context) -> pb.GetShadowResponse:
        served = self.registry.get(request.model)
        if shadow := self.shadows.by_model.get(served.name):
            await self.shadows.catch_up(shadow)
        if not shadow or not (run := shadow.run):
            cause = shadow.error if shadow and shadow.error else "`covary shadow start` gives it one"
            raise NotFound(f"model {served.name!r} has no shadow running: {cause}")
        response = await self.shadows.in_thread(
            lambda: write_evidence(run.summary.evidence, run.live.schema.tags, run.samples())
        )
        response.live_version, response.candidate_version = run.live.version, run.candidate.version
        response.started, response.skipped_rows = run.started, sum(run.skipped.values())
        return response
