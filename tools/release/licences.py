"""Collects the licences of the libraries that are shipped, and lists them in a README."""

import json
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

# SPDX's name for the terms of SQLite, which is in the public domain. Its package has no text to pass on.
_PUBLIC_DOMAIN = "blessing"


def _copy_texts(package: str, prefix: Path, folder: Path) -> None:
    """From where tools/env/keep_licences.py put them."""
    kept = prefix / "licences" / package
    if not kept.is_dir():
        raise FileNotFoundError(f"the licence of {package} is not in {kept.parent}, so its files cannot be shipped")
    shutil.copytree(kept, folder / package)


def copy_licences(files: Iterable[Path], prefix: Path, folder: Path, also: Collection[str] = ()) -> None:
    """For the packages that installed `files` under `prefix`, and those that `also` names."""
    unclaimed = {str(file.resolve().relative_to(prefix.resolve())) for file in files}
    lines = ["These packages of conda-forge are included. Their recipes there name their sources.", ""]
    for record in sorted(prefix.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if package["name"] in also or not unclaimed.isdisjoint(package["files"]):
            unclaimed.difference_update(package["files"])
            if package["license"] != _PUBLIC_DOMAIN:
                _copy_texts(package["name"], prefix, folder)
            lines.append(f"{package['name']} {package['version']} ({package['build']}): {package['license']}")
    if unclaimed:
        raise FileNotFoundError(f"no package, and so no licence, is known for {', '.join(sorted(unclaimed))}")
    (folder / "README").write_text("\n".join([*lines, ""]))


def copy_frontend_licence(unpacked: Path, folder: Path) -> None:
    """Adds to what `copy_licences` wrote."""
    record = next(unpacked.glob("*.dist-info"), None)
    if record is None:
        raise FileNotFoundError(f"the licence of cudnn-frontend is not in {unpacked}; delete that to install it again")
    shutil.copytree(record / "licenses", folder / "cudnn-frontend")
    with (folder / "README").open("a") as readme:
        readme.write(f"\nSo is NVIDIA's cudnn-frontend {record.stem.rpartition('-')[2]}, from PyPI: MIT\n")
