"""Installs a list of pins with py-rattler, for machines without micromamba, mamba or conda.

Usage: install_with_rattler.py PINS PREFIX
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler
from pin import read_specs


async def install(pins: Path, prefix: Path) -> None:
    specs = ["{} =={} {}".format(*pin.split("=")) for pin in read_specs(pins)]
    found = await rattler.Gateway().query(["conda-forge"], ["linux-64", "noarch"], specs, recursive=False)
    records = {record.name.normalized: record for subdir in found for record in subdir}
    if missing := [spec for spec in specs if spec.split()[0] not in records]:
        sys.exit(f"conda-forge does not have {', '.join(missing)}")
    await rattler.install(list(records.values()), target_prefix=prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2])))
    # Its threads may outlive the call, and then crash a Python that is shutting down.
    os._exit(0)
