"""The page's files and its JSON documents. All are GET, and are guarded like the metrics."""

import math
from collections.abc import Callable
from functools import partial
from importlib.resources import files

from aiohttp import web
from pydantic_core import to_json

from covary_service.errors import StoreDown
from covary_service.history.instruments import Instruments
from covary_service.live.detail import Details, as_json
from covary_service.live.fleet import Fleet
from covary_service.stores.stored_unit import UnitKey

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    # With Trusted Types the browser itself refuses to parse any string of ours as markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_SPANS = {"": None, "12h": 43_200.0, "3d": 259_200.0, "30d": 2_592_000.0, "all": math.inf}
_MOST_INSTRUMENTS = 200


def routes(fleet: Fleet, details: Details, instruments: Instruments, port: Callable[[], int]) -> list[web.RouteDef]:
    """`port` gives the gRPC port, for the commands that the page shows."""

    async def units(request: web.Request) -> web.Response:
        listing = await fleet.listing(request.query.get("search", ""), request.query.get("only", ""))
        return _json(listing | {"port": port()})

    async def unit(request: web.Request) -> web.Response:
        key = UnitKey(request.query.get("model", ""), request.query.get("unit", ""))
        if (span := request.query.get("span", "")) not in _SPANS:
            raise web.HTTPBadRequest(text=f"span must be one of {', '.join(filter(None, _SPANS))}\n")
        return _json(await details.describe(key, _SPANS[span]))

    async def sensors(_: web.Request) -> web.Response:
        try:
            found = await instruments.recent()
        except StoreDown as error:
            return _json({"instruments": [], "total": 0, "unreadable": str(error)})
        return _json({"instruments": [as_json(each) for each in found[:_MOST_INSTRUMENTS]], "total": len(found)})

    async def asset(body: bytes, kind: str, _: web.Request) -> web.Response:
        return _reply(body, kind)

    found = [web.get("/live/units", units), web.get("/live/unit", unit), web.get("/live/sensors", sensors)]
    for file in (files("covary_service.live") / "assets").iterdir():
        if kind := _TYPES.get(file.name.rpartition(".")[2]):
            path = "/" if kind == "text/html" else f"/live/{file.name}"
            found.append(web.get(path, partial(asset, file.read_bytes(), kind)))
    return found


def _json(document: object) -> web.Response:
    return _reply(to_json(document, inf_nan_mode="null"), "application/json")


def _reply(body: bytes, kind: str) -> web.Response:
    return web.Response(body=body, content_type=kind, charset="utf-8", headers=_HEADERS)
