"""Installs a list of pins with py-rattler, for machines without micromamba, mamba or conda.

Usage: install_with_rattler.py PINS PREFIX
"""

import asyncio
import sys
from pathlib import Path

import rattler
from pin import read_specs


async def install(pins: Path, prefix: Path) -> None:
    specs = ["{} =={} {}".format(*pin.split("=")) for pin in read_specs(pins)]
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2])))
