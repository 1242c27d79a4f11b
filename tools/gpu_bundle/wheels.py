"""Installs from PyPI what the client and the tests need besides NumPy, grpcio and PyTorch.

Their licences are in their .dist-info folders.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.release.server import strip

# Each of these serves all of PYTHONS. protobuf may not be older than the protoc that writes the client's stubs.
PORTABLE = [
    "googleapis-common-protos==1.75.0",
    "grpcio-status==1.78.0",
    "iniconfig==2.3.0",
    "packaging==26.0",
    "pluggy==1.6.0",
    "protobuf==6.33.5",
    "pygments==2.19.2",
    "pytest==9.1.1",
]
ML_DTYPES = "ml_dtypes==0.5.4"
PYTHONS = ["3.11", "3.12", "3.13", "3.14"]


def _install(requirements: list[str], python: str, folder: Path) -> None:
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--root-user-action=ignore", "--no-compile"]
    command += ["--disable-pip-version-check", "--no-deps", "--only-binary=:all:", f"--python-version={python}"]
    command += ["--platform=manylinux2014_x86_64", "--platform=manylinux_2_28_x86_64", f"--target={folder}"]
    subprocess.run([*command, *requirements], check=True)
    # These scripts name the Python of this machine.
    shutil.rmtree(folder / "bin", ignore_errors=True)


def install_wheels(toolchain: Path, bundle: Path) -> None:
    """Fills python/, and fallback/ with an ml_dtypes that has an extension for each Python."""
    _install(PORTABLE, PYTHONS[0], bundle / "python")
    for python in PYTHONS:
        with tempfile.TemporaryDirectory() as scratch:
            _install([ML_DTYPES], python, Path(scratch))
            shutil.copytree(scratch, bundle / "fallback", dirs_exist_ok=True)
            for extension in Path(scratch).rglob("*.so"):
                strip(extension, bundle / "fallback" / extension.relative_to(scratch), toolchain)
