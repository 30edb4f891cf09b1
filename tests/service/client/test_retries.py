"""Which calls the client repeats by itself when a server cannot take them."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from covary_service import Client, ServiceError


class RefusesOnce(grpc.GenericRpcHandler):
    def __init__(self):
        self.calls = Counter()

    def service(self, details):
        def answer(_, context):
            self.calls[details.method] += 1
            if self.calls[details.method] == 1:
                context.abort(grpc.StatusCode.UNAVAILABLE, "not yet")
            return b""

        return grpc.unary_unary_rpc_method_handler(answer)


def test_a_call_that_only_reads_is_tried_again_and_one_that_changes_something_is_not():
    handler = RefusesOnce()
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with Client(f"127.0.0.1:{port}") as client:
            for read in (client.describe, client.shadow, client.labels, client.sensors, client.units):
                read("m")
            for read in (client.unit, client.history, client.next_sequence):
                read("m", "u")
            assert list(handler.calls.values()) == [2] * 8
            with pytest.raises(ServiceError, match="not yet"):
                client.forget("m", "u")
    finally:
        server.stop(None)
