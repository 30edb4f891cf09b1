"""The protocol's RPCs: converts messages, and delegates."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from importlib.metadata import version
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from covary.errors import InputError
from covary_service.batching.scheduler import Scheduler
from covary_service.errors import WrongVersion
from covary_service.registry import Registry
from covary_service.rpc.handlers import Context, Handlers, PendingReply, parse
from covary_service.rpc.kserve import tensors
from covary_service.rpc.kserve.messages import SERVICE, message
from covary_service.rpc.kserve.outputs import OutputTensors
from covary_service.security import ANY_RIGHT
from covary_service.wire.answers import Answer

_PATH = f"/{SERVICE}/"
_INLINE_VALUES = 16_384  # more than this are converted in a thread
_Request, _Response, _StreamResponse = map(
    message, ("ModelInferRequest", "ModelInferResponse", "ModelStreamInferResponse")
)


class InferenceServicer:
    def __init__(self, registry: Registry, scheduler: Scheduler, ready: Callable[[], bool]) -> None:
        self._registry = registry
        self._scheduler = scheduler
        self._ready = ready
        self._outputs = lru_cache(maxsize=256)(OutputTensors)

    def add_to(self, handlers: Handlers) -> None:
        def add(method: str, fields: Callable[[Any], dict[str, object]]) -> None:
            async def behaviour(request: Any, context: Context) -> Any:
                return message(f"{method}Response")(**fields(request))

            handlers.unary(_PATH + method, ANY_RIGHT, message(f"{method}Request"), behaviour)

        handlers.scoring(_PATH + "ModelInfer", _PATH + "ModelStreamInfer", self)
        add("ServerLive", lambda _: {"live": True})
        add("ServerReady", lambda _: {"ready": self._ready()})
        add("ServerMetadata", lambda _: {"name": "covary", "version": version("covary")})
        add("ModelReady", self._model_ready)
        add("ModelMetadata", self._model_metadata)
        add("RepositoryIndex", self._repository_index)

    async def begin(self, data: bytes, streamed: bool) -> PendingReply:
        request = parse(_Request, data)
        served = self._registry.get(request.model_name, request.model_version)
        unit, sequence = _parameter(request, "unit"), _parameter(request, "sequence")
        if unit is None and any(key.lower() in ("unit", "unit_id", "sequence_id") for key in request.parameters):
            raise InputError("to keep state between calls, name the unit in the parameter 'unit'")
        if not isinstance(unit, str | int | None) or isinstance(unit, bool):
            raise InputError("the parameter 'unit' must be a string")
        if not isinstance(sequence, int | None) or isinstance(sequence, bool):
            raise InputError("the parameter 'sequence' must be an integer")
        outputs = self._outputs(served.schema, tuple([output.name for output in request.outputs]))
        inputs = tensors.inputs_of(request)
        count = inputs[0].shape[0]
        slow = count * served.width > _INLINE_VALUES
        read = partial(tensors.read_rows, served, inputs)
        rows = await self._scheduler.lay_out(served, count, read, slow and len(inputs) > 1)
        request_id = request.id

        def encode(answer: Answer) -> bytes:
            if answer.names != served.names:
                raise WrongVersion(f"these rows were scored by version {answer.model_version}, which had other tags")
            outer = _StreamResponse() if streamed else _Response()
            response = outer.infer_response if streamed else outer
            response.model_name, response.model_version, response.id = served.name, answer.model_version, request_id
            outputs.write(answer.results, response)
            return bytes(outer.SerializeToString())

        reply = self._scheduler.submit(served, "" if unit is None else str(unit), rows, sequence, streamed)
        return PendingReply(rows=count, values=rows.values.size, answer=reply, encode=encode, slow=slow)

    def refusal(self, data: bytes, code: grpc.StatusCode, message: str) -> bytes:
        response = _StreamResponse(error_message=f"{code.name}: {message}")
        with suppress(DecodeError):
            response.infer_response.id = _Request.FromString(data).id
        return bytes(response.SerializeToString())

    def _model_ready(self, request: Any) -> dict[str, object]:
        served = self._registry.models.get(request.name)
        return {"ready": served is not None and request.version in ("", served.version)}

    def _model_metadata(self, request: Any) -> dict[str, object]:
        served = self._registry.get(request.name, request.version)
        tags, outputs = served.model.manifest.tags, self._outputs(served.schema, ())
        types = zip(outputs.names, outputs.datatypes, strict=True)
        return {
            "name": served.name,
            "versions": [served.version],
            "platform": "covary",
            "inputs": [
                {"name": tag.name, "datatype": "BYTES" if tag.levels else "FP64", "shape": [-1]} for tag in tags
            ],
            "outputs": [{"name": name, "datatype": kind, "shape": [-1]} for name, kind in types],
        }

    def _repository_index(self, request: Any) -> dict[str, object]:
        models = [
            {"name": name, "version": current, "state": "READY" if current else "UNAVAILABLE", "reason": error}
            for name, current, error in self._registry.statuses()
            if current or not request.ready
        ]
        return {"models": models}


def _parameter(request: Any, name: str) -> object:
    if name not in request.parameters:
        return None
    parameter = request.parameters[name]
    return getattr(parameter, parameter.WhichOneof("parameter_choice") or "string_param")
