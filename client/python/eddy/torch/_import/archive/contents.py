"""The ZIP archive: its model's JSON, and its raw weights."""

from __future__ import annotations

import json
import math
import os
import zipfile
from collections.abc import Hashable
from typing import Any

import torch

from eddy._importing import files
from eddy._importing.errors import bad_model

# By their numbers in PyTorch's schema.
DTYPES = {
    1: torch.uint8, 2: torch.int8, 3: torch.int16, 4: torch.int32, 5: torch.int64, 6: torch.float16,
    7: torch.float32, 8: torch.float64, 9: torch.complex32, 10: torch.complex64, 11: torch.complex128,
    12: torch.bool, 13: torch.bfloat16, 28: torch.uint16, 29: torch.float8_e4m3fn, 30: torch.float8_e5m2,
    31: torch.float8_e4m3fnuz, 32: torch.float8_e5m2fnuz,
}  # fmt: skip
STRIDED = 7
_SCHEMA = 8
# Weights may overlap, and repeat elements as `expand` does, but not so that their copies fill the memory.
_MOST_GROWTH, _SPARE_BYTES = 4, 2**26
_CHECKPOINT = (
    "it is a checkpoint of torch.save or torch.jit.save, made of pickles, which Eddy never loads. Build the module in "
    "Python and load the checkpoint into it; then call eddy.torch.convert(module, example_args), or write a .pt2 file "
    "with torch.export.save(torch.export.export(module, example_args), path)"
)


class Archive:
    """An open file.

    Attributes:
        model: The JSON of the exported program.
    """

    def __init__(self, path: str | os.PathLike[str], archive: zipfile.ZipFile) -> None:
        self._path, self._zip = path, archive
        # All is in one folder, of any name.
        self._entries = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}
        self._storages: dict[str, torch.Tensor] = {}
        self._views: set[Hashable] = set()
        self._room = _MOST_GROWTH * os.path.getsize(path) + _SPARE_BYTES
        # What is left of a truncated archive may end with another, which was stored in it.
        if all(entry.header_offset for entry in archive.infolist()):
            raise bad_model(path, "it is truncated or damaged")
        if "data.pkl" in self._entries:
            raise bad_model(path, _CHECKPOINT)
        if any(name.endswith("serialized_exported_program.json") for name in archive.namelist()):
            raise bad_model(path, "it has the format of PyTorch 2.7, whose weights are pickles; export the model again")
        models = [name for name in self._entries if name.startswith("models/") and name.endswith(".json")]
        if len(models) != 1:
            raise bad_model(path, f"it must hold one exported program, but holds {len(models)}")
        if "byteorder" in self._entries and self._read("byteorder") != b"little":
            raise bad_model(path, "it was written on a big-endian machine")
        self._name = models[0].removeprefix("models/").removesuffix(".json")
        self.model = self._json(models[0])
        if (version := self.model["schema_version"]["major"]) != _SCHEMA:
            raise bad_model(path, f"its schema has version {version!r}, and Eddy reads version {_SCHEMA}")

    def _read(self, name: str) -> bytes:
        if name not in self._entries:
            raise bad_model(self._path, f"it lacks {name!r}")
        entry = self._entries[name]
        if entry.compress_type != zipfile.ZIP_STORED or entry.flag_bits & 1:
            raise bad_model(self._path, f"{name!r} is compressed or encrypted, which torch.export.save never does")
        if entry.compress_size > os.path.getsize(self._path):
            raise bad_model(self._path, f"{name!r} is truncated")
        self._take_room(name, entry.compress_size)
        return self._zip.read(entry)

    def _take_room(self, name: str, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise bad_model(
                self._path, f"with {name!r}, its weights are far larger than the file, whose data they repeat"
            )

    def _json(self, name: str) -> Any:
        return json.loads(self._read(name))

    def weights(self) -> dict[str, torch.Tensor]:
        """Parameters, buffers and constants, by name."""
        found = {}
        for kind in ("weights", "constants"):
            if f"data/{kind}/{self._name}.pt" in self._entries:
                raise bad_model(self._path, f"its {kind} are one pickle, as before PyTorch 2.9; export the model again")
            for name, payload in self._json(f"data/{kind}/{self._name}_{kind}_config.json")["config"].items():
                if payload["use_pickle"]:
                    raise bad_model(self._path, f"{name!r} is stored as a pickle, which Eddy never loads")
                found[name] = self._tensor(name, f"data/{kind}/{payload['path_name']}", payload["tensor_meta"])
        return found

    def _tensor(self, name: str, entry: str, meta: Any) -> torch.Tensor:
        dtype, offset = DTYPES[meta["dtype"]], meta["storage_offset"]["as_int"]
        shape, strides = ([size["as_int"] for size in meta[key]] for key in ("sizes", "strides"))
        if meta["layout"] != STRIDED or not all(type(n) is int and n >= 0 for n in (*shape, *strides, offset)):
            raise bad_model(self._path, f"{name!r} is not a dense tensor")
        if 0 in shape:
            return torch.empty(shape, dtype=dtype)
        if entry not in self._storages:
            data = bytearray(self._read(entry))
            self._storages[entry] = torch.frombuffer(data, dtype=torch.uint8) if data else torch.empty(0)
        storage = self._storages[entry]
        have = storage.numel() // dtype.itemsize
        needed = offset + 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        if needed > have:
            raise bad_model(self._path, f"{name!r} has the shape {shape}, but the file has only {have} elements for it")
        if (view := (entry, dtype, offset, *shape, *strides)) not in self._views:
            self._views.add(view)
            self._take_room(name, math.prod(shape) * dtype.itemsize)
        return storage[: have * dtype.itemsize].view(dtype).as_strided(shape, strides, offset)


def example_size(size: Any) -> int:
    """That of the examples, or 2 for one that depends on data."""
    return int((size["as_expr"]["hint"] or {"as_int": 2} if "as_expr" in size else size)["as_int"])


def opened(path: str | os.PathLike[str]) -> zipfile.ZipFile:
    try:
        with open(path, "rb") as file:
            start = file.read(files.START_BYTES)
        if start.startswith(b"\x80"):
            raise bad_model(path, _CHECKPOINT)
        files.check_start(path, start)
        return zipfile.ZipFile(path)
    except OSError as error:
        raise bad_model(path, error.strerror or str(error)) from None
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        cause = "it is truncated or damaged" if start.startswith(b"PK") else "it is not a file of torch.export.save"
        raise bad_model(path, cause) from None
