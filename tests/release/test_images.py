"""The images: what is in them, and the server as their first process."""

import hashlib
import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from tests.harness.checkout import ROOT
from tests.harness.waiting import eventually
from tests.release.container import Container, Image, output_of, tool

import eddy

STATE = "/var/lib/eddy"
OPEN = ["--allow_insecure_remote"]


def test_the_image_is_small_and_its_user_owns_only_the_volume(image):
    assert sum(member.size for member in image.members.values()) < 300e6
    assert (image.settings["User"], list(image.settings["Volumes"])) == ("65532:65532", [STATE])
    assert {name: member.uid for name, member in image.members.items() if member.uid} == {STATE[1:]: 65532}
    assert {member.mode for member in image.members.values()} == {0o644, 0o755}


def test_the_archive_also_reads_as_one_of_dockers(image_archive):
    report = json.loads(
        output_of(tool("skopeo"), "inspect", f"docker-archive:{image_archive}:localhost/eddy:{eddy.__version__}")
    )
    assert report["Labels"]["org.opencontainers.image.version"] == eddy.__version__


def test_the_demo_trains_against_the_server_inside(image, volume):
    with Container(image, {}, {STATE: (volume, True)}, OPEN) as container:
        address = container.addresses["listening"]
        printed = output_of(sys.executable, ROOT / "examples/char_lm.py", f"--address={address}", "--steps=150")
    assert f"at {address}" in printed
    model, bigram = map(float, re.search(r"(\S+) for the GRU, (\S+) for a bigram", printed).groups())
    assert model < bigram


def test_it_opens_its_port_only_when_told_whom_to_let_in(image, volume):
    mounts = {STATE: (volume, True)}
    refused = image.run(image.settings["Entrypoint"], mounts=mounts)
    assert (refused.returncode, "give --tenants and --tls_cert" in refused.stderr) == (1, True)
    with Container(image, {}, mounts, OPEN, is_reachable=False) as container:
        assert container.addresses == {"listening": "0.0.0.0:50151", "health": "127.0.0.1:50152"}
    assert list(image.settings["ExposedPorts"]) == ["50151/tcp"]


def test_without_a_volume_it_says_what_it_cannot_write(image):
    refused = image.run([*image.settings["Entrypoint"], *OPEN])
    assert refused.returncode == 1
    assert re.search(r"--state_dir .*/var/lib/eddy/state.*Read-only", refused.stderr)


def test_its_stop_signal_fails_the_health_check_and_checkpoints_to_the_volume(image, volume):
    program = eddy.trace(lambda w: 3 * w, parameters={"w": np.float64(0)})
    with Container(image, {"EDDY_DRAIN_DELAY": "1h"}, {STATE: (volume, True)}, OPEN) as container:
        with eddy.connect(container.addresses["listening"]) as client:
            client.create_job("slope", program, optimizer=eddy.optim.SGD(2.0)).contribute({})
            client.job("slope").wait(step=1)
        assert container.is_healthy()
        container.ask_to_stop()
        eventually(lambda: not container.is_healthy())
    with (
        Container(image, {}, {STATE: (volume, True)}, OPEN) as container,
        eddy.connect(container.addresses["listening"]) as client,
    ):
        assert client.job("slope").parameters() == {"w": -6}


def build_dockerfile(target, layers, folder):
    """All but the stage that builds the server, for which `layers` stands in."""
    buildah = [tool("buildah"), f"--root={folder}/store", f"--runroot={folder}/run", "--storage-driver=vfs"]
    (folder / "policy.json").write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
    build = ["build", "--format=docker", "--isolation=chroot", "--pull=never", "--identity-label=false"]
    build += [f"--signature-policy={folder}/policy.json", f"--build-context={target}-layers={layers}"]
    build += [f"--target={target}", f"--tag=dir:{folder}/built", f"--file={ROOT}/deploy/Dockerfile"]
    helpers = Path(os.environ["EDDY_DEPLOY_TOOLS"]).parent / "lib/podman"
    (folder / "conf").write_text(f'[engine]\nhelper_binaries_dir = ["{helpers}"]\n')
    output_of(*buildah, *build, ROOT / "deploy", env={**os.environ, "CONTAINERS_CONF": str(folder / "conf")})
    return Image.unpack(f"dir:{folder}/built", folder)


def described(image):
    settings = {name: value for name, value in image.settings.items() if value and name != "Hostname"}
    files = {
        name: (member.uid, member.mode, member.isfile() and hashlib.sha256((image.root / name).read_bytes()).digest())
        for name, member in image.members.items()
    }
    return settings | {"Env": image.environment}, files


@pytest.mark.skipif(os.geteuid() != 0, reason="buildah gives files to another user only as root")
def test_the_dockerfile_makes_the_same_image(image, tmp_path):
    output_of(ROOT / "dev", "image", "--unpacked", f"--output={tmp_path}/stage/layers")
    for theirs, ours in zip(
        described(build_dockerfile("cpu", tmp_path / "stage", tmp_path)), described(image), strict=True
    ):
        assert theirs == ours


@pytest.fixture(scope="module")
def cuda_image(namespaces, tmp_path_factory):
    """Its layers as folders, since to compress them takes minutes, with the settings of the Dockerfile."""
    folder = tmp_path_factory.mktemp("cuda")
    output_of(ROOT / "dev", "image", "--cuda", "--unpacked", f"--output={folder}")
    for layer in ["system", "cuda", "server"]:
        shutil.copytree(folder / layer, folder / "root", dirs_exist_ok=True, copy_function=os.link)
    (folder / f"root{STATE}").mkdir()
    script = "import json; from tools.release.image import settings; print(json.dumps(settings(has_cuda=True)))"
    yield Image(folder / "root", json.loads(output_of(sys.executable, "-c", script, cwd=ROOT)), {})
    shutil.rmtree(folder)


@pytest.mark.skipif(os.geteuid() != 0, reason="buildah gives files to another user only as root")
def test_the_dockerfile_has_the_same_settings_for_cuda(cuda_image, tmp_path):
    for layer in ["system", "cuda", "server", "volume"]:
        (tmp_path / "stage/layers" / layer).mkdir(parents=True)
    assert described(build_dockerfile("cuda", tmp_path / "stage", tmp_path))[0] == described(cuda_image)[0]


def test_the_cuda_image_lacks_only_the_driver(cuda_image, volume):
    refused = cuda_image.run([*cuda_image.settings["Entrypoint"], *OPEN], mounts={STATE: (volume, True)})
    assert (refused.returncode, re.findall(r"cannot load (.*?) \(", refused.stderr)) == (1, ["the NVIDIA driver"])
    for library in (cuda_image.root / "opt/cuda/lib").iterdir():
        listing = cuda_image.run(["/lib64/ld-linux-x86-64.so.2", "--list", f"/opt/cuda/lib/{library.name}"])
        assert listing.returncode == 0, listing.stderr


@pytest.mark.parametrize("place", ["/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/local/nvidia/lib64"])
def test_the_cuda_image_finds_a_driver_where_runtimes_mount_it(cuda_image, volume, tmp_path, place):
    (tmp_path / "driver").mkdir()
    stub = Path(os.environ["EDDY_CUDA_LIBRARIES"]).parent / "targets/x86_64-linux/lib/stubs/libcuda.so"
    shutil.copy(stub, tmp_path / "driver/libcuda.so.1")
    mounts = {STATE: (volume, True), place: (tmp_path / "driver", False)}
    refused = cuda_image.run([*cuda_image.settings["Entrypoint"], *OPEN], mounts=mounts)
    assert "libcuda.so.1 is a stub" in refused.stderr
