import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from covary_cli.main import main
from covary_service.bridge.config import read_config

VALID = """
[opcua]
url = "opc.tcp://127.0.0.1:4840"
[[units]]
model = "m"
unit = "u"
heartbeat = "ns=2;s=beat"
[units.inputs]
flow = "ns=2;s=flow"
[units.outputs]
purity = "ns=2;s=purity"
"""
URL = 'url = "opc.tcp://127.0.0.1:4840"'
REMOTE = 'url = "opc.tcp://192.0.2.1:4840"'  # reserved for documentation; these tests only read files
FILES = '\ncertificate = "bridge.toml"\nprivate_key = "bridge.toml"\nserver_certificate = "bridge.toml"'


def read(folder, text):
    (folder / "bridge.toml").write_text(text)
    return read_config(folder / "bridge.toml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (URL, URL + '\npassword = "hunter2"', "opcua.password: unknown key"),
        ("heartbeat", "heart_beat", "units.0.heart_beat: unknown key"),
        ('heartbeat = "ns=2;s=beat"', "", "heartbeat: Field required"),
        ("//127", "//me:hunter2@127", "must not hold a user"),
        (":4840", "", "opc.tcp://HOST:PORT"),
        (URL, REMOTE, "must be signed and encrypted"),
        (URL, REMOTE + FILES + '\nmode = "Sign"', "must be signed and encrypted"),
        (URL, URL + FILES.rpartition("\n")[0], "needs all of"),
        (URL, URL + '\nmode = "SignAndEncrypt"', "needs all of"),
        (URL, URL + FILES + '\npolicy = "Basic128Rsa15"', "opcua.policy"),
        (URL, URL + '\nuser = "me"\npassword_file = "absent"', "there is no file"),
        (URL, URL + "\ntimeout = 0", "opcua.timeout"),
        ("ns=2;s=purity", "ns=2;s=flow", "is also an input"),
        ("ns=2;s=purity", "ns=2;s=beat", "is also another output"),
        ("ns=2;s=purity", "AI-101", "not a node id"),
        ("purity =", "purity.low =", "needs quotes"),
        ('unit = "u"', 'unit = "u"\nmust_change = ["level"]', "not among the inputs"),
        ("[opcua]", VALID.partition(URL)[2] + "[opcua]", "given twice"),
        ("[opcua]", "[opcua", "is not TOML"),
    ],
)
def test_a_faulty_config_is_refused_without_quoting_secrets(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=re.escape(message)) as raised:
        read(tmp_path, VALID.replace(old, new))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("more", [FILES, "\ninsecure = true"])
def test_another_machine_is_allowed_with_certificates_or_by_choice(tmp_path, more):
    assert read(tmp_path, VALID.replace(URL, REMOTE + more)).written == ["ns=2;s=purity", "ns=2;s=beat"]


def test_the_documented_config_is_valid(tmp_path):
    page = Path(__file__).parents[3] / "docs/guides/opcua.md"
    text = re.search(r"```toml\n(.*?)```", page.read_text(), re.DOTALL)[1]
    assert len(read(tmp_path, text).units[0].inputs) == 12


def test_a_service_on_another_machine_needs_tls(tmp_path, monkeypatch):
    monkeypatch.setattr("covary_service.bridge.running.AsyncClient", None)  # so that nothing can be dialled
    read(tmp_path, VALID)
    result = CliRunner().invoke(main, ["bridge", str(tmp_path / "bridge.toml"), "--address", "192.0.2.1:50051"])
    assert result.exit_code == 1 and "use TLS" in result.output
