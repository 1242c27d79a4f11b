"""LSTM, GRU and SimpleRNN, with a loop for each layer and direction."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import eddy
from eddy._importing.errors import Unsupported
from eddy._tracing.tensor import Tensor
from eddy.paddle._rules.settings import chosen
from eddy.paddle._rules.table import rule

_State: TypeAlias = tuple[Tensor, ...]
# From the projections of the input and of the hidden state, and the state, to the next state.
_Cell: TypeAlias = Callable[[Tensor, Tensor, _State], _State]


def _gates(x: Tensor, count: int) -> list[Tensor]:
    width = x.shape[1] // count
    return [eddy.dynamic_slice(x, [i * width], [width], [1]) for i in range(count)]


def _lstm(x: Tensor, h: Tensor, state: _State) -> _State:
    enter, forget, candidate, leave = _gates(x + h, 4)
    memory = eddy.sigmoid(forget) * state[1] + eddy.sigmoid(enter) * eddy.tanh(candidate)
    return eddy.sigmoid(leave) * eddy.tanh(memory), memory


def _gru(x: Tensor, h: Tensor, state: _State) -> _State:
    (x_reset, x_keep, x_new), (h_reset, h_keep, h_new) = _gates(x, 3), _gates(h, 3)
    new = eddy.tanh(x_new + eddy.sigmoid(x_reset + h_reset) * h_new)
    return ((state[0] - new) * eddy.sigmoid(x_keep + h_keep) + new,)


_CELLS: dict[str, _Cell] = {
    "LSTM": _lstm,
    "GRU": _gru,
    "RNN_TANH": lambda x, h, _: (eddy.tanh(x + h),),
    "RNN_RELU": lambda x, h, _: (eddy.relu(x + h),),
}


def _sweep(
    cell: _Cell, x: Tensor, first: _State, weights: list[Tensor], valid: Tensor | None, reverse: bool
) -> tuple[_State, Tensor]:
    """Past a sequence's end its state stands still, and its output is 0."""
    input_weight, hidden_weight, input_bias, hidden_bias = weights
    recurrent = hidden_weight.T

    def step(state: _State, item: tuple[Tensor, Tensor | None]) -> tuple[_State, Tensor]:
        projected, is_valid = item
        following = cell(projected, state[0] @ recurrent + hidden_bias, state)
        if is_valid is None:
            return following, following[0]
        kept = tuple(eddy.where(is_valid, new, old) for new, old in zip(following, state, strict=True))
        return kept, eddy.where(is_valid, following[0], 0)

    # The reshape tells the types that the batches are one size.
    start = tuple(eddy.reshape(part, (x.shape[1], hidden_weight.shape[1])) for part in first)
    return eddy.scan(step, start, (x @ input_weight.T + input_bias, valid), reverse=reverse)


@rule("rnn", ignoring=("input_size", "hidden_size", "seed"))
def _rnn(
    x: Tensor,
    pre_state: list[Tensor],
    weight_list: list[Tensor],
    sequence_length: Tensor | None,
    dropout_state: Tensor | None,
    *,
    dropout_prob: float,
    is_bidirec: bool,
    num_layers: int,
    mode: str,
    is_test: bool,
) -> tuple[Tensor, None, list[Tensor]]:
    """x is [time, batch, size]. The weights are two matrices for each sweep, and then two biases for each."""
    cell, directions = chosen(_CELLS, mode, "mode"), 2 if is_bidirec else 1
    if dropout_prob and num_layers > 1 and not is_test:
        raise Unsupported("dropout in training")
    sweeps = num_layers * directions
    if len(weight_list) != 4 * sweeps:
        raise Unsupported(f"{len(weight_list)} weights for {sweeps} sweeps")
    valid = None
    if sequence_length is not None:
        lengths = eddy.reshape(sequence_length, (x.shape[1], 1))
        valid = eddy.arange(x.shape[0])[:, None, None] < lengths
    last = []
    for layer in range(num_layers):
        outputs = []
        for direction in range(directions):
            i = layer * directions + direction
            weights = [weight_list[2 * group + part] for group in (i, sweeps + i) for part in (0, 1)]
            state, y = _sweep(cell, x, tuple(part[i] for part in pre_state), weights, valid, reverse=direction == 1)
            last.append(state)
            outputs.append(y)
        x = eddy.concat(outputs, 2)
    return x, None, [eddy.stack(parts) for parts in zip(*last, strict=True)]
