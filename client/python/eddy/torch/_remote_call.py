"""One forward on the server, and its backwards."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from eddy._client import arguments
from eddy._client.call import Tier
from eddy._client.host_values import invalid_input
from eddy._client.split import Saved, Split
from eddy._specs import shape_and_depth
from eddy._tracing import trees
from eddy.torch import _tensors
from eddy.torch._job_weights import JobWeights
from eddy.torch._tensors import Path, elements, map_elements


class _Input(NamedTuple):
    """Where one of the call's tensors goes, and what its gradient must be like."""

    name: str
    path: Path
    shape: torch.Size
    device: torch.device


class RemoteCall:
    """What the autograd graph holds. It holds no tensor itself, so dropping the graph frees the server's state.

    Attributes:
        is_recorded: Whether a backward may follow. `take_tensors` decides it.
    """

    _saved: Saved

    def __init__(
        self, split: Split, weights: JobWeights | None, is_frozen: bool, tier: Tier, timeout: float | None
    ) -> None:
        self._split = split
        self._weights = weights
        self._trains_weights = weights is not None and not is_frozen
        self._tier = tier
        self._timeout = timeout
        self._inputs: list[_Input] = []
        # The lists of the outputs, around each tensor's position among those of all.
        self._outputs: list[Any] = []
        self._step = 0
        self._weight_gradients: dict[str, Any] = {}
        self.is_recorded = False

    def take_tensors(self, inputs: Mapping[str, Any]) -> list[torch.Tensor]:
        """Checks the inputs, and returns PyTorch's tensors among them."""
        split, has_gradients = self._split, torch.is_grad_enabled() and not torch.is_inference_mode_enabled()
        tensors = []
        for name, value in inputs.items():
            what, spec = f"the input {name!r}", split._inputs.get(name)
            if spec is None:
                raise invalid_input(what, f"is unknown; the program's inputs are {arguments.listing(split._inputs)}")
            for path, tensor in elements(value, spec):
                if not isinstance(tensor, torch.Tensor):
                    # The client would read it as numbers, and its tensors would get no gradient.
                    if any(isinstance(each, torch.Tensor) for each in trees.leaves(tensor)):
                        raise invalid_input(what, "must be one tensor, but holds several; use torch.stack")
                    continue
                _tensors.check(tensor, spec.dtype, what)
                if len(path) < shape_and_depth(spec)[1]:
                    raise invalid_input(what, "is an array, so it must be a list of tensors; use .unbind()")
                if has_gradients and tensor.requires_grad and name not in split.wrt:
                    raise invalid_input(what, "requires a gradient, but is not in the split's wrt; add or detach it")
                self._inputs.append(_Input(name, path, tensor.shape, tensor.device))
                tensors.append(tensor)
        self.is_recorded = has_gradients and (self._trains_weights or any(x.requires_grad for x in tensors))
        return tensors

    def new_anchor(self) -> torch.Tensor | None:
        """An empty leaf that stands for a job's weights. They get a gradient exactly when PyTorch gives it one."""
        if self._weights is None or not (self._trains_weights and self.is_recorded):
            return None
        weights, anchor = self._weights, torch.zeros(0, device="cpu", requires_grad=True)

        def accumulate(_: torch.Tensor) -> None:
            gradients, self._weight_gradients = self._weight_gradients, {}
            if gradients:
                weights.accumulate(gradients, self._step)

        anchor.register_post_accumulate_grad_hook(accumulate)  # type: ignore[no-untyped-call]
        return anchor

    def forward(self, inputs: Mapping[str, Any]) -> tuple[torch.Tensor, ...]:
        """The tensors of all the outputs."""
        device = next((each.device for each in self._inputs if each.device.type != "cpu"), torch.device("cpu"))
        tensors: list[torch.Tensor] = []

        def send(value: Any) -> Any:
            return _tensors.to_numpy(value) if isinstance(value, torch.Tensor) else value

        def receive(array: Any) -> int:
            tensors.append(_tensors.to_torch(array).to(device))
            return len(tensors) - 1

        outputs = self._execute({name: map_elements(send, x, self._split._inputs[name]) for name, x in inputs.items()})
        self._outputs = [map_elements(receive, *each) for each in zip(outputs, self._split._outputs, strict=True)]
        return tuple(tensors)

    def nest(self, flat: Sequence[Any]) -> list[Any]:
        """One value for each output, from one for each of their tensors."""
        pairs = zip(self._outputs, self._split._outputs, strict=True)
        return [map_elements(flat.__getitem__, positions, spec) for positions, spec in pairs]

    def read_by_backward(self, inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        split = self._split
        saved = [value for value in split.saved_values if not value.sizes_only]
        all_names = list(split._inputs)
        names = {all_names[value.index] for value in saved if value.role == "input"}
        tensors = [tensor for each, tensor in zip(self._inputs, inputs, strict=True) if each.name in names]
        for index in (value.index for value in saved if value.role == "output"):
            tensors += [outputs[position] for _, position in elements(self._outputs[index], split._outputs[index])]
        return tensors

    def backward(
        self, cotangents: Sequence[torch.Tensor | None], needed: Sequence[bool], retain: bool
    ) -> list[torch.Tensor | None]:
        """A gradient for each of the tensors that were taken."""
        self._weight_gradients = {}
        if all(each is None for each in cotangents):
            if not retain:
                self._saved.release(timeout=self._timeout)
            return [None] * len(needed)
        values = self.nest([None if each is None else _tensors.to_numpy(each.to_dense()) for each in cotangents])
        given = [x if any(elements(x, spec)) else None for x, spec in zip(values, self._split._outputs, strict=True)]
        names = {each.name for each, is_needed in zip(self._inputs, needed, strict=True) if is_needed}
        # Unless all the gradients are wanted here, they stay on the server and only the wanted are fetched.
        resident = len(names) < len(self._split.wrt)
        gradients = self._saved.backward(given, retain, resident=resident, tier=self._tier, timeout=self._timeout)
        if self._weights is not None and self._trains_weights:
            self._weight_gradients = {name: gradients[name] for name in self._weights.trained}
        local = {name: _tensors.fetched(gradients[name], self._timeout) for name in names}
        return [
            _tensors.to_gradient(_tensors.element_at(local[x.name], x.path), x.shape, x.device) if is_needed else None
            for x, is_needed in zip(self._inputs, needed, strict=True)
        ]

    def _execute(self, inputs: Mapping[str, Any]) -> tuple[Any, ...]:
        job = None if self._weights is None else self._weights.job
        options: dict[str, Any] = {"tier": self._tier, "timeout": self._timeout}
        program = self._split._program
        # A split outlasts a program that is deleted.
        if not self.is_recorded and program.handle in program._connection.keeper.held:
            return program.run(inputs, **options) if job is None else job.run(program, inputs, **options).outputs
        if job is None:
            outputs, self._saved = self._split.forward(inputs, **options)
        else:
            answer = job.forward(self._split, inputs, **options)
            outputs, self._saved, self._step = answer.outputs, answer.saved, answer.step
        if not self.is_recorded:
            self._saved.release(timeout=self._timeout)
        return outputs
