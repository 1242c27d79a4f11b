"""Copies eddyd and its libraries, so that they run from any folder."""

import os
import re
import subprocess
from pathlib import Path

from .inputs import Inputs
from .licences import copy_frontend_licence, copy_licences

# Where the images keep the server.
HOME = "/opt/eddy"
_GLIBC = re.compile(r"lib(c|m|dl|rt|pthread)\.so\.\d+")
# eddyd holds parts of this package, so no library of its own leads to it.
_LINKED_STATICALLY = "llvmdev"


def strip(source: Path, target: Path, toolchain: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([toolchain / "bin/strip", "--strip-unneeded", "-o", target, source], check=True)
    target.chmod(0o755)


def _libraries_of(program: Path, within: Path) -> list[Path]:
    """All that the loader gives `program` besides the C library. They must lie under `within`."""
    environment = {"PATH": os.environ["PATH"]}
    listing = subprocess.run(["ldd", program], check=True, stdout=subprocess.PIPE, text=True, env=environment).stdout
    libraries = []
    for name, place in re.findall(r"^\s*(lib\S+) => (.*?)(?: \(0x\w+\))?$", listing, re.MULTILINE):
        if not _GLIBC.fullmatch(name):
            if not Path(place).resolve().is_relative_to(within.resolve()):
                raise FileNotFoundError(f"{program} needs {name}, which is not in {within} but {place}")
            libraries.append(Path(place))
    return libraries


def _forget_prefix(binary: Path, prefix: Path) -> None:
    """Rewrites the paths into `prefix`, as conda did when it installed the file.

    OpenSSL, for one, loads its configuration and its modules from there. On another machine anyone may own that folder.
    """
    old = os.fsencode(prefix)
    image = binary.read_bytes()
    if old in image:
        strings = re.compile(re.escape(old) + rb"[^\0]*")
        binary.write_bytes(strings.sub(lambda s: s[0].replace(old, HOME.encode()).ljust(len(s[0]), b"\0"), image))


def copy_server(inputs: Inputs, folder: Path) -> None:
    """Fills bin/, lib/ and licences/."""
    libraries, eddyd = _libraries_of(inputs.eddyd, inputs.toolchain), folder / "bin/eddyd"
    for source, copy in [(inputs.eddyd, eddyd), *((each, folder / "lib" / each.name) for each in libraries)]:
        strip(source, copy, inputs.toolchain)
        _forget_prefix(copy, inputs.toolchain)
    # As an RPATH, it comes before whatever LD_LIBRARY_PATH offers.
    subprocess.run(["patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", eddyd], check=True)
    _libraries_of(eddyd, folder)
    subprocess.run([eddyd, "--version"], check=True, stdout=subprocess.DEVNULL, env={})
    copy_licences(libraries, inputs.toolchain, folder / "licences", also=[_LINKED_STATICALLY])
    copy_frontend_licence(inputs.cudnn_frontend, folder / "licences")
