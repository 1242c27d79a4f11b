"""Reads the tensors of a model: inline, sparse, or in other files. No size is believed until its data is seen."""

from __future__ import annotations

import math
from collections import Counter
from pathlib import Path, PureWindowsPath

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from eddy import _dtypes
from eddy._dtypes import Array, DType
from eddy._importing import files
from eddy._importing.errors import Unsupported, bad_model

DTYPES: dict[int, DType] = {
    TensorProto.BOOL: _dtypes.bool_,
    TensorProto.INT8: _dtypes.int8,
    TensorProto.UINT8: _dtypes.uint8,
    TensorProto.INT32: _dtypes.int32,
    TensorProto.INT64: _dtypes.int64,
    TensorProto.FLOAT16: _dtypes.float16,
    TensorProto.BFLOAT16: _dtypes.bfloat16,
    TensorProto.FLOAT: _dtypes.float32,
    TensorProto.DOUBLE: _dtypes.float64,
}
# Sparse tensors are made dense. Between them they may grow by this factor, and by so many bytes more.
_SPARSE_GROWTH, _SPARSE_BYTES = 1000, 2**26
# Tied weights may share their bytes. A file is read at most this many times over, and so many bytes more.
_MOST_REREADS, _REREAD_BYTES = 64, 2**26


def dtype_name(number: int) -> str:
    names = {value: name for name, value in TensorProto.DataType.items()}
    return f"dtype {names.get(number, number)}"


def dtype_of(number: int) -> DType:
    if number not in DTYPES:
        raise Unsupported(dtype_name(number))
    return DTYPES[number]


class TensorReader:
    """Reads one model's tensors. External data must lie in one of `folders`, and locations start at the first."""

    def __init__(self, file: str, folders: list[Path]) -> None:
        self._file, self._folders = file, folders
        self._spare_bytes = _SPARSE_BYTES
        self._bytes_read: Counter[Path] = Counter()

    def read(self, tensor: TensorProto | SparseTensorProto) -> Array:
        name = tensor.name if isinstance(tensor, TensorProto) else tensor.values.name
        try:
            if min(tensor.dims, default=0) < 0:
                raise ValueError(f"has a negative size in its shape {list(tensor.dims)}")
            return self._dense(tensor) if isinstance(tensor, TensorProto) else self._sparse(tensor)
        except _Mismatch as error:
            raise bad_model(self._file, f"the tensor {name!r} {error}") from None
        except (ValueError, OSError) as error:
            raise bad_model(self._file, f"the tensor {name!r} cannot be read: {error}") from None

    def _dense(self, tensor: TensorProto) -> Array:
        dtype, shape = dtype_of(tensor.data_type), list(tensor.dims)
        count = math.prod(shape)
        needed = count * dtype.dtype.itemsize
        if tensor.data_location == TensorProto.EXTERNAL:
            return self._external(tensor, needed).view(dtype.dtype).reshape(shape)
        if tensor.HasField("raw_data"):
            held, wanted, unit = len(tensor.raw_data), needed, "bytes"
        else:
            held, wanted, unit = len(getattr(tensor, helper.tensor_dtype_to_field(tensor.data_type))), count, "elements"
        if held != wanted:
            raise _Mismatch(f"is {dtype}{shape}, which needs {wanted} {unit}, but holds {held}")
        return numpy_helper.to_array(tensor)

    def _external(self, tensor: TensorProto, needed: int) -> Array:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = str(entries.get("location", ""))
        path = self._located(location)
        offset, length = int(entries.get("offset", 0)), int(entries.get("length", needed))
        with path.open("rb") as file:
            files.check_not_pointer(path, file.read(files.START_BYTES))
            if length != needed:
                raise _Mismatch(f"needs {needed} bytes, but its external data has a length of {length}")
            size = path.stat().st_size
            if not 0 <= offset <= size - needed:
                raise _Mismatch(
                    f"needs bytes {offset} to {offset + needed} of {location!r}, which has {size}; "
                    "that file is truncated, or belongs to another model"
                )
            self._bytes_read[path] += needed
            if self._bytes_read[path] > size * _MOST_REREADS + _REREAD_BYTES:
                raise _Mismatch(f"shares its bytes in {location!r} with too many other tensors")
            file.seek(offset)
            return np.fromfile(file, np.uint8, needed)

    def _located(self, location: str) -> Path:
        if not self._folders:
            raise _Mismatch(f"is stored in {location!r}; load the model by its path, or give that file's `folder`")
        # Windows's rules know both kinds of slash.
        written = PureWindowsPath(location)
        if written.anchor or ".." in written.parts:
            raise _Mismatch(f"is stored in {location!r}, which is outside the model's folder")
        try:
            path = (self._folders[0] / location).resolve()
        except RuntimeError:
            raise _Mismatch(f"is stored in {location!r}, which is a loop of links") from None
        if not any(path.is_relative_to(folder) for folder in self._folders):
            raise _Mismatch(f"is stored in {location!r}, which links to a file outside the model's folder")
        if not path.is_file():
            raise _Mismatch(f"is stored in {location!r}, which is {'not a file' if path.exists() else 'missing'}")
        return path

    def _sparse(self, tensor: SparseTensorProto) -> Array:
        values, indices, shape = self.read(tensor.values), self.read(tensor.indices), list(tensor.dims)
        count = math.prod(shape)
        self._spare_bytes += values.nbytes * _SPARSE_GROWTH - count * values.itemsize
        if self._spare_bytes < 0:
            raise _Mismatch(f"is too sparse to be made dense: it has the shape {shape}, and {values.size} values")
        if (
            values.ndim != 1
            or indices.dtype != np.int64
            or indices.shape not in (values.shape, (values.size, len(shape)))
        ):
            raise _Mismatch("needs a vector of values, and i64 indices for each of them")
        if ((indices < 0) | (indices >= (count if indices.ndim == 1 else shape))).any():
            raise _Mismatch(f"has an index outside its shape {shape}")
        dense = np.zeros(count, values.dtype)
        dense[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)] = values
        return dense.reshape(shape)


class _Mismatch(Exception):
    """The message goes on from the tensor's name."""
