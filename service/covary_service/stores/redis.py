"""The shared store, on Redis or Valkey. A write succeeds only if the unit has not changed since it was read."""

import asyncio
import logging
import math
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import AuthenticationError, OutOfMemoryError, RedisError, ResponseError

from covary.files import read_text
from covary.state.stored import StateError
from covary_service.errors import StoreDown
from covary_service.history.journal import KEPT, LABELS
from covary_service.observability.logs import log
from covary_service.pacing import rest_since
from covary_service.stores import redis_scripts
from covary_service.stores.base import Store
from covary_service.stores.cache import UnitCache
from covary_service.stores.redis_client import TIMEOUT, open_clients
from covary_service.stores.redis_layout import (
    NOBODY,
    NUMBER_SIZE,
    OWNER_SIZE,
    STAMP_SIZE,
    UNIT_PREFIX,
    new_stamp,
    stream_key,
    unit_keys,
    unit_of,
)
from covary_service.stores.retries import Span
from covary_service.stores.stored_unit import (
    LOST_UNIT,
    UNKNOWN_UNIT,
    Head,
    StoredUnit,
    UnitKey,
    UnitUpdate,
)

_CONNECTIONS = 16
_PROBE_SECONDS = 0.5
_SURVEY_KEYS = 100  # per request, whose encoding and decoding hold up calls
_NEVER = 2**52  # milliseconds since 1970
_NEARLY_FULL = 0.8  # of maxmemory


