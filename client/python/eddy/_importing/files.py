"""Reads a model's files, and tells those apart that only stand in for one."""

from __future__ import annotations

import os
from pathlib import Path

from eddy._importing.errors import bad_model

_LFS_POINTER = b"version https://git-lfs"
# The PROTO opcode, with each version that has it.
_PICKLES = tuple(bytes([0x80, version]) for version in range(2, 6))
START_BYTES = len(_LFS_POINTER)


def check_start(path: object, start: bytes) -> None:
    """Refuses a file by its first `START_BYTES` bytes. Not for raw tensor data, which may start as a pickle does."""
    if not start:
        raise bad_model(path, "it is empty")
    check_not_pointer(path, start)
    if start.startswith(_PICKLES):
        raise bad_model(path, "it is a pickle, which Eddy never loads, since that could run any code")


def check_not_pointer(path: object, start: bytes) -> None:
    if start.startswith(_LFS_POINTER):
        raise bad_model(path, "it is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`")


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise bad_model(path, error.strerror or str(error)) from None
    check_start(path, data[:START_BYTES])
    return data
