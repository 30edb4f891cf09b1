"""Serves one ONNX graph and nothing else. Run by a peer's own interpreter: peer.py KIND GRAPH PORT SPARE_PORT..."""

import asyncio
import os
import sys
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

kind, graph, port, *spare_ports = sys.argv[1:]
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = options.inter_op_num_threads = 1
session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
input_name, width = session.get_inputs()[0].name, session.get_inputs()[0].shape[1]
output_names = [session.get_outputs()[0].name]


def corrected(rows: Any) -> Any:
    return session.run(output_names, {input_name: rows})[0]


async def bare() -> None:
    import grpc

    async def infer(data: bytes, _: object) -> bytes:
        return bytes(corrected(np.frombuffer(data).reshape(-1, width)).tobytes())

    handler = grpc.method_handlers_generic_handler("bare", {"Infer": grpc.unary_unary_rpc_method_handler(infer)})
    server = grpc.aio.server(handlers=[handler])
    server.add_insecure_port(f"127.0.0.1:{port}")
    await server.start()
    await server.wait_for_termination()


async def mlserver() -> None:
    from mlserver import MLModel, MLServer, ModelSettings, Settings
    from mlserver.codecs import NumpyCodec
    from mlserver.types import InferenceResponse

    class Graph(MLModel):  # type: ignore[misc]
        async def predict(self, payload: Any) -> Any:
            output = NumpyCodec.encode_output("corrected", corrected(NumpyCodec.decode_input(payload.inputs[0])))
            return InferenceResponse(model_name=self.name, outputs=[output])

    globals()["Graph"] = Graph  # MLServer finds a runtime by its import path
    ports = {"grpc_port": port, "http_port": spare_ports[0], "metrics_port": spare_ports[1]}
    settings = Settings(host="127.0.0.1", parallel_workers=0, debug=False, **ports)  # its fastest settings
    await MLServer(settings).start([ModelSettings(name="tep", implementation="__main__.Graph")])


def triton() -> None:
    from pytriton.decorators import batch
    from pytriton.model_config import ModelConfig, Tensor
    from pytriton.triton import Triton, TritonConfig

    config = TritonConfig(grpc_address="127.0.0.1", grpc_port=int(port), allow_http=False, allow_metrics=False)
    with Triton(config=config) as server:
        server.bind(
            model_name="tep",
            infer_func=batch(lambda rows: {"corrected": corrected(rows)}),
            inputs=[Tensor(name="rows", dtype=np.float64, shape=(width,))],
            outputs=[Tensor(name="corrected", dtype=np.float64, shape=(-1,))],
            config=ModelConfig(max_batch_size=1024),  # its dynamic batcher joins the calls that are waiting
        )
        server.serve()


if kind == "triton":
    triton()
else:
    import uvloop

    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
    asyncio.run({"bare": bare, "mlserver": mlserver}[kind]())
