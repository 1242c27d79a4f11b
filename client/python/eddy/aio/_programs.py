"""Programs, splits, saved states and streams, for asyncio."""

# An awaited method takes the place of each blocking one; see StandIn.
# mypy: disable-error-code="assignment, override"
from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from typing import Any, Self, TypeVar

import eddy
from eddy.aio._bridge import perform
from eddy.aio._mirror import Awaited, Mirror, StandIn, awaited, opening
from eddy.aio._remote import mirror_values

_T = TypeVar("_T")


class Stream(Mirror[eddy.Stream], AsyncIterator[tuple[str, Any]]):
    """A running call. `async for` gives (name, value) for each `eddy.emit`; the results follow, and are awaited.

    Awaiting a result discards the emits that were not read. Closing or dropping the stream, leaving its `async with`
    block, or cancelling a task that waits for it frees what has arrived unread and cancels the call.
    """

    async def __anext__(self) -> tuple[str, Any]:
        emit = await self._read(lambda: next(self.blocking, None))
        if emit is None:
            raise StopAsyncIteration
        return emit

    @property
    def outputs(self) -> Awaited[tuple[Any, ...]]:
        """The outputs of run, forward or value_and_grad."""
        return self._read(lambda: mirror_values(self.blocking.outputs))

    @property
    def gradients(self) -> Awaited[dict[str, Any]]:
        """The gradients of backward or value_and_grad."""
        return self._read(lambda: mirror_values(self.blocking.gradients))

    @property
    def saved(self) -> Awaited[Saved]:
        """What forward kept."""
        return self._read(lambda: Saved(self.blocking.saved))

    @property
    def step(self) -> Awaited[int]:
        """The step of the weights, for a call on those of a job or a snapshot."""
        return self._read(lambda: self.blocking.step)

    @property
    def profile(self) -> Awaited[eddy.Profile | None]:
        """Where the time and memory went, or None for a call without `profile=True`."""
        return self._read(lambda: self.blocking.profile)

    def cancel(self) -> None:
        """Ends the iteration, and soon after the call, if it is still running. It is not awaited."""
        self.blocking.cancel()

    async def close(self) -> None:
        """`cancel`."""
        self.cancel()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.cancel()

    def _read(self, read: Callable[[], _T]) -> Awaited[_T]:
        return perform(read, on_cancel=self.cancel)


class Saved(Mirror[eddy.Saved]):
    """What one forward keeps on the server, until backward uses it up or it is released or dropped."""

    @property
    def handle(self) -> str:
        return self.blocking.handle

    @property
    def nbytes(self) -> int:
        """The bytes that it holds now, beyond the forward's inputs and outputs."""
        return self.blocking.nbytes

    backward = awaited(eddy.Saved.backward, mirror_values)
    stream_backward = opening(eddy.Saved.stream_backward, Stream)
    release = awaited(eddy.Saved.release)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.release()


def _forwarded(results: tuple[tuple[Any, ...], eddy.Saved]) -> tuple[tuple[Any, ...], Saved]:
    return mirror_values(results[0]), Saved(results[1])


class Split(StandIn[eddy.Split], eddy.Split):
    """A program's forward and backward, as `eddy.Split` describes. The properties that ask the server are awaited."""

    @property
    def saved_values(self) -> Awaited[list[eddy.SavedValue]]:
        """What backward needs from forward."""
        return perform(lambda: self.blocking.saved_values)

    @property
    def forward_program(self) -> Awaited[eddy.Program]:
        """Takes the original's inputs and parameters, and gives its outputs followed by the middles."""
        return perform(lambda: self.blocking.forward_program)

    @property
    def backward_program(self) -> Awaited[eddy.Program]:
        """Takes the saved values and the cotangents, and gives a gradient for each of `wrt`."""
        return perform(lambda: self.blocking.backward_program)

    forward = awaited(eddy.Split.forward, _forwarded)
    stream_forward = opening(eddy.Split.stream_forward, Stream)
    value_and_grad = awaited(eddy.Split.value_and_grad, mirror_values)
    stream_value_and_grad = opening(eddy.Split.stream_value_and_grad, Stream)
    release = awaited(eddy.Split.release)
    draw = awaited(eddy.Split.draw)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        """A notebook cannot await this."""
        return self.blocking._repr_mimebundle_()


class LoadedProgram(StandIn[eddy.LoadedProgram], eddy.LoadedProgram):
    """A program that the server has verified and planned, as `eddy.LoadedProgram` describes."""

    run = awaited(eddy.LoadedProgram.run, mirror_values)
    stream = opening(eddy.LoadedProgram.stream, Stream)
    split = awaited(eddy.LoadedProgram.split, Split)
    text = awaited(eddy.LoadedProgram.text)
    export = awaited(eddy.LoadedProgram.export)
    save = awaited(eddy.LoadedProgram.save)
    delete = awaited(eddy.LoadedProgram.delete)
    draw = awaited(eddy.LoadedProgram.draw)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        """A notebook cannot await this."""
        return self.blocking._repr_mimebundle_()
