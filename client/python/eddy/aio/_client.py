"""The client of one server, for asyncio."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec, Self

import eddy
from eddy.aio._bridge import caller, perform, wait_for_cancelled
from eddy.aio._jobs import Dataset, Job
from eddy.aio._mirror import Awaited, Mirror, Opening, awaited, each
from eddy.aio._programs import LoadedProgram
from eddy.aio._remote import RemoteArray, RemoteTensor

_P = ParamSpec("_P")

# How long closing waits for cancelled calls to recover their handles.
_UNWIND_SECONDS = 3.0


class Client(Mirror[eddy.Client]):
    """A connection to a server, from `eddy.aio.connect`. It and all that comes from it belong to no event loop.

    It renews the leases of what Python still holds, and frees on the server what Python drops.
    """

    @property
    def address(self) -> str:
        """The server's "host:port", or for a private one "unix:PATH". Only this user can connect to that."""
        return self.blocking.address

    @property
    def last_profile(self) -> eddy.Profile | None:
        """That of this task's last call with `profile=True`. None if there was none, or it has not succeeded."""
        return self.blocking._connection.state_of(caller()).profile

    load = awaited(eddy.Client.load, LoadedProgram)
    programs = awaited(eddy.Client.programs, each(LoadedProgram))
    open_program = awaited(eddy.Client.open_program, LoadedProgram)
    saved_programs = awaited(eddy.Client.saved_programs)
    delete_saved_program = awaited(eddy.Client.delete_saved_program)
    put = awaited(eddy.Client.put, RemoteTensor)
    put_array = awaited(eddy.Client.put_array, RemoteArray)
    info = awaited(eddy.Client.info)
    create_job = awaited(eddy.Client.create_job, Job)
    job = awaited(eddy.Client.job, Job)
    jobs = awaited(eddy.Client.jobs, each(Job))
    create_dataset = awaited(eddy.Client.create_dataset, Dataset)
    dataset = awaited(eddy.Client.dataset, Dataset)
    datasets = awaited(eddy.Client.datasets, each(Dataset))

    def close(self) -> Awaited[None]:
        """Frees all that this client holds, cancels its calls, and stops a private server. Repeats do nothing.

        Once begun, it goes on even if the task is cancelled.
        """
        return perform(self._close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _close(self) -> None:
        transport = self.blocking._connection.transport
        if transport.server is None:
            wait_for_cancelled(transport, _UNWIND_SECONDS)
        self.blocking.close()


def _connecting(connect: Callable[_P, eddy.Client]) -> Callable[_P, Opening[Client]]:
    @functools.wraps(connect, assigned=("__name__", "__qualname__", "__doc__"))
    def call(*args: _P.args, **kwargs: _P.kwargs) -> Opening[Client]:
        return Opening(perform(lambda: Client(connect(*args, **kwargs))))

    return call


connect = _connecting(eddy.connect)
