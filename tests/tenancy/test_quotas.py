"""Each quota refuses by its name, takes nothing from another tenant, and lets the tenant go on."""

import grpc
import numpy as np
import pytest
from tests.harness.waiting import eventually
from tests.tenancy.programs import CHATTER, ENDLESS, SQUARE, counter
from tests.tenancy.shared_server import roster, tenant_entry

import eddy
from eddy._errors import from_rpc
from eddy.v1 import service_pb2, training_pb2

MB = 1 << 20


@pytest.fixture
def limited(start):
    """Starts a server on which ann has these quotas, and bob none of his own."""
    return lambda quotas, *flags: start(roster(tenant_entry("ann", quotas), tenant_entry("bob")), *flags)


def refusal(cause):
    return pytest.raises(eddy.ResourceExhaustedError, match=cause)


def test_a_quota_is_the_tenants_or_the_default_or_half_the_servers_and_never_more_than_that(start):
    flags = ["--memory_limit=1000000", "--max_jobs=10", "--max_calls=100", "--max_handles=50", "--max_run_time=1m"]
    defaults = "default_quotas { jobs: 2 run_time { seconds: 3 nanos: 5 } }\n"
    own = "memory_bytes: 2000000 jobs: 0 disk_bytes: 7 run_time { seconds: 2 }"
    server = start(roster(defaults, tenant_entry("ann", own), tenant_entry("bob")), *flags)
    assert server.connect("ann").info().quotas == eddy.Quotas(1000000, 7, 25, 0, 50, 2)
    assert server.connect("bob").info().quotas == eddy.Quotas(500000, None, 25, 2, 50, 3.000000005)
    server.replace_tenants(roster(tenant_entry("bob")))
    assert server.connect("bob").info().quotas == eddy.Quotas(1000000, None, 50, 10, 100, 60)


def test_memory(limited):
    server = limited(f"memory_bytes: {3 * MB}")
    ann, two_mb = server.connect("ann"), np.zeros(2 * MB, np.uint8)
    held = ann.put(two_mb)
    with refusal(f"tenant's memory quota of {3 * MB} bytes"):
        ann.put(two_mb)
    assert server.connect("bob").put(np.zeros(8 * MB, np.uint8)).shape == (8 * MB,)
    held.release()
    assert ann.put(two_mb).shape == (2 * MB,)


def test_a_tenant_whose_quota_falls_below_what_it_holds_can_still_read_and_free_that(limited):
    server = limited("")
    ann = server.connect("ann")
    held = ann.put(np.arange(MB))
    server.replace_tenants(roster(tenant_entry("ann", "memory_bytes: 1000")))
    np.testing.assert_array_equal(np.asarray(held), np.arange(MB))
    held.release()
    assert ann.info().memory_used == 0


@pytest.mark.meters_memory
def test_a_message_that_swells_as_it_is_parsed_is_charged(limited):
    server = limited(f"memory_bytes: {8 * MB}")
    backward = server.channel.unary_unary("/eddy.v1.EddyService/Backward")
    empty_cotangent = service_pb2.BackwardRequest(cotangents=[{}]).SerializeToString()
    with pytest.raises(grpc.RpcError) as caught:
        backward(empty_cotangent * 2 * MB, metadata=server.header("ann"))
    assert from_rpc(caught.value).reason == "MEMORY_LIMIT"
    assert "a message needs" in caught.value.details()
    assert server.connect("ann").info().memory_used == 0


