"""The files of the images. They have no base image, and so no shell and no package manager."""

import shutil
from pathlib import Path

from .inputs import Inputs
from .licences import copy_licences
from .server import HOME, copy_server

USER = 65532
VOLUME = "/var/lib/eddy"
# The last three are for NVIDIA's libraries.
_GLIBC = ["ld-linux-x86-64.so.2", "libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"]
# By the names under which they are loaded. cuDNN loads its parts, and NVRTC its built-ins.
_NVIDIA = ["libnvrtc.so.13", "libnvrtc-builtins.so.13.?", "libcublasLt.so.13", "libcudnn*.so.9", "libnccl.so.2"]


def _copy_libraries(libraries: list[Path], prefix: Path, folder: Path, licences: Path) -> None:
    folder.mkdir(parents=True)
    for library in libraries:
        shutil.copy(library, folder)
    copy_licences(libraries, prefix, licences)


def _write_system(inputs: Inputs, root: Path) -> None:
    glibc = [inputs.toolchain / "x86_64-conda-linux-gnu/sysroot/lib64" / name for name in _GLIBC]
    _copy_libraries(glibc, inputs.toolchain, root / "lib64", root / "usr/share/licences/glibc")
    for folder in ["etc", "var/lib"]:
        (root / folder).mkdir(parents=True)
    (root / "etc/passwd").write_text(f"root:x:0:0::/:/nonexistent\neddy:x:{USER}:{USER}::{VOLUME}:/nonexistent\n")
    (root / "etc/group").write_text(f"root:x:0:\neddy:x:{USER}:\n")
    (root / "etc/nsswitch.conf").write_text("hosts: files dns\n")


def _write_cuda(inputs: Inputs, root: Path) -> None:
    libraries = []
    for pattern in _NVIDIA:
        if not (found := sorted(inputs.cuda.glob(f"lib/{pattern}"))):
            raise FileNotFoundError(f"{inputs.cuda} has no lib/{pattern}")
        libraries += found
    _copy_libraries(libraries, inputs.cuda, root / "opt/cuda/lib", root / "opt/cuda/licences")


def write_layers(inputs: Inputs, folder: Path, has_cuda: bool) -> list[Path]:
    """Returns a folder for each layer, the lowest first. What changes most often is at the top."""
    _write_system(inputs, folder / "system")
    if has_cuda:
        _write_cuda(inputs, folder / "cuda")
    copy_server(inputs, folder / f"server{HOME}")
    return [folder / name for name in ["system", *["cuda"] * has_cuda, "server"]]
