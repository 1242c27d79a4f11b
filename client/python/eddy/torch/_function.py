"""A split as a node of PyTorch's autograd."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from eddy._client import arguments
from eddy._client.call import Tier
from eddy._client.host_values import invalid_input
from eddy._client.split import Split
from eddy._errors import FailedPreconditionError
from eddy.torch._job_weights import JobWeights
from eddy.torch._remote_call import RemoteCall


class RemoteFunction:
    """Calls a split as a function of PyTorch's tensors, through which `backward` passes.

    Inputs go by position, in the program's order, or by name. Those that are not tensors are as for
    `LoadedProgram.run`, and bound parameters may be left out. An array is a list of tensors. The result is the one
    output, or a tuple of them, on the device of the first input that is not on the CPU.

    Args:
        split: Its `wrt` must have each input that requires a gradient.
        tier: As for `LoadedProgram.run`.
        timeout: Seconds for each call to the server.
    """

    def __init__(self, split: Split, *, tier: Tier = None, timeout: float | None = None) -> None:
        if not isinstance(split, Split):
            raise TypeError(f"the split must be one that LoadedProgram.split gives, but is {type(split).__name__}")
        # Autograd cannot await, so one from eddy.aio is used in its blocking form.
        self.split: Split = getattr(split, "blocking", split)
        self._tier = tier
        self._timeout = timeout

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        return self._call(bind(list(self.split._inputs), inputs, named))

    apply = __call__

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<eddy.torch.RemoteFunction ({', '.join(self.split._inputs)}) wrt={self.split.wrt}>"

    def _call(self, inputs: Mapping[str, Any], weights: JobWeights | None = None, is_frozen: bool = False) -> Any:
        if torch.compiler.is_dynamo_compiling():
            # Not a decorator, which would import the compiler for everyone.
            return torch.compiler.disable(self._call)(inputs, weights, is_frozen)  # type: ignore[no-untyped-call]
        # The result would be recorded as a constant.
        if torch.jit.is_tracing() or torch.compiler.is_exporting() or get_proxy_mode():  # type: ignore[attr-defined,no-untyped-call]
            raise FailedPreconditionError("a call to an Eddy server cannot be traced or exported; torch.compile works")
        call = RemoteCall(self.split, weights, is_frozen, self._tier, self._timeout)
        tensors = call.take_tensors(inputs)
        # A plain run goes through the node too, so that forward mode is refused instead of losing its tangents.
        with torch.set_grad_enabled(call.is_recorded):
            flat = _Remote.apply(call, inputs, call.new_anchor(), *tensors)  # type: ignore[no-untyped-call]
        outputs = call.nest(flat)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def bind(names: Sequence[str], inputs: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs by name. A keyword's dict gives the dotted names below it."""
    if len(inputs) > len(names):
        raise invalid_input("the call", f"has {len(inputs)} inputs by position, but takes {arguments.listing(names)}")
    by_position, by_name = dict(zip(names, inputs, strict=False)), arguments.flat(named, "the inputs")
    if twice := [name for name in by_position if name in by_name]:
        raise invalid_input("the call", f"has {arguments.listing(twice)} both by position and by name")
    return by_position | by_name


class _Remote(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, call: RemoteCall, inputs: Mapping[str, Any], anchor: torch.Tensor | None, *tensors: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        outputs = call.forward(inputs)
        if call.is_recorded:
            ctx.call = call
            ctx.set_materialize_grads(False)
            # The server has its own copies. These are only for PyTorch to notice a change in place.
            ctx.save_for_backward(*call.read_by_backward(tensors, outputs))
        return outputs

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise NotImplementedError(
                "create_graph=True cannot pass through a program on an Eddy server; for a second derivative, take the "
                "first inside the program, with eddy.grad"
            )
        # Raises PyTorch's own errors, for a second backward and for a change in place.
        _ = ctx.saved_tensors
        retain = torch._C._autograd._get_current_graph_task_keep_graph()
        gradients = ctx.call.backward(cotangents, ctx.needs_input_grad[3:], retain)
        return None, None, torch.zeros(0, device="cpu") if ctx.needs_input_grad[2] else None, *gradients
