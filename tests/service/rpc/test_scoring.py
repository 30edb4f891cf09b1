import asyncio
import math
from pathlib import Path

import grpc
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from covary.rows import Reason, Rows, Status
from covary_cli.main import main
from covary_service import AsyncClient, Row, Table
from covary_service.v1 import covary_pb2 as pb
from covary_service.v1.covary_pb2_grpc import CovaryServiceStub
from tests.service import plant
from tests.service.plant import assert_same, by_name, expected, faulty, healthy, refused, singly, table
from tests.service.processes import until


@pytest.fixture(scope="module")
def channel(server):
    with grpc.insecure_channel(server.address) as opened:
        yield opened


def test_batches_single_rows_and_streams_give_the_engines_answers(client, unit):
    rows = faulty(400, 40, 80)
    answers = [client.score("reactor", table(rows, 0, 30), unit=unit)]
    answers += [client.score("reactor", Row(by_name(rows, i), rows.times[i]), unit=unit) for i in range(30, 45)]
    answers += client.stream("reactor", [*singly(rows, 45, 90), table(rows, 90)], unit=unit)
    assert_same(answers, expected(rows))
    assert expected(rows).alerts[:, 0].any()
    assert {answer.model_version for answer in answers} == {plant.model().version}
    assert [answer.new_unit for answer in answers[:2]] == [True, False]


def test_columns_may_come_in_any_order_and_some_may_be_absent(client):
    rows, tags = healthy(20), plant.model().schema.tags
    answer = client.score("reactor", Table(tags[:0:-1], Rows(rows.values[:, :0:-1], rows.times)))
    rows.values[:, 0] = np.nan
    assert_same([answer], expected(rows))


def test_units_scored_at_the_same_time_do_not_mix(server, unit):
    feeds = [faulty(30, start=3 * k) for k in range(8)]
    for rows in feeds[::2]:
        rows.times[:] = np.nan

    async def feed(client, k):
        if k % 2:
            return [answer async for answer in client.stream("reactor", singly(feeds[k]), unit=f"{unit}{k}")]
        return [await client.score("reactor", by_name(feeds[k], i), unit=f"{unit}{k}") for i in range(30)]

    async def run():
        async with AsyncClient(server.address) as client:
            return await asyncio.gather(*(feed(client, k) for k in range(len(feeds))))

    for rows, answers in zip(feeds, asyncio.run(run()), strict=True):
        assert_same(answers, expected(rows))


def test_a_call_without_a_unit_keeps_no_state_but_its_alerts_count(server, client):
    rows = faulty()
    before = server.metric("covary_alerts_total", unit="", kind="collinearity") or 0
    for _ in range(2):
        assert_same([client.score("reactor", table(rows))], expected(rows))
    raised = np.count_nonzero(expected(rows).changes[:, 0] > 0)
    assert server.metric("covary_alerts_total", unit="", kind="collinearity") - before == 2 * raised > 0
    assert server.metric("covary_last_sample_timestamp_seconds", unit="") is None


@pytest.mark.parametrize("gap", ["absent", None, math.nan, math.inf, "Bad Input"])
def test_a_missing_value_is_never_good_and_spares_the_other_rows(client, gap):
    rows, tag = healthy(60), plant.failing_tag().name
    named = [by_name(rows, i) for i in range(60)]
    named[50][tag] = gap
    if gap == "absent":
        del named[50][tag]
    answers = client.score("reactor", named).rows()
    assert (answers[50].status, answers[50].suspects) == (Status.UNCERTAIN, {tag: Reason.MISSING})
    assert answers[50].corrected[tag] == pytest.approx(by_name(rows, 50)[tag], abs=plant.failing_tag().scale)
    assert not answers[49].suspects and not answers[51].suspects


