"""The client for asyncio. It has the calls of the blocking client, and each is awaited.

    async with eddy.aio.connect() as client:
        loaded = await client.load(program)
        outputs = await loaded.run({"x": [1.0, 2.0]})

Programs, optimisers, statuses, events and errors are those of `eddy`.
"""

from eddy.aio._client import Client, connect
from eddy.aio._jobs import Dataset, ForwardAnswer, Job, Pipeline, Promise, Snapshot, Watch
from eddy.aio._mirror import Opening
from eddy.aio._programs import LoadedProgram, Saved, Split, Stream
from eddy.aio._remote import RemoteArray, RemoteTensor

__all__ = [
    "Client",
    "Dataset",
    "ForwardAnswer",
    "Job",
    "LoadedProgram",
    "Opening",
    "Pipeline",
    "Promise",
    "RemoteArray",
    "RemoteTensor",
    "Saved",
    "Snapshot",
    "Split",
    "Stream",
    "Watch",
    "connect",
]
