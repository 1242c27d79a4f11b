"""The file of tenants, at the start and when it changes."""

import os
import queue

import pytest
from tests.harness.waiting import eventually
from tests.service.commands import run_eddyd
from tests.tenancy.programs import ENDLESS, SQUARE, self_fed
from tests.tenancy.shared_server import roster, tenant_entry, token_of

import eddy

SECRET = "a-token-put-here-by-mistake"


def credential(fields):
    return roster(f'tenants {{ name: "ann" credentials {{ {fields} }} }}')


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "'version: 1'"),
        ("version: 2 novelty: 1", "upgrade the server"),
        ('{"version": 1}', "line 1, column 1"),
        (roster('tenants { name: "a b" }'), "tenant 1: a tenant's name"),
        (roster(tenant_entry("ann"), 'tenants { name: "ann" }'), "'ann' is listed twice"),
        (roster(tenant_entry("ann", "jobs: -1")), "a quota is negative"),
        (roster(tenant_entry("ann", 'memory_bytes: "4G"')), "a whole number was expected"),
        (roster(tenant_entry("ann", "run_time { seconds: -1 }")), "run_time must be"),
        (roster(tenant_entry("ann", roles=["run", "run"])), "credential 2 of the tenant 'ann': an earlier credential"),
        (credential(f'role: ROLE_RUN token_sha256: "{SECRET}"'), "64 hexadecimal digits"),
        (credential(f'role: ROLE_RUN token: "{SECRET}"'), "there is no such field"),
        (credential(f"role: ROLE_RUN token_sha256: {SECRET}"), "a text in double quotes"),
        (credential("role: admin"), "there is no such role"),
        (credential('certificate_name: "ann"'), "it needs a role"),
        (credential("role: ROLE_RUN"), "it needs a token_sha256 or a certificate_name"),
    ],
)
def test_a_wrong_file_keeps_the_server_from_starting_and_is_not_quoted(tmp_path, text, cause):
    (tmp_path / "tenants").write_text(text)
    ended = run_eddyd(f"--tenants={tmp_path}/tenants")
    assert (ended.returncode, ended.stdout) == (1, "")
    assert "cannot use --tenants" in ended.stderr
    assert cause in ended.stderr
    assert "mistake" not in ended.stderr


def test_a_file_that_windows_has_saved_is_read(start):
    server = start("\ufeff" + roster(tenant_entry("ann")).replace("\n", "\r\n"))
    assert server.connect("ann").info().tenant == "ann"


def test_a_token_that_is_too_short_is_refused_although_it_is_listed(start):
    # The SHA-256 of "abc".
    digest = "BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD"
    server = start(credential(f'role: ROLE_RUN token_sha256: "{digest}"'))
    with pytest.raises(eddy.UnauthenticatedError, match="at least 16 characters"):
        eddy.connect(server.address, token="abc")


def test_without_a_file_everyone_is_an_admin_of_one_tenant(start):
    server = start(None)
    loaded = server.connect().load(SQUARE)
    other = server.connect("anyone", "watch")
    assert (other.info().tenant, other.info().role) == ("default", "admin")
    assert [each.handle for each in other.programs()] == [loaded.handle]


def test_a_token_that_is_withdrawn_ends_its_calls_and_the_others_go_on(server):
    kept, withdrawn = server.connect("ann"), server.connect("ann", "run")
    loaded = withdrawn.load(SQUARE)
    streams = [client.load(ENDLESS).stream({"n": 1}) for client in (kept, withdrawn)]
    assert [next(stream)[0] for stream in streams] == ["started"] * 2
    server.replace_tenants(roster(tenant_entry("ann", roles=["admin"]), tenant_entry("dee")))
    with pytest.raises(eddy.UnauthenticatedError, match="withdrawn"):
        next(streams[1])
    with pytest.raises(eddy.UnauthenticatedError, match="does not know this token"):
        withdrawn.info()
    eventually(lambda: server.of_tenant("eddy_calls_in_progress", "ann") == 1)
    assert loaded.handle in [each.handle for each in kept.programs()]
    assert server.connect("dee").info().tenant == "dee"


def test_a_token_that_is_withdrawn_loses_the_calls_that_it_has_left_idle(server):
    outbox = queue.SimpleQueue()
    idle = server.stub.StreamContribute(iter(outbox.get, None), metadata=server.header("ann", "run"))
    eventually(lambda: server.of_tenant("eddy_calls_in_progress", "ann") == 1)
    server.replace_tenants(roster(tenant_entry("ann", roles=["admin"])))
    eventually(lambda: server.of_tenant("eddy_calls_in_progress", "ann") == 0)
    assert idle.code().name == "CANCELLED"
    outbox.put(None)


def test_a_file_that_goes_wrong_or_missing_changes_nothing(server, three_tenants):
    ann = server.connect("ann")
    server.replace_tenants(three_tenants[:-10])
    assert (ann.info().tenant, server.metrics()["eddy_tenants_file_current"]) == ("ann", 0)
    os.remove(server.tenants_file)
    eventually(lambda: "No such file" in server.log_text())
    assert ann.info().tenant == "ann"
    server.replace_tenants(three_tenants)
    assert server.metrics()["eddy_tenants_file_current"] == 1
    assert token_of("ann") not in server.log_text()


def test_the_jobs_of_a_tenant_wait_while_it_is_not_listed(server, three_tenants):
    job = self_fed(server.connect("ann"))
    job.wait(1)
    server.replace_tenants(roster(tenant_entry("bob")))
    readings = [None]

    def has_stood_still():
        readings.append(server.of_tenant("eddy_compute_seconds_total", "ann"))
        return readings[-10:] == [readings[-1]] * 10

    eventually(has_stood_still)
    server.replace_tenants(three_tenants)
    assert job.wait(job.status().step + 5).state == "running"
