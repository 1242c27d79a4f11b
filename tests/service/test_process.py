"""eddyd as a process, and as standard gRPC tools see it."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from tests.harness.waiting import eventually
from tests.service.commands import run_eddyd

import eddy


def test_sigterm_cancels_a_running_loop_and_exits_cleanly(start_server, endless):
    server = start_server("--shutdown_grace=100ms")
    stream = server.client.load(endless).stream({"n": 10})
    next(stream)
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(timeout=60) == 0
    with pytest.raises(eddy.Error):
        next(stream)


def test_a_private_server_ends_with_a_parent_that_is_killed(server):
    script = "import eddy, time; client = eddy.connect(); print(client.address, flush=True); time.sleep(600)"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as parent:
        path = Path(parent.stdout.readline().strip().removeprefix("unix:"))
        was_listening = path.is_socket()
        parent.kill()
    assert was_listening
    eventually(lambda: not path.parent.exists())


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--device=cuda", "no CUDA device"),
        ("--device=tpu", "must be auto, cpu"),
        ("--threads=-1", "--threads must be"),
        ("--listen=nonsense", "HOST:PORT"),
        ("--listen=0.0.0.0:0", "--allow_insecure_remote"),
        ("--state_dir=/dev/null/state", "cannot use --state_dir"),
        ("stray", "unexpected argument"),
    ],
)
def test_a_bad_flag_is_named(flag, cause):
    ended = run_eddyd(flag)
    assert (ended.returncode, ended.stdout) == (1, "")
    assert cause in ended.stderr


def test_two_servers_cannot_share_a_port(server):
    ended = run_eddyd(f"--listen={server.address}")
    assert ended.returncode == 1
    assert "the port is in use" in ended.stderr


def test_the_contracts_flags_are_taken(start_server, tmp_path):
    info = start_server(f"--state_dir={tmp_path}/state", "--threads=3", "--device=cpu").info()
    assert (info.threads, info.device, info.version) == (3, "cpu", eddy.__version__)
    assert (tmp_path / "state").is_dir()


def test_the_health_service_answers(server):
    check = server.channel.unary_unary("/grpc.health.v1.Health/Check")
    name = b"eddy.v1.EddyService"
    serving = b"\x08\x01"
    assert check(b"") == check(bytes([0x0A, len(name)]) + name) == serving


def test_a_probe_tells_whether_the_server_is_serving(start_server):
    server = start_server("--drain_delay=1h")

    def probe():
        ended = run_eddyd("--probe", f"--listen={server.address}")
        return ended.returncode, ended.stderr.removeprefix(f"eddyd: the server at {server.address} ").split(":")[0]

    assert probe() == (0, "")
    server.process.send_signal(signal.SIGTERM)
    eventually(lambda: probe() == (1, "is not serving\n"))
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(timeout=60) == 0
    assert probe() == (1, "does not answer")