def test_quality_and_ages_reach_the_engine_in_both_forms(client):
    rows, tag, tags = healthy(1), plant.failing_tag().name, plant.model().schema.tags
    rows = rows._replace(distrusted=np.array([[name == tag for name in tags]]), ages=np.ones((1, len(tags))))
    backwards = Rows(rows.values[:, ::-1], rows.times, rows.distrusted[:, ::-1], rows.ages)
    for batch in Table(tags[::-1], backwards), Row(by_name(rows, 0), rows.times[0], {tag: "uncertain"}, {tag: 1}):
        answer = client.score("reactor", batch)
        assert answer.row().suspects == {tag: Reason.BAD_QUALITY}
        assert_same([answer], expected(rows))


def test_answers_by_name_match_the_packed_ones(client, channel):
    rows = faulty()
    request = pb.ScoreRequest(model="reactor", details=[pb.DETAIL_CORRECTED])
    request.rows.extend(pb.Row(values=by_name(rows, i), time=rows.times[i]) for i in range(len(rows.values)))
    got, wanted = CovaryServiceStub(channel).Score(request).rows[-1], client.score("reactor", table(rows)).row()
    assert got.status == pb.STATUS_UNCERTAIN
    assert sum(1 << (reason - 1) for reason in got.reasons) == wanted.reasons
    assert (got.time, got.collinearity, got.collinearity_alert) == (wanted.time, wanted.collinearity, True)
    assert {suspect.tag: suspect.corrected for suspect in got.suspects} == {
        tag: wanted.corrected[tag] for tag in wanted.suspects
    }
    assert {
        name: (e.value, e.raw, e.low, e.high, e.status - 1) for name, e in got.estimates.items()
    } == wanted.estimates
    assert (dict(got.corrected), dict(got.excess)) == (wanted.corrected, {})


def test_the_proto_has_every_reason_on_its_own_bit():
    assert {f"REASON_{reason.name}": reason.bit_length() for reason in Reason} == dict(pb.Reason.items()[1:])


def test_bad_requests_name_their_cause(client, channel, unit):
    tags, row = plant.model().schema.tags, by_name(healthy(1), 0)
    for name in ("reactr", "../reactor"):
        with refused("NOT_FOUND", "unknown model .* in service: .*reactor"):
            client.score(name, row)
    with refused("INVALID_ARGUMENT", f"did you mean '{tags[0]}'"):
        client.score("reactor", {tags[0] + "x": 1.0})
    with refused("INVALID_ARGUMENT", "no rows"):
        client.score("reactor", [])
    with refused("INVALID_ARGUMENT", "given twice"):
        client.score("reactor", Table(tags[:1] * 2, Rows(np.zeros((1, 2)))))
    with refused("INVALID_ARGUMENT", "times has 16 bytes"):
        client.score("reactor", Table(tags[:1], Rows(np.zeros((1, 1)), np.zeros(2))))
    with refused("INVALID_ARGUMENT", "seconds since 1970"):
        client.score("reactor", Row(row, time=1.8e12), unit=unit)
    with refused("INVALID_ARGUMENT", "needs a unit"):
        client.score("reactor", row, sequence=1)
    with refused("INVALID_ARGUMENT", "printable"):
        client.score("reactor", row, unit="two\nlines")
    with refused("FAILED_PRECONDITION", "is at version"):
        client.score("reactor", Table(tags, healthy(1), "0123456789abcdef"))
    score = channel.unary_unary("/covary.v1.CovaryService/Score")
    for packed, cause in (pb.PackedRows(tags=tags, values=bytes(8)), "whole rows"), (pb.PackedRows(), "their tags"):
        with pytest.raises(grpc.RpcError, match=f"(?s)INVALID_ARGUMENT.*{cause}"):
            score(pb.ScoreRequest(model="reactor", packed=packed).SerializeToString())
    with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
        score(b"\xff\xff\xff")


