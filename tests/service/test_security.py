import asyncio
import base64
import queue
import socket
import ssl
from contextlib import suppress

import grpc
import pytest
from aiohttp import test_utils
from click.testing import CliRunner

from covary_cli.main import main
from covary_service import Client, ServiceError
from covary_service.observability.http import application
from covary_service.rpc.kserve.messages import POOL, SERVICE
from covary_service.security import Access
from covary_service.settings import Settings
from covary_service.v1 import covary_pb2 as pb
from tests.service import plant
from tests.service.certificates import certify
from tests.service.plant import healthy, install, refused, table
from tests.service.processes import Server, until

TOKENS = {right: f"secret-{right}-0123456789" for right in ("read", "score", "operate")}
NEEDS = {
    "score": {"Score", "ScoreStream", "NextSequence", "ModelInfer", "ModelStreamInfer"},
    "read": {"GetShadow", "GetUnit", "ListUnits", "GetHistory", "ListSensors", "ListLabels"},
    "operate": {"SubmitLabResult", "ApplyCommand", "ForgetUnit", "LabelEvent", "DeleteLabel"},
}


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("server", "gateway", "stranger"):
        certify(folder, name)
    (folder / "tokens").write_text("# comment\n" + "".join(f"{r}r {r} {token}\n" for r, token in TOKENS.items()))
    return folder


@pytest.fixture(scope="module")
def secure(keys):
    options = ["--tls-cert", "server.crt", "--tls-key", "server.key", "--tls-client-ca", "gateway.crt"]
    with Server(install(keys / "models" / "reactor"), keys, *options, "--tokens-file", "tokens") as running:
        yield running
        assert "secret" not in running.log_text()


def identity(keys, name="gateway"):
    return {"ca_file": keys / "server.crt", "cert_file": keys / f"{name}.crt", "key_file": keys / f"{name}.key"}


