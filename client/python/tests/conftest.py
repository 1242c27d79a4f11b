"""Servers of their own for some tests, and the comparison of eddy.nn with PyTorch."""

import asyncio

import numpy as np
import pytest

import eddy
from eddy import nn
from eddy._tracing import trees


@pytest.fixture
def own_client():
    """A server whose handles no other test's garbage disturbs."""
    with eddy.connect(threads=1) as client:
        yield client


@pytest.fixture(scope="module")
def connected():
    """An asyncio client, which each test uses from another event loop."""
    made = asyncio.run(eddy.aio.connect(threads=2))
    yield made
    asyncio.run(made.close())


@pytest.fixture
def assert_like_pytorch(client):
    """Checks that ours(parameters, **inputs) has the values and gradients of theirs(**inputs), in f64.

    The parameters are the state dict of `module`. The inputs are traced with static sizes, and again with none.
    """
    import torch

    def check(ours, theirs, module=None, **inputs):
        rng = np.random.default_rng(0)
        module = (module or torch.nn.Identity()).double()
        for parameter in module.parameters():
            parameter.data += torch.tensor(rng.normal(0, 0.1, parameter.shape))
        state = {name: tensor.numpy().copy() for name, tensor in module.state_dict().items()}
        tensors = {name: torch.tensor(x, requires_grad=x.dtype.kind == "f") for name, x in inputs.items()}
        sources = {name: x for name, x in tensors.items() if x.requires_grad} | dict(module.named_parameters("layer"))

        wanted = trees.leaves(theirs(**tensors))
        cotangents = [rng.normal(size=y.shape) if y.requires_grad else None for y in wanted]
        total = sum((y * torch.tensor(c)).sum() for y, c in zip(wanted, cotangents, strict=True) if c is not None)
        wanted += torch.autograd.grad(total, list(sources.values()), materialize_grads=True)

        for is_static in (True, False):
            specs = {name: eddy.Spec(x.dtype, x.shape if is_static else [None] * x.ndim) for name, x in inputs.items()}
            parameters = {"layer": nn.unflatten(state)}
            program = eddy.trace(lambda layer, **inputs: ours(layer, **inputs), specs, parameters=parameters)
            outputs, gradients = client.load(program).split(list(sources)).value_and_grad(inputs, cotangents)
            for got, expected in zip([*outputs, *map(gradients.get, sources)], wanted, strict=True):
                np.testing.assert_allclose(got, expected.detach().numpy(), rtol=1e-8, atol=1e-10, strict=True)

    return check


@pytest.fixture
def evaluate(client):
    """Runs a function on NumPy arrays, whose sizes the trace does not know."""

    def run(function, **inputs):
        specs = {name: eddy.Spec(x.dtype, [None] * x.ndim) for name, x in inputs.items()}
        return client.load(eddy.trace(function, specs)).run(inputs)

    return run
