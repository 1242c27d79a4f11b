"""Writes results to files: FILE takes all of them, and NAME=FILE one."""

from __future__ import annotations

import importlib.util
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import click
import numpy as np

from eddy import nn
from eddy._client.arguments import listing
from eddy._command.failure import Failure
from eddy._command.inputs import split_assignment
from eddy._command.json_output import python_numbers, to_json
from eddy._command.terminal import printable, type_text
from eddy._dtypes import Array, bfloat16
from eddy._replacement import replacing, require_writable
from eddy._specs import ArraySpec, Spec

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FOR_ONE = (".npy", *_SEPARATORS)
_FOR_MANY = (".npz", ".safetensors", ".json")


@dataclass(frozen=True)
class Destination:
    path: Path
    names: list[str]

    def write(self, results: Mapping[str, Any]) -> None:
        values, suffix = {name: results[name] for name in self.names}, self.path.suffix.lower()
        if suffix == ".safetensors":
            nn.save(self.path, values)
            return
        with replacing(self.path) as file:
            if suffix == ".json":
                file.write(f"{to_json(values)}\n".encode())
            elif suffix == ".npz":
                _write_npz(file, values)
            elif suffix == ".npy":
                _write_npy(file, *values.values())
            else:
                _write_table(file, values[self.names[0]], _SEPARATORS[suffix])


def plan_destinations(arguments: Sequence[str], specs: Mapping[str, Spec | ArraySpec]) -> list[Destination]:
    """Checks now whatever could keep results of these types from being written."""
    names_by_path: dict[Path, dict[str, None]] = {}
    for argument in arguments:
        name, file = split_assignment(argument, specs) or (None, argument)
        # A folder may have an equals sign in its name, as lr=0.1 does.
        if name is None and "=" in (start := file.partition("/")[0]) and not Path(start).is_dir():
            raise click.UsageError(f"there is no result {file.partition('=')[0]!r}; the results are {listing(specs)}")
        path = Path(file).expanduser() if file.startswith("~/") else Path(file)
        names_by_path.setdefault(path, {}).update(dict.fromkeys(specs if name is None else [name]))
    for path, names in names_by_path.items():
        if obstacle := _obstacle(path, {name: specs[name] for name in names}):
            raise click.UsageError(printable(f"cannot write {path}: {obstacle}"))
        if path.suffix.lower() == ".safetensors" and importlib.util.find_spec("safetensors") is None:
            raise Failure(f"writing {path} needs a package: pip install safetensors")
        require_writable(path)
    return [Destination(path, list(names)) for path, names in names_by_path.items()]


def _obstacle(path: Path, specs: Mapping[str, Spec | ArraySpec]) -> str | None:
    suffix = path.suffix.lower()
    if suffix not in _FOR_ONE + _FOR_MANY:
        return f"its name must end in one of {', '.join(_FOR_ONE + _FOR_MANY)}"
    if suffix in _FOR_ONE and len(specs) != 1:
        return f"it holds one tensor, but there are {listing(specs)}; write NAME={path}, or use {', '.join(_FOR_MANY)}"
    for name, spec in specs.items():
        if isinstance(spec, ArraySpec) and suffix != ".json":
            return f"{name!r} is {type_text(spec)}, and only .json holds arrays"
        if isinstance(spec, Spec) and suffix in _SEPARATORS and len(spec.shape) > 2:
            return f"{name!r} is {type_text(spec)}, and a table has only two axes"
    return None


def _write_npy(file: Any, array: Array) -> None:
    """The format has no bf16, and f32 holds that exactly."""
    np.lib.format.write_array(file, array.astype(np.float32) if array.dtype == bfloat16.dtype else array, None, False)


def _write_npz(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    """`np.savez` takes names as keywords, so it cannot write one called "file"."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write_npy(member, array)


def _write_table(file: BinaryIO, array: Array, separator: str) -> None:
    rows = python_numbers(array if array.ndim == 2 else array.reshape(-1, 1))
    file.writelines(f"{separator.join(map(str, row)).lower()}\n".encode() for row in rows)