class RedisStore(Store):
    concurrent_batches = 2  # a round trip costs far more than a row

    def __init__(self, url: str, password_file: Path | None, capacity: int) -> None:
        password = read_text(password_file).strip() if password_file else os.getenv("COVARY_STATE_PASSWORD")
        self._clients = open_clients(url, password)
        self._redis = self._clients[0]
        # One is left for the probe.
        self._slots = asyncio.Semaphore(_CONNECTIONS - 1)
        self._save = self._redis.register_script(redis_scripts.SAVE)
        self._heads = self._redis.register_script(redis_scripts.HEADS)
        self._same = self._redis.register_script(redis_scripts.SAME)
        self._moved = self._redis.register_script(redis_scripts.MOVED)
        self._items = self._redis.register_script(redis_scripts.ITEMS)
        self._put_label = self._redis.register_script(redis_scripts.PUT_LABEL)
        self._present = self._redis.register_script(redis_scripts.PRESENT)
        self._replica = os.urandom(OWNER_SIZE)
        self.cache = UnitCache(capacity)
        self.unattended: dict[UnitKey, float] = {}
        self._running: set[bytes] = set()  # replicas
        self._contended: set[UnitKey] = set()  # the units that had been written elsewhere when they were last read
        self._clock_lead = _NEVER  # of Redis's over the monotonic one, in milliseconds, as of the last write
        self._joined = False
        self._alone_from = -math.inf  # from when no other replica counts as running
        self._surveyed = -math.inf  # when the last complete survey began

    async def start(self) -> dict[UnitKey, float]:
        try:
            await self._probe()
            await self._rehearse()
            await self._survey()
        except StoreDown as error:
            if isinstance(error.__cause__, AuthenticationError):
                raise ValueError(
                    "Redis refused the login: set COVARY_STATE_PASSWORD or --state-password-file"
                ) from None
            # One that is away or full may mend, and rows are answered meanwhile.
            if isinstance(error.__cause__, ResponseError) and not isinstance(error.__cause__, OutOfMemoryError):
                raise ValueError(
                    f"cannot keep state in this Redis: {error.__cause__}. It must be a writable primary outside "
                    "cluster mode, and allow scripts and the commands that docs/guides/operations.md lists"
                ) from None
        return {}

    async def load(self, keys: Sequence[UnitKey]) -> list[StoredUnit]:
        known = self.cache.edited
        before = [known.get(key, 0) for key in keys]  # what is learned during the read may be newer than it
        units = []
        for key, edited, unit in zip(keys, before, await self._read(keys), strict=True):
            if unit.edited >= known.get(key, 0):
                if unit is not UNKNOWN_UNIT:
                    self.cache.keep(key, unit)
            elif unit.edited < edited:
                unit = await self._write_back(key, unit)
            units.append(unit)
        return units

    def presumed(self, key: UnitKey) -> StoredUnit | None:
        return self.cache.units.get(key) if self.up and key not in self._contended else None

    async def save_rows(self, updates: Sequence[UnitUpdate]) -> list[bool]:
        return await self._write(updates, self._replica)

    async def save_durably(self, update: UnitUpdate) -> bool:
        # The unit stays with the replica that scores its rows.
        (saved,) = await self._write([update], update.before.stamp[:OWNER_SIZE])
        return saved

    async def answers(self, key: UnitKey, spans: Sequence[Span]) -> list[bytes | None]:
        return list(await self._ask(self._redis.hmget, unit_keys(key)[1], [str(first) for first, _ in spans]))

    async def items(self, key: UnitKey, streams: Sequence[str]) -> list[list[tuple[int, bytes]]]:
        found = await self._ask(self._items, [stream_key(key, stream) for stream in streams])
        return [[(int.from_bytes(item[:NUMBER_SIZE]), item[NUMBER_SIZE:]) for item in items] for items in found]

    async def put_label(self, model: str, number: int, data: bytes) -> None:
        await self._ask(
            self._put_label, [stream_key(UnitKey(model, ""), LABELS)], [number, number.to_bytes(NUMBER_SIZE) + data]
        )

    async def forget(self, key: UnitKey) -> bool:
        # A trace stays, or other replicas would take the unit for lost. Its state may be damaged, and is not read.
        name, answers = unit_keys(key)
        ((_, _, head),) = await self._read_heads([key])
        edited = max(head.edited, self.cache.edited.get(key, 0))
        if not edited:
            return False
        trace = StoredUnit(None, edited=edited).after_edit(None)._replace(stamp=new_stamp(self._replica))
        await self._ask(self._redis.set, name, trace.to_bytes(trace.stamp))
        self.cache.keep(key, trace)
        self.unattended.pop(key, None)
        await self._ask(self._redis.delete, answers, *(stream_key(key, stream) for stream in KEPT))
        return not head.stateless or edited == LOST_UNIT.edited

    async def moved(self, keys: Sequence[UnitKey]) -> list[UnitKey]:
        moved = await self._ask(self._moved, [unit_keys(key)[0] for key in keys], [self._replica, NOBODY])
        return list(compress(keys, moved))

    async def maintain(self) -> None:
        await asyncio.gather(_repeat(self._probe), _repeat(self._survey, rests=True))

    async def close(self) -> None:
        for client in self._clients:
            await client.aclose()

    async def _rehearse(self) -> None:
        """Use every command that a call needs, on keys that are no unit's."""
        record, answers = (f"covary:trial:{self._replica.hex()}:{kind}" for kind in ("unit", "answers"))
        await self._ask(self._redis.delete, record)  # first, so that nothing is left where this is not allowed
        try:
            whole, change = [b"", b"", b"", b"", 1, 0, 1, 0, b"", 0], [b"", b"", b"0", 0, 0, 0, 0]
            await self._ask(self._save, [record, answers] * 2, [*whole, *change, _NEVER])
            await self._ask(self._redis.mget, [record])
            await self._ask(self._redis.hmget, answers, ["0"])
        finally:
            with suppress(RedisError, OSError):
                await self._redis.delete(record, answers)

    async def _probe(self) -> None:
        if not self.up:  # the address may lead elsewhere by now, and before Redis 7 a script's error does not say so
            await self._send(self._redis.connection_pool.disconnect(inuse_connections=False))
        self._running = set(await self._send(self._present(["covary:replicas"], [self._replica])))
        replicas = len(self._running)
        # A loss takes the list of replicas too, and an outage keeps them off it: neither shows that they have gone.
        if replicas > 1 or not (self.up or self._sole_writer()):
            self._alone_from = time.monotonic() + redis_scripts.PRESENT_SECONDS
        if not (self._joined and self.up):
            for risk in await self._send(_risks(self._redis)):
                log("store_may_lose_state", logging.WARNING, risk=risk)
        if replicas > 1 and not self._joined:
            await asyncio.sleep(3 * _PROBE_SECONDS)  # the others must know of this one before it changes a unit
        self._joined = True
        self._came_up()

    async def _survey(self) -> None:
        """Learn of other replicas' units and edits, and find lost records without waiting for their next rows."""
        began = time.monotonic()
        self.cache.trim()
        self._note_room(await self._ask(_cramped, self._redis))
        cursor, keys = 0, set(self.cache.edited)
        while True:
            cursor, names = await self._ask(self._redis.scan, cursor, UNIT_PREFIX + "*", _SURVEY_KEYS)
            keys.update(map(unit_of, names))
            if not cursor:
                break
        unattended = {}
        while part := [keys.pop() for _ in range(min(len(keys), _SURVEY_KEYS))]:
            for key, owner, head in await self._read_heads(part):
                if head.arrived and owner not in self._running:
                    unattended[key] = head.arrived
                if self.cache.needs_reading(key, head):
                    with suppress(StateError):
                        await self.load([key])
        self._surveyed, self.unattended = began, unattended

    async def _read(self, keys: Sequence[UnitKey]) -> list[StoredUnit]:
        """A record is tens of kilobytes, so it is fetched only if its stamp is not that of the copy held here."""
        held = {key: unit for key in keys if (unit := self.cache.units.get(key))}
        if held:
            stamps = b"".join([unit.stamp for unit in held.values()])
            same = await self._ask(self._same, [unit_keys(key)[0] for key in held], [stamps])
            held = dict(compress(held.items(), same))
            self._contended.difference_update(held)
        if wanted := [key for key in keys if key not in held]:
            self._contended.update(key for key in wanted if key in self.cache.units)
            found = await self._ask(self._redis.mget, [unit_keys(key)[0] for key in wanted])
            for key, data in zip(wanted, found, strict=True):
                held[key] = (
                    UNKNOWN_UNIT if data is None else StoredUnit.from_bytes(key, data[STAMP_SIZE:], data[:STAMP_SIZE])
                )
        return [held[key] for key in keys]

    async def _read_heads(self, keys: Sequence[UnitKey]) -> list[tuple[UnitKey, bytes, Head]]:
        """Each with the replica that scored its last row."""
        found = await self._ask(self._heads, [unit_keys(key)[0] for key in keys])
        return [
            (key, data[:OWNER_SIZE], Head.from_bytes(data[STAMP_SIZE:])) for key, data in zip(keys, found, strict=True)
        ]

    def _sole_writer(self) -> bool:
        """Whether the cache has every edit. Another replica may take one at any time, which only a survey finds."""
        return self._alone_from < self._surveyed

    async def _write_back(self, key: UnitKey, found: StoredUnit) -> StoredUnit:
        unit = self.cache.stand_in(key, found, self._sole_writer())
        (saved,) = await self._write([UnitUpdate(key, found, unit)], unit.stamp[:OWNER_SIZE] or NOBODY)
        if not saved:
            return (await self.load([key]))[0]
        if unit.exists:
            self.cache.report(key, unit.lost)
        return self.cache.units[key]

    async def _write(self, updates: Sequence[UnitUpdate], owner: bytes) -> list[bool]:
        keys: list[str] = []
        arguments: list[bytes | int] = []
        units, stamp = [], new_stamp(owner)
        for key, before, after, answers, items in updates:
            record, change, free = after.written_over(before, before.free, stamp)
            units.append(StoredUnit(after.state, after.spans, after.edited, after.arrived, after.journal, stamp, free))
            start = after.window_start
            drops = [first for first, _ in before.spans if first < start]
            adds = [answer for answer in answers if answer.first >= start]
            keys += unit_keys(key)
            arguments += [before.stamp, record, change, before.free.start, len(drops), *drops, len(adds)]
            for answer in adds:
                arguments += [answer.first, answer.to_bytes()]
            arguments.append(len(items))
            for item in self._fitted(items):
                keys.append(stream_key(key, item.stream))
                arguments += [item.first, item.expired, item.last, item.last.to_bytes(NUMBER_SIZE) + item.data]
        arguments.append(round(1000 * (time.monotonic() + TIMEOUT)) + self._clock_lead)
        *written, now = await self._ask(self._save, keys, arguments)
        saved, self._clock_lead = [bool(done) for done in written], now - round(1000 * time.monotonic())
        for update, unit, done in zip(updates, units, saved, strict=True):
            if done:
                self.cache.keep(update.key, unit)
        return saved

    async def _ask(self, command: Callable[..., Any], *arguments: object) -> Any:
        async with self._slots:
            self._require_up()
            return await self._send(command(*arguments))

    async def _send(self, request: Awaitable[Any] | Any) -> Any:
        try:
            return await request
        except (RedisError, OSError) as error:
            raise self._went_down(error) from error


async def _repeat(work: Callable[[], Awaitable[None]], rests: bool = False) -> None:
    while True:
        began = time.monotonic()
        with suppress(StoreDown):
            await work()
        await asyncio.sleep(max(_PROBE_SECONDS, rest_since(began) if rests else 0))


async def _risks(redis: Redis) -> list[str]:
    """The settings by which this Redis would lose state. From INFO, since hosted services withhold CONFIG."""
    try:
        info = await redis.info()
    except ResponseError:
        return ["Redis does not allow INFO, so check yourself that it has appendonly yes and evicts nothing"]
    risks = []
    if not info.get("aof_enabled"):
        risks.append("a restart of Redis loses all since its last snapshot, if it takes any: set appendonly yes")
    if info.get("maxmemory") and info.get("maxmemory_policy") != "noeviction":
        risks.append("Redis deletes keys when it is full: set maxmemory-policy noeviction")
    return risks


async def _cramped(redis: Redis) -> bool:
    """False too where Redis has no limit, or does not tell it."""
    with suppress(ResponseError):
        info = await redis.info("memory")
        return bool(info.get("used_memory", 0) > _NEARLY_FULL * (info.get("maxmemory") or math.inf))
    return False
