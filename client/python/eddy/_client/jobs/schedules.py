"""Factors on the learning rate, by the number of steps that are done."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from eddy._client import arguments
from eddy._client.host_values import invalid_input
from eddy._dtypes import float64, int64
from eddy._ops.creation import asarray
from eddy._specs import Spec
from eddy._trace import trace
from eddy._tracing.tensor import Tensor
from eddy.v1 import optimizer_pb2


@dataclass(frozen=True)
class Schedule:
    """A factor on the learning rate.

    Step i of the first `warmup_steps`, counted from 1, has the factor i / warmup_steps. The curve counts from there.
    """

    _message: optimizer_pb2.Schedule


ScheduleLike: TypeAlias = Schedule | Callable[[Tensor], Any]


def constant(*, warmup_steps: int = 0) -> Schedule:
    """1, after the warm-up."""
    return _schedule(warmup_steps)


def cosine(steps: int, final_factor: float = 0.0, *, warmup_steps: int = 0) -> Schedule:
    """Half a wave from 1 to `final_factor` in so many steps, and constant from then on."""
    return _schedule(warmup_steps, cosine=_decay(steps, final_factor))


def linear(steps: int, final_factor: float = 0.0, *, warmup_steps: int = 0) -> Schedule:
    """A line from 1 to `final_factor` in so many steps, and constant from then on."""
    return _schedule(warmup_steps, linear=_decay(steps, final_factor))


def exponential(steps: int, factor: float, *, staircase: bool = False, warmup_steps: int = 0) -> Schedule:
    """Shrinks by `factor` in every `steps` steps: smoothly, or with `staircase` at their end."""
    curve = optimizer_pb2.Schedule.Exponential(
        steps=arguments.integer(steps, "steps", 1), factor=arguments.number(factor, "factor"), staircase=staircase
    )
    return _schedule(warmup_steps, exponential=curve)


def piecewise(boundaries: Iterable[int], factors: Iterable[float], *, warmup_steps: int = 0) -> Schedule:
    """1 at first, and `factors[i]` once `boundaries[i]` steps are done."""
    curve = optimizer_pb2.Schedule.Piecewise(
        boundaries=[arguments.integer(each, "a boundary") for each in boundaries],
        factors=[arguments.number(each, "a factor") for each in factors],
    )
    return _schedule(warmup_steps, piecewise=curve)


def schedule_message(schedule: object) -> optimizer_pb2.Schedule | None:
    if schedule is None:
        return None
    if isinstance(schedule, Schedule):
        return schedule._message
    if not callable(schedule):
        wanted = "must be one such as eddy.optim.cosine(1000), or a function of the steps done"
        raise invalid_input("schedule", f"{wanted}, but is {schedule!r}")
    program = trace(lambda steps: asarray(schedule(steps), dtype=float64), {"steps": Spec(int64)})
    return optimizer_pb2.Schedule(custom=program.proto)


def _schedule(warmup_steps: int, **curve: Any) -> Schedule:
    return Schedule(optimizer_pb2.Schedule(warmup_steps=arguments.integer(warmup_steps, "warmup_steps"), **curve))


def _decay(steps: int, final_factor: float) -> optimizer_pb2.Schedule.Decay:
    return optimizer_pb2.Schedule.Decay(
        steps=arguments.integer(steps, "steps", 1), final_factor=arguments.number(final_factor, "final_factor")
    )
