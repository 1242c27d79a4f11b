"""Reads a .pdiparams file: a record for each parameter, in the order of their names, which it does not hold."""

from __future__ import annotations

import functools
import io
import math
import os
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from eddy._dtypes import Array
from eddy._importing.errors import bad_model
from eddy._importing.files import START_BYTES, check_start
from eddy._specs import Spec
from eddy.paddle._dtypes import BY_NUMBER


def read_weights(path: Path, expected: Mapping[str, Spec]) -> dict[str, Array]:
    """The values, in the order of `expected`."""
    try:
        with path.open("rb") as file:
            check_start(path, file.read(START_BYTES))
            file.seek(0)
            records = _Records(path, file)
            values = {name: records.read(name, expected[name]) for name in sorted(expected)}
            if records.left:
                raise records.mismatch(f"{records.left} bytes follow the last of its {len(values)} parameters")
    except FileNotFoundError:
        remedy = "pass weights=False to load the graph alone, with them as inputs"
        raise bad_model(path, f"it is missing, and the graph has {len(expected)} parameters; {remedy}") from None
    except OSError as error:
        raise bad_model(path, error.strerror or str(error)) from None
    return {name: values[name] for name in expected}


@functools.cache
def _tensor_description() -> Any:
    """The message class of Paddle's TensorDesc."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="tensor_desc.proto")
    fields = file.message_type.add(name="TensorDesc").field
    fields.add(name="data_type", number=1, type=field.TYPE_INT32, label=field.LABEL_REQUIRED)
    fields.add(name="dims", number=2, type=field.TYPE_INT64, label=field.LABEL_REPEATED)
    return message_factory.GetMessages([file], pool=descriptor_pool.DescriptorPool())["TensorDesc"]


class _Records:
    def __init__(self, path: Path, file: io.BufferedReader) -> None:
        self._path, self._file = path, file
        self.left = os.fstat(file.fileno()).st_size

    def mismatch(self, detail: str) -> Exception:
        return bad_model(self._path, f"it does not match the graph: {detail}")

    def read(self, name: str, spec: Spec) -> Array:
        if not self.left:
            raise bad_model(self._path, f"it is cut short, or does not match the graph: it ends before {name!r}")
        version, levels = struct.unpack("<IQ", self._take(12, name))
        if version != 0:
            raise bad_model(self._path, f"it is not a Paddle weights file, or is damaged at {name!r}")
        # Each level holds the offsets of a ragged tensor's sequences.
        for _ in range(levels):
            self._take(struct.unpack("<Q", self._take(8, name))[0], name)
        _, length = struct.unpack("<II", self._take(8, name))
        try:
            description = _tensor_description().FromString(bytes(self._take(length, name)))
        except DecodeError:
            raise bad_model(self._path, f"it is damaged at {name!r}") from None
        dtype, shape = BY_NUMBER.get(description.data_type, "of another dtype "), tuple(description.dims)
        if dtype is not spec.dtype or shape != spec.shape:
            raise self.mismatch(f"{name!r} is {spec.dtype}{list(spec.shape)} there, but {dtype}{list(shape)} here")
        element = spec.dtype.dtype
        return np.frombuffer(self._take(math.prod(shape) * element.itemsize, name), element).reshape(shape)

    def _take(self, count: int, name: str) -> bytearray:
        if count > self.left:
            raise bad_model(self._path, f"it is cut short, in {name!r}")
        self.left -= count
        data = bytearray(count)
        self._file.readinto(data)
        return data
