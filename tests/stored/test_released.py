"""What released versions have stored opens whole. The files stand for users' own, and are never rebuilt.

Only what must hold in every later release is asserted: indices, reasons and intervals are free to change.
"""

import json
import shutil
from base64 import b64decode
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
from google.protobuf.json_format import MessageToDict, ParseDict
from redis import Redis as RedisClient

import covary
from covary.rows import Reason, Rows, Status
from covary.state.stored import State
from covary_service import Row
from covary_service.v1 import covary_pb2 as pb
from tests.service.processes import Redis, Server
from tests.stored.record_history import fouled

STORED = Path(__file__).parent
RELEASE = STORED / "17b60b5"
TARGET = "concentration"
UNITS = ["lab", "recalibrated", "outage", "alert"]
STORES = ["sqlite", pytest.param("redis", marks=pytest.mark.servers)]


@contextmanager
def reopened(stored, kind, folder):
    """A client of today's server on the release's bundle and a stored state, and what its writer went on to answer."""
    with ExitStack() as stack:
        if kind == "sqlite":
            state = shutil.copy(stored / "state.db", folder)
        else:
            state = stack.enter_context(Redis(folder)).url
            with RedisClient.from_url(state) as store:
                for key, value in json.loads((stored / "redis.json").read_text()).items():
                    if isinstance(value, str):
                        store.set(key, b64decode(value))
                    elif isinstance(value, list):
                        store.zadd(key, {b64decode(item): score for item, score in value})
                    else:
                        store.hset(key, mapping={field: b64decode(part) for field, part in value.items()})
        server = stack.enter_context(Server(RELEASE / "models", folder, "--state", state))
        yield stack.enter_context(server.client()), json.loads((stored / f"{kind}-answers.json").read_text())


@pytest.fixture(scope="module", params=STORES)
def upgraded(request, tmp_path_factory):
    with reopened(RELEASE, request.param, tmp_path_factory.mktemp("upgraded")) as both:
        yield both


def send(client, unit, row):
    return client.score("reactor", Row(row["values"], row["time"]), unit=unit, sequence=row["sequence"])


@pytest.mark.parametrize("unit", UNITS)
def test_a_unit_goes_on_where_the_release_left_it(upgraded, unit):
    client, recorded = upgraded[0], upgraded[1][unit]

    now, then = client.unit("reactor", unit), ParseDict(recorded["unit"], pb.Unit())
    assert (now.overrides, now.commands) == (then.overrides, then.commands)
    (bias,), (old_bias,) = now.biases, then.biases
    assert (bias.bias, bias.error) == pytest.approx((old_bias.bias, old_bias.error))
    assert (bias.frozen, bias.results) == (old_bias.frozen, old_bias.results)
    assert client.next_sequence("reactor", unit).sequence == recorded["next"][0]["sequence"]

    for row in recorded["retries"]:
        answer = send(client, unit, row)
        assert answer.repeated_rows == 1 and answer.row().estimates[TARGET].value == row["estimate"]["value"]

    for row in recorded["next"]:
        answer, old = send(client, unit, row).row(), row["estimate"]
        estimate = answer.estimates[TARGET]
        assert not answer.reasons & (Reason.WARMING_UP | Reason.STATE_LOST)
        assert (answer.collinearity_alert, list(answer.suspects)) == (row["collinearity_alert"], row["suspects"])
        assert estimate.value - estimate.raw == pytest.approx(old["value"] - old["raw"], abs=1e-6)
        if row["suspects"]:  # a later monitor may rebuild the tag in another way
            assert estimate.raw == pytest.approx(old["raw"], abs=bias.expected_error)
        else:
            assert estimate.raw == pytest.approx(old["raw"], abs=1e-6) and estimate.status == Status.GOOD

    # Its history begins with the upgrade.
    assert [point.time for point in client.history("reactor", unit, trend=True).trend] == [
        row["time"] for row in recorded["next"]
    ]

    if unit == "lab":
        recent, long_ago = recorded["late_results"]
        reply = client.submit_lab("reactor", unit, TARGET, recent["value"], recent["time"])
        assert reply.accepted
        assert reply.unit.biases[0].bias - bias.bias == pytest.approx(recent["bias"] - old_bias.bias, rel=0.75)
        assert client.submit_lab("reactor", unit, TARGET, long_ago["value"], long_ago["time"]).accepted
        counted = old_bias.results[-1]
        assert client.submit_lab("reactor", unit, TARGET, counted.value, counted.sampled_at).outcome == "duplicate"


@pytest.mark.parametrize("kind", STORES)
def test_history_of_format_1_reads_as_it_did_and_its_label_is_still_cited(kind, tmp_path):
    with reopened(STORED / "history-1", kind, tmp_path) as (client, recorded):
        (label,) = client.labels("reactor")
        assert MessageToDict(label) == recorded["label"]
        assert MessageToDict(client.history("reactor", "R1", trend=True)) == recorded["history"]
        assert MessageToDict(client.history("reactor", "R1", event=label.event)) == recorded["onset"]
        assert client.sensors().instruments[0].tag == "reactor_temp_a"

        client.command("reactor", "R1", "unfreeze_bias", TARGET)
        assert client.history("reactor", "R1").entries[-1].id == len(recorded["history"]["entries"]) + 1
        client.score("reactor", fouled(22), unit="R2")
        assert client.unit("reactor", "R2").known_fault.label == label


def test_a_bundle_and_a_state_of_format_1_still_open_and_go_on():
    model, state = covary.load(STORED / "bundle-1"), State.from_bytes((STORED / "state-1.bin").read_bytes())
    expected = json.loads((STORED / "next-1.json").read_text())
    state = model.adopt(state)
    assert state.overrides.offsets == {"T2": 0.25}
    results, _ = model.step(state, Rows(np.array(expected["values"])))
    # These rows have a suspect, which a later monitor may rebuild in another way.
    now, then = results.estimates[..., :2], np.array(expected["estimates"])[..., :2]
    np.testing.assert_allclose(now, then, atol=model.manifest.targets[0].error)
    np.testing.assert_allclose(np.diff(now), np.diff(then), atol=1e-6)  # the lab bias
