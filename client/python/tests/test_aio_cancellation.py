"""A task that is cancelled stops the server's work, and leaves neither a handle nor a thread behind."""

import asyncio
import contextlib
import gc
import itertools
import threading

import numpy as np
import pytest

import eddy
from eddy import aio
from eddy._client import cancellable, transport
from eddy._client import stream as stream_module
from eddy._client.server_process import ServerProcess
from eddy.aio import _bridge, _client

VECTOR = eddy.Spec("f64", ["n"])
ENDLESS = eddy.trace(
    lambda x: eddy.sum(eddy.while_loop(lambda v: v[0] > 0, lambda v: (eddy.sqrt(v),), (x + 1,))[0]), {"x": VECTOR}
)
SQUARE = eddy.trace(lambda x: eddy.sum(x * x), {"x": VECTOR})
# It is uploaded, and so has a handle while the call lasts.
LARGE = np.ones(200_000)


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """However busy the machine is. No collection may do the client's work."""
    monkeypatch.setattr(cancellable, "_RECOVERY_SECONDS", 20)
    monkeypatch.setattr(_client, "_UNWIND_SECONDS", 60)
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def owner():
    """The client of a private server, to which others connect too."""
    made = asyncio.run(aio.connect(threads=1))
    yield made
    asyncio.run(made.close())


async def eventually(condition):
    """The limit only keeps a fault from hanging the tests."""
    async with asyncio.timeout(60):
        while not await condition():
            await asyncio.sleep(0.005)


async def usage(client):
    info = await client.info()
    return info.handle_count, info.memory_used


async def settle(client, before):
    async def is_settled():
        return not _bridge._unwinding and await usage(client) == before

    await eventually(is_settled)


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def read_stream(loaded):
    async with loaded.stream({"x": LARGE}) as stream:
        await stream.outputs


@pytest.mark.parametrize(
    "start",
    [
        lambda loaded: loaded.run({"x": LARGE}),
        lambda loaded: loaded.run({"x": LARGE}, resident=True),
        read_stream,
    ],
    ids=["run", "resident", "stream"],
)
def test_an_endless_loop_stops(owner, start):
    async def main():
        async with aio.connect(owner.address) as client:
            loaded = await client.load(ENDLESS)
            before = await usage(client)

            async def is_computing():
                return (await client.info()).memory_used >= before[1] + 2 * LARGE.nbytes

            task = asyncio.create_task(start(loaded))
            await eventually(is_computing)
            await cancel(task)
            del task
            await settle(client, before)

    asyncio.run(main())


def test_both_kinds_of_timeout_stop_it(owner):
    async def main():
        loaded = await owner.load(ENDLESS)
        before = await usage(owner)
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.2):
                await loaded.run({"x": LARGE})
        await settle(owner, before)
        with pytest.raises(eddy.DeadlineExceededError):
            await loaded.run({"x": LARGE}, timeout=0.2)
        await settle(owner, before)

    asyncio.run(main())


@pytest.mark.parametrize("progress", [False, True])
def test_a_wait_stops_and_leaves_the_job_running(owner, progress):
    async def main():
        async with aio.connect(owner.address) as client:
            job = await client.create_job("job", SQUARE, {"x": [1.0]}, eddy.optim.SGD(0.1))
            before = await usage(client)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(job.wait(progress=progress), 0.3)
            await settle(client, before)
            assert (await job.status()).state == "running"

    asyncio.run(main())


def test_the_repeats_for_an_absent_server_stop(owner, monkeypatch):
    monkeypatch.setattr(transport, "_PAUSES", (3600,))

    async def has_ended():
        return not _bridge._unwinding

    async def main():
        async with aio.connect(owner.address) as client:
            await owner.close()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(client.info(), 0.2)
            await eventually(has_ended)

    asyncio.run(main())


