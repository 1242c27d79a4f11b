"""What ./dev package and ./dev image write, once for the whole run."""

import os
import subprocess

import pytest
from tests.harness.checkout import ROOT
from tests.release.container import Image, output_of, tool

import eddy


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    output_of(ROOT / "dev", "package", f"--output={folder}")
    return folder


@pytest.fixture(scope="session")
def image_archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    output_of(ROOT / "dev", "image", f"--output={folder}")
    return folder / f"eddy-{eddy.__version__}.oci.tar"


@pytest.fixture(scope="session")
def namespaces():
    ended = subprocess.run([tool("bwrap"), "--unshare-all", "--ro-bind", "/", "/", "true"], capture_output=True)
    if ended.returncode != 0:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no user namespaces here: {ended.stderr.decode()}")


@pytest.fixture(scope="session")
def image(namespaces, image_archive, tmp_path_factory):
    return Image.unpack(
        f"oci-archive:{image_archive}:localhost/eddy:{eddy.__version__}", tmp_path_factory.mktemp("unpacked")
    )


@pytest.fixture
def volume(tmp_path):
    (tmp_path / "volume").mkdir()
    return tmp_path / "volume"
