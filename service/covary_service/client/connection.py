"""Opening a channel, and errors as the clients raise them."""

import getpass
import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc

from covary_service.security import is_loopback, read_utf8
from covary_service.v1.covary_pb2_grpc import CovaryServiceStub

File = str | os.PathLike[str]

_READS = (  # safe to repeat
    *("NextSequence", "ListModels", "DescribeModel", "ListUnits", "GetUnit"),
    *("GetHistory", "ListSensors", "ListLabels", "GetShadow"),
)
_RETRIES = {
    "name": [{"service": "covary.v1.CovaryService", "method": method} for method in _READS],
    "retryPolicy": {
        "maxAttempts": 4,
        "initialBackoff": "0.1s",
        "maxBackoff": "1s",
        "backoffMultiplier": 2,
        "retryableStatusCodes": ["UNAVAILABLE"],
    },
}
_OPTIONS = (
    ("grpc.service_config", json.dumps({"methodConfig": [_RETRIES]})),
    ("grpc.max_receive_message_length", -1),  # the server's limits on a request bound its reply
    ("grpc.keepalive_time_ms", 15_000),
    ("grpc.keepalive_timeout_ms", 15_000),
    ("grpc.http2.ping_timeout_ms", 15_000),  # what gRPC in fact waits for an unanswered ping
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 2000),
)
# gRPC otherwise takes a proxy from the environment, by name or by address, even for loopback.
_DIRECT = (*_OPTIONS, ("grpc.enable_http_proxy", 0), ("grpc.address_http_proxy_enabled_addresses", ""))


class ServiceError(ValueError):
    """The server refused a call, or could not be reached."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


class Connection:
    """What both clients are made from. `address` is HOST:PORT, or any other gRPC target.

    TLS is on with `tls`, or with any of the three PEM files. `timeout` is in seconds, for each call but a stream.
    Only TLS to another host follows the environment's proxy settings, since a proxy cannot read it.
    `operator` is the name that the server logs with lab results and commands; by default, the login name.
    """

    _channels: Any  # the module that opens them

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        token: str | None = None,
        tls: bool = False,
        ca_file: File | None = None,
        cert_file: File | None = None,
        key_file: File | None = None,
        insecure: bool = False,
        timeout: float = 30.0,
        operator: str | None = None,
    ) -> None:
        if (cert_file is None) != (key_file is None):
            raise ValueError("give both the client's certificate and its key, or neither")
        if token and not (token.isascii() and token.isprintable()):
            raise ValueError("a token is one line of ASCII characters")
        if tls or ca_file or cert_file:
            pems = [None if file is None else read_utf8(Path(file)) for file in (ca_file, key_file, cert_file)]
            options = _DIRECT if is_local(address) else _OPTIONS
            self._channel = self._channels.secure_channel(address, grpc.ssl_channel_credentials(*pems), options)
        elif token and not insecure and not is_local(address):
            raise ValueError(f"the token would travel to {address} unencrypted: use TLS, or allow it with `insecure`")
        else:
            self._channel = self._channels.insecure_channel(address, _DIRECT)
        self._address = address
        self._stub: Any = CovaryServiceStub(self._channel)  # type: ignore[no-untyped-call]
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._timeout = timeout
        self._operator = _login_name() if operator is None else operator

    def _error(self, error: grpc.RpcError) -> ServiceError:
        code, message = error.code(), error.details() or error.code().name
        lost = code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
        return ServiceError(code, f"no answer from {self._address}: {message}" if lost else message)


def is_local(address: str) -> bool:
    """Whether every host of a gRPC target is on loopback."""
    entries = re.sub(r"^(dns|ipv4|ipv6):(///)?", "", address).split(",")
    return all(is_loopback(re.sub(r":\d+$", "", entry).strip("[]")) for entry in entries)


def _login_name() -> str:
    with suppress(KeyError, OSError):  # a container's user may have none
        return getpass.getuser()
    return ""
