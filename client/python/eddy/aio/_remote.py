"""Values that stay on the server, for asyncio."""

# An awaited method takes the place of each blocking one; see StandIn.
# mypy: disable-error-code="assignment"
from __future__ import annotations

import asyncio
import dataclasses
from typing import Any, TypeVar

import eddy
from eddy._client.remote import RemoteValue
from eddy._client.transport import Deadline
from eddy.aio._mirror import Mirror, awaited

_Remote = TypeVar("_Remote", bound=RemoteValue)
_T = TypeVar("_T")


class _RemoteValue(Mirror[_Remote], RemoteValue):
    """A `StandIn` for a class with slots."""

    def __init__(self, blocking: _Remote) -> None:
        super().__init__(blocking)
        self._lease, self._message = blocking._lease, blocking._message

    release = awaited(RemoteValue.release)

    def _fetch(self, deadline: Deadline) -> Any:
        if not self._message.HasField("copy") and _is_in_a_loop():
            raise TypeError("reading this remote value would block the event loop; use `await value.fetch()`")
        return super()._fetch(deadline)


class RemoteTensor(_RemoteValue[eddy.RemoteTensor], eddy.RemoteTensor):
    """A tensor on the server. In an event loop, `np.asarray` and `float` read only one of up to 256 bytes."""

    fetch = awaited(eddy.RemoteTensor.fetch)


class RemoteArray(_RemoteValue[eddy.RemoteArray], eddy.RemoteArray):
    """The value of a TensorArray, on the server."""

    fetch = awaited(eddy.RemoteArray.fetch)


def _is_in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def mirror_values(results: _T) -> _T:
    """The same results, with the asyncio form of each remote value."""
    mirrored: Any = results
    if isinstance(results, eddy.RemoteTensor):
        mirrored = RemoteTensor(results)
    elif isinstance(results, eddy.RemoteArray):
        mirrored = RemoteArray(results)
    elif isinstance(results, eddy.SparseRows):
        mirrored = eddy.SparseRows(*map(mirror_values, results))
    elif isinstance(results, tuple):
        mirrored = tuple(map(mirror_values, results))
    elif isinstance(results, dict):
        mirrored = {name: mirror_values(value) for name, value in results.items()}
    elif isinstance(results, eddy.Answer):
        mirrored = dataclasses.replace(results, **mirror_values(vars(results)))
    return mirrored  # type: ignore[no-any-return]
