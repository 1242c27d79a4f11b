"""Archives whose bytes depend only on the files in them, and output that appears whole or not at all."""

import contextlib
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# 2020-02-02, as in the wheels.
MODIFIED = 1580601600


def _plain(mode: int) -> int:
    """Readable by all, whatever the umask was."""
    return 0o755 if mode & 0o100 else 0o644


def write_tar(stream: Any, folder: Path, under: str = "", owner: int = 0) -> None:
    """Writes `folder` as the folder `under`, or else only what is in it."""

    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        mode = _plain(member.mode)
        return member.replace(mode=mode, mtime=MODIFIED, uid=owner, gid=owner, uname="", gname="", deep=False)

    with tarfile.open(fileobj=stream, mode="w") as tar:
        for path, name in [(folder, under)] if under else [(each, each.name) for each in sorted(folder.iterdir())]:
            tar.add(path, name, filter=anonymous)


@contextlib.contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A folder from which files can be renamed into `folder`. A failure ends the program with a message."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
            yield Path(scratch).absolute()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Cannot write to {folder}: {error}")


def publish(file: Path, folder: Path) -> None:
    target = file.replace(folder / file.name)
    print(f"Wrote {target} ({target.stat().st_size / 1e6:.1f} MB)")


def publish_unpacked(tree: Path, folder: Path) -> None:
    for path in [tree, *tree.rglob("*")]:
        path.chmod(_plain(path.stat().st_mode))
    print(f"Wrote {tree.rename(folder / tree.name)}/")
