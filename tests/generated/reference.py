"""What eager PyTorch gives for a case, and whether that can be trusted. Eddy has no say in either."""

import itertools
from dataclasses import dataclass

import numpy as np
import torch

from ..control_flow import eager
from ..control_flow.eager.differentiation import pull_back, variable
from ..control_flow.eager.record import nudged
from ..control_flow.eager.tensor import map_leaves
from .case import total
from .comparison import TOLERANCE, distance

# A case is set aside if it comes this near to a point where a result or a slope jumps,
MARGIN = 1e-6
# or if a result moves by more than the tolerance when inputs and inexact functions are off by this much. That is some
# 500 times the error of rounding.
NUDGE = 1e-13


@dataclass
class Derivative:
    """A program's outputs, and its gradients for these cotangents."""

    outputs: list
    cotangents: list
    gradients: list


@dataclass
class Reference:
    """
    Attributes:
        first: For the case's program.
        second: For its gradient program.
        emits: Those of either program, as [name, value].
        crosses_trips: A first derivative other than 0 passed through two successive trips of some loop.
        set_aside: Why rounding might decide the results, or None.
    """

    first: Derivative
    second: Derivative
    emits: list
    crosses_trips: bool
    set_aside: str | None = None

    def results(self):
        return [self.first.outputs, self.first.gradients, self.second.outputs, self.second.gradients, self.emits]


def reference_for(case):
    with eager.Record() as record:
        reference = _run(case, record)
    if record.margin < MARGIN:
        reference.set_aside = f"near an edge of {record.nearest}"
        return reference
    with eager.Record(NUDGE) as record:
        moved = _run(case, record)
    if not all(distance(*pair) <= TOLERANCE for pair in zip(moved.results(), reference.results(), strict=True)):
        reference.set_aside = "ill-conditioned"
    return reference


def _run(case, record):
    inputs = {name: _to_eager(value) for name, value in case.inputs.items()}
    for name in case.wrt:
        inputs[name] = map_leaves(lambda x: variable(nudged(x)), inputs[name])
    floats = tuple(inputs[name] for name in case.wrt)

    def derivative(results):
        outputs = _to_numpy(results)
        cotangents = case.cotangents(outputs)
        gradients = pull_back(results, [_to_eager(each) for each in cotangents], floats, differentiable=False)
        return Derivative(outputs, cotangents, _to_numpy(gradients))

    results = case.program(eager, **inputs)
    # Inner gradients have set hooks off already, but need not reach an output.
    for trip in itertools.chain(*record.loops):
        trip.has_gradient = trip.feeds_previous = False
    first = derivative(results)
    pairs = (pair for trips in record.loops for pair in itertools.pairwise(trips))
    crosses_trips = any(earlier.has_gradient and later.feeds_previous for earlier, later in pairs)
    second = derivative(pull_back(total(eager, results, torch.float64), 1.0, floats))
    return Reference(first, second, [[name, _to_numpy(value)] for name, value in record.emits], crosses_trips)


def _to_eager(value):
    if isinstance(value, list):
        return eager.TensorArray("f64", elements=map(_to_eager, value))
    return None if value is None else torch.from_numpy(np.array(value)).as_subclass(eager.Tensor)


def _to_numpy(value):
    if isinstance(value, eager.TensorArray):
        value = value.elements
    return [_to_numpy(x) for x in value] if isinstance(value, tuple) else value.numpy(force=True)
