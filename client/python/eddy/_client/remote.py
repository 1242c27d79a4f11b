"""Values that stay on the server."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any, Literal, TypeAlias, cast

from eddy._client.connection import Connection, Lease
from eddy._client.host_values import CHUNK_BYTES, HostValue, read_pieces, read_tensor, wire_size, write_pieces
from eddy._client.transport import Deadline, Responses, deadline_after, new_request_id
from eddy._dtypes import Array, DType, read_dtype
from eddy._errors import UnimplementedError
from eddy._skew import require_known
from eddy._specs import ArraySpec, Spec, read_spec
from eddy.v1 import service_pb2, tensor_pb2

# Takes a transfer's direction and, if that is known, about how many bytes it has. The context lasts as long as the
# transfer. Its function is told how many have moved, by any thread; the count starts again if the transfer does.
TransferWatcher: TypeAlias = Callable[
    [Literal["upload", "download"], int | None], AbstractContextManager[Callable[[int], None]]
]
transfer_watcher: ContextVar[TransferWatcher | None] = ContextVar("transfer_watcher", default=None)


class RemoteValue:
    """A value on the server, which can be an input of any call. It is freed when this object is dropped."""

    __slots__ = ("__weakref__", "_lease", "_message")

    def __init__(self, connection: Connection, message: tensor_pb2.RemoteValue) -> None:
        self._lease = Lease(connection, message.handle)
        self._message = message

    @property
    def handle(self) -> str:
        return self._lease.handle

    @property
    def dtype(self) -> DType:
        return read_dtype(self._message.type.dtype)

    def release(self, *, timeout: float | None = None) -> None:
        """Frees the value now, or if a pipeline has contributions that name it, once those have ended."""
        self._lease.release(timeout)

    def _fetch(self, deadline: Deadline) -> Any:
        if self._message.HasField("copy"):
            return read_tensor(self._message.copy)
        request = service_pb2.DownloadRequest(handle=self.handle)
        responses = Responses(self._lease.connection.transport, "Download", request, deadline)
        try:
            pieces = (piece for response in responses for piece in response.pieces)
            if (watcher := transfer_watcher.get()) is None:
                return read_pieces(pieces)
            with watcher("download", self.nbytes if isinstance(self, RemoteTensor) else None) as report:
                return read_pieces(_reported(pieces, report))
        finally:
            responses.cancel()

    def _describe(self, its_type: Callable[[], str]) -> str:
        try:
            return f"<eddy.{type(self).__name__} {its_type()}>"
        except UnimplementedError:
            return f"<eddy.{type(self).__name__} of an unknown type>"


class RemoteTensor(RemoteValue):
    """A tensor on the server. `np.asarray` fetches it; a result of up to 256 bytes needs no round trip for that."""

    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        for size in self._message.type.sizes:
            if not size.HasField("fixed"):
                require_known(size, "the kind of a size")
        return tuple(size.fixed for size in self._message.type.sizes)

    @property
    def ndim(self) -> int:
        return len(self._message.type.sizes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.dtype.itemsize

    def fetch(self, *, timeout: float | None = None) -> Array:
        """The elements, as a new NumPy array."""
        return cast(Array, self._fetch(deadline_after(timeout)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a RemoteTensor cannot be read without a copy")
        array: Array = self._fetch(None)
        return array if dtype is None else array.astype(dtype, copy=False)

    def __float__(self) -> float:
        return float(self._fetch(None))

    def __int__(self) -> int:
        return int(self._fetch(None))

    def __bool__(self) -> bool:
        return bool(self._fetch(None))

    def __repr__(self) -> str:
        return self._describe(lambda: f"{self.dtype}{list(self.shape)}")


class RemoteArray(RemoteValue):
    """The value of a TensorArray, on the server."""

    __slots__ = ()

    @property
    def spec(self) -> ArraySpec:
        return cast(ArraySpec, read_spec(self._message.type))

    def fetch(self, *, timeout: float | None = None) -> list[Any]:
        """The elements, as a list of NumPy arrays or of further lists, with None for an absent one."""
        return cast(list[Any], self._fetch(deadline_after(timeout)))

    def __repr__(self) -> str:
        return self._describe(lambda: str(self.spec))


def adopt(connection: Connection, message: tensor_pb2.RemoteValue) -> RemoteValue:
    return (RemoteArray if message.type.array_depth else RemoteTensor)(connection, message)


def _reported(pieces: Iterator[tensor_pb2.Piece], report: Callable[[int], None]) -> Iterator[tensor_pb2.Piece]:
    moved = 0
    for piece in pieces:
        moved += len(piece.data) + len(piece.tensor.data)
        report(moved)
        yield piece


def upload(connection: Connection, value: HostValue, spec: Spec | ArraySpec | None, deadline: Deadline) -> RemoteValue:
    first = service_pb2.UploadRequest(request_id=new_request_id())

    def requests() -> Iterator[service_pb2.UploadRequest]:
        request, size = service_pb2.UploadRequest(request_id=first.request_id, release=first.release), 0
        moved = 0
        for piece, piece_size in write_pieces(value, spec):
            request.pieces.append(piece)
            size += piece_size
            if size > CHUNK_BYTES // 2:
                yield request
                if report is not None:
                    report(moved := moved + size)
                request, size = service_pb2.UploadRequest(), 0
        if size:
            yield request

    watcher = transfer_watcher.get()
    with nullcontext() if watcher is None else watcher("upload", wire_size(value)) as report:
        return adopt(connection, connection.call_with_releases("Upload", requests, first.release, deadline))
