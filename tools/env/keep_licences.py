"""Copies the licences of an environment's packages into it, as PREFIX/licences/PACKAGE.

Installers leave them in their package cache, which may be cleaned at any time, and a release needs them later.

Usage: keep_licences.py PREFIX
"""

import json
import shutil
import sys
from pathlib import Path


def keep_licences(prefix: Path) -> None:
    kept = prefix / "licences"
    kept.mkdir()
    for record in prefix.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        folder = kept / package["name"]
        cached = Path(package.get("extracted_package_dir") or package["link"]["source"], "info/licenses")
        if cached.is_dir():
            shutil.copytree(cached, folder)
        elif installed := [name for name in package["files"] if name.startswith("share/licenses/")]:
            folder.mkdir()
            for name in installed:
                shutil.copy(prefix / name, folder)


if __name__ == "__main__":
    keep_licences(Path(sys.argv[1]))
