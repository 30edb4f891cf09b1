"""The shared store, on Redis or Valkey. A write succeeds only if the unit has not changed since it was read."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, ConnectionError, RedisError

from covary_service.errors import StoreDown
from covary_service.retries import Span
from covary_service.settings import RETRY_SECONDS
from covary_service.stores.records import Change, Key, Record, Store

_CONNECTIONS = 16
_TIMEOUT = 2.0  # seconds
_PROBE_SECONDS = 0.5
_OWNER, _STAMP = 8, 16  # a record starts with its stamp: the replica that scored its last row, then a random number

# Per unit, the keys are its record and its answers, and the arguments are: the stamp as read, the new record,
# a count and that many answers to drop, a count and that many answers to add.
_SAVE = f"""
local saved, at = {{}}, 1
for k = 1, #KEYS, 2 do
    local stamp, record = redis.call('GETRANGE', KEYS[k], 0, {_STAMP - 1}), ARGV[at + 1]
    local drops = at + 2
    local adds = drops + ARGV[drops] + 1
    local stop = adds + 2 * ARGV[adds]
    if stamp == ARGV[at] then
        redis.call('SET', KEYS[k], record)
        if adds > drops + 1 then redis.call('HDEL', KEYS[k + 1], unpack(ARGV, drops + 1, adds - 1)) end
        if stop > adds then
            redis.call('HSET', KEYS[k + 1], unpack(ARGV, adds + 1, stop))
            redis.call('EXPIRE', KEYS[k + 1], {RETRY_SECONDS})
        end
    end
    -- Our own stamp means that the client library sent this script again after losing the reply.
    saved[#saved + 1] = (stamp == ARGV[at] or stamp == string.sub(record, 1, {_STAMP})) and 1 or 0
    at = stop + 1
end
return saved
"""
_OWNERS = f"""
local owners = {{}}
for k = 1, #KEYS do owners[k] = redis.call('GETRANGE', KEYS[k], 0, {_OWNER - 1}) end
return owners
"""


class RedisStore(Store):
    concurrent_rounds = 2  # a round trip costs far more than a row

    def __init__(self, url: str, password_file: Path | None) -> None:
        password = password_file.read_text("utf-8").strip() if password_file else os.getenv("COVARY_STATE_PASSWORD")
        try:
            pool = BlockingConnectionPool.from_url(
                url,
                password=password,
                max_connections=_CONNECTIONS,
                timeout=_TIMEOUT,
                socket_timeout=_TIMEOUT,
                socket_connect_timeout=_TIMEOUT,
                retry=Retry(NoBackoff(), 1, (ConnectionError,)),  # an idle connection may have been closed
                **({"ssl_check_hostname": True} if url.startswith("rediss") else {}),
            )
            pool.make_connection()  # type: ignore[no-untyped-call]
        except (ValueError, TypeError):  # their text may quote the password
            raise ValueError("--state is not a valid Redis URL; the form is redis://USER@HOST:PORT/DATABASE") from None
        self._redis = Redis.from_pool(pool)
        # Queued here, since the pool reports a long wait for a connection as a failure. One is left for the probe.
        self._slots = asyncio.Semaphore(_CONNECTIONS - 1)
        self._save = self._redis.register_script(_SAVE)
        self._owners = self._redis.register_script(_OWNERS)
        self._replica = os.urandom(_OWNER)

    async def start(self) -> dict[Key, float]:
        try:
            await self._probe()
        except StoreDown as error:
            if isinstance(error.__cause__, AuthenticationError):
                raise ValueError(
                    "Redis refused the login: set COVARY_STATE_PASSWORD or --state-password-file"
                ) from None
        return {}

    async def load(self, keys: Sequence[Key]) -> list[Record | None]:
        found = await self._ask(self._redis.mget, [_names(key)[0] for key in keys])
        return [
            None if data is None else Record.from_bytes(key, data[_STAMP:], data[:_STAMP])
            for key, data in zip(keys, found, strict=True)
        ]

    async def save_rows(self, changes: Sequence[Change]) -> list[bool]:
        return await self._write(changes, self._replica)

    async def save_durably(self, change: Change) -> bool:
        # The unit stays with the replica that scores its rows.
        (saved,) = await self._write([change], change.before.stamp[:_OWNER] if change.before else self._replica)
        return saved

    async def answers(self, key: Key, spans: Sequence[Span]) -> list[bytes | None]:
        return list(await self._ask(self._redis.hmget, _names(key)[1], [str(first) for first, _ in spans]))

    async def forget(self, key: Key) -> bool:
        known = await self._ask(self._redis.exists, *_names(key))  # a DEL that was resent would count none
        await self._ask(self._redis.delete, *_names(key))
        return bool(known)

    async def moved(self, keys: Sequence[Key]) -> list[Key]:
        owners = await self._ask(self._owners, [_names(key)[0] for key in keys])
        return [key for key, owner in zip(keys, owners, strict=True) if owner != self._replica]

    async def maintain(self) -> None:
        while True:
            await asyncio.sleep(_PROBE_SECONDS)
            with suppress(StoreDown):
                await self._probe()

    async def close(self) -> None:
        await self._redis.aclose()

    async def _probe(self) -> None:
        await self._send(self._redis.set("covary:probe", 1, ex=10))  # a full or read-only server still answers PING
        self._came_up()

    async def _write(self, changes: Sequence[Change], owner: bytes) -> list[bool]:
        keys: list[str] = []
        arguments: list[bytes | int] = []
        for key, before, after, answers in changes:
            oldest = after.spans[0][0] if after.spans else 0
            drops = [first for first, _ in before.spans if first < oldest] if before else []
            adds = [answer for answer in answers if answer.first >= oldest]
            keys += _names(key)
            arguments += [before.stamp if before else b"", owner + os.urandom(_STAMP - _OWNER) + after.to_bytes()]
            arguments += [len(drops), *drops, len(adds)]
            for answer in adds:
                arguments += [answer.first, answer.to_bytes()]
        return [bool(saved) for saved in await self._ask(self._save, keys, arguments)]

    async def _ask(self, command: Callable[..., Any], *arguments: object) -> Any:
        async with self._slots:
            self._require_up()
            return await self._send(command(*arguments))

    async def _send(self, request: Awaitable[Any] | Any) -> Any:
        try:
            return await request
        except (RedisError, OSError) as error:
            raise self._went_down(error) from error


@lru_cache(maxsize=16_384)
def _names(key: Key) -> tuple[str, str]:
    """The keys of a unit's record and of its answers. Quoting keeps a colon in a name from reaching another's."""
    model, unit = (quote(name, safe="") for name in key)
    return f"covary:unit:{model}:{unit}", f"covary:answers:{model}:{unit}"
