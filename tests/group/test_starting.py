"""What members make of their flags, and groups that must not form."""

import contextlib
import os
import re
import socket
import struct
import subprocess
from pathlib import Path

import pytest

import eddy


def refusals(group):
    assert group.wait() != 0
    return [line for line in group.log().splitlines() if line.startswith("eddyd: ")]


def altered(launcher, change):
    path = launcher.folder() / "eddyd"
    path.write_bytes(change(launcher.eddyd.read_bytes()))
    path.chmod(0o755)
    return [path, *launcher.member()[1:]]


def two_free_ports():
    while True:
        with socket.create_server(("127.0.0.1", 0)) as first, contextlib.suppress(OSError):
            port = first.getsockname()[1]
            socket.create_server(("127.0.0.1", port + 1)).close()
            return port


def test_a_member_of_another_version_is_refused_by_name(launcher, launch):
    version = eddy.__version__.encode()
    other = altered(launcher, lambda program: program.replace(version + b"\0", b"9" + version[1:] + b"\0"))
    errors = refusals(launch(launcher.member(), launcher.member(), other))
    pattern = rf"same version of eddyd: member 0 .* has '{eddy.__version__}', but member 2 \(on .*\) has '9\."
    assert errors and all(re.search(pattern, line) for line in errors)


def test_a_member_of_another_build_is_refused_by_name(launcher, launch):
    note = struct.pack("<III4s", 4, 20, 3, b"GNU")

    def change(program):
        start = program.index(note) + len(note)
        return program[:start] + bytes(20) + program[start + 20 :]

    errors = refusals(launch(launcher.member(), altered(launcher, change)))
    assert errors and all(re.search(r"same build of eddyd: .*member 1 \(on .*\) has '0{40}'", line) for line in errors)


@pytest.mark.parametrize("rank", [0, 1])
def test_what_keeps_one_member_from_starting_is_told_to_all(launcher, launch, rank):
    members = [launcher.member(), launcher.member()]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        members[rank] += ["--state_dir=/dev/null/state", f"--listen=127.0.0.1:{taken.getsockname()[1] - rank}"]
        errors = refusals(launch(*members))
    cause = ["cannot use --state_dir", "cannot listen"][rank]
    assert len(errors) == 2 and all(cause in line for line in errors)
    assert any(f"the group has stopped: member {rank} (on" in line for line in errors)


def test_members_on_one_machine_take_consecutive_ports_and_share_its_cores_and_memory(launcher, launch, client):
    port = two_free_ports()
    group = launch(*[[launcher.eddyd, f"--listen=127.0.0.1:{port}"]] * 2).connect()
    assert group.addresses == [f"127.0.0.1:{port}", f"127.0.0.1:{port + 1}"]
    whole = client.info()
    for info in [each.info() for each in group.clients]:
        assert (info.threads, info.memory_limit) == (max(whole.threads // 2, 1), whole.memory_limit // 2)
    group.stop()


def test_a_member_finds_the_library_of_its_launcher(launcher, launch):
    member = ["env", f"LD_LIBRARY_PATH={launcher.toolchain}/lib", *launcher.member()]
    assert launch(member, member).connect().leader.info().group.rank == 0


def test_a_library_that_does_not_find_the_others_is_an_error(launcher, launch):
    errors = refusals(launch(["env", "OMPI_COMM_WORLD_SIZE=2", *launcher.member()]))
    assert "mpirun has started 2 processes, but its library finds 1; give --mpi_path" in errors[0]


def test_servers_under_mpirun_can_stay_apart(start):
    assert [client.info().group for client in start(2, "--group=none").clients] == [None, None]


def test_a_server_in_no_group_does_not_load_mpi():
    command = [
        "eddyd",
        "--listen=127.0.0.1:0",
        "--exit_on_stdin_close",
        f"--mpi_path={os.environ['EDDY_OPEN_MPI']}/lib",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout.readline().startswith("listening on ")
        libraries = Path(f"/proc/{server.pid}/maps").read_text()
    assert "libgrpc" in libraries and "libmpi" not in libraries


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--group=mpi", "--listen=127.0.0.1:0"], r"cannot join a group: cannot load Open MPI \(.*libmpi"),
        (["--group=mpi", "--listen=private"], "a private server cannot join a group"),
        (["--group=gloo"], "--group must be one of auto, mpi, none"),
        (["--group_timeout=1ms"], "--group_timeout must be from 1s"),
    ],
)
def test_a_group_that_cannot_be_is_an_error(tmp_path, flags, cause):
    (tmp_path / "libmpi.so.40").write_text("not a library")
    result = subprocess.run(["eddyd", f"--mpi_path={tmp_path}", *flags], capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and re.search(cause, result.stderr)
