"""The Prometheus rules: their unit tests, their runbook, and one fault from gRPC to a webhook."""

import json
import re
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from tests.deploy.cluster import CHART, daemon
from tests.deploy.containers import DEPLOY, ROOT, run
from tests.deploy.pods import Pod, on_loopback, secret_file
from tests.deploy.watching import Prometheus
from tests.service.plant import failing_tag, faulty, table
from tests.service.processes import Redis, free_port, until

pytestmark = pytest.mark.deploy
RULES = CHART / "files" / "rules.yml"
UNIT_TESTS = sorted((DEPLOY / "prometheus").glob("*.test.yml"))


def alerts(groups):
    return {rule["alert"]: rule for group in groups for rule in group["rules"] if "alert" in rule}


def test_unit_tests():
    run("promtool", "check", "rules", "--lint-fatal", RULES)
    run("promtool", "test", "rules", *UNIT_TESTS)


def test_every_alert_is_seen_to_fire_and_has_its_runbook():
    cases = [case for path in UNIT_TESTS for case in yaml.safe_load(path.read_text())["tests"]]
    fired = {check["alertname"] for case in cases for check in case.get("alert_rule_test", []) if "exp_alerts" in check}
    sections = set(re.findall(r"^## (Covary\w+)$", (ROOT / "docs" / "runbook.md").read_text(), re.MULTILINE))
    shipped = alerts(yaml.safe_load(RULES.read_text())["groups"])
    assert shipped.keys() == fired == sections
    for name, rule in shipped.items():
        assert rule["annotations"]["runbook_url"] == f"docs/runbook.md#{name.lower()}"


@contextmanager
def webhook():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.extend(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"])
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()


def scrape_config(release, pods, folder):
    """What the Prometheus Operator makes of the ServiceMonitor."""
    monitor = release.get("servicemonitor")["spec"]
    labels = release.get("service", "covary-metrics")["metadata"]["labels"]
    assert monitor["selector"]["matchLabels"].items() <= labels.items()
    (endpoint,) = monitor["endpoints"]
    tls, (relabeling,) = endpoint["tlsConfig"], endpoint["relabelings"]
    token = secret_file(release, **endpoint["authorization"]["credentials"], folder=folder)
    authority = secret_file(release, **tls["ca"]["secret"], folder=folder)
    targets = [f"127.0.0.1:{pod.ports[endpoint['port']]}" for pod in pods]
    return {
        "job_name": "monitor",
        "scheme": endpoint["scheme"],
        "authorization": {"credentials_file": str(token)},
        "tls_config": {"ca_file": str(authority), "server_name": tls["serverName"]},
        "relabel_configs": [{"target_label": relabeling["targetLabel"], "replacement": relabeling["replacement"]}],
        "static_configs": [{"targets": targets, "labels": {"namespace": release.namespace}}],
    }


@contextmanager
def watching(release, pods, hook, folder):
    """Prometheus with the release's rules, their waits cut to seconds, and Alertmanager."""
    rules = release.get("prometheusrule")["spec"]
    for rule in alerts(rules["groups"]).values():
        rule |= {wait: "2s" for wait in ("for", "keep_firing_for") if wait in rule}
    prometheus, manager = Prometheus(free_port()), f"127.0.0.1:{free_port()}"
    files = {
        "rules.yml": rules,
        "prometheus.yml": {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yml"],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [manager]}]}]},
            "scrape_configs": [scrape_config(release, pods, folder)],
        },
        "alertmanager.yml": {
            "route": {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
            "receivers": [{"name": "hook", "webhook_configs": [{"url": hook}]}],
        },
    }
    for name, content in files.items():
        (folder / name).write_text(yaml.safe_dump(content))
    own = ["--config.file=alertmanager.yml", "--storage.path=alerts", "--cluster.listen-address="]
    resend = "--rules.alert.resend-delay=1s"
    with (
        daemon(folder, "prometheus-alertmanager", *own, f"--web.listen-address={manager}"),
        daemon(
            folder, "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=db", resend, prometheus.listen
        ),
    ):
        until(lambda: prometheus.scrapes(len(pods)), seconds=60)
        yield prometheus


def test_a_sensor_fault_reaches_a_webhook_follows_its_unit_to_another_replica_and_resolves(release, tmp_path):
    rows, tag = faulty(400, start=40, stop=100), failing_tag().name
    with ExitStack() as stack:
        redis, (hook, received) = stack.enter_context(Redis(tmp_path)), stack.enter_context(webhook())
        pods = []
        for _ in range(2):  # on one address, replicas need ports of their own
            release.deploy(
                replicas=2,
                state={"redis": {"url": redis.url}},
                server=on_loopback(),
                serviceMonitor={"enabled": True},
                prometheusRule={
                    "enabled": True,
                    "runbookUrl": "https://example.com/runbook",
                    "disabled": ["CovarySlow"],
                },
            )
            pods.append(stack.enter_context(Pod(release, tmp_path)))
        assert "CovarySlow" not in alerts(release.get("prometheusrule")["spec"]["groups"])
        prometheus = stack.enter_context(watching(release, pods, hook, tmp_path))
        a, b = (stack.enter_context(pod.client()) for pod in pods)

        def told(name, status):
            return [alert for alert in received if (alert["labels"]["alertname"], alert["status"]) == (name, status)]

        a.score("reactor", table(rows, 0, 70), unit="R1")
        alert = until(lambda: told("CovarySensorSuspect", "firing"))[0]
        where = {"job": "covary", "namespace": release.namespace, "model": "reactor", "unit": "R1", "tag": tag}
        assert alert["labels"] == {"alertname": "CovarySensorSuspect", "severity": "warning", **where}
        assert alert["annotations"]["runbook_url"] == "https://example.com/runbook#covarysensorsuspect"
        deviation = float(re.search(r"It reads (\S+) from", alert["annotations"]["description"])[1])
        assert deviation == pytest.approx(3 * failing_tag().scale, rel=0.2)
        violation = until(lambda: told("CovaryCollinearityViolation", "firing"))[0]
        assert f"Suspect: {tag}." in violation["annotations"]["description"]

        b.score("reactor", table(rows, 70, 100), unit="R1")
        moved = f'covary:last_sample_timestamp_seconds{{instance="127.0.0.1:{pods[1].ports["metrics"]}"}}'
        until(lambda: prometheus.query(f"count_over_time({moved}[1m]) >= 5"))
        assert not told("CovarySensorSuspect", "resolved")

        b.score("reactor", table(rows, 100), unit="R1")
        resolved = until(lambda: told("CovarySensorSuspect", "resolved"))[0]
        assert (resolved["labels"], resolved["startsAt"]) == (alert["labels"], alert["startsAt"])
        assert {each["fingerprint"] for each in told("CovarySensorSuspect", "firing")} == {alert["fingerprint"]}
        assert not prometheus.broken_rules()
