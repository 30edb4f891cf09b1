import base64
import json
import time
import urllib.error
import urllib.request

import pytest

from tests.service import plant

READER = {"Authorization": "Basic " + base64.b64encode(f"anyone:{'read':-<16}".encode()).decode()}


@pytest.mark.parametrize(
    "path", ["/", "/live/page.js", "/live/units", "/live/sensors", "/live/unit?model=reactor&unit=none"]
)
def test_every_path_needs_the_read_right_and_only_reads(guarded, path):
    assert guarded.get(path)[0] == 401
    assert guarded.get(path, {"Authorization": f"Bearer {'score':-<16}"})[0] == 403
    url = f"http://127.0.0.1:{guarded.metrics_port}{path}"
    with urllib.request.urlopen(urllib.request.Request(url, headers=READER)) as reply:
        policy = reply.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
    with pytest.raises(urllib.error.HTTPError, match="405"):
        urllib.request.urlopen(urllib.request.Request(url, b"{}", READER))


def test_a_unit_shows_its_answer_suspect_lab_result_and_events(guarded):
    rows, tag = plant.faulty(60), plant.failing_tag().name
    rows.values[-1, plant.model().schema.position("feed_density")] = float("nan")
    with guarded.client(token=f"{'score':-<16}") as client:
        answer = client.score("reactor", plant.table(rows), unit="shown").row()
        estimate = answer.estimates["concentration"]
        client.submit_lab("reactor", "shown", "concentration", estimate.value, answer.time)
        client.command("reactor", "shown", "take_out", "pressure", time.time() + 60, "being replaced")
    unit = json.loads(guarded.get("/live/unit?model=reactor&unit=shown", READER)[1], parse_constant=pytest.fail)

    (target,) = unit["targets"]
    assert [target[name][-1] for name in ("low", "values", "high")] == [estimate.low, estimate.value, estimate.high]
    assert target["labs"] == [{"time": answer.time, "value": estimate.value, "outcome": "accepted"}]
    index = unit["indices"]["collinearity"]
    assert (unit["times"], index["values"][-1], index["alerts"][-1]) == (rows.times.tolist(), answer.collinearity, True)
    tags = {entry["name"]: entry for entry in unit["tags"]}
    assert set(list(tags)[:2]) == {tag, "feed_density"} and tags["feed_density"]["measured"] is None
    assert tags[tag]["trend"]["corrected"][-1] == answer.corrected[tag] and tags["pressure"]["out_until"]
    command, lost, alert = unit["entries"][:3]
    assert (lost["event"]["cause"], lost["event"]["tags"][0]["tag"]) == ("missing", "feed_density")
    assert (command["command"]["command"]["note"], command["time"]) == ("being replaced", answer.time)
    assert alert["event"]["raised"] and alert["event"]["tags"][0]["tag"] == tag
