import shutil
import threading
import time

from covary.rows import Reason
from tests.service import plant
from tests.service.plant import healthy, install, refused, table
from tests.service.processes import until


def status(client, name):
    return next((entry for entry in client.models() if entry.name == name), None)


def loaded(client, name, other_than=""):
    return until(lambda: (entry := status(client, name)) and entry.version not in ("", other_than) and entry.version)


def test_a_new_version_is_swapped_in_with_no_failed_call(server, client, models):
    install(models / "swapped", "first")
    first, done = loaded(client, "swapped"), threading.Event()
    row, tag = plant.by_name(healthy(1), 0), plant.failing_tag().name
    client.score("swapped", row, unit="u", sequence=0)
    client.command("swapped", "u", "take_out", tag, time.time() + 3600)

    def rows():
        while not done.wait(0.005):
            yield row

    versions = []
    for answer in client.stream("swapped", rows(), unit="u"):
        if not versions:
            install(models / "swapped", "second")
        versions.append(answer.model_version)
        if answer.model_version != first:
            done.set()
    assert versions == sorted(versions, key=lambda version: version != first)
    assert answer.row().suspects[tag] == Reason.OUT_OF_SERVICE
    assert server.metric("covary_rows_total", model="swapped") == len(versions) + 1
    assert len(until(lambda: server.events("model_changed", model="swapped", replaces=first))) == 1


def test_a_retry_after_a_swap_gets_the_old_versions_answer(client, models):
    install(models / "retried", "first")
    first, rows = loaded(client, "retried"), healthy(2)
    client.score("retried", table(rows, 0, 1), unit="u", sequence=0)
    install(models / "retried", "second")
    loaded(client, "retried", other_than=first)
    assert client.score("retried", table(rows, 0, 1), unit="u", sequence=0).model_version == first
    with refused("FAILED_PRECONDITION", "another version"):
        client.score("retried", table(rows), unit="u", sequence=0)


def test_a_damaged_bundle_leaves_the_old_one_in_service(server, client, models):
    folder = models / "damaged"
    install(folder)
    version = loaded(client, "damaged")
    graph = next(folder.glob("monitor-*"))
    graph.write_bytes(graph.read_bytes()[:100])
    until(lambda: "checksum" in status(client, "damaged").error)
    assert client.score("damaged", table(healthy(1))).model_version == version
    assert server.metric("covary_model_load_failed", model="damaged") == 1
    assert until(lambda: server.events("model_load_failed", model="damaged", in_service=version))
    install(folder)
    until(lambda: server.metric("covary_model_load_failed", model="damaged") == 0)


def test_a_bundle_that_never_loaded_says_why(client, models):
    shutil.copytree(plant.BUNDLE, models / "half", ignore=shutil.ignore_patterns("*.npz"))
    until(lambda: (entry := status(client, "half")) and "is the copy complete" in entry.error)
    with refused("UNAVAILABLE", "is the copy complete"):
        client.score("half", table(healthy(1)))


def test_links_that_swap_as_in_a_configmap_are_followed(client, models):
    folder, version = models / ".mounted", ""
    for edition in "ab":
        install(folder / f"..{edition}", edition)
        (folder / "..next").symlink_to(f"..{edition}")
        (folder / "..next").replace(folder / "..data")
        if edition == "a":
            for file in plant.BUNDLE.iterdir():
                (folder / file.name).symlink_to(f"..data/{file.name}")
            folder = folder.rename(models / "mounted")
        version = loaded(client, "mounted", other_than=version)


def test_a_removed_model_takes_its_series_with_it(server, client, models):
    install(models / "removed")
    loaded(client, "removed")
    shutil.rmtree(models / "removed")
    client.score("removed", table(healthy(1)), unit="u")  # for a moment it stays, in case a copy follows
    until(lambda: time.sleep(0.5) or not server.samples(model="removed"))
    with refused("NOT_FOUND"):
        client.score("removed", table(healthy(1)), unit="u")