def web_context(keys, name=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(keys / "server.crt")
    if name:
        context.load_cert_chain(keys / f"{name}.crt", keys / f"{name}.key")
    return context


def test_every_method_needs_a_token_with_its_right(secure, keys):
    services = pb.DESCRIPTOR.services_by_name["CovaryService"], POOL.FindServiceByName(SERVICE)
    paths = [f"/{service.full_name}/{method.name}" for service in services for method in service.methods]
    paths += ["/grpc.health.v1.Health/Check", "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"]
    pems = [(keys / name).read_bytes() for name in ("server.crt", "gateway.key", "gateway.crt")]
    with grpc.secure_channel(secure.address, grpc.ssl_channel_credentials(*pems)) as channel:

        def code(path, token):
            metadata = [("authorization", f"Bearer {token}")] if token else []
            try:
                channel.unary_unary(path)(b"", metadata=metadata)
            except grpc.RpcError as error:
                return error.code().name
            return "OK"

        for path in paths:
            assert code(path, None) == code(path, "secret-wrong-0123456789") == "UNAUTHENTICATED"
            needed = [right for right, methods in NEEDS.items() if path.rpartition("/")[2] in methods]
            for right, token in TOKENS.items():
                allowed = code(path, token) not in ("PERMISSION_DENIED", "UNAUTHENTICATED")
                assert allowed == (needed in ([], [right])), (path, right)


def test_a_token_alone_is_not_enough_under_mutual_tls(secure, keys):
    for options in {}, {"ca_file": keys / "server.crt"}, identity(keys, "stranger"):
        with secure.client(token=TOKENS["read"], **options) as client, refused("UNAVAILABLE"):
            client.models()


def test_a_command_is_logged_with_what_its_caller_proved(secure, keys):
    with secure.client(token=TOKENS["score"], **identity(keys)) as client:
        list(client.stream("reactor", [table(healthy(1))], unit="u"))
    options = [word for name, path in identity(keys).items() for word in ("--" + name.replace("_", "-"), str(path))]
    command = ["unit", "reset-bias", "reactor", "u", plant.model().schema.targets[0], "--address", secure.address]
    result = CliRunner().invoke(main, [*command, *options, "--operator", "B"], env={"COVARY_TOKEN": TOKENS["operate"]})
    assert result.exit_code == 0, result.output
    assert until(lambda: secure.events("command", who="B (token operater, certificate gateway)"))


def test_only_the_probes_are_open_on_the_metrics_port(secure, keys):
    anyone, gateway = web_context(keys), web_context(keys, "gateway")
    bearer = {right: {"Authorization": f"Bearer {token}"} for right, token in TOKENS.items()}
    basic = {"Authorization": "Basic " + base64.b64encode(f"any:{TOKENS['read']}".encode()).decode()}
    assert secure.get("/livez", context=anyone)[0] == secure.get("/readyz", context=anyone)[0] == 200
    assert secure.get("/metrics", bearer["read"], anyone)[0] == 403
    assert secure.get("/metrics", None, gateway)[0] == secure.get("/other", None, gateway)[0] == 401
    assert secure.get("/metrics", {"Authorization": "Basic !"}, gateway)[0] == 401
    assert secure.get("/metrics", bearer["score"], gateway)[0] == 403
    assert secure.get("/metrics", bearer["read"], gateway)[0] == secure.get("/metrics", basic, gateway)[0] == 200


def test_a_malformed_request_does_not_put_its_token_in_the_log(secure, keys):
    with socket.create_connection(("127.0.0.1", secure.metrics_port)) as plain:
        connection = web_context(keys).wrap_socket(plain, server_hostname="127.0.0.1")
        with connection:
            connection.sendall(f"GET /metrics HTTP/1.1\r\nAuthorization: Bearer {TOKENS['read']}\0\r\n\r\n".encode())
            assert b" 400 " in connection.recv(100)
    assert "secret" not in secure.log_text()


def test_tokens_and_the_certificate_are_replaced_without_a_restart(secure, keys):
    def works(token):
        with secure.client(token=token, **identity(keys)) as client, suppress(ServiceError):
            return client.models()

    tokens, new = (keys / "tokens").read_text(), "secret-new-0123456789"
    (keys / "tokens").write_text(tokens + f"new read {new}\n")
    until(lambda: works(new))
    (keys / "tokens").write_text(tokens + f"# new read {new}\na slip\n")
    until(lambda: not works(new))
    assert works(TOKENS["read"])
    (keys / "server.key").write_bytes((keys / "stranger.key").read_bytes())
    until(lambda: len(secure.events("credentials_unusable")) == 2)
    assert works(TOKENS["read"]) and secure.get("/livez", context=web_context(keys))[0] == 200
    (keys / "tokens").write_text(tokens)
    certify(keys, "server")
    until(lambda: works(TOKENS["read"]))
    assert secure.get("/livez", context=web_context(keys))[0] == 200


@pytest.mark.parametrize(
    ("line", "code"),
    [("", "UNAUTHENTICATED"), ("feed read {}\n", "PERMISSION_DENIED"), ("a slip\n", "UNAUTHENTICATED")],
)
def test_a_token_that_may_no_longer_score_loses_its_open_streams(secure, keys, line, code):
    tokens, feed, inboxes = (keys / "tokens").read_text(), f"secret-feed-{len(line):016}", []

    def known():
        with secure.client(token=feed, **identity(keys)) as client, suppress(ServiceError):
            return client.models()

    def opened(path, token):
        """An empty request is refused in a reply, which shows that the stream is open."""
        inboxes.append(inbox := queue.Queue())
        metadata = [("authorization", f"Bearer {token}")]
        call = channel.stream_stream(path)(iter(inbox.get, None), metadata=metadata, timeout=30)
        inbox.put(b"")
        next(call)
        return call

    (keys / "tokens").write_text(tokens + f"feed score {feed}\n")
    until(known)
    pems = [(keys / name).read_bytes() for name in ("server.crt", "gateway.key", "gateway.crt")]
    paths = "/covary.v1.CovaryService/ScoreStream", f"/{SERVICE}/ModelStreamInfer"
    with grpc.secure_channel(secure.address, grpc.ssl_channel_credentials(*pems)) as channel:
        try:
            revoked, kept = [opened(path, feed) for path in paths], opened(paths[0], TOKENS["score"])
            (keys / "tokens").write_text(tokens + line.format(feed))
            assert [call.code().name for call in revoked] == [code, code]
            inboxes[-1].put(b"")
            assert next(kept)
        finally:
            (keys / "tokens").write_text(tokens)
            for inbox in inboxes:
                inbox.put(None)


def test_without_tokens_only_a_named_certificate_may_operate(tmp_path):
    for name in ("server", "gateway", "shift lead"):
        certify(tmp_path, name)
    (tmp_path / "ca").write_text((tmp_path / "gateway.crt").read_text() + (tmp_path / "shift lead.crt").read_text())
    options = ["--tls-cert", "server.crt", "--tls-key", "server.key", "--tls-client-ca", "ca"]
    models, target = install(tmp_path / "models" / "reactor"), plant.model().schema.targets[0]
    with (
        Server(models, tmp_path, *options, "--tls-operators", "lims, shift lead") as server,
        server.client(**identity(tmp_path)) as gateway,
        server.client(**identity(tmp_path, "shift lead")) as lead,
    ):
        (answer,) = gateway.stream("reactor", [table(healthy(1))], unit="u")
        assert gateway.units() and server.get("/metrics", None, web_context(tmp_path, "gateway"))[0] == 200
        for operate in (
            lambda client: client.submit_lab("reactor", "u", target, 0.1, answer.row().time),
            lambda client: client.command("reactor", "u", "freeze_bias", target),
            lambda client: client.forget("reactor", "u"),
        ):
            with refused("PERMISSION_DENIED", "--tls-operators"):
                operate(gateway)
            assert operate(lead)


def test_operators_are_named_only_where_certificates_carry_the_rights(keys):
    tls = {"tls_cert": keys / "server.crt", "tls_key": keys / "server.key"}
    for more in {}, {"tls_client_ca": keys / "gateway.crt", "tokens_file": keys / "tokens"}:
        with pytest.raises(ValueError, match="--tls-operators needs"):
            Access(Settings(tls_operators="gateway", **tls, **more))


def test_insecure_on_loopback_still_answers_only_to_local_names():
    async def status(host):
        web = test_utils.TestServer(application(Access(Settings(insecure=True)), None, lambda: True))
        async with test_utils.TestClient(web) as client:
            return (await client.get("/other", headers={"Host": host})).status

    assert [asyncio.run(status(host)) for host in ("plant.example", "localhost")] == [403, 404]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_off_loopback_needs_both_tls_and_authentication(keys, host):
    tls = {"tls_cert": keys / "server.crt", "tls_key": keys / "server.key"}
    for partly in {}, tls, {"tokens_file": keys / "tokens"}:
        with pytest.raises(ValueError, match="needs TLS"):
            Access(Settings(host=host, **partly))
    assert Access(Settings(host=host, tokens_file=keys / "tokens", **tls)).needs_token
    assert Access(Settings(host=host, tls_client_ca=keys / "gateway.crt", **tls)).needs_certificate
    assert not Access(Settings(host=host, insecure=True)).local_only


@pytest.mark.parametrize(
    "text",
    ["", "secret-0123456789abc", "a secret-0123456789abc read", "a read secret", "a read secret-0123456789\n" * 2],
)
def test_bad_tokens_are_refused_without_being_shown(monkeypatch, text):
    monkeypatch.setenv("COVARY_TOKENS", text)
    with pytest.raises(ValueError, match="tokens") as caught:
        Access(Settings())
    assert "secret" not in str(caught.value)


def test_a_key_of_another_certificate_is_refused(keys):
    with pytest.raises(ValueError, match="belong to the certificate"):
        Access(Settings(tls_cert=keys / "server.crt", tls_key=keys / "stranger.key"))


def test_the_client_keeps_its_token_off_an_open_network():
    with pytest.raises(ValueError, match="unencrypted"):
        Client("192.0.2.1:50051", token=TOKENS["read"])
