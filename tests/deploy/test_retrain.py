"""The chart's scheduled retraining."""

import json

import pytest
import yaml

import covary
from covary.bundle import history
from tests.deploy.cluster import CHART
from tests.deploy.containers import run
from tests.service.processes import until
from tests.training.maintenance import bundles

pytestmark = pytest.mark.deploy
MODELS = {"volume": {"persistentVolumeClaim": {"claimName": "models"}}}
RETRAIN = {
    "enabled": True,
    "image": {"repository": "localhost/covary-all"},
    "data": {"persistentVolumeClaim": {"claimName": "exports"}},
    "jobs": {"line-1": {"model": "Line_1", "files": ["recent.csv"], "options": ["--hold-out=0.25"]}},
}


def rendered(**values):
    text = run("helm", "template", "covary", CHART, "-f", "-", input=json.dumps(values))
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"retrain": {"enabled": True}, "models": MODELS}, "ALL_COMMANDS"),
        ({"retrain": RETRAIN}, "write to"),
        ({"retrain": RETRAIN, "models": {"volume": {"emptyDir": {}}}}, "write to"),
        (
            {"retrain": RETRAIN, "models": {"volume": {"nfs": {"server": "a", "path": "/", "readOnly": True}}}},
            "write to",
        ),
        ({"retrain": RETRAIN | {"jobs": {"a" * 40: {"files": ["a"]}}}, "models": MODELS}, "52 characters"),
    ],
)
def test_refused_values(values, complaint):
    with pytest.raises(AssertionError, match=complaint):
        rendered(**values)


def test_it_leaves_the_server_as_it_is_and_gets_no_network():
    without, both = rendered(models=MODELS), rendered(models=MODELS, retrain=RETRAIN)
    assert both.keys() - without.keys() == {("CronJob", "covary-retrain-line-1"), ("NetworkPolicy", "covary-retrain")}
    server = "StatefulSet", "covary"
    assert both[server]["spec"]["template"]["spec"] == without[server]["spec"]["template"]["spec"]
    labels = both["CronJob", "covary-retrain-line-1"]["spec"]["jobTemplate"]["spec"]["template"]["metadata"]["labels"]
    assert both["NetworkPolicy", "covary-retrain"]["spec"] == {
        "podSelector": {"matchLabels": labels},
        "policyTypes": ["Ingress", "Egress"],
    }
    assert labels != both["Service", "covary"]["spec"]["selector"]


def test_its_pod_is_admitted_and_its_command_promotes_a_better_model(release, tmp_path):
    release.deploy(models=MODELS, retrain=RETRAIN)
    release.kubectl("create", "job", "now", "--from=cronjob/covary-retrain-line-1")
    (pod,) = until(lambda: [pod for pod in release.list("pods") if pod["metadata"]["name"].startswith("now-")])
    (container,) = pod["spec"]["containers"]
    assert container["image"].startswith("localhost/covary-all:") and pod["spec"]["affinity"]["podAffinity"]
    assert {m["mountPath"]: m.get("readOnly") for m in container["volumeMounts"]}.items() >= {("/models", None)}

    folder = tmp_path / "models" / "Line_1"
    folder.parent.mkdir()
    first = bundles.learned(bundles.history(0), tmp_path / "data").model.version
    (tmp_path / "data" / "model").rename(folder)
    bundles.later(1600).assign(y=lambda f: f["y"] + 2).to_csv(tmp_path / "data" / "recent.csv")
    bundles.run(*(f"{tmp_path}{word}" if word[0] == "/" else word for word in container["args"]))
    assert covary.load(folder).manifest.parent == first
    assert history.read(folder).changes[-1].who == "cronjob/covary-retrain-line-1"