def test_what_a_round_holds_beside_its_gradients_is_charged(limited):
    server = limited(f"memory_bytes: {4 * MB}")
    counter(server.connect("ann"), contributions_per_step=1000)
    gradients = {
        "values": {"w": {"tensor": {"dtype": "DTYPE_F64", "shape": [1], "floats": [1]}}},
        "metrics": {f"{i:0256}": 0 for i in range(64)},
    }
    request = training_pb2.ContributeRequest(job="job", gradients=gradients)
    with pytest.raises(grpc.RpcError) as caught:
        for _ in range(4 * MB // (64 * 256)):
            server.stub.Contribute(request, metadata=server.header("ann"))
    assert from_rpc(caught.value).reason == "MEMORY_LIMIT"


def test_a_profile_is_charged(limited):
    loaded = limited(f"memory_bytes: {MB}").connect("ann").load(SQUARE)
    with refusal("the profile: .* memory quota"):
        loaded.run({"x": 3.0}, profile=True)
    assert loaded.run({"x": 3.0}) == (9,)


@pytest.mark.parametrize(
    ("length", "cause"), [(4000, "key_input"), (MB, "settings differ"), (4 * MB, "at most 3145728")]
)
def test_a_spec_that_differs_from_the_jobs_gets_a_short_answer(limited, length, cause):
    server = limited("")
    counter(server.connect("ann"))
    request = training_pb2.CreateJobRequest(name="job", exist_ok=True, spec={"key_input": "\x01" * length})
    with pytest.raises(grpc.RpcError) as caught:
        server.stub.CreateJob(request, metadata=server.header("ann"))
    assert cause in caught.value.details() and len(caught.value.details()) < 1200


def test_the_checksum_of_a_data_set_counts_as_run_time(limited):
    ann = limited("run_time { nanos: 10000000 }").connect("ann")
    column = ann.put(np.zeros(32 * MB, np.uint8))
    with refusal("quota of run time"):
        ann.create_dataset("data", {str(i): column for i in range(1000)})


def test_handles(limited):
    server = limited("handles: 2")
    ann = server.connect("ann")
    loaded = ann.load(SQUARE)
    split = loaded.split(["x"])
    with refusal("tenant's quota of 2 handles"):
        split.forward({"x": 3.0})
    assert loaded.run({"x": 3.0}) == (9,)
    split.release()
    assert ann.put(1.0).shape == ()


def test_jobs_count_also_after_a_restart(limited, tmp_path):
    flags = [f"--state_dir={tmp_path}/state", "--max_jobs=3"]
    server = limited("jobs: 2", *flags)
    for name in "ab":
        counter(server.connect("ann"), name, paused=True)
    server.stop()
    server = limited("jobs: 2", *flags)
    ann, bob = server.connect("ann"), server.connect("bob")
    with refusal("tenant's quota of 2 jobs"):
        counter(ann, "c")
    counter(bob, "a")
    with refusal(r"server's limit of 3 jobs \(--max_jobs\)"):
        counter(bob, "b")
    ann.job("a").delete()
    assert counter(ann, "c").name == "c"


def test_calls(limited):
    server = limited("calls: 2")
    ann = server.connect("ann")
    loaded = ann.load(ENDLESS)
    streams = [loaded.stream({"n": 1}) for _ in range(2)]
    assert [next(stream)[0] for stream in streams] == ["started"] * 2
    with refusal("tenant's quota of 2 calls at a time"):
        ann.info()
    assert server.connect("bob").load(SQUARE).run({"x": 3.0}) == (9,)
    streams[0].close()
    eventually(lambda: server.of_tenant("eddy_calls_in_progress", "ann") == 1)
    assert [ann.info().tenant for _ in range(300)] == ["ann"] * 300


def test_run_time_stops_a_call_and_fails_a_job(limited):
    ann = limited("run_time { nanos: 300000000 }").connect("ann")
    with refusal("computed for longer than 300ms, which is the tenant's quota of run time") as caught:
        ann.load(ENDLESS).run({"n": 1})
    assert caught.value.reason == "TIME_LIMIT"

    def loss(w, x):
        return w * eddy.while_loop(lambda s: s > 0, lambda s: (eddy.sqrt(s),), (eddy.sum(x),))[0]

    program = eddy.trace(loss, {"x": eddy.Spec("f64", [None])}, parameters={"w": 1.0})
    data = ann.create_dataset("data", {"x": np.ones(2)})
    with refusal("quota of run time"):
        ann.create_job("job", program, optimizer=eddy.optim.SGD(1.0), dataset=data, batch_size=1).wait()
    assert ann.load(SQUARE).run({"x": 3.0}) == (9,)


def test_load_time(limited):
    chain = "".join(f"%v{i + 1} = sin(%v{i})\n" for i in range(200_000))
    with refusal(r"longer than 1ms, which is the server's limit on preparing a program \(--max_load_time\)"):
        limited("", "--max_load_time=1ms").connect("ann").load(f"eddy 1 (%v0: f64[]) {{ {chain} yield %v200000 }}")


def test_disk_counts_a_file_once_also_after_a_restart_and_a_refusal_writes_nothing(limited, tmp_path):
    quota, flag = f"disk_bytes: {3 * MB}", f"--state_dir={tmp_path}/state"
    server, two_mb = limited(quota, flag), {"x": np.ones(MB // 4)}
    ann = server.connect("ann")
    program = eddy.trace(lambda w, x: w * eddy.sum(x), {"x": eddy.Spec("f64", [None])}, parameters={"w": 1.0})
    data = ann.create_dataset("data", two_mb)
    ann.create_job("job", program, optimizer=eddy.optim.SGD(1.0), dataset=data, batch_size=1, steps=200).wait()
    ann.job("job").checkpoint()
    ann.job("job").checkpoint()
    used = server.of_tenant("eddy_disk_used_bytes", "ann")
    assert 2 * MB < used < 2.1 * MB
    server.kill()

    server = limited(quota, flag)
    ann, files = server.connect("ann"), set((tmp_path / "state/tensors").iterdir())
    assert server.of_tenant("eddy_disk_used_bytes", "ann") == used
    for write in [
        lambda: ann.create_dataset("more", two_mb),
        lambda: counter(ann, "large", size=MB // 4),
        lambda: ann.load("eddy 1 (%x: f64[n]) { yield %x }", two_mb).save("large"),
    ]:
        with refusal(f"tenant's quota of {3 * MB} bytes on disk"):
            write()
    assert set((tmp_path / "state/tensors").iterdir()) == files
    server.connect("bob").create_dataset("data", two_mb)
    ann.job("job").delete()
    ann.dataset("data").delete()
    assert server.of_tenant("eddy_disk_used_bytes", "ann") == 0


def test_a_job_that_has_no_room_for_a_checkpoint_says_so_and_trains_on(start, tmp_path):
    job = counter(start(None, f"--state_dir={tmp_path}/state", f"--disk_limit={3 * MB}").connect(), size=MB // 4)
    job.contribute({"x": 1.0})
    with refusal(r"step 0 stays in use: .* \(--disk_limit\)"):
        job.checkpoint()
    assert job.status().checkpoint_error.reason == "QUOTA_EXCEEDED"
    assert job.wait(job.contribute({"x": 1.0})).step == 2


def test_events_need_room_on_disk_even_if_there_has_been_no_step(limited, tmp_path):
    server = limited("disk_bytes: 20000", f"--state_dir={tmp_path}/state")
    job = counter(server.connect("ann"))
    request = training_pb2.ContributeRequest(job="job", gradients={"loss": 0}, request_id="r" * 100)
    for _ in range(200):
        with pytest.raises(grpc.RpcError, match="needs a gradient"):
            server.stub.Contribute(request, metadata=server.header("ann"))
    with refusal("quota of 20000 bytes on disk"):
        job.checkpoint()
    assert server.of_tenant("eddy_disk_used_bytes", "ann") < 20000


def test_readers_that_do_not_read_hold_no_core_and_little_memory(limited):
    server = limited("", "--threads=1")
    loaded = server.connect("ann").load(CHATTER)
    request = service_pb2.RunRequest(
        program=loaded.handle, inputs={"n": {"tensor": {"dtype": "DTYPE_I64", "ints": [MB // 16]}}}
    )
    stalled = [server.stub.StreamRun(request, metadata=server.header("ann")) for _ in range(4)]
    readings = [None]

    def have_stopped():
        readings.append(server.of_tenant("eddy_compute_seconds_total", "ann"))
        return readings[-20:] == [readings[-1]] * 20 and server.of_tenant("eddy_calls_in_progress", "ann") == 4

    eventually(have_stopped)
    assert server.of_tenant("eddy_runs_waiting", "ann") == 0
    assert server.of_tenant("eddy_memory_used_bytes", "ann") < 4 * MB
    assert server.connect("bob").load(SQUARE).run({"x": 3.0}) == (9,)
    assert all(next(stream).emit.name == "filler" for stream in stalled)


def test_short_calls_are_answered_beside_endless_loops_of_any_tenant(limited):
    server = limited("", "--threads=1")
    ann = server.connect("ann")
    streams = [ann.load(ENDLESS).stream({"n": 1}) for _ in range(16)]
    assert all(next(stream)[0] == "started" for stream in streams)
    for client in (server.connect("bob"), ann):
        loaded = client.load(SQUARE)
        assert [loaded.run({"x": float(i)})[0] for i in range(20)] == [i * i for i in range(20)]
    assert server.of_tenant("eddy_runs_waiting", "ann") == 15
