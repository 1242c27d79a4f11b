"""A split as a layer of a PyTorch model."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from eddy._client import arguments
from eddy._client.call import Tier
from eddy._client.host_values import host_tensor, invalid_input
from eddy._client.jobs.job import Job
from eddy._client.split import Split
from eddy._errors import FailedPreconditionError
from eddy._specs import Spec
from eddy.torch import _tensors
from eddy.torch._function import RemoteFunction, bind
from eddy.torch._job_weights import JobWeights


class RemoteModule(torch.nn.Module):
    """A `RemoteFunction` that has weights: of its own, which a PyTorch optimiser trains, or those of a job.

    A call takes the other inputs, by position in the program's order or by name.

    Args:
        split: Its `wrt` must have all that is trained, and each input that requires a gradient.
        parameters: Values for some inputs, such as `program.parameters`, in dicts that may be nested. Copies of them
            become the module's parameters if they are in `wrt`, and else its buffers. A `torch.nn.Parameter` is shared
            instead. Each call sends them to the server.
        job: Each forward uses its current weights, and `backward` adds to their gradients, on the server. `step`
            applies those.
        tier: As for `LoadedProgram.run`.
        timeout: Seconds for each call to the server.
    """

    def __init__(
        self,
        split: Split,
        parameters: Mapping[str, Any] | None = None,
        *,
        job: Job | None = None,
        tier: Tier = None,
        timeout: float | None = None,
    ) -> None:
        super().__init__()
        self._function = RemoteFunction(split, tier=tier, timeout=timeout)
        self._weights = None if job is None else JobWeights(job, split, timeout)
        # It is empty, and never has a gradient. To freeze it, as with any other parameter, freezes the job's weights.
        self.job_weights = None if job is None else torch.nn.Parameter(torch.zeros(0))
        values = arguments.flat(parameters, "the parameters")
        remote = [] if self._weights is None else self._weights.names
        if both := [name for name in remote if name in values]:
            raise invalid_input("the parameters", f"include {arguments.listing(both)}, which the job has too")
        self._own_names = list(values)
        self._held_names = {*values, *remote}
        self._call_names = [name for name in split._inputs if name not in self._held_names]
        for name, value in values.items():
            self._register(name, _as_tensor(name, value, split))

    def forward(self, /, *inputs: Any, **named: Any) -> Any:
        given = bind(self._call_names, inputs, named)
        if held := [name for name in given if name in self._held_names]:
            raise invalid_input("the call", f"has {arguments.listing(held)}, which the module supplies itself")
        # The server would use a value that was bound at load, which would silently never be trained.
        if left := [name for name in self._function.split.wrt if name not in given and name not in self._held_names]:
            remedy = "pass a tensor for each, or make the module with RemoteModule(split, program.parameters)"
            raise invalid_input("the call", f"lacks {arguments.listing(left)} of the split's wrt; {remedy}")
        own = {name: functools.reduce(getattr, name.split("."), self) for name in self._own_names}
        is_frozen = self.job_weights is not None and not self.job_weights.requires_grad
        return self._function._call(given | own, self._weights, is_frozen)

    def step(self, weight: float = 1, *, loss: Any = None, metrics: Mapping[str, float] | None = None) -> int | None:
        """Gives the job the sum of the gradients since the last step, and waits for the step that it is part of.

        The sum starts anew, even if this fails. Returns the number of the step, or None if there were no gradients.

        Args:
            weight: The sum's share of the step's mean, where a step takes several contributions.
            loss: A number or a tensor, for the step's report.
            metrics: The same, by name.
        """
        if self._weights is None:
            message = "step() needs RemoteModule(split, job=job); a torch.optim optimiser trains this one's parameters"
            raise FailedPreconditionError(message)
        numbers = {name: _detached(value) for name, value in arguments.flat(metrics, "the metrics").items()}
        return self._weights.step(weight, _detached(loss), numbers)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Also drops the gradients of the job's weights. That of a module around this one does not."""
        super().zero_grad(set_to_none)
        if self._weights is not None:
            self._weights.take()

    def extra_repr(self) -> str:
        job = "" if self._weights is None else f", job={self._weights.job.name!r}"
        return f"inputs={self._call_names}, wrt={self._function.split.wrt}{job}"

    def _register(self, name: str, tensor: torch.Tensor) -> None:
        """A dotted name becomes modules within modules, so that a state dict has it as its key."""
        *path, last = name.split(".")
        owner: torch.nn.Module = self
        try:
            for key in path:
                if key not in owner._modules:
                    owner.add_module(key, torch.nn.Module())
                owner = owner.get_submodule(key)
            if isinstance(tensor, torch.nn.Parameter):
                owner.register_parameter(last, tensor)
            else:
                owner.register_buffer(last, tensor)
        except KeyError as error:
            raise invalid_input(f"the parameter {name!r}", f"has a name that a module cannot have: {error}") from None


def _as_tensor(name: str, value: Any, split: Split) -> torch.Tensor:
    what, spec = f"the parameter {name!r}", split._inputs.get(name)
    if spec is None:
        raise invalid_input(what, f"is unknown; the program's inputs are {arguments.listing(split._inputs)}")
    if not isinstance(spec, Spec):
        raise invalid_input(what, "is an array, which a module cannot hold; pass its list to each call")
    if isinstance(value, torch.Tensor):
        _tensors.check(value, spec.dtype, what)
        if isinstance(value, torch.nn.Parameter):
            return value
        tensor = value.detach().clone()
    else:
        tensor = _tensors.to_torch(np.array(host_tensor(value, spec.dtype, what), spec.dtype.dtype, order="C"))
    return torch.nn.Parameter(tensor) if name in split.wrt else tensor


def _detached(value: Any) -> Any:
    return value.detach().cpu() if isinstance(value, torch.Tensor) else value
