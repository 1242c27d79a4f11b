"""Writes the archive that tests and times Eddy on a machine with a GPU. docs/gpu.md says how to use it."""

import argparse
import lzma
import shutil
import sys
from pathlib import Path

from tools.release.archives import publish, scratch_in, write_tar
from tools.release.inputs import ROOT, Inputs
from tools.release.server import copy_server

from .wheels import install_wheels

NAME = "eddy-gpu"
MOST_BYTES = 55_000_000
SUITES = ["ops", "control_flow", "jobs", "generated", "bench", "gpu", "harness"]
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


def main() -> None:
    parser = argparse.ArgumentParser("./dev gpu-bundle", description=__doc__)
    parser.add_argument("--output", type=Path, default=ROOT / f"dist/{NAME}.tar.xz", help="default: %(default)s")
    archive, inputs = parser.parse_args().output, Inputs.from_dev()
    if archive.is_dir():
        parser.error(f"{archive} is a folder")

    with scratch_in(archive.parent) as scratch:
        bundle, packed = scratch / "bundle", scratch / archive.name
        copy_server(inputs, bundle)
        install_wheels(inputs.toolchain, bundle)
        copy_sources(bundle)
        print("Compressing, which takes a minute or two.", file=sys.stderr)
        with lzma.open(packed, "wb", filters=FILTERS) as stream:
            write_tar(stream, bundle, under=NAME)
        if (size := packed.stat().st_size) >= MOST_BYTES:
            sys.exit(f"The archive would have {size / 1e6:.1f} MB, and must stay under {MOST_BYTES / 1e6:.0f}.")
        publish(packed, archive.parent)
    print(f"Unpack it, and run: python3 {NAME}/run.py")


if __name__ == "__main__":
    main()
