"""Reads tensors from files. Nothing is ever unpickled."""

from __future__ import annotations

import re
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np

from eddy import nn
from eddy._client.arguments import listing
from eddy._client.host_values import HostValue
from eddy._command.conversion import convert
from eddy._command.csv_tables import CsvSettings, CsvTable
from eddy._command.failure import Failure
from eddy._command.nested_lists import convert_nested, read_json
from eddy._command.terminal import type_text
from eddy._dtypes import Array
from eddy._specs import ArraySpec, Spec

FORMATS = ".npy, .npz, .safetensors, .json, .csv, .tsv or .txt"
_REFERENCE = re.compile(r"(.+?\.(?:npy|npz|safetensors|json|csv|tsv|txt))(?::(.+))?", re.IGNORECASE | re.DOTALL)


class Source(Protocol):
    """A file that has been opened."""

    @property
    def names(self) -> list[str]:
        """Those of its tensors or columns, if they have any."""

    def value(self, name: str, part: str | None, spec: Spec | ArraySpec, what: str) -> HostValue:
        """The part that the user chose. Without a choice, that with the input's name, or else all there is."""


def parse_reference(text: str) -> tuple[Path, str | None] | None:
    """The parts of FILE or FILE:PART; None unless the file's name ends in one of the formats."""
    match = _REFERENCE.fullmatch(text)
    # A shell does not expand the tilde in every NAME=~/FILE.
    return match and (Path(match[1]).expanduser() if match[1].startswith("~/") else Path(match[1]), match[2])


def open_source(path: Path, settings: CsvSettings) -> Source:
    match path.suffix.lower():
        case ".npy":
            with path.open("rb") as file:
                return _Tensors(path, _read_npy(file, str(path)))
        case ".npz":
            return _Archive(path)
        case ".safetensors":
            return _Tensors(path, nn.load(path, flat=True))
        case ".json":
            return _Tensors(path, read_json(path))
    return _Columns(path, CsvTable(path, settings))


def _read_npy(file: IO[bytes], source: str) -> Array:
    try:
        return np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, SyntaxError, tokenize.TokenError) as error:
        if "Object arrays" in str(error):
            raise Failure(f"{source} holds pickled objects, which are never read; save an array of numbers") from None
        raise Failure(f"{source} is truncated, or not in NumPy's .npy format ({error})") from None


class _Tensors:
    """One value, or a dict of them."""

    def __init__(self, path: Path, content: Any) -> None:
        self._path, self._content = path, content

    @property
    def names(self) -> list[str]:
        return list(self._content) if isinstance(self._content, dict) else []

    def value(self, name: str, part: str | None, spec: Spec | ArraySpec, what: str) -> HostValue:
        if not isinstance(self._content, dict):
            if part is not None:
                raise Failure(f"{self._path} holds one value, which has no name; leave out ':{part}'")
            return convert_nested(self._content, spec, str(self._path), what)
        key = part or (self.names[0] if len(self._content) == 1 else name)
        if key not in self._content:
            raise Failure(f"{self._path} has no {key!r}, but {listing(self.names)}; choose one as {self._path}:NAME")
        return convert_nested(self._member(key), spec, f"{self._path}:{key}", what)

    def _member(self, key: str) -> Any:
        return self._content[key]


class _Archive(_Tensors):
    """Reads only the members that are used, so the others may be large, or hold anything."""

    def __init__(self, path: Path) -> None:
        try:
            with zipfile.ZipFile(path) as archive:
                super().__init__(path, {name.removesuffix(".npy"): name for name in archive.namelist()})
        except zipfile.BadZipFile:
            raise Failure(f"{path} is truncated, or not in NumPy's .npz format") from None

    def _member(self, key: str) -> Array:
        try:
            with zipfile.ZipFile(self._path) as archive, archive.open(self._content[key]) as file:
                return _read_npy(file, f"{self._path}:{key}")
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise Failure(f"{self._path}:{key} cannot be unpacked ({error})") from None


class _Columns:
    def __init__(self, path: Path, table: CsvTable) -> None:
        self._path, self._table = path, table

    @property
    def names(self) -> list[str]:
        return list(filter(None, self._table.names))

    def value(self, name: str, part: str | None, spec: Spec | ArraySpec, what: str) -> HostValue:
        if isinstance(spec, ArraySpec) or len(spec.shape) > 2:
            raise Failure(f"{self._path} is a table, but {what} is {type_text(spec)}; use .npy or .json")
        if part is not None:
            chosen = [part] if part in self.names else [each.strip() for each in part.split(",")]
        else:
            # Under "x, y, z", a vector x may be the first column or the only row, so that takes a choice.
            chosen = [name] if name in self.names and not spec.shape else []
        return convert(self._table.numbers(spec, chosen), spec, what)
