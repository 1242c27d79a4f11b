"""Checks that a memory budget is kept, and that it changes no bit of any result."""

import contextlib
import math
import re

import numpy as np
import pytest

import eddy

from .routes import TIMEOUT, ask_pytorch, load, repeat

# What a crowded server has free. The tests' long tapes do not fit in it.
ROOM = 4 << 20


def drift(e, v, w):
    """A step that neither forgets nor amplifies, so that every trip of a long loop shows in the gradient."""
    return v + 0.05 * (2 + e.sin(v * w))


def drifted(e, v, w, trips):
    return repeat(e, trips, lambda i, v: (drift(e, v, w),), v)[0]


def point(width=64, **others):
    """The inputs `x` and `w`, and others."""
    x, w = np.random.default_rng(0).uniform(0.5, 1.5, (2, width))
    return {"x": x, "w": w, **{name: np.asarray(value) for name, value in others.items()}}


def assert_identical(got, wanted, what=""):
    """Containers of tensors agree in every bit."""
    if isinstance(wanted, dict):
        got, wanted = [got[name] for name in wanted], list(wanted.values())
    if isinstance(wanted, list | tuple):
        for pair in zip(got, wanted, strict=True):
            assert_identical(*pair, what)
    else:
        np.testing.assert_array_equal(got, wanted, err_msg=what, strict=True)
        np.testing.assert_array_equal(np.signbit(got), np.signbit(wanted), err_msg=f"{what}: signs of zeros")


def needed_bytes(error):
    return int(re.search(r"needs (\d+) bytes", str(error))[1])


def least_budget(loaded, wrt, inputs, **options):
    """What the server asks for when it is given nothing."""
    try:
        loaded.split(wrt, 0, **options).forward(inputs, timeout=TIMEOUT)
    except eddy.ResourceExhaustedError as error:
        return needed_bytes(error)
    return 0


def assert_budgets_change_nothing(client, function, inputs, answer=None, *, sizes="named", shrinks=True, exact=True):
    """Holds the split without a budget to `answer`, by default PyTorch's, and those with budgets to its bits.

    With `shrinks`, the least budget must be well under the whole tape, so that recomputation is put to the test.
    `exact=False` is for a second derivative through a loop, whose sums a budget reorders.
    """
    answer = answer or ask_pytorch(function, inputs)
    inputs, wrt, cotangents = answer.inputs, list(answer.gradients), answer.cotangents
    loaded = load(client, function, inputs, sizes)
    outputs, saved = loaded.split(wrt).forward(inputs, timeout=TIMEOUT)
    whole, gradients = saved.nbytes, saved.backward(cotangents, timeout=TIMEOUT)
    answer.assert_outputs(outputs, "no budget")
    answer.assert_gradients(gradients, "no budget")

    least = least_budget(loaded, wrt, inputs)
    if shrinks:
        np.testing.assert_array_less(least, whole / 3, "the least budget, against the whole tape")
    for budget in sorted({least, max(least, math.isqrt(least * whole)), max(least, whole * 3 // 4), least + 2 * whole}):
        label = f"a budget of {budget}, where {least} is the least and {whole} the whole"
        split = loaded.split(wrt, memory_budget=budget)
        budgeted_outputs, saved = split.forward(inputs, timeout=TIMEOUT)
        np.testing.assert_array_less(saved.nbytes, budget + 1, label)
        assert_identical(budgeted_outputs, outputs, label)
        first = saved.backward(cotangents, retain=True, timeout=TIMEOUT)
        answer.assert_gradients(first, label)
        if exact:
            assert_identical(first, gradients, label)
        assert_identical(saved.backward(cotangents, timeout=TIMEOUT), first, f"{label}: second backward")
        assert_identical(split.value_and_grad(inputs, cotangents, timeout=TIMEOUT), (outputs, first), label)


def small_server():
    return eddy.connect(memory_limit=8 * ROOM)


@contextlib.contextmanager
def crowded(server):
    """Fills the server until at most ROOM is free. Programs are charged too, so load and split them first."""
    ballast = []
    while (info := server.info()).memory_limit - info.memory_used > ROOM:
        excess = info.memory_limit - info.memory_used - ROOM
        ballast.append(server.put(np.zeros(excess // 2 + 50_000, np.uint8)))
    yield


def assert_passes_the_memory_limit(split, inputs):
    with pytest.raises(eddy.ResourceExhaustedError) as caught:
        split.value_and_grad(inputs, timeout=TIMEOUT)
    np.testing.assert_equal(caught.value.reason == "MEMORY_BUDGET", False, str(caught.value))
