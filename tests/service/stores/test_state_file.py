"""The SQLite store on an old library, on a damaged file, and from a backup."""

import asyncio
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from covary_service.settings import Settings
from covary_service.stores import open_store
from covary_service.stores.backups import Backups
from covary_service.stores.sqlite_tables import PUT_UNIT, READ_UNIT
from covary_service.stores.state_file import StateFile
from covary_service.stores.stored_unit import StoredUnit, UnitKey
from tests.service import plant
from tests.service.processes import COVARY, Server, tool, until
from tests.service.stores.test_lost_state import STATE, assert_lost, assert_whole, commission, restart


def stop(server):
    server.process.terminate()
    assert server.process.wait(30) == 0


def ruin(path, name, holding):
    """Overwrite the leaf page of a table or index that holds those bytes."""
    with closing(sqlite3.connect(path)) as db:
        (size,) = db.execute("PRAGMA page_size").fetchone()
    data, kind = path.read_bytes(), {"table": 13, "index": 10}[name]
    starts = [at for at in range(size, len(data), size) if data[at] == kind and holding in data[at : at + size]]
    assert starts
    with path.open("r+b") as file:
        for start in starts:
            os.pwrite(file.fileno(), b"\xff" * size, start)


@pytest.mark.servers
def test_the_sqlite_of_rhel_8(models, tmp_path):
    # This machine's library comes second, for the newer functions that Python links to and covary does not call.
    present = re.search(r"/\S+/libsqlite3\.so\S*", Path("/proc/self/maps").read_text())[0]
    env = {"LD_PRELOAD": f"{tool('old-sqlite/lib/libsqlite3.so.0')} {present}"}
    ask = [sys.executable, "-c", "import sqlite3; print(sqlite3.sqlite_version)"]
    assert subprocess.check_output(ask, env=os.environ | env).startswith(b"3.26")
    with Server(models, tmp_path, "--backup-interval", 0.1, env=env) as server:
        with server.client() as client:
            commission(client, "kept", "forgotten")
            assert client.forget("reactor", "forgotten")
        until(lambda: server.events("backup_written"))
        restart(server)
        with server.client() as client:
            assert_whole(client, "kept")
        assert not server.events("store_down")


def test_an_older_sqlite_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 7, 17))
    with pytest.raises(ValueError, match=r"needs 3\.24 or later"):
        open_store(Settings(state=str(tmp_path / STATE)))


