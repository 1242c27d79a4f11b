"""Values in this process: what the user gave, checked against its type, and its protobuf forms."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from eddy._dtypes import BY_WIRE, NUMBERS, Array, DType, Kind, as_dtype, default_dtype, find_dtype, read_dtype, to_array
from eddy._errors import InternalError, InvalidArgumentError
from eddy._skew import require_known
from eddy._specs import ArraySpec, Spec, write_spec
from eddy.v1 import tensor_pb2

# A tensor, of one of Eddy's dtypes in any layout and byte order; an array; or an absent element.
HostValue: TypeAlias = "Array | list[HostValue] | None"

CHUNK_BYTES = 1 << 20
# More than the fields around an ordinary tensor's elements take.
_FRAMING_BYTES = 64
# By a Python number's type and the name of a dtype. Each raises if the number does not fit.
_PACKERS = {
    (kind, name): struct.Struct(code).pack
    for kind, name, code in [(float, "f32", "<f"), (float, "f64", "<d"), (int, "i32", "<i"), (int, "i64", "<q")]
}


def invalid_input(what: str, problem: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"{what} {problem}", reason="INVALID_INPUT")


def host_tensor(value: object, dtype: DType | None, what: str) -> Array:
    """Numbers and lists of them take the dtype. Anything else must have it, or with None one of Eddy's."""
    try:
        if isinstance(value, (*NUMBERS, list, tuple)):
            dtype = dtype or default_dtype(value)
            array = to_array(value, dtype)
            if dtype._kind == Kind.FLOAT and (np.isinf(array) & np.isfinite(np.asarray(value, np.float64))).any():
                raise ValueError(f"a number is too large for {dtype}")
            return array
        if isinstance(value, np.ma.MaskedArray) and np.ma.count_masked(value):
            raise ValueError("it has masked elements; fill them first")
        array = np.asarray(value)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise invalid_input(what, f"cannot be read: {error}") from None
    if array.dtype.kind in "OSU":
        raise invalid_input(what, f"must be an array, a number or a list of numbers, but is {type(value).__name__}")
    found = find_dtype(array.dtype)
    if dtype is not None and found is not dtype:
        remedy = f"convert it with .astype({str(dtype.dtype)!r})"
        raise invalid_input(what, f"must have dtype {dtype}, but has {found or array.dtype}; {remedy}")
    if found is None:
        raise invalid_input(what, f"has dtype {array.dtype}, which Eddy lacks; convert it with .astype")
    return array


def host_value(value: object, spec: Spec | ArraySpec | None, what: str) -> HostValue:
    if isinstance(spec, ArraySpec):
        return _nested(value, spec.dtype, spec.depth, what)
    return host_tensor(value, None if spec is None else spec.dtype, what)


def _nested(value: object, dtype: DType, depth: int, what: str) -> HostValue:
    if depth == 0:
        return host_tensor(value, dtype, what)
    if not (isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim)):
        raise invalid_input(what, f"is an array, so it must be a list, but is {type(value).__name__}")
    # Iterating over a vector would give scalars, which are free to change dtype.
    items = [value[i, ...] for i in range(len(value))] if isinstance(value, np.ndarray) else value
    return [None if x is None else _nested(x, dtype, depth - 1, f"element {i} of {what}") for i, x in enumerate(items)]


def wire_size(value: HostValue) -> int:
    if isinstance(value, np.ndarray):
        return _FRAMING_BYTES + value.nbytes
    return _FRAMING_BYTES + sum(map(wire_size, value or ()))


def _start_tensor(array: Array, message: tensor_pb2.Tensor) -> np.dtype[Any]:
    dtype = as_dtype(array.dtype)
    message.dtype = dtype._wire
    message.shape.extend(array.shape)
    return dtype.dtype


def write_value(value: HostValue, message: tensor_pb2.Value) -> None:
    if isinstance(value, np.ndarray):
        tensor = message.tensor
        tensor.data = value.astype(_start_tensor(value, tensor), copy=False).tobytes()
    elif value is not None:
        message.list.SetInParent()
        for element in value:
            write_value(element, message.list.elements.add())


