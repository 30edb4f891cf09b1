"""Who may do what: TLS, client certificates and bearer tokens, for both ports."""

import hashlib
import ipaddress
import os
import socket
import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Flag
from typing import Any

import grpc

from covary_service.settings import Settings

MIN_TOKEN = 16  # characters


class Right(Flag):
    READ = 1
    SCORE = 2
    OPERATE = 4


ANY_RIGHT = Right.READ | Right.SCORE | Right.OPERATE


@dataclass(frozen=True)
class Holder:
    name: str
    rights: Right


class Access:
    """The server's credentials. Creating it refuses settings that would expose plant data."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.host = settings.host
        self.needs_certificate = settings.tls_client_ca is not None
        if (settings.tls_cert is None) != (settings.tls_key is None):
            raise ValueError("give both --tls-cert and --tls-key, or neither")
        if self.needs_certificate and settings.tls_cert is None:
            raise ValueError("--tls-client-ca needs --tls-cert and --tls-key")
        text = settings.tokens_file.read_text("utf-8") if settings.tokens_file else os.environ.get("COVARY_TOKENS")
        self._holders = {} if text is None else _parse_tokens(text)
        self.needs_token = bool(self._holders)
        self.web_context = self._web_context()
        authenticates = self.needs_token or self.needs_certificate
        self.local_only = not authenticates and not settings.insecure
        if not (self.web_context and authenticates) and not settings.insecure and not is_loopback(settings.host):
            raise ValueError(
                f"--host {settings.host!r} can be reached from other machines, so it needs TLS (--tls-cert, --tls-key) "
                "and authentication (--tokens-file or --tls-client-ca); --insecure serves without them"
            )

    def holder(self, token: str) -> Holder | None:
        # Looked up by digest, so that the time taken says nothing about any token.
        return self._holders.get(_digest(token))

    def caller(self, metadata: Iterable[tuple[str, Any]] | None) -> Holder | None:
        """The holder of the bearer token that a gRPC call carries."""
        for key, value in metadata or ():
            if key == "authorization":
                scheme, _, token = value.partition(" ")
                return self.holder(token) if scheme.lower() == "bearer" else None
        return None

    def who(self, operator: str, context: grpc.aio.ServicerContext) -> str:
        """For the log: the name that the caller claims, and in brackets the one that it proved."""
        holder = self.caller(context.invocation_metadata())
        proved = [f"token {holder.name}"] if holder else []
        names = context.auth_context().get("x509_common_name", ())
        proved += [f"certificate {name.decode(errors='replace')}" for name in names]
        return f"{operator} ({', '.join(proved) or 'unauthenticated'})".lstrip()

    def grpc_credentials(self) -> grpc.ServerCredentials | None:
        cert, key, authority = self._settings.tls_cert, self._settings.tls_key, self._settings.tls_client_ca
        if cert is None or key is None:
            return None
        roots = authority.read_bytes() if authority else None
        return grpc.ssl_server_credentials([(key.read_bytes(), cert.read_bytes())], roots, self.needs_certificate)

    def _web_context(self) -> ssl.SSLContext | None:
        cert, key, authority = self._settings.tls_cert, self._settings.tls_key, self._settings.tls_client_ca
        if cert is None:
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(cert, key, password="")  # never prompt for one
            if authority:
                context.load_verify_locations(authority)
                context.verify_mode = ssl.CERT_OPTIONAL  # probes bring none; every other path checks for it
        except ssl.SSLError as error:
            raise ValueError(
                f"cannot use the TLS files ({error.reason or 'not PEM'}): "
                "they must be PEM, and the key must be unencrypted and belong to the certificate"
            ) from error
        return context


def is_loopback(host: str) -> bool:
    """Whether every address that `host` stands for is on this machine's loopback."""
    try:
        found = socket.getaddrinfo(host, None)
    except (OSError, UnicodeError):
        return False
    return all(ipaddress.ip_address(entry[4][0]).is_loopback for entry in found)


def _parse_tokens(text: str) -> dict[bytes, Holder]:
    # Errors give the line's number and none of its text, which may be a secret in the wrong column.
    holders: dict[bytes, Holder] = {}
    for number, line in enumerate(text.splitlines(), 1):
        fields = line.split()
        if not fields or fields[0].startswith("#"):
            continue
        if len(fields) != 3 or not set(fields[1].upper().split(",")) <= set(Right.__members__):
            raise ValueError(f"tokens, line {number}: expected NAME RIGHTS TOKEN, with rights from read,score,operate")
        name, rights, token = fields
        if len(token) < MIN_TOKEN or not (token.isascii() and token.isprintable()):
            raise ValueError(f"tokens, line {number}: a token needs at least {MIN_TOKEN} characters, all ASCII")
        if _digest(token) in holders:
            raise ValueError(f"tokens, line {number}: this token is on an earlier line too")
        holders[_digest(token)] = Holder(name, Right(sum({Right[right].value for right in rights.upper().split(",")})))
    if not holders:
        raise ValueError("the list of tokens is empty: add a line of NAME RIGHTS TOKEN")
    return holders


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.strip().encode(errors="replace")).digest()
