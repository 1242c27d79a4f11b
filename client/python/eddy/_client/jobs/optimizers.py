"""The settings of the optimisers that the server defines. Their formulas and defaults are PyTorch's."""

from __future__ import annotations

import abc
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from eddy._client import arguments
from eddy._client.host_values import invalid_input
from eddy._client.jobs.schedules import ScheduleLike, schedule_message
from eddy.v1 import optimizer_pb2


@dataclass(frozen=True, kw_only=True)
class Optimizer(abc.ABC):
    """What turns a step's mean gradient into new weights. A parameter of a half type has a master copy in f32.

    Attributes:
        schedule: A factor on the learning rate: one from `eddy.optim`, or a traceable function of the steps done.
        max_gradient_norm: If the norm of all the gradients together is greater, they are scaled down to it.
    """

    schedule: ScheduleLike | None = None
    max_gradient_norm: float | None = None

    @abc.abstractmethod
    def _write(
        self, message: optimizer_pb2.Optimizer, names: Collection[str], trained: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Fills the message, given all the parameters' names and the trained ones' values. Returns the first states."""

    def _write_step_size(self, message: optimizer_pb2.Optimizer, lr: float) -> None:
        message.learning_rate = arguments.number(lr, "lr")
        if (schedule := schedule_message(self.schedule)) is not None:
            message.schedule.CopyFrom(schedule)
        if self.max_gradient_norm is not None:
            message.max_gradient_norm = arguments.number(self.max_gradient_norm, "max_gradient_norm")


@dataclass(frozen=True)
class _BuiltIn(Optimizer):
    lr: float
    _: KW_ONLY
    weight_decay: float = 0.0
    no_decay: str | Iterable[str] = ()

    def __post_init__(self) -> None:
        # An iterator would serve only the first job.
        object.__setattr__(self, "no_decay", tuple(arguments.names(self.no_decay, "no_decay")))

    def _write(
        self, message: optimizer_pb2.Optimizer, names: Collection[str], trained: Mapping[str, Any]
    ) -> dict[str, Any]:
        self._write_step_size(message, self.lr)
        message.weight_decay = arguments.number(self.weight_decay, "weight_decay")
        message.no_decay.extend(arguments.matching(self.no_decay, names, "no_decay"))
        self._write_rule(message)
        return {}

    @abc.abstractmethod
    def _write_rule(self, message: optimizer_pb2.Optimizer) -> None: ...


@dataclass(frozen=True)
class SGD(_BuiltIn):
    """Gradient descent, with or without momentum.

    `weight_decay` times a parameter is added to its gradient, unless a name or glob pattern in `no_decay` matches it.
    """

    momentum: float = 0.0
    nesterov: bool = False

    def _write_rule(self, message: optimizer_pb2.Optimizer) -> None:
        message.sgd.momentum = arguments.number(self.momentum, "momentum")
        message.sgd.nesterov = bool(self.nesterov)


@dataclass(frozen=True)
class Adam(_BuiltIn):
    """Adam. `weight_decay` and `no_decay` are as for `SGD`."""

    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8

    def _write_rule(self, message: optimizer_pb2.Optimizer) -> None:
        if not isinstance(self.betas, Sequence) or len(self.betas) != 2:
            raise invalid_input("betas", f"must be two numbers, but is {self.betas!r}")
        message.adam.beta1, message.adam.beta2 = (arguments.number(beta, "each of betas") for beta in self.betas)
        message.adam.epsilon = arguments.number(self.eps, "eps")


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam whose `weight_decay` shrinks the weights, and does not pass through the gradient."""

    weight_decay: float = field(default=0.01, kw_only=True)

    def _write_rule(self, message: optimizer_pb2.Optimizer) -> None:
        super()._write_rule(message)
        message.adam.decoupled = True


@dataclass(frozen=True)
class Adagrad(_BuiltIn):
    """Adagrad. `weight_decay` and `no_decay` are as for `SGD`."""

    lr: float = 1e-2
    eps: float = 1e-10
    initial_accumulator_value: float = 0.0

    def _write_rule(self, message: optimizer_pb2.Optimizer) -> None:
        message.adagrad.epsilon = arguments.number(self.eps, "eps")
        first = arguments.number(self.initial_accumulator_value, "initial_accumulator_value")
        message.adagrad.initial_accumulator = first
