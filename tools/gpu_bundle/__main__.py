"""Writes the archive that tests and times Eddy on a machine with a GPU. docs/gpu.md says how to use it."""

import argparse
import lzma
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from .licences import copy_licences
from .server import copy_server
from .wheels import install_wheels

ROOT = Path(__file__).resolve().parents[2]
NAME = "eddy-gpu"
MOST_BYTES = 55_000_000
SUITES = ["ops", "control_flow", "jobs", "generated", "bench", "gpu"]
# The first filter makes the addresses in x86 code alike.
FILTERS = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 6}]


def copy_sources(bundle: Path) -> None:
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "client/python/eddy", bundle / "python/eddy", ignore=caches)
    for suite in SUITES:
        shutil.copytree(ROOT / "tests" / suite, bundle / "tests" / suite, ignore=caches)
    for name in ["conftest.py", "pyproject.toml"]:
        shutil.copy(ROOT / name, bundle)
    # A stray package of that name on the machine would hide a mere folder.
    (bundle / "tests/__init__.py").touch()
    (bundle / "tests/gpu/run.py").rename(bundle / "run.py")


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    mode = 0o755 if member.mode & 0o100 else 0o644
    return member.replace(mode=mode, mtime=int(member.mtime), uid=0, gid=0, uname="", gname="", deep=False)


def compress(bundle: Path, archive: Path) -> None:
    with lzma.open(archive, "wb", filters=FILTERS) as packed, tarfile.open(fileobj=packed, mode="w") as tar:
        tar.add(bundle, NAME, filter=_anonymous)


def main() -> None:
    parser = argparse.ArgumentParser("./dev gpu-bundle", description=__doc__)
    parser.add_argument("--output", type=Path, default=ROOT / f"dist/{NAME}.tar.xz", help="default: %(default)s")
    archive = parser.parse_args().output
    eddyd, toolchain = shutil.which("eddyd"), os.environ.get("EDDY_TOOLCHAIN")
    frontend = os.environ.get("EDDY_CUDNN_FRONTEND")
    if not eddyd or not toolchain or not frontend:
        parser.error("run this as ./dev gpu-bundle, which builds eddyd")
    if archive.is_dir():
        parser.error(f"{archive} is a folder")

    try:
        archive.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
            bundle, packed = Path(scratch, NAME), Path(scratch, archive.name)
            libraries = copy_server(Path(eddyd), Path(toolchain), bundle)
            copy_licences(libraries, Path(toolchain), Path(frontend), bundle / "licences")
            install_wheels(Path(toolchain), bundle)
            copy_sources(bundle)
            print("Compressing, which takes a minute or two.", file=sys.stderr)
            compress(bundle, packed)
            if (size := packed.stat().st_size) >= MOST_BYTES:
                sys.exit(f"The archive would have {size / 1e6:.1f} MB, and must stay under {MOST_BYTES / 1e6:.0f}.")
            packed.replace(archive)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Cannot write {archive}: {error}")
    print(f"Wrote {archive} ({size / 1e6:.1f} MB). Unpack it, and run: python3 {NAME}/run.py")


if __name__ == "__main__":
    main()
