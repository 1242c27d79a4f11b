"""Jobs from asyncio: feeding, watching, long waits, and each task's trail."""

import asyncio
import contextlib
import subprocess

import numpy as np
import pytest

import eddy
from eddy import aio

# With SGD(0.5), a step moves w to the mean of its x.
MEAN = eddy.trace(
    lambda w, x: eddy.mean((w - x) ** 2), {"x": eddy.Spec("f64", ["n"])}, parameters={"w": np.zeros((), np.float64)}
)
SGD = eddy.optim.SGD(0.5)


def test_a_job_takes_asyncio_objects_and_is_watched(connected):
    async def main():
        data = await connected.create_dataset("data", {"x": await connected.put([1.0, 3.0], "f64")})
        loaded = await connected.load(MEAN)
        job = await connected.create_job(
            "fed",
            loaded,
            {"w": await connected.put(0.0, "f64")},
            SGD,
            dataset=data,
            batch_size=2,
            epochs=2,
            evaluation=eddy.Evaluation(data, program=loaded),
        )
        assert [event.loss async for event in job.watch() if isinstance(event, eddy.StepEvent)] == [5, 1]
        assert (await job.wait()).last_evaluation.loss == 1
        assert await (await job.parameters(resident=True))["w"].fetch() == 2
        split = await (await job.program()).split("w")
        async with job.snapshot() as weights:
            answer = await weights.run(loaded, {"x": [5.0]}, resident=True)
            assert (weights.step, answer.step, await answer.outputs[0].fetch()) == (2, 2, 9)
            assert (await weights.value_and_grad(split, {"x": [5.0]})).gradients == {"w": -6}
            assert await (await weights.forward(split, {"x": [6.0]})).saved.backward([1.0]) == {"w": -8}
            assert await (await weights.stream(None, {"x": [2.0]})).step == 2
        with pytest.raises(eddy.NotFoundError):
            await weights.parameters()
        assert [(each.name, each.example_count) for each in await connected.datasets()] == [("data", 2)]
        await data.delete()
        await job.delete()
        assert "fed" not in [each.name for each in await connected.jobs()]

    asyncio.run(main())


def test_hundreds_of_waits_starve_no_call(connected):
    async def first_step(job):
        async for event in job.watch():
            if isinstance(event, eddy.StepEvent):
                return event.step
        return None

    async def main():
        job = await connected.create_job("round", MEAN, optimizer=SGD, contributions_per_step=101, paused=True)
        waits = asyncio.gather(*(job.wait(step=1) for _ in range(100)))
        watches = asyncio.gather(*(first_step(job) for _ in range(100)))
        steps = asyncio.gather(*(job.contribute({"x": [float(i)]}) for i in range(101)))
        await asyncio.sleep(0)
        assert (await job.status()).step == 0
        await job.resume()
        assert {*await steps, *await watches, *(status.step for status in await waits)} == {1}
        assert (await job.parameters())["w"] == pytest.approx(50)

    asyncio.run(main())


def test_a_pipeline_answers_in_order_and_raises_what_nobody_saw(connected):
    async def main():
        job = await connected.create_job("piped", MEAN, optimizer=SGD)
        async with job.pipeline(depth=2) as pipeline:
            promises = [await pipeline.contribute({"x": [float(i)]}) for i in range(10)]
            assert await asyncio.gather(*promises) == list(range(1, 11))
            with pytest.raises(eddy.InvalidArgumentError):
                await (await pipeline.contribute({"x": [[1.0]]}))
        assert (await job.parameters())["w"] == 9
        with pytest.raises(eddy.InvalidArgumentError):
            async with job.pipeline() as pipeline:
                unseen = await pipeline.contribute({"x": [[1.0]]})
        assert unseen.done()

    asyncio.run(main())


def test_a_contribution_that_is_cancelled_at_a_full_pipeline_is_never_sent(connected):
    async def main():
        job = await connected.create_job("full", MEAN, optimizer=SGD, paused=True)
        async with job.pipeline(depth=1) as pipeline:
            first = await pipeline.contribute({"x": [1.0]})
            for blocked in (first, pipeline.contribute({"x": [2.0]})):
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(blocked, 0.05)
            await job.resume()
        assert (await first, (await job.parameters())["w"]) == (1, 1)

    asyncio.run(main())


def test_cancelling_a_pipelines_close_cancels_it(connected):
    async def main():
        job = await connected.create_job("stuck", MEAN, optimizer=SGD, paused=True)
        pipeline = await job.pipeline()
        promise = await pipeline.contribute({"x": [1.0]})
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(pipeline.close(), 0.05)
        with pytest.raises(eddy.CancelledError):
            await promise

    asyncio.run(main())


def test_a_cancelled_watch_ends_and_its_cursor_resumes_it(connected):
    async def main():
        job = await connected.create_job("watched", MEAN, optimizer=SGD)
        await job.wait(await job.contribute({"x": [1.0]}))
        watch = await job.watch()
        while not isinstance(await anext(watch), eddy.StepEvent):
            pass
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(watch), 0.05)
        await job.wait(await job.contribute({"x": [1.0]}))
        assert await anext(watch, None) is None
        assert [event.step async for event in job.watch(watch.cursor, follow=False)] == [2]

    asyncio.run(main())


@contextlib.contextmanager
def crashing_server(address, folder):
    command = ["eddyd", f"--listen={address}", f"--state_dir={folder}", "--threads=1", "--log_calls=none"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.kill()


def test_only_the_task_whose_contribution_a_crash_undid_hears_of_it(tmp_path):
    async def main():
        with crashing_server("127.0.0.1:0", tmp_path) as address:
            client = await aio.connect(address)
            job = await client.create_job("job", MEAN, optimizer=SGD)
            # The call is this task's, though another awaits it.
            await asyncio.create_task(job.contribute({"x": [1.0]}, request_id="a-1"))

        async def other():
            return await job.contribute({"x": [2.0]}, request_id="b-1")

        with crashing_server(address, tmp_path):
            async with client:
                assert await asyncio.create_task(other()) == 1
                with pytest.raises(eddy.AbortedError) as caught:
                    await job.contribute({"x": [3.0]}, request_id="a-2")
                assert caught.value.reason == "CONTRIBUTIONS_LOST"
                assert await job.contribute({"x": [1.0]}, request_id="a-1") == 2

    asyncio.run(main())
