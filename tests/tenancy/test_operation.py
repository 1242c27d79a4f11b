"""Metrics, the log, readiness, draining, keepalive, and settings from the environment."""

import os
import signal
import subprocess
import sys

import grpc
import pytest
from tests.harness.checkout import ROOT
from tests.harness.waiting import eventually
from tests.service.commands import run_eddyd
from tests.tenancy.programs import ENDLESS, SQUARE, counter
from tests.tenancy.shared_server import token_of

import eddy
from eddy.v1 import service_pb2, training_pb2

SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"


def test_metrics_count_calls_and_show_what_each_tenant_holds(start, three_tenants, tmp_path):
    server = start(three_tenants, "--memory_limit=100000000", f"--state_dir={tmp_path}/state")
    ann = server.connect("ann")
    loaded = ann.load(SQUARE)
    for _ in range(3):
        loaded.run({"x": 3.0})
    counter(ann, paused=True)
    with pytest.raises(eddy.UnauthenticatedError):
        server.connect("nobody")
    metrics = server.metrics()
    expected = {
        'eddy_calls_total{code="OK",method="Run",tenant="ann"}': 3,
        'eddy_calls_total{code="UNAUTHENTICATED",method="GetServerInfo",tenant=""}': 1,
        'eddy_call_seconds_count{method="Run"}': 3,
        'eddy_handles{tenant="ann"}': 1,
        'eddy_jobs{state="paused",tenant="ann"}': 1,
        'eddy_memory_used_bytes{tenant="ann"}': ann.info().memory_used,
        'eddy_memory_used_bytes{tenant="bob"}': 0,
        'eddy_memory_quota_bytes{tenant="bob"}': 50000000,
        'eddy_compute_seconds_total{tenant="bob"}': 0,
    }
    assert {name: metrics.get(name) for name in expected} == expected
    names = {
        name.partition("{")[0].removesuffix("_bucket").removesuffix("_sum").removesuffix("_count") for name in metrics
    }
    manual = (ROOT / "docs/operation.md").read_text()
    assert [name for name in names if name.startswith("eddy_") and f"`{name}`" not in manual] == []


def test_the_log_has_a_line_for_each_call_in_which_users_text_stays_text(start, three_tenants):
    server = start(three_tenants, "--log_calls=all")
    hostile = 'a"}\n{"level":"error"\\\x1b[2J\u2028'
    with pytest.raises(grpc.RpcError):
        server.stub.DeleteJob(training_pb2.DeleteJobRequest(name=hostile, request_id=hostile), 60, server.header("ann"))
    server.stub.GetServerInfo(service_pb2.GetServerInfoRequest(), 60, [*server.header("bob"), ("x-request-id", "r-1")])
    with pytest.raises(eddy.UnauthenticatedError):
        server.connect("nobody")

    failed, served, refused = server.log()
    shown = 'a"}\\n{"level":"error"\\\\x1b[2J\u2028'
    assert (failed["method"], failed["tenant"], failed["reason"]) == ("DeleteJob", "ann", "NO_SUCH_NAME")
    assert (failed["request_id"], failed["error"]) == (shown, f"there is no job '{shown}'")
    assert (served["level"], served["request_id"], served["code"]) == ("info", "r-1", "OK")
    assert (refused["level"], refused["peer"][:15], "tenant" in refused) == ("warning", "ipv4:127.0.0.1:", False)
    assert "the token of" not in server.log_text()


def test_by_default_only_calls_that_fail_are_logged(server):
    ann = server.connect("ann")
    with pytest.raises(eddy.NotFoundError):
        ann.job("missing")
    assert [line["method"] for line in server.log()] == ["GetJob"]


@pytest.mark.parametrize(
    ("request_bytes", "options", "code"),
    [
        (b"\xff\xff", {}, grpc.StatusCode.INVALID_ARGUMENT),
        (b"\x0a\x01\xff", {}, grpc.StatusCode.INVALID_ARGUMENT),
        (b"\x0a\x7f" + b"a" * 127, {"compression": grpc.Compression.Gzip}, grpc.StatusCode.UNIMPLEMENTED),
    ],
)
def test_a_request_that_is_malformed_or_compressed_is_refused(server, request_bytes, options, code):
    get_job = server.channel.unary_unary("/eddy.v1.TrainingService/GetJob")
    with pytest.raises(grpc.RpcError) as caught:
        get_job(request_bytes, metadata=server.header("ann"), **options)
    assert caught.value.code() == code
    assert server.connect("ann").info().tenant == "ann"