def test_a_cancelled_connect_stops_its_server(monkeypatch):
    servers, may_go_on, await_address = [], threading.Event(), ServerProcess._await_address

    def start_slowly(server):
        servers.append(server)
        may_go_on.wait(60)
        return await_address(server)

    async def has_started():
        return servers

    async def has_stopped():
        return servers[0].cause_of_death()

    async def main():
        task = asyncio.create_task(aio.connect(threads=1))
        await eventually(has_started)
        await cancel(task)
        may_go_on.set()
        await eventually(has_stopped)

    monkeypatch.setattr(ServerProcess, "_await_address", start_slowly)
    asyncio.run(main())


@contextlib.asynccontextmanager
async def relay(address, is_open):
    """Passes connections on to a private server, whose answers wait while the event is clear."""

    async def pass_on(reader, writer, gate):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                await gate()
                writer.write(data)

    async def serve(near_reader, near_writer):
        far_reader, far_writer = await asyncio.open_unix_connection(address.removeprefix("unix:"))
        await asyncio.gather(
            pass_on(near_reader, far_writer, far_writer.drain), pass_on(far_reader, near_writer, is_open.wait)
        )

    with contextlib.closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


MAKERS = {
    "load": lambda client, split, job: client.load(SQUARE),
    "open_program": lambda client, split, job: client.open_program("kept"),
    "put": lambda client, split, job: client.put([1.0]),
    "forward": lambda client, split, job: split.forward({"x": [1.0]}, resident=True),
    "parameters": lambda client, split, job: job.parameters(resident=True),
    "snapshot": lambda client, split, job: job.snapshot(),
}


@pytest.mark.parametrize(("maker", "then_close"), [*((name, False) for name in MAKERS), ("forward", True)])
def test_an_answer_that_was_on_its_way_leaves_no_handle(owner, monkeypatch, maker, then_close):
    async def main():
        is_open, loop, recover = asyncio.Event(), asyncio.get_running_loop(), cancellable._recover

        def open_and_recover(*args):
            loop.call_soon_threadsafe(is_open.set)
            return recover(*args)

        monkeypatch.setattr(cancellable, "_recover", open_and_recover)
        is_open.set()
        async with relay(owner.address, is_open) as address, aio.connect(address) as client:
            loaded = await client.load(SQUARE)
            await loaded.save("kept")
            split = await loaded.split("x")
            job = await client.create_job("job", SQUARE, {"x": [1.0]}, eddy.optim.SGD(0.1))
            await job.snapshot()
            before = (await client.info()).handle_count

            async def is_answered():
                return (await owner.info()).handle_count > before

            async def is_freed():
                if not then_close:
                    await client.info()
                return (await owner.info()).handle_count == (0 if then_close else before)

            is_open.clear()
            task = asyncio.create_task(MAKERS[maker](client, split, job))
            await eventually(is_answered)
            await cancel(task)
            if then_close:
                await client.close()
            await eventually(is_freed)

    asyncio.run(main())


def test_calls_that_are_cancelled_at_any_moment_leave_no_handle(owner, monkeypatch):
    monkeypatch.setattr(cancellable, "_GRACE_SECONDS", 0)
    monkeypatch.setattr(stream_module, "_DISCARD_SECONDS", 60)

    async def give_up(call, seconds):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await call

    async def streamed(split):
        await (await split.stream_forward({"x": [1.0]}, resident=True)).saved

    async def main():
        split = await (await owner.load(SQUARE)).split("x")
        before = await usage(owner)
        for delays in np.random.default_rng(0).uniform(0, 0.03, (10, 10, 3)):
            calls = [[split.forward({"x": [1.0]}, resident=True), owner.put(LARGE), streamed(split)] for _ in delays]
            await asyncio.gather(*map(give_up, itertools.chain(*calls), delays.flat))
        del calls
        gc.collect()

        async def is_freed():
            return not _bridge._unwinding and (await owner.info()).handle_count == before[0]

        await eventually(is_freed)

    asyncio.run(main())
