"""The asyncio client's calls, their values, and how they share the event loop."""

import asyncio
import gc
import subprocess
import sys
import threading

import numpy as np
import pytest

import eddy
from eddy import aio
from eddy._client.transport import Transport
from eddy.aio import _bridge, _threads

VECTOR = eddy.Spec("f64", ["n"])


def squares(x):
    eddy.emit("total", eddy.sum(x))
    eddy.emit("greatest", eddy.max(x))
    return eddy.sum(x * x), 2 * x


SQUARES = eddy.trace(squares, {"x": VECTOR})


def test_both_ways_to_connect_close_the_client(connected):
    async def main():
        async with aio.connect(connected.address) as first, await aio.connect(connected.address) as second:
            assert (await first.info()).threads == (await second.info()).threads == 2
        for closed in (first, second):
            with pytest.raises(eddy.FailedPreconditionError, match="the client is closed"):
                await closed.info()
        with pytest.raises(ValueError, match="only to a private server"):
            await aio.connect(connected.address, threads=1)

    asyncio.run(main())


def test_a_program_runs_and_splits(connected):
    async def main():
        loaded = await connected.load(SQUARES, name="squares")
        assert repr(loaded).startswith("<eddy.aio.LoadedProgram 'squares' (x)")
        assert (loaded.name, loaded.inputs) == ("squares", {"x": VECTOR})
        assert (await loaded.run({"x": [1.0, 2.0]}))[0] == 5
        split = await loaded.split("x")
        outputs, saved = await split.forward({"x": [1.0, 2.0]})
        async with saved:
            gradients = await saved.backward([1.0, [1.0, 0.0]], retain=True)
        assert (outputs[0], gradients["x"].tolist()) == (5, [4, 4])
        with pytest.raises(eddy.NotFoundError):
            await saved.backward([1.0, None])
        assert (await split.value_and_grad({"x": [3.0]}))[1]["x"] == 6
        assert (await split.forward_program).input_names == ["x"]
        assert {value.name for value in await split.saved_values} <= set((await split.backward_program).input_names)

    asyncio.run(main())


def test_errors_are_those_of_the_blocking_client(connected):
    async def main():
        loaded = await connected.load(eddy.trace(lambda x: x[3], {"x": VECTOR}))
        with pytest.raises(eddy.OutOfRangeError) as caught:
            await loaded.run({"x": [1.0]})
        assert caught.value.file == __file__
        with pytest.raises(eddy.InvalidArgumentError, match="'y' is unknown"):
            await loaded.run({"y": [1.0]})

    asyncio.run(main())


def test_saved_programs(connected):
    async def main():
        await (await connected.load(SQUARES, {"x": [3.0]})).save("kept")
        assert [each.name for each in await connected.saved_programs()] == ["kept"]
        opened = await connected.open_program("kept")
        await connected.delete_saved_program("kept")
        assert (await opened.run())[0] == 9
        listed = {each.handle: each for each in await connected.programs()}
        assert await listed[opened.handle].text() == await opened.text()

    asyncio.run(main())


def test_remote_values_are_awaited_and_are_inputs_of_both_clients(connected):
    x = np.arange(500_000.0)
    stacking = eddy.trace(lambda xs: xs.stack(), {"xs": eddy.ArraySpec("f64", [None])})

    async def main():
        loaded, remote = await connected.load(SQUARES), await connected.put(x)
        total, doubled = await loaded.run({"x": remote}, resident=True)
        assert (type(doubled), doubled.shape, float(total)) == (aio.RemoteTensor, x.shape, x @ x)
        np.testing.assert_array_equal(await doubled.fetch(), 2 * x)
        with pytest.raises(TypeError, match=r"would block the event loop; use `await value.fetch\(\)`"):
            np.asarray(doubled)
        stack = await connected.load(stacking)
        np.testing.assert_array_equal((await stack.run({"xs": [remote, doubled]}))[0], [x, 2 * x])
        array = await connected.put_array([[1.0], [2.0]], stacking.inputs["xs"])
        assert (await stack.run({"xs": array}))[0].tolist() == await array.fetch() == [[1], [2]]
        return loaded, doubled

    loaded, doubled = asyncio.run(main())
    np.testing.assert_array_equal(loaded.blocking.run({"x": doubled})[1], 4 * x)
    np.testing.assert_array_equal(doubled, 2 * x)


def test_resident_sparse_rows_are_awaited(connected):
    program = eddy.trace(lambda table: eddy.sum(eddy.take(table, eddy.asarray([2, 2]))), {"table": VECTOR})

    async def main():
        split = await (await connected.load(program)).split("table", sparse="table")
        indices, rows = (await split.value_and_grad({"table": np.zeros(4)}, resident=True))[1]["table"]
        assert (await indices.fetch(), await rows.fetch()) == (2, 2)

    asyncio.run(main())