def test_a_server_that_drains_fails_its_probe_and_goes_on_serving(start):
    server = start(None, "--health_listen=127.0.0.1:0", "--drain_delay=1h")
    with grpc.insecure_channel(server.next_address("health"), [("grpc.enable_http_proxy", 0)]) as probe:
        checks = [channel.unary_unary("/grpc.health.v1.Health/Check") for channel in (probe, server.channel)]
        assert [check(b"") for check in checks] == [SERVING] * 2
        with pytest.raises(grpc.RpcError) as caught:
            probe.unary_unary("/eddy.v1.EddyService/GetServerInfo")(b"")
        assert caught.value.code() == grpc.StatusCode.UNIMPLEMENTED
        server.process.send_signal(signal.SIGTERM)
        eventually(lambda: [check(b"") for check in checks] == [NOT_SERVING] * 2)
    assert server.connect().load(SQUARE).run({"x": 3.0}) == (9,)
    # A second signal ends the delay.
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(60) == 0


def test_sigterm_tells_the_calls_that_outlast_the_grace_and_writes_a_last_checkpoint(start, tmp_path):
    flags = [f"--state_dir={tmp_path}/state", "--shutdown_grace=50ms"]
    server = start(None, *flags)
    client = server.connect()
    job = counter(client)
    job.wait(job.contribute({"x": 4.0}))
    stream = client.load(ENDLESS).stream({"n": 1})
    next(stream)
    server.process.send_signal(signal.SIGTERM)
    with pytest.raises(eddy.UnavailableError) as caught:
        next(stream)
    assert (caught.value.reason, server.process.wait(60)) == ("SHUTTING_DOWN", 0)
    assert start(None, *flags).connect().job("job").parameters()["w"] == 4


def test_jobs_whose_steps_never_end_do_not_cost_another_tenant_its_last_checkpoint(start, three_tenants, tmp_path):
    def endless(step):
        return eddy.while_loop(lambda x: x > 0, lambda x: (eddy.sqrt(x),), (eddy.astype(step, "f64") + 1,))[0]

    flag = f"--state_dir={tmp_path}/state"
    server = start(three_tenants, flag)
    ann, bobs = server.connect("ann"), counter(server.connect("bob"))
    program = eddy.trace(lambda w, x: w * x, {"x": eddy.Spec("f64", [])}, parameters={"w": 0.0})
    # A second for each would be more than `stop` waits.
    for i in range(70):
        ann.create_job(str(i), program, optimizer=eddy.optim.SGD(1.0, schedule=endless)).contribute({"x": 1.0})
    bobs.wait(bobs.contribute({"x": 4.0}))
    server.stop()
    assert start(three_tenants, flag).connect("bob").job("job").parameters()["w"] == 4


def test_the_run_of_a_client_that_answers_no_ping_is_ended(start, three_tenants):
    server = start(three_tenants, "--keepalive=1s")
    script = f"""import eddy; from tests.tenancy.programs import ENDLESS
stream = eddy.connect({server.address!r}, token={token_of("ann")!r}).load(ENDLESS).stream({{"n": 1}})
print(next(stream)[0], flush=True); next(stream)"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE, text=True) as frozen:
        try:
            assert frozen.stdout.readline() == "started\n"
            frozen.send_signal(signal.SIGSTOP)
            eventually(lambda: server.of_tenant("eddy_calls_in_progress", "ann") == 0)
        finally:
            frozen.kill()


def test_the_environment_sets_flags_and_the_command_line_overrides_it(start, monkeypatch):
    info = start(None, environment=os.environ | {"EDDY_THREADS": "5", "EDDY_LEASE": "90s"}).connect().info()
    assert (info.threads, info.lease_seconds) == (2, 90)
    monkeypatch.setenv("EDDY_MAX_JOBS", "many")
    assert run_eddyd().stderr == "eddyd: $EDDY_MAX_JOBS is 'many', which is no value for --max_jobs\n"


def test_every_flag_is_in_the_manual():
    usage = subprocess.run(["eddyd", "--help"], capture_output=True, text=True).stdout
    flags = [line.split()[0] for line in usage.splitlines() if line.startswith("    --")]
    manual = (ROOT / "docs/operation.md").read_text()
    assert len(flags) > 20
    assert [flag for flag in flags if f"`{flag}`" not in manual] == []
