"""The errors of tracing and of the server."""

from collections.abc import Iterable, Mapping
from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status


class Error(Exception):
    """The base of Eddy's errors.

    Attributes:
        code: The gRPC status code.
        reason: A finer cause, such as "SHAPE_MISMATCH", or None.
        op: The name of the op that failed, or None.
        file: The source file that made the op, or None.
        line: The line in that file, or None.
    """

    code: grpc.StatusCode = grpc.StatusCode.UNKNOWN

    def __init__(
        self,
        message: str,
        *,
        reason: str | None = None,
        op: str | None = None,
        file: str | None = None,
        line: int | None = None,
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.op = op
        self.file = file
        self.line = line


class InvalidArgumentError(Error):
    """A program, an input or a request is malformed, or sizes do not agree at run time."""

    code = grpc.StatusCode.INVALID_ARGUMENT


class OutOfRangeError(Error):
    """An index is out of range."""

    code = grpc.StatusCode.OUT_OF_RANGE


class FailedPreconditionError(Error):
    """A `check` failed, or the call does not suit the state of the client or the server."""

    code = grpc.StatusCode.FAILED_PRECONDITION


class NotFoundError(Error):
    """Nothing has this name; or a handle was released or used up, or its lease ran out."""

    code = grpc.StatusCode.NOT_FOUND


class AlreadyExistsError(Error):
    """A name or a request id is taken."""

    code = grpc.StatusCode.ALREADY_EXISTS


class AbortedError(Error):
    """A job has moved on, so that gradients are too old. Find them again for newer weights."""

    code = grpc.StatusCode.ABORTED


class DataLossError(Error):
    """What the server has stored is damaged."""

    code = grpc.StatusCode.DATA_LOSS


class ResourceExhaustedError(Error):
    """The call would pass a limit, such as that on memory."""

    code = grpc.StatusCode.RESOURCE_EXHAUSTED


class DeadlineExceededError(Error):
    """The call's timeout ran out."""

    code = grpc.StatusCode.DEADLINE_EXCEEDED


class CancelledError(Error):
    """The call was cancelled."""

    code = grpc.StatusCode.CANCELLED


class UnavailableError(Error):
    """The server cannot be started or reached."""

    code = grpc.StatusCode.UNAVAILABLE


class UnauthenticatedError(Error):
    """The token or the certificate is missing, unknown or withdrawn."""

    code = grpc.StatusCode.UNAUTHENTICATED


class PermissionDeniedError(Error):
    """The caller may not do this."""

    code = grpc.StatusCode.PERMISSION_DENIED


class UnimplementedError(Error):
    """The server does not offer this, or the client cannot read its answer. The message says which to upgrade."""

    code = grpc.StatusCode.UNIMPLEMENTED


class InternalError(Error):
    """A fault in the server."""

    code = grpc.StatusCode.INTERNAL


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}
_CODES = {code.value[0]: code for code in grpc.StatusCode}


class UnsupportedOpsError(UnimplementedError):
    """A model has ops that Eddy cannot import.

    Attributes:
        counts: How often the model has each, by name.
    """

    def __init__(self, counts: Mapping[str, int]) -> None:
        self.counts = dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
        listed = ", ".join(f"{name if name.isprintable() else repr(name)} x{n}" for name, n in self.counts.items())
        super().__init__(f"the model has ops that Eddy does not support: {listed}", reason="UNSUPPORTED_OPS")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.counts,)


class TraceError(InvalidArgumentError):
    """A function cannot be traced. Each is also a TypeError, a ValueError or an IndexError, as NumPy's would be."""


class TraceTypeError(TraceError, TypeError):
    pass


class TraceValueError(TraceError, ValueError):
    pass


class TraceIndexError(TraceError, IndexError):
    code = grpc.StatusCode.OUT_OF_RANGE


def from_rpc(failure: grpc.RpcError) -> Error:
    try:
        status = rpc_status.from_call(failure)
    except ValueError:  # The details contradict the call's own status, as when a proxy has rewritten it.
        status = None
    return _error(failure.code(), failure.details(), () if status is None else status.details)


def from_status(status: status_pb2.Status) -> Error:
    return _error(_CODES.get(status.code, grpc.StatusCode.UNKNOWN), status.message, status.details)


def _error(code: grpc.StatusCode, message: str | None, details: Iterable[Any]) -> Error:
    info = error_details_pb2.ErrorInfo()
    if not any(detail.Unpack(info) and info.domain == "eddy" for detail in details):
        info.Clear()
    line = info.metadata.get("line", "")
    error = _BY_CODE.get(code, Error)(
        message or code.name,
        reason=info.reason or None,
        op=info.metadata.get("op"),
        file=info.metadata.get("file"),
        line=int(line) if line.isdecimal() else None,
    )
    error.code = code
    return error
