"""Against node-opcua, which shares no code with the bridge's library. Its requests may have three nodes at most."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from cryptography import x509

from tests.service.bridge.control_system import Bridge, settings, steady
from tests.service.bridge.test_bridging import check
from tests.service.processes import free_port, program, tool, until

pytestmark = pytest.mark.servers
NODES = {
    "heartbeat": {"type": "UInteger", "holds": "UInt32"},
    "concentration": {"type": "Number", "holds": "Double"},
    "concentration.status": {"type": "Integer", "holds": "Int32"},
    "status": {"type": "UInteger", "holds": "UInt32"},
    "collinearity_alert": {"type": "Number", "holds": "Double"},
    "slow": {"type": "Double", "sampling": 60_000},
    "clamps": {"type": "Double", "clamp": [0, 100], "admitsClamp": True},
    "clamps silently": {"type": "Double", "clamp": [0, 100]},
    "narrow": {"type": "Double", "clamp": [-9999, -1], "admitsClamp": True},
}
COLUMNS = ["concentration", "concentration.status", "status", "collinearity_alert"]


class NodeServer:
    def __init__(self, folder):
        port, self._log = free_port(), folder / "log"
        self.url = f"opc.tcp://127.0.0.1:{port}"
        nodes = NODES | {tag: {"type": "Double", "value": value} for tag, value in steady().items()}
        limits = dict.fromkeys(("maxNodesPerRead", "maxNodesPerWrite", "maxMonitoredItemsPerCall"), 3)
        options = json.dumps({"port": port, "folder": str(folder), "limits": limits, "nodes": nodes})
        env = os.environ | {"NODE_PATH": str(tool("node/node_modules")), "HOME": str(folder)}
        with self._log.open("wb") as log:
            command = [program("node"), Path(__file__).with_name("node_server.js"), options]
            self.process = subprocess.Popen(command, stdout=log, env=env)

    def lines(self):
        assert self.process.poll() is None, self._log.read_text()
        return [json.loads(line) for line in self._log.read_text().split("\n")[:-1] if line.startswith('{"')]

    def writes(self, name):
        return [(line["value"], line["code"]) for line in self.lines() if line.get("name") == name]


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    server = NodeServer(tmp_path_factory.mktemp("node"))
    try:
        until(server.lines, 120)
        yield server
    finally:
        server.process.kill()
        server.process.wait()


def test_abstract_types_are_written_in_a_session_with_the_manuals_certificate(node, service, tmp_path):
    manual = (Path(__file__).parents[3] / "docs" / "guides" / "opcua.md").read_text()
    subprocess.run(["sh", "-ec", re.search(r"\(umask 077; openssl[^`]*", manual)[0]], cwd=tmp_path, check=True)
    subject = x509.load_pem_x509_certificate((tmp_path / "bridge.crt").read_bytes()).subject
    assert subject.get_attributes_for_oid(x509.NameOID.ORGANIZATION_NAME)  # Part 6, 6.2.2
    (tmp_path / "bridge.key").write_text((tmp_path / "bridge.key").read_text(), "utf-16")
    files = {"certificate": "bridge.crt", "private_key": "bridge.key"}
    config = settings(node.url, COLUMNS, server_certificate=node.lines()[0]["certificate"], **files)
    with Bridge(tmp_path, config, service.address) as bridge:
        until(lambda: node.writes("status")[-1:] == [(0, "Good")] and node.writes("heartbeat"))
        value, code = node.writes("concentration")[-1]
        assert value > 0 and code == "Good" and node.writes("collinearity_alert")[-1] == (0, "Good")
        bridge.process.terminate()
        assert bridge.process.wait(30) == 0 and not bridge.events("unit_down")
    assert node.writes("status")[-1] == node.writes("concentration.status")[-1] == (2, "Good")


def test_an_estimate_needs_more_than_an_integer(node, service, tmp_path):
    config = settings(node.url, ["concentration"])
    config["units"][0]["outputs"]["concentration"] = "ns=2;s=status"
    assert "is UInteger, but 'concentration' needs Double/Float" in check(tmp_path, config, service).output


def test_an_input_that_is_sampled_too_seldom_is_refused(node, service, tmp_path):
    config, beats = settings(node.url, COLUMNS), node.writes("heartbeat")
    config["units"][0]["inputs"]["pressure"] = "ns=2;s=slow"
    result = check(tmp_path, config, service)
    assert result.exit_code == 1 and "samples ns=2;s=slow only every 60 s" in result.output
    with Bridge(tmp_path, config, service.address) as bridge:
        assert bridge.process.wait(60) == 1
    assert node.writes("heartbeat") == beats


@pytest.mark.parametrize(
    ("name", "complaint"), [("clamps", "GoodClamped"), ("clamps silently", "it reads 0"), ("narrow", "GoodClamped")]
)
def test_a_node_that_clamps_the_bad_value_or_the_estimate_keeps_its_unit_down(node, service, tmp_path, name, complaint):
    config, beats = settings(node.url, COLUMNS, bad_value=-9999), node.writes("heartbeat")
    config["units"][0]["outputs"]["concentration"] = f"ns=2;s={name}"
    with Bridge(tmp_path, config, service.address) as bridge:
        until(lambda: any(complaint in event["error"] for event in bridge.events("unit_down")))
        bridge.process.terminate()
        assert bridge.process.wait(30) == (name != "narrow")  # 1 says that it could not withdraw
    assert node.writes("heartbeat") == beats and node.writes("concentration.status")[-1] == (2, "Good")
