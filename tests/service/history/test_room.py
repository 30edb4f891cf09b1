"""A store that runs short of room cuts trends short, and stays up."""

import asyncio
import os
import shutil
from types import SimpleNamespace

import pytest

from covary_service.history.journal import Item
from covary_service.settings import Settings
from covary_service.stores import open_store
from covary_service.stores.stored_unit import StoredUnit, UnitKey, UnitUpdate
from tests.service import plant
from tests.service.processes import Redis

KEYS, KEPT, POINT = [UnitKey("reactor", str(k)) for k in range(10)], 240, bytes(10_000)
ROUNDS = 120  # all of them would take 12 MB


async def fill(store, look):
    """`look` is the store's own upkeep, called here at a steady pace."""
    await store.start()
    unit = StoredUnit(plant.model().fresh_state(), edited=1)
    for number in range(1, ROUNDS + 1):
        items = [Item("trend-1", number, number, POINT, number - KEPT), Item("labs", number, number, b"", number - 500)]
        found = zip(KEYS, await store.load(KEYS), strict=True)
        assert all(await store.save_rows([UnitUpdate(key, before, unit, items=items) for key, before in found]))
        await look()
        assert number > 20 or not store.history_shortened
    trend, labs = await store.items(KEYS[0], ["trend-1", "labs"])
    await store.close()
    assert store.up and store.history_shortened
    assert KEPT // 10 <= len(trend) < ROUNDS and trend[-1][0] == len(labs) == ROUNDS


def test_a_state_file_stops_growing_while_its_disk_has_room_for_the_log_and_backups(tmp_path, monkeypatch):
    path, disk = tmp_path / "state.db", (64 + 6) << 20
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=disk - os.path.getsize(path)))
    store = open_store(Settings(state=str(path)))

    async def look():
        await store.flush()
        await store._look_at_room()

    asyncio.run(fill(store, look))
    assert os.path.getsize(path) < 9 << 20


@pytest.mark.servers
def test_redis_does_not_fill_up(tmp_path):
    async def run(url):
        store = open_store(Settings(state=url))
        await fill(store, store._survey)

    with Redis(tmp_path, "--maxmemory", "10mb", "--maxmemory-policy", "noeviction") as redis:
        asyncio.run(run(redis.url))
