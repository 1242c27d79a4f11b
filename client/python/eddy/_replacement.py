"""Writes a file so that a failure, a crash or Ctrl-C leaves the old one whole."""

from __future__ import annotations

import contextlib
import errno
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def require_writable(path: Path) -> None:
    """Finds the usual obstacles before the work whose result they would lose."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise OSError(errno.ENOENT, "there is no such folder", str(path.parent))
    if target.is_dir():
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), str(path))


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    # A pipe or a device must stay what it is.
    destination = _naming(path) if _is_special(path) else draft_of(path)
    with destination as name, name.open("wb") as file:
        yield file


@contextlib.contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A file to write or replace, which then takes the place and the mode of the one at `path`."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".eddy-{secrets.token_hex(8)}.tmp"
    with _naming(path):
        if _is_special(path):
            raise OSError(errno.EISDIR if path.is_dir() else errno.EINVAL, "it is not a regular file")
        try:
            draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
            mode = (target if target.exists() else draft).stat().st_mode
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            draft.chmod(mode)
            draft.replace(target)
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()


def _is_special(path: Path) -> bool:
    return path.exists() and not path.is_file()


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[Path]:
    """Errors name this file, whichever was being written."""
    try:
        yield path
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
