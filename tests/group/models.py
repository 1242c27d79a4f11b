"""A small network with data, and the same training in PyTorch."""

import numpy as np
import torch

import eddy

_random = np.random.default_rng(0)
# The last step of an epoch has a short batch, and none at all for some members.
X, Y = _random.normal(size=(75, 3)), _random.normal(size=75)
FIRST = {"hidden": _random.normal(size=(3, 5)), "out": _random.normal(size=5), "bias": np.float64(0.5)}
ADAM = eddy.optim.Adam(0.01, max_gradient_norm=1.0)


def _loss(hidden, out, bias, x, y):
    error = eddy.tanh(x @ hidden) @ out + bias - y
    return {"loss": eddy.mean(error**2), "error": eddy.mean(error)}


NETWORK = eddy.trace(_loss, {"x": eddy.Spec("f64", ["n", 3]), "y": eddy.Spec("f64", ["n"])}, parameters=FIRST)


def slices(size, epochs):
    return [slice(start, start + size) for start in range(0, len(X), size)] * epochs


def trained(batches):
    """The weights after a step on each batch of rows, and each step's loss."""
    weights = {name: torch.tensor(value, requires_grad=True) for name, value in FIRST.items()}
    optimizer, losses = torch.optim.Adam(weights.values(), lr=0.01), []
    for rows in batches:
        hidden, out, bias = weights.values()
        loss = ((torch.tanh(torch.tensor(X[rows]) @ hidden) @ out + bias - torch.tensor(Y[rows])) ** 2).mean()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        optimizer.step()
        losses.append(loss.item())
    return {name: value.detach().numpy() for name, value in weights.items()}, losses


def assert_close(actual, expected, tolerance=1e-10):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name].astype(float), value.astype(float), tolerance, tolerance, err_msg=name)


def weights_of(group, name="job"):
    """Once the job has succeeded. Every member must have the same bits."""
    jobs = [client.job(name) for client in group.clients]
    assert {job.wait(timeout=120).state for job in jobs} == {"succeeded"}
    first, *others = [job.parameters() for job in jobs]
    for other in others:
        assert_close(other, first, tolerance=0)
    return first
