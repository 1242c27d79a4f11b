"""TLS and mutual TLS, and the rules on where a server may listen."""

import shutil
import stat
from pathlib import Path

import pytest
from tests.harness.certificates import write_certificate
from tests.harness.waiting import eventually
from tests.service.commands import run_eddyd
from tests.tenancy.programs import SQUARE
from tests.tenancy.shared_server import roster, tenant_entry

import eddy


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A folder with NAME.pem and NAME.key for two authorities, and for those that each has signed."""
    folder = tmp_path_factory.mktemp("pem")

    def files(name):
        return folder / f"{name}.pem", folder / f"{name}.key"

    def make(name, signer=None, alternatives=None):
        write_certificate(*files(name), name, alternatives, files(signer) if signer else ())

    make("ca")
    make("other-ca")
    make("server", "ca", "IP:127.0.0.1,DNS:eddy.test")
    make("other-server", "other-ca", "IP:127.0.0.1")
    make("worker", "ca", "URI:spiffe://test/worker")
    make("plain", "ca")
    make("unlisted", "ca")
    make("forged", "other-ca", "URI:spiffe://test/worker")
    return folder


def serving(folder):
    return [f"--tls_cert={folder}/server.pem", f"--tls_key={folder}/server.key"]


def presenting(folder, name):
    return eddy.TLS(ca=folder / "ca.pem", cert=folder / f"{name}.pem", key=folder / f"{name}.key")


def can_connect(server, tenant=None, **options):
    try:
        server.connect(tenant, timeout=0.5, **options)
    except (eddy.UnavailableError, eddy.DeadlineExceededError):
        return False
    return True


def test_a_client_needs_tls_and_a_server_that_it_trusts(start, three_tenants, pem):
    server = start(three_tenants, *serving(pem))
    for name in (None, "eddy.test"):
        client = server.connect("ann", tls=eddy.TLS(ca=pem / "ca.pem", server_name=name))
        assert client.load(SQUARE).run({"x": 3.0}) == (9,)
    for tls in [False, True, eddy.TLS(ca=pem / "other-ca.pem"), eddy.TLS(ca=pem / "ca.pem", server_name="else.test")]:
        assert not can_connect(server, "ann", tls=tls)
    # Nobody has verified this certificate.
    with pytest.raises(eddy.UnauthenticatedError, match="needs a token"):
        server.connect(tls=presenting(pem, "worker"))


def test_a_certificate_names_a_tenant_unless_a_token_does(start, pem):
    by_certificate = """tenants { name: "fleet"
        credentials { role: ROLE_RUN certificate_name: "spiffe://test/worker" }
        credentials { role: ROLE_WATCH certificate_name: "plain" } }"""
    server = start(roster(by_certificate, tenant_entry("ann")), *serving(pem), f"--tls_client_ca={pem}/ca.pem")
    for certificate, tenant, expected in [
        ("worker", None, ("fleet", "run")),
        ("plain", None, ("fleet", "watch")),
        ("worker", "ann", ("ann", "admin")),
        ("unlisted", "ann", ("ann", "admin")),
    ]:
        info = server.connect(tenant, tls=presenting(pem, certificate)).info()
        assert (info.tenant, info.role) == expected
    with pytest.raises(eddy.UnauthenticatedError, match="no tenant has the certificate of 'unlisted'"):
        server.connect(tls=presenting(pem, "unlisted"))
    with pytest.raises(eddy.UnauthenticatedError, match="does not know this token"):
        server.connect("nobody", tls=presenting(pem, "worker"))
    assert not can_connect(server, tls=presenting(pem, "forged"))
    assert not can_connect(server, "ann", tls=eddy.TLS(ca=pem / "ca.pem"))


def test_a_renewed_certificate_is_taken_without_a_restart(start, pem, tmp_path):
    def install(name):
        for suffix in ("key", "pem"):
            shutil.copy(pem / f"{name}.{suffix}", tmp_path / f"server.{suffix}")

    install("server")
    server = start(None, *serving(tmp_path))
    earlier = server.connect(tls=eddy.TLS(ca=pem / "ca.pem"))
    install("other-server")
    eventually(lambda: can_connect(server, tls=eddy.TLS(ca=pem / "other-ca.pem")))
    assert earlier.info().tenant == "default"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--tls_cert={}/server.pem", "must be given together"),
        ("--tls_client_ca={}/ca.pem", "needs --tls_cert"),
        ("--tls_cert={}/missing --tls_key={}/server.key", "No such file"),
        ("--tls_cert={}/server.key --tls_key={}/server.pem", "holds no certificate"),
        ("--tls_cert={}/server.pem --tls_key={}/server.pem", "holds no private key"),
        ("--tls_cert={}/server.pem --tls_key={}/ca.key", "is not the key of"),
        ("--tls_cert={}/server.pem --tls_key={}/server.key --tls_client_ca={}", "cannot use --tls_client_ca"),
        ("--listen=0.0.0.0:0", "anyone who can reach"),
        ("--listen=[::]:0 --tls_cert={}/server.pem --tls_key={}/server.key", "anyone who can reach"),
        ("--listen=0.0.0.0:0 --tenants={}/tenants", "in the clear"),
        ("--metrics_listen=0.0.0.0:0 --allow_insecure_remote", "--allow_remote_monitoring"),
        ("--health_listen=0.0.0.0:0", "--allow_remote_monitoring"),
    ],
)
def test_a_server_that_would_be_unsafe_or_unreachable_does_not_start(pem, flags, cause):
    ended = run_eddyd(*flags.replace("{}", str(pem)).split())
    assert (ended.returncode, ended.stdout) == (1, "")
    assert cause in ended.stderr


def test_the_client_names_a_mistake_before_it_connects(server, pem):
    for tls, cause in [
        (eddy.TLS(ca=pem / "ca.key"), "holds no certificate"),
        (eddy.TLS(cert=pem / "worker.pem"), "together"),
        (eddy.TLS(cert=pem / "worker.pem", key=pem / "plain.key"), "not a certificate and its key"),
    ]:
        with pytest.raises(ValueError, match=cause):
            server.connect(tls=tls)


def test_a_private_server_has_only_a_socket_in_a_folder_that_is_closed_to_others(monkeypatch, tmp_path):
    monkeypatch.setenv("EDDY_STATE_DIR", str(tmp_path / "of a shared server"))
    with eddy.connect() as client:
        folder = Path(client.address.removeprefix("unix:")).parent
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        assert [each.is_socket() for each in folder.iterdir()] == [True]
        assert not client.info().durable
    assert not folder.exists()
