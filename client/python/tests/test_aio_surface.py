"""Each blocking class has an asyncio counterpart, with the same members and signatures."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest

import eddy
from eddy import aio

# What needs neither the server nor a wait, and so may be inherited from a blocking class.
LOCAL = {"columns", "dtype", "handle", "input_names", "inputs", "nbytes", "ndim", "outputs", "shape", "size", "spec"}
PROTOCOLS = {"__enter__": "__aenter__", "__exit__": "__aexit__", "__iter__": "__aiter__", "__next__": "__anext__"}
CLASSES = [name for name in aio.__all__ if inspect.isclass(getattr(eddy, name, None))]


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


@pytest.fixture(scope="module")
def instances():
    """One of each blocking class, since some attributes are set only on instances."""
    program = eddy.trace(lambda w: w * w, {}, parameters={"w": 1.0})
    with eddy.connect(threads=1) as client:
        loaded = client.load(program)
        split = loaded.split("w")
        job = client.create_job("job", program, optimizer=eddy.optim.SGD(0.1))
        with job.pipeline() as pipeline, job.watch() as watch, loaded.stream() as stream:
            made = [client, loaded, split, split.forward()[1], stream, job, job.snapshot(), pipeline, watch]
            made += [client.put(1.0), client.put_array([], eddy.ArraySpec("f64", []))]
            made += [client.create_dataset("data", {"x": [1.0]})]
            yield {type(each).__name__: each for each in made}


def test_each_class_that_makes_calls_has_a_counterpart():
    def makes_calls(kind):
        methods = [method for _, method in inspect.getmembers(kind, inspect.isfunction)]
        return any("timeout" in inspect.signature(method).parameters for method in methods) or hasattr(kind, "close")

    classes = {name: kind for name in eddy.__all__ if inspect.isclass(kind := getattr(eddy, name))}
    # A Function is called as Python's are. Its `program` is what an asyncio client loads.
    callers = {name for name, kind in classes.items() if makes_calls(kind)} - {"Function"}
    assert callers == set(CLASSES) - {"ForwardAnswer"}
    assert aio.ForwardAnswer.__dataclass_fields__.keys() == eddy.ForwardAnswer.__dataclass_fields__.keys()


@pytest.mark.parametrize("name", sorted(set(CLASSES) - {"ForwardAnswer"}))
def test_each_member_has_a_counterpart(instances, name):
    blocking, ours = getattr(eddy, name), getattr(aio, name)
    assert public(ours(instances[name])) == public(instances[name]) | {"blocking"}
    for member in public(blocking):
        original, counterpart = inspect.getattr_static(blocking, member), inspect.getattr_static(ours, member)
        assert counterpart is not original or member in LOCAL, f"{member} would block"
        if inspect.isfunction(original):
            assert inspect.signature(counterpart).parameters == inspect.signature(original).parameters
            assert getattr(counterpart, "__wrapped__", original) is original
    for plain, asynchronous in PROTOCOLS.items():
        assert (hasattr(ours, plain), hasattr(ours, asynchronous)) == (False, hasattr(blocking, plain))


def test_connect_has_the_same_arguments():
    assert inspect.signature(aio.connect).parameters == inspect.signature(eddy.connect).parameters


TYPED = """
from typing import Any, assert_type
import eddy
from eddy import aio

async def main(program: eddy.Program) -> None:
    async with aio.connect(threads=1) as client:
        loaded = assert_type(await client.load(program, name="x"), aio.LoadedProgram)
        split = assert_type(await loaded.split(wrt="x"), aio.Split)
        assert_type(await split.forward(tier="compiled"), tuple[tuple[Any, ...], aio.Saved])
        assert_type(await split.forward_program, eddy.Program)
        data = await client.dataset("data")
        job = await client.create_job("job", loaded, dataset=data, evaluation=eddy.Evaluation(data))
        assert_type(await client.jobs(), list[aio.Job])
        assert_type((await job.forward(split=split)).saved, aio.Saved)
        assert_type(await job.contribute({}), int)
        async with job.pipeline() as pipeline:
            assert_type(await (await pipeline.contribute({})), int)
        async for event in job.watch(after=1):
            assert_type(event, eddy.JobEvent)
        await loaded.run(residnet=True)  # type: ignore[call-arg]
        await job.wait(step="1")  # type: ignore[arg-type]
        await aio.connect(threads="1")  # type: ignore[arg-type]
        loaded.run()  # type: ignore[unused-coroutine]
"""
# Reading PyTorch would take most of the time.
SETTINGS = f"""
[mypy]
strict = True
mypy_path = {Path(eddy.__file__).parents[1]}
[mypy-eddy.*]
ignore_errors = True
[mypy-eddy.torch.*]
follow_imports = skip
"""


def test_mypy_sees_arguments_and_results(tmp_path):
    """In strict mode, an `ignore` that hides no error is one."""
    (tmp_path / "typed.py").write_text(TYPED)
    (tmp_path / "mypy.ini").write_text(SETTINGS)
    command, environment = [sys.executable, "-m", "mypy", "typed.py"], os.environ | {"PYTHONPATH": ""}
    checked = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
