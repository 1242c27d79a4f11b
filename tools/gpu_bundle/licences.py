"""Collects the licences of what eddyd is linked with. Those of Python packages are in their .dist-info folders."""

import json
import shutil
from pathlib import Path
from typing import Any

# eddyd holds parts of this package, so no library of its own leads to it.
_LINKED_STATICALLY = "llvmdev"
# SPDX's name for the terms of SQLite, which is in the public domain. Its package has no text to pass on.
_PUBLIC_DOMAIN = "blessing"


def _copy_texts(package: dict[str, Any], toolchain: Path, folder: Path) -> None:
    unpacked = Path(package.get("extracted_package_dir") or package["link"]["source"], "info/licenses")
    if unpacked.is_dir():
        shutil.copytree(unpacked, folder)
        return
    installed = [name for name in package["files"] if name.startswith("share/licenses/")]
    if not installed:
        raise FileNotFoundError(
            f"the licence of {package['name']} was in {unpacked}, which is gone; delete {toolchain} to install it again"
        )
    folder.mkdir(parents=True)
    for name in installed:
        shutil.copy(toolchain / name, folder)


def _copy_frontend(unpacked: Path, folder: Path) -> str:
    for record in unpacked.glob("*.dist-info"):
        shutil.copytree(record / "licenses", folder / "cudnn-frontend")
        return f"bin/eddyd also holds NVIDIA's cudnn-frontend {record.stem.rpartition('-')[2]}, from PyPI: MIT"
    raise FileNotFoundError(f"the licence of cudnn-frontend is not in {unpacked}; delete that to install it again")


def copy_licences(libraries: list[Path], toolchain: Path, cudnn_frontend: Path, folder: Path) -> None:
    files = {str(library.resolve().relative_to(toolchain.resolve())) for library in libraries}
    lines = ["bin/eddyd and lib/ hold these packages of conda-forge, whose recipes name their sources.", ""]
    for record in sorted(toolchain.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if package["name"] == _LINKED_STATICALLY or not files.isdisjoint(package["files"]):
            files.difference_update(package["files"])
            if package["license"] != _PUBLIC_DOMAIN:
                _copy_texts(package, toolchain, folder / package["name"])
            lines.append(f"{package['name']} {package['version']} ({package['build']}): {package['license']}")
    if files:
        raise FileNotFoundError(f"no package, and so no licence, is known for {', '.join(sorted(files))}")
    lines += ["", _copy_frontend(cudnn_frontend, folder)]
    lines += ["", "The licences of the packages in python/ and fallback/ are in their .dist-info folders.", ""]
    (folder / "README").write_text("\n".join(lines))