@pytest.mark.servers
def test_a_database_that_cannot_take_a_unit_stops_the_start(models, tmp_path):
    with closing(sqlite3.connect(tmp_path / STATE)) as db:
        db.execute("CREATE TABLE units (model, unit, arrived, record)")  # no key
    command = [*COVARY, "serve", str(models), "--port", "0", "--metrics-port", "0"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1 and "cannot keep state in" in result.stderr


@pytest.mark.parametrize(("part", "most_lost"), [("table", 3), ("index", 0)])
def test_a_damaged_page_costs_only_the_units_on_it(tmp_path, part, most_lost):
    path, keys = tmp_path / STATE, [UnitKey("reactor", f"unit {k:02}") for k in range(40)]
    record = StoredUnit(plant.model().fresh_state(), edited=9).to_bytes()
    with closing(StateFile(str(path))) as file:
        file.run(lambda db: db.executemany(PUT_UNIT, [(*key, 1.0, record) for key in keys]), dict.fromkeys(keys, 9))
    ruin(path, part, b"unit 20")
    with closing(StateFile(str(path))) as file:
        found = file.run(lambda db: [db.execute(READ_UNIT, key).fetchone() for key in keys])
        assert file.rebuilds == 1 and found.count((record,)) >= len(keys) - most_lost
        assert file.run(lambda db: db.execute("PRAGMA integrity_check").fetchone()) == ("ok",)


@pytest.mark.servers
def test_a_lost_unit_shows_at_once_and_a_backup_brings_it_back_to_a_running_server(models, tmp_path):
    def lost():
        return {sample.labels["unit"] for sample in server.samples(reason="state_lost")}

    def backed_up():
        count = len(server.events("backup_written"))
        until(lambda: len(server.events("backup_written")) > count + 1)

    def offer(source):
        shutil.copy(source, tmp_path / "copy")
        (tmp_path / "copy").replace(tmp_path / f"{STATE}-restore")

    units, backup = [f"unit {k:02}" for k in range(12)], tmp_path / f"{STATE}-backup"
    with Server(models, tmp_path, "--backup-interval", 0.1) as server:
        with server.client() as client:
            commission(client, *units)
        backed_up()
        assert backup.stat().st_mode & 0o077 == 0
        stop(server)
        ruin(tmp_path / STATE, "table", b"unit 05")
        server.start()
        damaged = lost()
        # A page holds the starts of up to eight records, by how their length falls.
        assert "unit 05" in damaged and len(damaged) <= 8 and server.events("state_file_damaged")
        with server.client() as client:
            for unit in set(units) - damaged:
                assert_whole(client, unit)
            assert client.forget("reactor", "unit 05") and lost() == damaged - {"unit 05"}
            commission(client, "unit 05")
        assert not server.events("store_down")
        backed_up()

        stop(server)
        (tmp_path / STATE).unlink()
        for _ in range(2):  # the mark outlives a restart too
            restart(server)
            assert lost() == set(units)
            assert all(server.metric("covary_last_sample_timestamp_seconds", unit=unit) for unit in units)
        with server.client() as client:
            assert_lost(client, units[0])
            client.command("reactor", units[1], "confirm", "")  # later than the backup, and so it stands
            backed_up()
            offer(tmp_path / "log")
            until(lambda: server.events("restore_failed"))
            offer(backup)
            assert until(lambda: server.events("restore_finished"))[0]["units"] == len(units) - 1
            assert lost() == set(units) - {units[1]} and not client.unit("reactor", units[1]).overrides.offsets
            client.command("reactor", "unit 05", "confirm", "")
            assert_whole(client, "unit 05")


def test_a_record_that_only_its_checksum_shows_damaged_does_not_displace_a_sound_one(tmp_path):
    key, good = UnitKey("reactor", "one"), StoredUnit(plant.model().fresh_state(), edited=9).to_bytes()

    async def backed_up(record, earlier):
        store = open_store(Settings(state=str(tmp_path / STATE)))
        backups = Backups(store, None)
        for data in earlier, record:
            await store.read(lambda db, data=data: db.execute(PUT_UNIT, (*key, 1.0, data)))
            await store.read(backups._write)
        await store.close()
        with closing(sqlite3.connect(tmp_path / f"{STATE}-backup")) as db:
            return db.execute(READ_UNIT, key).fetchone()[0]

    later = StoredUnit(plant.model().fresh_state(), edited=10).to_bytes()
    assert asyncio.run(backed_up(good, earlier=later[:-8] + b"\xff" * 8)) == good
    assert asyncio.run(backed_up(good[:-8] + b"\xff" * 8, earlier=good)) == good


@pytest.mark.servers
def test_a_backup_restores_onto_a_new_disk_under_a_stream(models, tmp_path):
    backup, offered = tmp_path / f"{STATE}-backup", tmp_path / f"{STATE}-restore"
    with Server(models, tmp_path / "old", "--backup-interval", 0.1) as server:
        with server.client() as client:
            commission(client, "one", "idle")
        count = len(server.events("backup_written"))
        until(lambda: len(server.events("backup_written")) > count + 1)
    shutil.copy(tmp_path / "old" / backup.name, backup)
    os.utime(backup, (0, 0))  # long overdue, and still the only copy
    with Server(models, tmp_path) as server, server.client() as client:

        def source():
            yield from plant.singly(plant.healthy(), 40, 45)
            until(lambda: client.next_sequence("reactor", "one").sequence == 5)
            offered.write_text("a wrong file, to see the server look")
            until(lambda: server.events("restore_failed") and not offered.exists())
            shutil.copy(backup, tmp_path / "copy")
            (tmp_path / "copy").replace(offered)
            until(lambda: server.events("restore_finished"))
            yield from plant.singly(plant.healthy(), 45, 50)

        assert len(list(client.stream("reactor", source(), unit="one"))) == 10
        assert all(client.unit("reactor", unit).overrides.offsets for unit in ("one", "idle"))
