"""The Compose file's services, run without Docker, and the dashboard's queries against what they produce."""

import json
import re
import ssl
import time
import urllib.request
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from string import Template
from tempfile import mkdtemp

import pytest
from cryptography import x509

from covary_service import Client
from deploy.grafana.build import as_json
from tests.deploy.containers import DEPLOY, Container, checkout, run
from tests.deploy.watching import Prometheus
from tests.service import plant
from tests.service.processes import free_port, program, until

pytestmark = pytest.mark.deploy
DASHBOARD = (DEPLOY / "helm" / "covary" / "files" / "dashboard.json").read_text()


@pytest.fixture(scope="module")
def services():
    config = run("docker-compose", "-f", DEPLOY / "compose" / "compose.yaml", "config", "--format=json")
    return json.loads(config)["services"]


@dataclass(frozen=True)
class Stack:
    """Volumes are folders, and the server's two ports are moved to free ones on 127.0.0.1."""

    services: dict
    folder: Path
    ports: dict[str, str]

    def moved(self, text):
        return re.sub(r"(?:covary|127\.0\.0\.1):(50051|9464)", lambda found: f"127.0.0.1:{self.ports[found[1]]}", text)

    def start(self, name, command, **env):
        service, image = self.services[name], checkout()
        mounts = [(self._volume(f"{name}-tmp"), path, False) for path in service["tmpfs"]]
        mounts += [(self._source(entry), entry["target"], entry.get("read_only")) for entry in service["volumes"]]
        env |= service.get("environment", {})
        return Container(image, [self.moved(word) for word in command], mounts, env, Path(mkdtemp(dir=self.folder)))

    def _source(self, entry):
        if entry["type"] == "volume":
            return self._volume(entry["source"])
        copy = self.folder / Path(entry["source"]).name
        copy.write_text(self.moved(Path(entry["source"]).read_text()).replace("_interval: 5s", "_interval: 250ms"))
        return copy

    def _volume(self, name):
        (self.folder / name).mkdir(exist_ok=True)
        return self.folder / name


@pytest.fixture(scope="module")
def stack(services, tmp_path_factory):
    made = Stack(services, tmp_path_factory.mktemp("compose"), {port: str(free_port()) for port in ("50051", "9464")})
    made.start("secrets", services["secrets"]["entrypoint"]).finish()
    return made


@pytest.fixture(scope="module")
def watched(stack):
    """Prometheus, after it has watched the demo's three units go through all their troubles."""
    covary, prometheus, secrets = checkout().entrypoint, Prometheus(free_port()), stack.folder / "feed-secrets"
    bound = {
        "COVARY_HOST": "127.0.0.1",
        "COVARY_PORT": stack.ports["50051"],
        "COVARY_METRICS_PORT": stack.ports["9464"],
    }
    with ExitStack() as running:
        server = running.enter_context(stack.start("covary", [*covary, "serve"], **bound))
        server.wait_for(lambda: '"serving"' in server.log())
        stack.start("covary", stack.services["covary"]["healthcheck"]["test"][1:]).finish()
        own = ["--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/prometheus", prometheus.listen]
        watcher = running.enter_context(stack.start("prometheus", [program("prometheus"), *own]))
        watcher.wait_for(lambda: prometheus.scrapes(1))
        feed = [*covary, *stack.services["feed"]["command"], "--rate=50", "--rows=520"]
        running.enter_context(stack.start("feed", feed)).finish()
        token = (secrets / "token").read_text().strip()
        with Client(stack.moved("covary:50051"), token=token, ca_file=secrets / "ca.crt", operator="test") as client:
            client.command("reactor", "reactor-1", "take_out", "pressure", time.time() + 600)
            client.command("reactor", "reactor-1", "accept_offset", "feed_flow", 0.1)
            client.score("reactor", plant.table(plant.faulty()), unit="reactor-9")
            client.label("reactor", "reactor-9", "well fouled")
            client.forget("reactor", "retired")
        until(
            lambda: prometheus.query("covary_sensor_offset") and prometheus.query("covary_forgotten_timestamp_seconds")
        )
        yield prometheus


def test_only_loopback_is_published_and_no_service_sees_anothers_secrets(services):
    published = [port for service in services.values() for port in service.get("ports", [])]
    assert published and {port["host_ip"] for port in published} == {"127.0.0.1"}
    volumes = [entry for name, service in services.items() if name != "secrets" for entry in service["volumes"]]
    secrets = [entry["source"] for entry in volumes if entry["target"] == "/secrets"]
    assert len(secrets) == len(set(secrets)) == 4
    assert all(Path(entry["source"]).is_file() for entry in volumes if entry["type"] == "bind")


def test_secrets_are_made_once(stack):
    def files():
        return {path: path.read_bytes() for path in stack.folder.glob("*-secrets/*")}

    first = files()
    stack.start("secrets", stack.services["secrets"]["entrypoint"]).finish()
    assert files() == first
    assert len(first[stack.folder / "grafana-secrets" / "password"]) > 32
    certificate = x509.load_pem_x509_certificate(first[stack.folder / "server-secrets" / "tls.crt"])
    assert x509.DNSName("covary") in certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value


def test_the_committed_dashboard_is_what_the_sdk_builds():
    assert json.loads(DASHBOARD) == json.loads(as_json())


def test_every_variable_and_query_of_the_dashboard_finds_data(watched):
    board, now = json.loads(DASHBOARD), time.time()
    chosen = {"__rate_interval": "5s"}
    for variable in board["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            values = watched.ask(f"label/{label}/values", **{"match[]": Template(series).substitute(chosen)})
            chosen[variable["name"]] = variable.get("allValue") or values[0]
    assert chosen["unit"] == "reactor-1"
    queries = [(panel["title"], target["expr"]) for panel in board["panels"] for target in panel.get("targets", [])]
    assert len(queries) > 40
    for title, expr in queries:
        found = watched.ask("query_range", query=Template(expr).substitute(chosen), start=now - 120, end=now, step=0.2)
        assert any(value != "NaN" for series in found["result"] for _, value in series["values"]), (title, expr)


def test_the_demo_raises_both_alerts_and_breaks_no_rule(watched):
    firing = {series["metric"]["alertname"] for series in watched.query('ALERTS{alertstate="firing"}')}
    assert firing == {"CovaryCollinearityViolation", "CovaryExtrapolation"}
    assert not watched.broken_rules()


def test_rules_name_only_metrics_that_the_server_exports_and_promtool_accepts_them(watched, stack):
    secrets = stack.folder / "prometheus-secrets"
    headers = {"Authorization": "Bearer " + (secrets / "token").read_text().strip()}
    request = urllib.request.Request(stack.moved("https://covary:9464/metrics"), headers=headers)
    with urllib.request.urlopen(request, context=ssl.create_default_context(cafile=secrets / "ca.crt")) as reply:
        run("promtool", "check", "metrics", input=reply.read().decode())
    used = set(re.findall(r"\b(?:covary|process)_\w+", (stack.folder / "rules.yml").read_text()))
    assert used <= set(watched.ask("label/__name__/values"))
