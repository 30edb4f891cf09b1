"""The metrics port. Every path but the two probes needs the `read` right, so a new route is guarded from the start."""

import asyncio
import ipaddress
from collections.abc import Callable
from contextlib import suppress

from aiohttp import BasicAuth, web
from aiohttp.typedefs import Handler

from covary_service.observability.metrics import CONTENT_TYPE, Metrics
from covary_service.pacing import paced
from covary_service.security import Access, Right

_OPEN = ("/livez", "/readyz")
_PIECE = 1 << 18  # bytes of a scrape that are sent at once


def application(access: Access, metrics: Metrics, ready: Callable[[], bool]) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path not in _OPEN:
            _authorise(access, request)
        return await handler(request)

    async def livez(_: web.Request) -> web.Response:
        return web.Response(text="live\n")

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text="ready\n") if ready() else web.Response(text="not ready\n", status=503)

    async def scrape(request: web.Request) -> web.StreamResponse:
        async with one_scrape:
            parts = await metrics.render()
        response = web.StreamResponse(headers={"Content-Type": CONTENT_TYPE})
        response.content_length = sum(map(len, parts))
        with suppress(ConnectionError):  # the scraper has given up
            await response.prepare(request)
            pieces = (part[at : at + _PIECE] for part in parts for at in range(0, len(part), _PIECE))
            async for piece in paced(pieces if request.method != "HEAD" else ()):
                await response.write(piece)
        return response

    one_scrape = asyncio.Lock()
    app = web.Application(middlewares=[guard])
    app.add_routes([web.get("/livez", livez), web.get("/readyz", readyz), web.get("/metrics", scrape)])
    return app


def _authorise(access: Access, request: web.Request) -> None:
    # Otherwise a web page could point its own name at 127.0.0.1 and have the user's browser read this port.
    if access.local_only and not _names_loopback(request, access.host):
        raise web.HTTPForbidden(text="without authentication, this port answers only to localhost\n")
    if access.needs_certificate and not request.get_extra_info("peercert"):
        raise web.HTTPForbidden(text="a client certificate is needed\n")
    if access.needs_token:
        holder = access.holder(_token(request.headers.get("Authorization", "")))
        if holder is None:
            challenge = {"WWW-Authenticate": 'Basic realm="covary"'}
            raise web.HTTPUnauthorized(text="a valid token is needed\n", headers=challenge)
        if Right.READ not in holder.rights:
            raise web.HTTPForbidden(text="this token lacks the read right\n")


def _token(header: str) -> str:
    """A bearer token, or the password that a browser sends."""
    scheme, _, token = header.partition(" ")
    with suppress(ValueError):
        return token if scheme.lower() == "bearer" else BasicAuth.decode(header).password
    return ""


def _names_loopback(request: web.Request, own_name: str) -> bool:
    with suppress(ValueError):
        host = request.url.host or ""
        return host in ("localhost", own_name) or ipaddress.ip_address(host).is_loopback
    return False
