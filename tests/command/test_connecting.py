"""Which server is used, and with what credentials."""

from pathlib import Path

import pytest
from tests.harness.certificates import write_certificate
from tests.tenancy.shared_server import SharedServer, roster, tenant_entry, token_of

import eddy


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """A server that asks for a certificate and a token. One certificate is its own, the client's and the authority."""
    folder = tmp_path_factory.mktemp("secure")
    cert, key = folder / "cert.pem", folder / "key.pem"
    write_certificate(cert, key, "test", "IP:127.0.0.1")
    flags = f"--tls_cert={cert}", f"--tls_key={key}", f"--tls_client_ca={cert}"
    server = SharedServer(folder, roster(tenant_entry("ann")), *flags)
    yield server.address, {"ca": str(cert), "cert": str(cert), "key": str(key)}
    server.stop()


def test_without_an_address_the_server_is_private(command, monkeypatch):
    monkeypatch.setenv("EDDY_ADDRESS", "")
    monkeypatch.setenv("EDDY_CLIENT_TLS", "1")
    assert command.read("f64[]", "3") == 3
    assert "say where to look" in command.error("jobs", status=2)
    assert "say where to look" in command.error("run", "saved:a", status=2)
    assert "a private server has no use for --tls" in command.error("check", "grow.eddy", "--tls", status=2)


def test_the_environment_gives_the_address_the_token_and_tls(command, secure, monkeypatch):
    address, files = secure
    monkeypatch.setenv("EDDY_ADDRESS", address)
    for name, file in files.items():
        monkeypatch.setenv(f"EDDY_CLIENT_TLS_{name.upper()}", file)
    assert "the token comes from EDDY_TOKEN" in command.error("jobs")
    monkeypatch.setenv("EDDY_TOKEN", token_of("ann", "watch"))
    assert command.json("jobs") == []
    with eddy.default_client() as client:
        assert (client.info().tenant, client.info().role) == ("ann", "watch")


def test_options_override_the_environment(command, secure, monkeypatch):
    address, files = secure
    monkeypatch.setenv("EDDY_TOKEN", "a token that nobody has")
    monkeypatch.setenv("EDDY_CLIENT_TLS", "0")
    Path("token").write_text(f"{token_of('ann')}\r\n", encoding="utf-8-sig")
    options = [f"--address={address}", "--token-file=token", *(f"--tls-{name}={file}" for name, file in files.items())]
    assert command.read("f64[]", "3", *options) == 3


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"EDDY_CLIENT_TLS": "maybe"}, "EDDY_CLIENT_TLS must be 1 or 0"),
        ({"EDDY_CLIENT_TLS": "0", "EDDY_CLIENT_TLS_CA": "ca.pem"}, "turns TLS off"),
        ({"EDDY_CLIENT_TLS_CA": "ca.pem"}, "ca.pem: No such file"),
        ({"EDDY_CLIENT_TLS_CA": "grow.eddy"}, "grow.eddy holds no certificate"),
        ({"EDDY_TOKEN": "secret", "EDDY_TOKEN_FILE": "token"}, "are both set"),
        ({"EDDY_TOKEN_FILE": "grow.eddy"}, "grow.eddy must hold a token and nothing else"),
    ],
)
def test_settings_that_cannot_work_are_named(command, monkeypatch, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert message in command.error("jobs")


def test_a_token_does_not_leave_the_machine_in_the_clear(command, monkeypatch):
    monkeypatch.setattr("eddy._client.environment.is_local", lambda address: False)
    monkeypatch.setenv("EDDY_TOKEN", "secret")
    message = command.error("jobs")
    assert "in the clear; set EDDY_CLIENT_TLS=1" in message
    assert "secret" not in message
    monkeypatch.setenv("EDDY_ALLOW_PLAINTEXT_TOKEN", "1")
    assert command.json("programs") == []


def test_an_address_and_a_state_folder_exclude_each_other(command, client):
    assert "does not go with --address" in command.error("jobs", "--state-dir=.", "--address", client.address, status=2)