def test_streams(connected):
    async def main():
        loaded, inputs = await connected.load(SQUARES), {"x": [1.0, 2.0]}
        assert [emit async for emit in loaded.stream(inputs)] == [("total", 3), ("greatest", 2)]
        async with (await loaded.split("x")).stream_forward(inputs, profile=True) as stream:
            assert await anext(stream) == ("total", 3)
            assert (await stream.outputs)[0] == 5
            assert (await stream.profile).rows
            backward = await (await stream.saved).stream_backward([1.0, None], resident=True)
        assert (await (await backward.gradients)["x"].fetch()).tolist() == [2, 4]
        with pytest.raises(AttributeError, match="gives no outputs"):
            await backward.outputs

    asyncio.run(main())


def test_what_is_dropped_is_freed_without_a_collection(connected):
    async def main():
        loaded = await connected.load(SQUARES)
        gc.collect()
        before = (await connected.info()).handle_count
        for _ in range(20):
            await loaded.run({"x": await connected.put([1.0], "f64")}, resident=True)
            with pytest.raises(eddy.InvalidArgumentError):
                await loaded.run({"x": np.zeros((1000, 200))})
            assert (await connected.info()).handle_count == before

    gc.disable()
    try:
        asyncio.run(main())
    finally:
        gc.enable()


def test_hundreds_of_calls_at_once_get_their_own_results(connected):
    async def main():
        loaded = await connected.load(SQUARES)
        return await asyncio.gather(*(loaded.run({"x": [float(i)]}) for i in range(500)))

    assert [total for total, _ in asyncio.run(main())] == [i * i for i in range(500)]


def test_each_task_has_its_own_profile(connected):
    async def profiled(function, both):
        loaded = await connected.load(eddy.trace(lambda x: function(x), {"x": VECTOR}))
        assert connected.last_profile is None
        await loaded.run({"x": [1.0]}, profile=True)
        await both.wait()
        return [row.op for row in connected.last_profile.rows]

    async def main():
        loaded, both = await connected.load(eddy.trace(lambda x: eddy.exp(x), {"x": VECTOR})), asyncio.Barrier(2)
        # The call is this task's, though another awaits it.
        await asyncio.shield(loaded.run({"x": [1.0]}, profile=True))
        assert await asyncio.gather(profiled(eddy.sin, both), profiled(eddy.cos, both)) == [["sin"], ["cos"]]
        assert [row.op for row in connected.last_profile.rows] == ["exp"]

    asyncio.run(main())


def test_the_loop_makes_no_call_and_closes_nothing(monkeypatch):
    threads = set()

    def record(owner, name):
        original = getattr(owner, name)

        def recorded(*args, **kwargs):
            threads.add(threading.current_thread())
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, recorded)

    for owner, name in [(Transport, "start"), (Transport, "close"), (eddy.Client, "close"), (subprocess.Popen, "wait")]:
        record(owner, name)

    async def main():
        async with aio.connect(threads=1) as client:
            split = await (await client.load(SQUARES)).split("x")
            async with split.stream_forward({"x": [1.0]}) as stream, await stream.saved:
                await split.backward_program
            await split.stream_forward({"x": [1.0]})
            del split, stream
            gc.collect()
        await aio.connect(threads=1)

    asyncio.run(main())
    assert threads
    assert threading.current_thread() not in threads


def test_a_call_fails_clearly_if_no_thread_can_start(connected, monkeypatch):
    def refuse(self):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(_bridge, "_threads", fresh := _threads.Threads())
    fresh._add()
    fresh._has_started = True
    with monkeypatch.context() as patch:
        patch.setattr(_threads.Threads, "_add", refuse)
        with pytest.raises(eddy.ResourceExhaustedError, match="no thread for another call"):
            asyncio.run(connected.info())
    assert asyncio.run(connected.info()).threads == 2


def test_python_exits_while_a_call_waits():
    script = """
import asyncio, eddy
async def main():
    client = await eddy.aio.connect(threads=1)
    program = eddy.trace(lambda w: w * w, {}, parameters={"w": 1.0})
    job = await client.create_job("idle", program, optimizer=eddy.optim.SGD(0.1))
    waiting = asyncio.ensure_future(job.wait())
    print((await job.status()).state)
    return waiting
waiting = asyncio.new_event_loop().run_until_complete(main())
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (ended.returncode, ended.stdout) == (0, "running\n")


def test_it_works_in_a_notebook():
    import nbclient
    import nbformat

    cells = [
        "import eddy\nclient = await eddy.aio.connect(threads=1)",
        "loaded = await client.load(eddy.trace(lambda x: x * x, {'x': eddy.Spec('f64')}))",
        "print(*await loaded.run({'x': 3.0}, profile=True), len(client.last_profile.rows))",
        "await client.close()",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.NotebookClient(notebook, timeout=120, startup_timeout=120).execute()
    assert "".join(output.text for output in notebook.cells[2].outputs) == "9.0 1\n"