def write_plain(value: Any, dtype: DType, room: int, message: tensor_pb2.Value) -> int:
    """A short cut for a value that needs no conversion and fits the room. Returns its size, or 0 for any other."""
    kind = type(value)
    if kind is np.ndarray or kind is dtype.dtype.type:
        size: int = _FRAMING_BYTES + value.nbytes
        if value.dtype != dtype.dtype or size > room:
            return 0
        data, shape = value.tobytes(), value.shape
    else:
        size, pack = _FRAMING_BYTES + dtype.dtype.itemsize, _PACKERS.get((kind, dtype.name))
        if pack is None or size > room:
            return 0
        try:
            data, shape = pack(value), ()
        except (OverflowError, struct.error):
            return 0
    tensor = message.tensor
    tensor.dtype = dtype._wire
    tensor.data = data
    if shape:
        tensor.shape.extend(shape)
    return size


def read_tensor(message: tensor_pb2.Tensor) -> Array:
    try:
        # A repeated field has no iterator, so a slice is much quicker than tuple(), which ends on an IndexError.
        return np.ndarray(message.shape[:], BY_WIRE[message.dtype].dtype, bytearray(message.data))
    except (KeyError, TypeError):
        dtype = read_dtype(message.dtype)
        require_known(message, "the encoding of a tensor")
        raise InternalError(f"a tensor of {dtype}{message.shape[:]} has only {len(message.data)} bytes") from None


def read_value(message: tensor_pb2.Value) -> HostValue:
    if message.HasField("tensor"):
        return read_tensor(message.tensor)
    if message.HasField("list"):
        return [read_value(element) for element in message.list.elements]
    if message.HasField("remote"):
        raise InternalError("a list holds a handle")
    require_known(message, "the kind of a value")
    return None


def _blocks(array: Array) -> Iterator[Array]:
    """Views of at most a chunk each, in row-major order, so that no layout needs a copy of the whole."""
    if array.nbytes <= CHUNK_BYTES:
        yield array
    elif rows := CHUNK_BYTES // (array.nbytes // len(array)):
        yield from (array[first : first + rows] for first in range(0, len(array), rows))
    else:
        for row in array:
            yield from _blocks(row)


def write_pieces(value: HostValue, spec: Spec | ArraySpec | None = None) -> Iterator[tuple[tensor_pb2.Piece, int]]:
    """The pieces of a value, each with a bound on its size."""
    piece = tensor_pb2.Piece()
    if isinstance(value, np.ndarray):
        native = _start_tensor(value, piece.tensor)
        yield piece, _FRAMING_BYTES
        for block in _blocks(value) if value.size else ():
            yield tensor_pb2.Piece(data=block.astype(native, copy=False).tobytes()), block.nbytes
        return
    if value is not None:
        piece.list.length = len(value)
        if spec is not None:
            write_spec(spec, piece.list.type)
    yield piece, _FRAMING_BYTES
    for element in value or ():
        yield from write_pieces(element)


def read_pieces(pieces: Iterator[tensor_pb2.Piece]) -> HostValue:
    piece = _next_piece(pieces)
    if piece.HasField("list"):
        return [read_pieces(pieces) for _ in range(piece.list.length)]
    if not piece.HasField("tensor"):
        return None
    array = np.empty(tuple(piece.tensor.shape), read_dtype(piece.tensor.dtype).dtype)
    unfilled, data = array.reshape(-1).view(np.uint8).data, piece.tensor.data
    while True:
        unfilled[: len(data)] = data
        unfilled = unfilled[len(data) :]
        if not unfilled:
            return array
        data = _next_piece(pieces).data


def _next_piece(pieces: Iterator[tensor_pb2.Piece]) -> tensor_pb2.Piece:
    piece = next(pieces, None)
    if piece is None:
        raise InternalError("a download ended early")
    if not piece.HasField("kind"):
        require_known(piece, "the kind of a value")
    return piece
