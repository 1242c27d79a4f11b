"""Copies eddyd and its libraries, so that they run from any folder."""

import os
import re
import struct
import subprocess
from pathlib import Path

_SHT_DYNAMIC, _DT_RPATH, _DT_RUNPATH = 6, 15, 29
_SECTION, _ENTRY = struct.Struct("<4xI16xQQI20x"), struct.Struct("<qQ")
_GLIBC = re.compile(r"lib(c|m|dl|rt|pthread)\.so\.\d+")


def strip(source: Path, target: Path, toolchain: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([toolchain / "bin/strip", "--strip-unneeded", "-o", target, source], check=True)
    target.chmod(0o755)


def libraries_of(program: Path, within: Path) -> list[Path]:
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


def set_search_path(program: Path, path: str) -> None:
    """Overwrites a longer search path. As an RPATH, it comes before whatever LD_LIBRARY_PATH offers."""
    image = bytearray(program.read_bytes())
    table, count = struct.unpack_from("<40xQ12xH", image)
    sections = list(_SECTION.iter_unpack(image[table : table + count * _SECTION.size]))
    _, start, size, strings = next(section for section in sections if section[0] == _SHT_DYNAMIC)
    for place in range(start, start + size, _ENTRY.size):
        tag, offset = _ENTRY.unpack_from(image, place)
        if tag in (_DT_RPATH, _DT_RUNPATH):
            first = sections[strings][1] + offset
            room = image.index(0, first) - first
            if room >= len(path):
                image[first : first + room] = path.encode().ljust(room, b"\0")
                _ENTRY.pack_into(image, place, _DT_RPATH, offset)
                program.write_bytes(image)
                return
    raise OSError(f"{program} has no room for the search path {path}")


def copy_server(eddyd: Path, toolchain: Path, bundle: Path) -> list[Path]:
    """Fills bin/ and lib/, and returns where the libraries came from."""
    libraries, copy = libraries_of(eddyd, toolchain), bundle / "bin/eddyd"
    for library in libraries:
        strip(library, bundle / "lib" / library.name, toolchain)
    strip(eddyd, copy, toolchain)
    set_search_path(copy, "$ORIGIN/../lib")
    libraries_of(copy, bundle)
    subprocess.run([copy, "--version"], check=True, stdout=subprocess.DEVNULL, env={})
    return libraries
