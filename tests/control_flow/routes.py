"""Checks a function's values and gradients by every route that the client offers.

Floats are f64 and integers i64. Among inputs, cotangents and expected values a tuple is an array; a list is a tensor.
"""

import functools
from dataclasses import dataclass

import numpy as np
import torch

import eddy

from . import eager

TIMEOUT = 30
# The ways to declare an input's size. Named sizes that are equal share their name.
SIZES = {"static": lambda size: size, "named": lambda size: f"n{size}", "unknown": lambda size: None}


def repeat(e, count, step, *state):
    """The state after `step(i, *state)` for each i below `count`."""
    return e.while_loop(lambda i, *_: i < count, lambda i, *state: (i + 1, *step(i, *state)), (0, *state))[1:]


def number(e, value):
    return e.asarray(value, "f64")


def as_value(value):
    """A NumPy array for a tensor and a list for an array, as the client has them."""
    if value is None:
        return None
    return [as_value(x) for x in value] if isinstance(value, tuple) else np.asarray(value)


def map_tensors(function, value):
    return [map_tensors(function, x) for x in value] if isinstance(value, list) else function(value)


def _is_float(value):
    return isinstance(value, list) or value.dtype.kind == "f"


def spec_of(value, sizes):
    if isinstance(value, list):
        element = spec_of(value[0], sizes if len({np.shape(x) for x in value}) == 1 else "unknown")
        return eddy.ArraySpec(element.dtype, element.shape)
    return eddy.Spec(value.dtype, map(SIZES[sizes], value.shape))


def load(client, function, inputs, sizes="unknown"):
    specs = {name: spec_of(value, sizes) for name, value in inputs.items()}
    return client.load(eddy.trace(functools.partial(function, eddy), specs))


@dataclass
class Answer:
    """What a function gives at one point, for one choice of cotangents."""

    inputs: dict
    outputs: list
    cotangents: list
    gradients: dict

    def assert_outputs(self, outputs, route):
        assert_close(list(outputs), self.outputs, f"{route}: outputs")

    def assert_gradients(self, gradients, route):
        np.testing.assert_equal(list(gradients), list(self.gradients))
        for name, wanted in self.gradients.items():
            assert_close(gradients[name], wanted, f"{route}: gradient of {name}")


def assert_close(got, wanted, what=""):
    if isinstance(wanted, list):
        np.testing.assert_equal((type(got), len(got)), (list, len(wanted)), what)
        for index, pair in enumerate(zip(got, wanted, strict=True)):
            assert_close(*pair, f"{what}[{index}]")
    else:
        np.testing.assert_allclose(got, wanted, rtol=1e-8, atol=1e-10, equal_nan=False, err_msg=what, strict=True)


def _to_eager(value):
    if isinstance(value, list):
        return eager.TensorArray("f64", elements=map(_to_eager, value))
    return torch.tensor(value).as_subclass(eager.Tensor).requires_grad_(_is_float(value))


def _from_eager(value):
    return [_from_eager(x) for x in value.elements] if isinstance(value, eager.TensorArray) else torch.as_tensor(value)


def _leaves(value):
    return [leaf for x in value for leaf in _leaves(x)] if isinstance(value, list) else [value]


def ask_pytorch(function, inputs, cotangents=None):
    """The answer of eager PyTorch. By default each float output has a random cotangent."""
    inputs = {name: as_value(value) for name, value in inputs.items()}
    arguments = {name: _to_eager(value) for name, value in inputs.items()}
    returned = function(eager, **arguments)
    results = [_from_eager(y) for y in (returned if isinstance(returned, tuple) else [returned])]
    outputs = map_tensors(lambda y: y.detach().numpy(), results)
    if cotangents is None:
        rng = np.random.default_rng(0)
        draw = functools.partial(map_tensors, lambda y: rng.uniform(0.5, 1.5, y.shape))
        cotangents = [draw(y) if _is_float(y) else None for y in outputs]

    seeded = [i for i, cotangent in enumerate(cotangents) if cotangent is not None]
    pairs = zip(_leaves([results[i] for i in seeded]), _leaves([cotangents[i] for i in seeded]), strict=True)
    if terms := [(y * torch.tensor(cotangent)).sum() for y, cotangent in pairs if y.requires_grad]:
        sum(terms).backward()

    def gradient(x):
        return np.zeros(x.shape) if x.grad is None else x.grad.numpy()

    wrt = [name for name, value in inputs.items() if _is_float(value)]
    return Answer(inputs, outputs, cotangents, {n: map_tensors(gradient, _from_eager(arguments[n])) for n in wrt})


class Halves:
    """Both halves of a split, printed, loaded as plain programs, and wired together by the split's tables."""

    def __init__(self, client, split):
        self.split = split
        self.forward = client.load(split.forward_program.text)
        self.backward = client.load(split.backward_program.text)

    def run_forward(self, inputs, cotangents):
        """Returns the outputs, and the backward program's inputs. There an absent cotangent has to be zeros."""
        results = self.forward.run(inputs, timeout=TIMEOUT)
        fed = {
            saved.name: inputs[self.forward.input_names[saved.index]] if saved.role == "input" else results[saved.index]
            for saved in self.split.saved_values
        }
        outputs = results[: len(cotangents)]
        for name, output, cotangent in zip(self.split.cotangent_names, outputs, cotangents, strict=True):
            if name is not None:
                fed[name] = map_tensors(np.zeros_like, output) if cotangent is None else cotangent
        return outputs, fed

    def value_and_grad(self, inputs, cotangents):
        outputs, fed = self.run_forward(inputs, cotangents)
        return outputs, dict(zip(self.split.wrt, self.backward.run(fed, timeout=TIMEOUT), strict=True))


def assert_every_route_gives(client, function, answer, sizes, as_text=True):
    inputs, cotangents = answer.inputs, answer.cotangents
    loaded = load(client, function, inputs, sizes)
    answer.assert_outputs(loaded.run(inputs, timeout=TIMEOUT), "run")

    split = loaded.split(list(answer.gradients))
    outputs, saved = split.forward(inputs, timeout=TIMEOUT)
    answer.assert_outputs(outputs, "forward")
    nearby = {name: map_tensors(lambda x: x * 1.002 if _is_float(x) else x, value) for name, value in inputs.items()}
    _, other = split.forward(nearby, timeout=TIMEOUT)
    answer.assert_gradients(saved.backward(cotangents, retain=True, timeout=TIMEOUT), "backward")
    answer.assert_gradients(saved.backward(cotangents, timeout=TIMEOUT), "second backward")
    for name, gradient in other.backward([None] * len(cotangents), timeout=TIMEOUT).items():
        assert_close(gradient, map_tensors(np.zeros_like, inputs[name]), f"no cotangents: gradient of {name}")

    results = {"value_and_grad": split.value_and_grad(inputs, cotangents, timeout=TIMEOUT)}
    if as_text:
        results["halves as text"] = Halves(client, split).value_and_grad(inputs, cotangents)
    for route, (outputs, gradients) in results.items():
        answer.assert_outputs(outputs, route)
        answer.assert_gradients(gradients, route)
