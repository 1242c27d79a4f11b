"""Jobs, and their data sets, snapshots, pipelines and watches, for asyncio."""

from __future__ import annotations

import asyncio
import concurrent.futures
from collections.abc import AsyncIterator, Awaitable, Generator
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import eddy
from eddy._client.jobs.weights import Weights
from eddy.aio._bridge import perform, waker
from eddy.aio._mirror import Awaited, Mirror, StandIn, awaited, opening
from eddy.aio._programs import LoadedProgram, Saved, Stream
from eddy.aio._remote import mirror_values

_Source = TypeVar("_Source", bound=Weights)


class Dataset(StandIn[eddy.Dataset], eddy.Dataset):
    """A data set on the server, as `eddy.Dataset` describes."""

    delete = awaited(eddy.Dataset.delete)  # type: ignore[assignment]


@dataclass(frozen=True)
class ForwardAnswer(eddy.Answer):
    """Also what the server keeps for backward, which holds on to those weights."""

    saved: Saved


def _forwarded(answer: eddy.ForwardAnswer) -> ForwardAnswer:
    return ForwardAnswer(answer.step, mirror_values(answer.outputs), Saved(answer.saved))


class _Weights(Mirror[_Source]):
    parameters = awaited(Weights.parameters, mirror_values)
    run = awaited(Weights.run, mirror_values)
    stream = opening(Weights.stream, Stream)
    forward = awaited(Weights.forward, _forwarded)
    value_and_grad = awaited(Weights.value_and_grad, mirror_values)


class Snapshot(_Weights[eddy.Snapshot]):
    """The weights of one step, which the server keeps until this is released or dropped. `Job.snapshot` makes one."""

    @property
    def step(self) -> int:
        return self.blocking.step

    release = awaited(eddy.Snapshot.release)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.release()


class Watch(Mirror[eddy.Watch], AsyncIterator[eddy.JobEvent]):
    """A job's events, in order, for `async for`. If the connection breaks it goes on from its cursor.

    Closing or dropping it, leaving its `async with` block, or cancelling a task that waits for it ends it.

    Attributes:
        cursor: That of the last event that it gave.
    """

    def __init__(self, blocking: eddy.Watch) -> None:
        super().__init__(blocking)
        # The other's moves on even if a cancelled task never gets the event.
        self.cursor = blocking.cursor

    @property
    def pending(self) -> int:
        """How many events have arrived, and can be read without waiting."""
        return self.blocking.pending

    async def __anext__(self) -> eddy.JobEvent:
        if self.pending:
            await asyncio.sleep(0)
        # Another task may have taken them meanwhile.
        event = self._next() if self.pending else await perform(self._next, on_cancel=self.blocking.close)
        if event is None:
            raise StopAsyncIteration
        self.cursor = event.cursor
        return event

    async def close(self) -> None:
        """Ends the iteration. Any task may call this."""
        self.blocking.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _next(self) -> eddy.JobEvent | None:
        return next(self.blocking, None)


class Promise(Mirror[concurrent.futures.Future[int]], Awaitable[int]):
    """A pipeline's answer. Awaiting it gives the contribution's step, or raises its error, and holds no thread.

    Cancelling a task that awaits it leaves the contribution alone.
    """

    def done(self) -> bool:
        """Whether the answer has come."""
        return self.blocking.done()

    def __await__(self) -> Generator[Any, None, int]:
        # asyncio.wrap_future would take the error, and the pipeline's `close` would then not raise it.
        if not self.done():
            answered: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            wake = waker(answered)
            self.blocking.add_done_callback(lambda _: wake())
            yield from answered
        return self.blocking.result()


class Pipeline(Mirror[eddy.Pipeline]):
    """Sends contributions in order, as `eddy.Pipeline` describes. Awaiting a call sends one, and gives a `Promise`.

    Leaving the `async with` block calls `close`, or on an exception `cancel`.
    """

    contribute = awaited(eddy.Pipeline.contribute, Promise)
    accumulate = awaited(eddy.Pipeline.accumulate, Promise)
    contribute_gradients = awaited(eddy.Pipeline.contribute_gradients, Promise)
    accumulate_gradients = awaited(eddy.Pipeline.accumulate_gradients, Promise)

    def close(self) -> Awaited[None]:
        """Waits for all answers, and raises the first error that nobody has taken from its `Promise`."""
        return perform(self.blocking.close, on_cancel=self.cancel)

    def cancel(self) -> None:
        """Stops now, and is not awaited. The unanswered fail with `eddy.CancelledError`, but may be accepted."""
        self.blocking.cancel()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is None:
            await self.close()
        else:
            self.cancel()


class Job(_Weights[eddy.Job]):
    """A training job on the server, as `eddy.Job` describes. Cancelling a task that waits for it leaves it running."""

    @property
    def name(self) -> str:
        return self.blocking.name

    contribute = awaited(eddy.Job.contribute)
    accumulate = awaited(eddy.Job.accumulate)
    contribute_gradients = awaited(eddy.Job.contribute_gradients)
    accumulate_gradients = awaited(eddy.Job.accumulate_gradients)
    step = awaited(eddy.Job.step)
    pipeline = opening(eddy.Job.pipeline, Pipeline)
    last_contribution = awaited(eddy.Job.last_contribution)
    status = awaited(eddy.Job.status)
    wait = awaited(eddy.Job.wait)
    watch = opening(eddy.Job.watch, Watch)
    export_tensorboard = awaited(eddy.Job.export_tensorboard)
    pause = awaited(eddy.Job.pause)
    resume = awaited(eddy.Job.resume)
    cancel = awaited(eddy.Job.cancel)
    delete = awaited(eddy.Job.delete)
    share = awaited(eddy.Job.share)
    unshare = awaited(eddy.Job.unshare)
    checkpoint = awaited(eddy.Job.checkpoint)
    optimizer_state = awaited(eddy.Job.optimizer_state, mirror_values)
    program = awaited(eddy.Job.program, LoadedProgram)
    snapshot = opening(eddy.Job.snapshot, Snapshot)