def test_a_refused_request_does_not_end_its_stream(channel):
    row = pb.Row(values=by_name(healthy(1), 0))
    requests = [pb.ScoreStreamRequest(request=pb.ScoreRequest(model=name, rows=[row])) for name in ("x", "reactor")]
    first, second = CovaryServiceStub(channel).ScoreStream(iter(requests))
    assert first.refusal.code == grpc.StatusCode.NOT_FOUND.value[0]
    assert len(second.response.rows) == 1


def test_a_stream_answers_what_it_was_given_before_its_source_failed(client, unit):
    def source():
        yield from singly(healthy(3))
        raise KeyError("historian")

    answers = []
    with pytest.raises(KeyError):
        answers.extend(client.stream("reactor", source(), unit=unit))
    assert len(answers) == 3


def test_large_batches_hold_up_neither_health_checks_nor_other_units(client, channel, unit):
    values = np.resize(healthy().values, (10_000, len(plant.model().schema.tags)))
    packed = pb.PackedRows(tags=plant.model().schema.tags, values=values.tobytes())
    request = pb.ScoreRequest(model="reactor", unit=unit, packed=packed)
    large = [CovaryServiceStub(channel).Score.future(request) for _ in range(20)]
    until(lambda: any(call.done() for call in large))
    health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    client.score("reactor", table(healthy(1)), unit=unit + " other")
    assert not all(call.done() for call in large)
    assert {call.code() for call in large} == {grpc.StatusCode.OK}


def test_models_health_and_reflection(client, channel):
    model, described = plant.model(), client.describe("reactor")
    assert ("reactor", model.version, "") in [(entry.name, entry.version, entry.error) for entry in client.models()]
    assert tuple(tag.name for tag in described.tags) == model.schema.tags
    assert client.schema("reactor").column_names == model.schema.column_names
    health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health_pb2.HealthCheckResponse.SERVING
    reflected = ProtoReflectionDescriptorDatabase(channel)
    assert len(reflected.get_services()) == 4
    for service in reflected.get_services():
        assert reflected.FindFileContainingSymbol(service).service


def test_replay_writes_what_score_writes(server, tmp_path, unit):
    source, scored, replayed = (str(tmp_path / name) for name in ("in.csv", "scored.csv", "replayed.csv"))
    frame = plant.frame().copy()
    frame.iloc[200:, frame.columns.get_loc(plant.failing_tag().name)] += 3 * plant.failing_tag().scale
    frame.to_csv(source)
    replay = ["replay", source, "--model", "reactor", "--unit", unit, "--address", server.address, "-o", replayed]
    assert CliRunner().invoke(main, ["score", str(plant.BUNDLE), source, "-o", scored]).exit_code == 0
    for options, warns in ([], False), ([], True), (["--fresh"], False):
        result = CliRunner().invoke(main, replay + options)
        assert (result.exit_code, "has had rows before" in result.output) == (0, warns), result.output
        if not warns:
            pd.testing.assert_frame_equal(pd.read_csv(replayed), pd.read_csv(scored))
    slip = CliRunner().invoke(main, [*replay, "--fresh", "--columns", "staus"])
    assert slip.exit_code == 1 and "staus" in slip.output
    with server.client() as client:
        assert client.next_sequence("reactor", unit).sequence == len(frame)
        assert client.unit("reactor", unit).last_row.suspects
    assert CliRunner().invoke(main, [*replay, "--fresh", "--columns", "*.low,status"]).exit_code == 0
    chosen = pd.read_csv(scored)[["time", "concentration.low", "status"]]
    pd.testing.assert_frame_equal(pd.read_csv(replayed), chosen)
    Path(source).write_text("")
    result = CliRunner().invoke(main, replay)
    assert result.exit_code == 1 and "empty" in result.output


def test_the_server_loads_no_training_library(server):
    mapped = Path(f"/proc/{server.process.pid}/maps").read_text()
    assert "/numpy/" in mapped
    assert not [name for name in ("pandas", "sklearn", "matplotlib", "scipy/linalg") if f"/{name}/" in mapped]
