"""The wheels, the git URL and the server's archive, as someone without the checkout or its toolchain has them."""

import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from tests.harness.checkout import ROOT
from tests.harness.manual import code_block
from tests.release.container import output_of

import eddy

WHOLE = f"eddy_ml-{eddy.__version__}-py3-none-manylinux_2_34_x86_64.whl"
CLIENT = f"eddy_ml-{eddy.__version__}-py3-none-any.whl"
SERVER = f"eddyd-{eddy.__version__}-linux-x86_64"
EXAMPLE = code_block("README.md", "python", "eddy.function")
PRINTED = EXAMPLE.rpartition("# ")[2]


class Venv:
    def __init__(self, folder, requirement):
        self.folder = folder / "a venv"
        outside = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        output_of(sys.executable, "-m", "venv", self.folder, env=outside)
        output_of(self.folder / "bin/python", "-m", "pip", "install", requirement, env=outside, timeout=3600)
        (self.folder / "example.py").write_text(EXAMPLE)

    def run(self, *command, **variables):
        environment = {"PATH": str(self.folder / "bin"), "EDDY_DEVICE": "cpu", **variables}
        return subprocess.run(command, env=environment, cwd=self.folder, capture_output=True, text=True, timeout=120)

    def output_of(self, *command, **variables):
        ended = self.run(*command, **variables)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout


@pytest.fixture(scope="module")
def installed(dist, tmp_path_factory):
    return Venv(tmp_path_factory.mktemp("wheel"), dist / WHOLE)


def test_the_products_have_their_names_and_sizes(dist):
    assert {path.name for path in dist.iterdir()} == {WHOLE, CLIENT, f"{SERVER}.tar.gz"}
    assert (dist / WHOLE).stat().st_size < 100e6
    assert (dist / CLIENT).stat().st_size < 1e6


def test_the_wheel_runs_the_readmes_example(installed):
    assert installed.output_of("python", "example.py") == PRINTED


def test_the_wheels_command_has_what_it_needs(installed):
    (installed.folder / "double.eddy").write_text("eddy 1 (%x: f64[]) { %y = add(%x, %x)  yield %y }")
    assert "f64" in installed.output_of("eddy", "check", "double.eddy")


@pytest.mark.parametrize("command", [["eddyd"], ["eddy", "serve"], ["python", "-m", "eddy", "serve"]])
def test_the_wheel_has_commands_that_start_the_server(installed, command):
    assert installed.output_of(*command, "--version") == f"eddyd {eddy.__version__}\n"


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a clone")
def test_the_git_url_runs_the_readmes_example(tmp_path):
    """pip builds the last commit, not the working tree."""
    assert Venv(tmp_path, f"git+{ROOT.as_uri()}").output_of("python", "example.py") == PRINTED


def test_the_client_alone_uses_a_server_elsewhere_and_says_why_it_starts_none(dist, client, tmp_path):
    venv = Venv(tmp_path, dist / CLIENT)
    assert venv.output_of("python", "example.py", EDDY_ADDRESS=client.address) == PRINTED
    assert "the client alone" in venv.run("python", "example.py").stderr


def test_the_archives_server_runs_from_any_folder_on_its_own_libraries(dist, tmp_path):
    with tarfile.open(dist / f"{SERVER}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    home = (tmp_path / SERVER).rename(tmp_path / "moved here")
    (tmp_path / "link").symlink_to(home / "bin/eddyd")
    command = [tmp_path / "link", "--listen=127.0.0.1:0", "--device=cpu", "--exit_on_stdin_close"]
    # The tests' own environment has libraries of the same names.
    environment, pipe = {"LD_LIBRARY_PATH": f"{sys.prefix}/lib"}, subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as server:
        (example := tmp_path / "example.py").write_text(EXAMPLE)
        address = server.stdout.readline().split()[-1]
        assert output_of(sys.executable, example, env={**os.environ, "EDDY_ADDRESS": address}) == PRINTED
        mapped = {line.split(maxsplit=5)[-1] for line in Path(f"/proc/{server.pid}/maps").read_text().splitlines()}
    foreign = {Path(name).name for name in mapped if ".so" in name and not name.startswith(str(home))}
    assert foreign <= {"ld-linux-x86-64.so.2", "libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"}


def test_the_wheel_names_no_folder_of_the_machine_that_built_it(dist):
    folders = [os.fsencode(folder) for folder in (Path(os.environ["EDDY_TOOLCHAIN"]).parent, f"{ROOT}/")]
    with zipfile.ZipFile(dist / WHOLE) as wheel:
        assert [name for name in wheel.namelist() if any(map(wheel.read(name).__contains__, folders))] == []


@pytest.mark.parametrize(
    ("package", "words"),
    [
        ("libgrpc", "Apache License"),
        ("libprotobuf", "Redistribution and use"),
        ("llvmdev", "LLVM Exceptions"),
        ("onednn", "Apache License"),
        ("openssl", "Apache License"),
        ("libstdcxx", "GCC RUNTIME LIBRARY EXCEPTION"),
        ("cudnn-frontend", "Permission is hereby granted"),
    ],
)
def test_the_wheel_carries_its_libraries_licences(installed, package, words):
    (licences,) = installed.folder.glob("lib/python3.??/site-packages/eddy/_server/licences")
    assert package in (licences / "README").read_text()
    assert any(words in path.read_text() for path in (licences / package).rglob("*") if path.is_file())
