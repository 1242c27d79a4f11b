"""Rows for gradients inside programs. A rule's function stops its gradient, so only the rule can give the right one."""

import numpy as np
import torch

from .single_op import Row, random

CUSTOM_VJP = """
    %y = custom_vjp(%x0, %x1) (%a, %b) {
      %product = multiply(%a, %b)
      %cut = stop_gradient(%product)
      yield %cut, %a, %b
    } (%a, %b, %g) {
      %da = multiply(%g, %b)
      %db = multiply(%g, %a)
      yield %da, %db
    }
    yield %y"""
# The second use of %x0 gives the rule a gradient to add to.
CUSTOM_GRADIENT = """
    %cut = stop_gradient(%x0)
    %power = exp(%cut)
    %y = custom_gradient(%power, %x0, counts = [1, 1]) (%output, %g, %so_far) {
      %own = multiply(%g, %output)
      %total = accumulate(%so_far, %own)
      yield %total
    }
    %z = sin(%x0)
    yield %y, %z"""
CHECKPOINT = """
    %y, %z = checkpoint() {
      %s = sin(%x0)
      %t = multiply(%s, %x1)
      yield %t, %x1
    }
    yield %y, %z"""
VJP = "%s = vjp(%x0) (%x) { %t = sin(%x) yield %t }\n"


def _rows(size):
    label, one, two = f"of {size}", [random(size)], [random(size), random(size)]
    yield Row("vjp", label, one, torch.sin, body=VJP + "yield %s", floats_only=True)
    yield Row(
        "pullback",
        label,
        two,
        lambda x, g: g * x.cos(),
        body=VJP + "%y = pullback(%s, %x1)\nyield %y",
        floats_only=True,
    )
    yield Row("custom_vjp", label, two, torch.mul, body=CUSTOM_VJP, floats_only=True)
    yield Row("custom_gradient", label, one, lambda x: (x.exp(), x.sin()), body=CUSTOM_GRADIENT, floats_only=True)
    yield Row("checkpoint", label, two, lambda a, b: (a.sin() * b, b), body=CHECKPOINT, floats_only=True)
    yield Row("keep_if", f"true {label}", [*one, np.asarray(True)], lambda x, _: x)
    yield Row("keep_if", f"false {label}", [*one, np.asarray(False)], lambda x, _: torch.zeros_like(x))


ROWS = [
    *(row for size in (0, 1, 3) for row in _rows(size)),
    Row("keep_if", "true array", [[random(2), random(1)], np.asarray(True)], lambda array, _: array),
    Row("keep_if", "false array", [[random(2)], np.asarray(False)], lambda array, _: []),
    Row(
        "tape_append",
        "with room",
        [[random(2), random(1)], random(3), 10**6],
        lambda array, element, _: [*array, element],
        body="%y, %left = tape_append(%x0, %x1, %x2)\nyield %y",
    ),
    Row(
        "check_budget",
        "exactly met",
        [100, 100, random(2)],
        lambda needed, budget, x: x,
        body="check_budget(%x0, %x1)\nyield %x2",
    ),
]
