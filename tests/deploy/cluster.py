"""A real control plane on loopback: etcd, the API server, and the controllers that turn workloads into pods."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tests.deploy.containers import DEPLOY, run
from tests.service.processes import free_port, program, until

CHART = DEPLOY / "helm" / "covary"
_CONTROLLERS = "statefulset,deployment,replicaset,job,horizontalpodautoscaling,garbagecollector"


@contextmanager
def daemon(folder, name, *arguments):
    with open(folder / f"{name}.log", "wb") as log:
        process = subprocess.Popen([program(name), *map(str, arguments)], cwd=folder, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def control_plane(folder):
    """Gives the environment for kubectl and helm."""
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token = free_port(), secrets.token_hex()
    run("openssl", "genrsa", "-out", folder / "sa.key", 2048)
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig")}
    etcd = f"""--data-dir=etcd --listen-client-urls={clients} --advertise-client-urls={clients}
        --listen-peer-urls={peers} --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"""
    api = f"""--etcd-servers={clients} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
        --endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens.csv --authorization-mode=RBAC
        --service-account-key-file=sa.key --service-account-signing-key-file=sa.key
        --service-account-issuer=https://127.0.0.1:{port} --service-cluster-ip-range=10.96.0.0/24
        --disable-admission-plugins=ServiceAccount"""
    controllers = f"--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false --controllers={_CONTROLLERS}"
    ready = [program("kubectl"), "get", "--raw=/readyz"]
    with ExitStack() as stack:
        stack.enter_context(daemon(folder, "etcd", *etcd.split()))
        stack.enter_context(daemon(folder, "kube-apiserver", *api.split()))
        until((folder / "apiserver.crt").exists)
        until(lambda: subprocess.run(ready, env=env, capture_output=True).returncode == 0, seconds=120)
        for kind in ("ServiceMonitor", "PrometheusRule"):
            run("kubectl", "create", "-f", "-", input=json.dumps(_schemaless(kind)), env=env)
        run("kubectl", "wait", "--for=condition=established", "crd", "--all", env=env)
        stack.enter_context(daemon(folder, "kube-controller-manager", *controllers.split()))
        yield env


def _schemaless(kind):
    """Stands in for one of the Prometheus Operator's definitions."""
    plural, group = kind.lower() + "s", "monitoring.coreos.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": versions,
        },
    }


@dataclass(frozen=True)
class Release:
    """The release `covary`, in a namespace of its own that enforces the restricted profile."""

    namespace: str
    env: dict[str, str]

    def __post_init__(self):
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        space = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace, "labels": labels}}
        self.kubectl("create", "-f", "-", input=json.dumps(space))

    def kubectl(self, *arguments, **options):
        return run("kubectl", "-n", self.namespace, "--warnings-as-errors", *arguments, env=self.env, **options)

    def helm(self, *arguments, **options):
        return run("helm", "-n", self.namespace, *arguments, env=self.env, **options)

    def deploy(self, **values):
        return self.helm("upgrade", "--install", "covary", CHART, "--reset-values", "-f", "-", input=json.dumps(values))

    def get(self, kind, name="covary"):
        return json.loads(self.kubectl("get", kind, name, "-o", "json"))

    def list(self, kinds):
        return json.loads(self.kubectl("get", kinds, "-o", "json"))["items"]

    def add_secret(self, name, files):
        self.kubectl("create", "secret", "generic", name, *(f"--from-file={key}={path}" for key, path in files.items()))

    def template(self, name="covary"):
        """The pod's specification, as the API server holds it."""
        (workload,) = [each for each in self.list("statefulsets,deployments") if each["metadata"]["name"] == name]
        return workload["spec"]["template"]["spec"]
