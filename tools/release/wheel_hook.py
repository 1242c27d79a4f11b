"""Puts the server into the wheel. Hatchling runs this, for pip as for ./dev package.

$EDDY_WHEEL_SERVER is "none" for the client alone, or a folder from ./dev package --unpacked. Without it the server is
built, where that is possible.
"""

import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_LEAST_GLIBC = (2, 34)
_TAG = "py3-none-manylinux_{}_{}_x86_64".format(*_LEAST_GLIBC)


def _can_run_server() -> bool:
    library, version = platform.libc_ver()
    is_suitable = (sys.platform, platform.machine(), library) == ("linux", "x86_64", "glibc")
    return is_suitable and tuple(map(int, version.split(".")[:2])) >= _LEAST_GLIBC


def _build_server(root: Path, folder: Path) -> Path:
    # pip's isolation is for this Python, and would reach the toolchain's.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    dev, was_built = ["bash", str(root / "dev")], (root / "bazel-out").is_symlink()
    status = subprocess.run([*dev, "package", "--unpacked", f"--output={folder}"], env=environment).returncode
    # pip is about to delete its clone, which would orphan Bazel's process and its outputs. The cache keeps the work.
    if not was_built and (root / "bazel-out").is_symlink():
        subprocess.run([*dev, "bazel", "clean", "--expunge"], env=environment)
    if status != 0:
        sys.exit("eddyd did not build; the messages above say why. EDDY_WHEEL_SERVER=none installs the client alone.")
    return folder / "server"


class ServerHook(BuildHookInterface[Any]):
    _scratch: tempfile.TemporaryDirectory[str] | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        chosen = os.environ.get("EDDY_WHEEL_SERVER", "")
        if version == "editable" or chosen == "none":
            return
        if not chosen and not _can_run_server():
            self.app.display_warning("eddyd needs x86-64 Linux with glibc 2.34, so this wheel has the client alone.")
            return
        if chosen and not Path(chosen, "bin/eddyd").is_file():
            sys.exit(f"$EDDY_WHEEL_SERVER is {chosen!r}, which is neither 'none' nor a folder that has bin/eddyd.")
        self._scratch = tempfile.TemporaryDirectory()
        server = Path(chosen).absolute() if chosen else _build_server(Path(self.root), Path(self._scratch.name))
        build_data["force_include"][str(server)] = "eddy/_server"
        build_data.update(tag=_TAG, pure_python=False)
        # In the client's wheel, this command would hide a real eddyd.
        self.metadata.core.scripts["eddyd"] = "eddy._command:serve"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._scratch is not None:
            self._scratch.cleanup()
