"""Parameters in safetensors files."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from eddy._dtypes import BY_WIRE, Array, default_dtype, to_array
from eddy._errors import InvalidArgumentError, TraceError
from eddy._parameters import flatten, unflatten
from eddy._replacement import draft_of
from eddy._tracing.promotion import is_literal

# The format's names for dtypes are Eddy's in capitals.
_DTYPES = {dtype.name.upper() for dtype in BY_WIRE.values()}
_LFS_POINTER = b"version https://git-lfs"
# The header's length, which the header, a JSON object, follows.
_LENGTH_BYTES = 8


def save(path: str | os.PathLike[str], parameters: Mapping[str, Any]) -> None:
    """Writes arrays or remote tensors, flat or nested, under their dotted names.

    The file is replaced atomically: after a failure or a crash it is either the old one or the new one.
    """
    safetensors = _safetensors()
    arrays = {name: _stored(path, name, value) for name, value in flatten(parameters).items()}
    try:
        with draft_of(Path(path)) as draft:
            safetensors.numpy.save_file(arrays, draft)
    except safetensors.SafetensorError as error:
        raise OSError(f"cannot save {path}: {error}") from None


def load(path: str | os.PathLike[str], *, prefix: str = "", flat: bool = False) -> dict[str, Any]:
    """Reads NumPy arrays, nested as by `unflatten`.

    Args:
        path: A safetensors file.
        prefix: Reads only the tensors whose names start so, and strips it. A job's checkpoint keeps its weights under
            "parameter/".
        flat: Keeps the dotted names.

    Raises:
        OSError: The file cannot be opened.
        InvalidArgumentError: It is not a whole safetensors file, or its tensors cannot be used.
    """
    safetensors = _safetensors()
    with open(path, "rb") as file:
        start = file.read(len(_LFS_POINTER))
    try:
        with safetensors.safe_open(path, framework="numpy") as tensors:
            names = _chosen(path, tensors.keys(), prefix)
            for name in names:
                if (dtype := tensors.get_slice(name).get_dtype()) not in _DTYPES:
                    raise _unusable(path, f"{name!r} has the dtype {dtype}, which Eddy lacks")
            arrays = {name.removeprefix(prefix): tensors.get_tensor(name) for name in names}
    except safetensors.SafetensorError as error:
        raise _unusable(path, _diagnosis(start, error)) from None
    try:
        return arrays if flat else unflatten(arrays)
    except TraceError as error:
        clash = str(error).removeprefix(f"{error.file}:{error.line}: ")
        raise _unusable(path, f"{clash}; pass flat=True") from None


def _safetensors() -> Any:
    try:
        importlib.import_module("safetensors.numpy")
    except ImportError as error:
        raise ImportError("eddy.nn.save and eddy.nn.load need a package: pip install safetensors") from error
    return importlib.import_module("safetensors")


def _stored(path: object, name: object, value: object) -> Array:
    """The library writes an array's memory as it lies, whatever its strides."""
    try:
        if not isinstance(name, str) or name == "__metadata__":
            raise ValueError("the format does not allow this name")
        value = value if is_literal(value) else np.asarray(value)
        return np.asarray(to_array(value, default_dtype(value)), order="C")
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"cannot save {name!r} in {path}: {error}") from None


def _chosen(path: object, names: list[str], prefix: str) -> list[str]:
    chosen = [name for name in names if name.startswith(prefix)]
    if prefix and not chosen:
        examples = ", ".join(map(repr, names[:3])) + (", ..." if names[3:] else "")
        raise _unusable(path, f"no name starts with {prefix!r}; it holds {examples or 'nothing'}")
    return chosen


def _diagnosis(start: bytes, error: Exception) -> str:
    if not start:
        return "it is empty"
    if start == _LFS_POINTER:
        return "it is a Git LFS pointer, not the weights; fetch those with `git lfs pull`"
    if len(start) <= _LENGTH_BYTES:
        return "it is truncated, or not a safetensors file"
    if not start.startswith(b"{", _LENGTH_BYTES):
        return "it is not a safetensors file"
    return f"it is truncated or corrupt ({error})"


def _unusable(path: object, cause: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"cannot load {path}: {cause}", reason="INVALID_FILE")
