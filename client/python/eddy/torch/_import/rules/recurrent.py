"""LSTM, GRU and RNN, each as one loop for a layer and a direction."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

import eddy
from eddy._tracing.sizes import require_equal
from eddy._tracing.tensor import Tensor, size_of
from eddy.torch._import.call import Call, Rule, Rules
from eddy.torch._import.rules.layers import linear

KINDS = {getattr(torch, kind): kind for kind in ("lstm", "gru", "rnn_tanh", "rnn_relu")}


@torch.library.custom_op("eddy::recurrent", mutates_args=())
def _operator(
    kind: str,
    x: torch.Tensor,
    state: list[torch.Tensor],
    weights: list[torch.Tensor],
    has_biases: bool,
    layers: int,
    rate: float,
    is_training: bool,
    is_bidirectional: bool,
    batch_first: bool,
) -> list[torch.Tensor]:
    settings = (has_biases, layers, rate, is_training, is_bidirectional, batch_first)
    return list(getattr(torch, kind)(x, state if kind == "lstm" else state[0], weights, *settings))


@_operator.register_fake
def _shapes(kind: str, x: torch.Tensor, state: list[torch.Tensor], *rest: Any) -> list[torch.Tensor]:
    directions = 2 if rest[-2] else 1
    return [x.new_empty([*x.shape[:2], directions * state[0].shape[-1]]), *(x.new_empty(s.shape) for s in state)]


def as_one_operator(kind: str, x: torch.Tensor, state: Any, *rest: Any) -> tuple[torch.Tensor, ...]:
    """Stands in for `torch.lstm` and its kin during export."""
    return tuple(_operator(kind, x, list(state) if kind == "lstm" else [state], *rest))


def _gates(x: Tensor, count: int) -> list[Tensor]:
    size = size_of(x, 1) // count
    return [eddy.dynamic_slice(x, [i * size], [size], [1]) for i in range(count)]


def _next_state(kind: str, from_x: Tensor, from_h: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
    if kind == "lstm":
        admit, keep, proposal, show = _gates(from_x + from_h, 4)
        c = eddy.sigmoid(keep) * state[1] + eddy.sigmoid(admit) * eddy.tanh(proposal)
        return [eddy.sigmoid(show) * eddy.tanh(c), c]
    if kind == "gru":
        (x_reset, x_keep, x_new), (h_reset, h_keep, h_new) = _gates(from_x, 3), _gates(from_h, 3)
        proposal = eddy.tanh(x_new + eddy.sigmoid(x_reset + h_reset) * h_new)
        return [proposal + eddy.sigmoid(x_keep + h_keep) * (state[0] - proposal)]
    return [(eddy.tanh if kind == "rnn_tanh" else eddy.relu)(from_x + from_h)]


def _scanned(
    kind: str, x: Tensor, state: Sequence[Tensor], weights: Sequence[Tensor], has_biases: bool, reverse: bool
) -> tuple[list[Tensor], Tensor]:
    bias_ih, bias_hh = weights[2:4] if has_biases else (None, None)

    def step(old: Sequence[Tensor], from_x: Tensor) -> tuple[list[Tensor], Tensor]:
        h, *others = _next_state(kind, from_x, linear(old[0], weights[1], bias_hh), old)
        # An odd number of weights ends with an LSTM's projection.
        h = linear(h, weights[-1], None) if len(weights) % 2 else h
        return [h, *others], h

    for part in state:
        require_equal(size_of(part, 0), size_of(x, 1), "the state and the input differ in their batch", kind)
    first = [eddy.reshape(part, [size_of(x, 1), size_of(part, 1)]) for part in state]
    return eddy.scan(step, first, linear(x, weights[0], bias_ih), reverse=reverse)


def _stack(call: Call, kind: str, x: Tensor, state: Any, weights: Sequence[Tensor], *settings: Any) -> list[Tensor]:
    has_biases, layers, rate, is_training, is_bidirectional, batch_first = settings
    parts = [state] if isinstance(state, Tensor) else state
    directions = (False, True) if is_bidirectional else (False,)
    each = len(weights) // (layers * len(directions))
    x = eddy.moveaxis(x, int(batch_first), 0)
    lasts: list[list[Tensor]] = []
    for layer in range(layers):
        if layer and rate and is_training:
            x = eddy.dropout(call.key(), x, rate)
        outputs = []
        for reverse in directions:
            i = len(lasts)
            own = weights[i * each : (i + 1) * each]
            last, output = _scanned(kind, x, [part[i] for part in parts], own, has_biases, reverse)
            lasts.append(last)
            outputs.append(output)
        x = eddy.concat(outputs, -1)
    return [eddy.moveaxis(x, 0, int(batch_first)), *map(eddy.stack, zip(*lasts, strict=True))]


def _of_kind(kind: str, call: Call, *arguments: Any) -> list[Tensor]:
    return _stack(call, kind, *arguments)


RULES: Rules = {f"{kind}.input": functools.partial(_of_kind, kind) for kind in KINDS.values()}
OWN_RULES: dict[Any, Rule] = {torch.ops.eddy.recurrent.default: _stack}
