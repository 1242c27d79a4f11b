"""LSTM and GRU: their cells, and their scans over a sequence."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from eddy._dtypes import Array, DType, DTypeLike
from eddy._ops import reductions
from eddy._ops.control_flow import check
from eddy._ops.creation import arange, zeros
from eddy._ops.elementwise import where
from eddy._ops.loops import scan
from eddy._ops.manipulation import concat, moveaxis, reshape, stack
from eddy._ops.primitives import sigmoid, tanh
from eddy._tracing.promotion import to_float, to_tensor
from eddy._tracing.sizes import as_indices, as_int, require_equal
from eddy._tracing.source_location import type_error, value_error
from eddy._tracing.tensor import Size, Tensor, TensorLike, size_of
from eddy.nn import init
from eddy.nn._layer import Layer, has, optional, required, shaped
from eddy.nn._linear import affine

# (h,) for a GRU, and (h, c) for an LSTM.
_State: TypeAlias = tuple[Tensor, ...]


def init_lstm_cell(
    rng: np.random.Generator, inputs: int, hidden: int, *, bias: bool = True, dtype: DTypeLike = "f32"
) -> dict[str, Array]:
    """The parameters "weight_ih" [4 * hidden, inputs], "weight_hh" [4 * hidden, hidden], "bias_ih" and "bias_hh"."""
    return _init_cell(_LSTM, rng, inputs, hidden, bias, dtype)


def lstm_cell(
    layer: Layer, x: TensorLike, state: tuple[TensorLike, TensorLike] | None = None, /
) -> tuple[Tensor, Tensor]:
    """The next state (h, c), each [..., hidden], for x [..., inputs]. The state starts as zeros by default."""
    h, c = _Cell(_LSTM, layer, "", "lstm_cell").once(x, _pair(state, "lstm_cell"))
    return h, c


def init_gru_cell(
    rng: np.random.Generator, inputs: int, hidden: int, *, bias: bool = True, dtype: DTypeLike = "f32"
) -> dict[str, Array]:
    """The parameters "weight_ih" [3 * hidden, inputs], "weight_hh" [3 * hidden, hidden], "bias_ih" and "bias_hh"."""
    return _init_cell(_GRU, rng, inputs, hidden, bias, dtype)


def gru_cell(layer: Layer, x: TensorLike, state: TensorLike | None = None, /) -> Tensor:
    """The next state [..., hidden], for x [..., inputs]. The state starts as zeros by default."""
    return _Cell(_GRU, layer, "", "gru_cell").once(x, [state])[0]


def init_lstm(
    rng: np.random.Generator,
    inputs: int,
    hidden: int,
    *,
    layers: int = 1,
    bidirectional: bool = False,
    bias: bool = True,
    dtype: DTypeLike = "f32",
) -> dict[str, Array]:
    """The parameters of a cell for each layer and direction, under keys that end in "_l0", "_l0_reverse" and so on."""
    return _init_stack(_LSTM, rng, inputs, hidden, layers, bidirectional, bias, dtype)


def lstm(
    layer: Layer,
    x: TensorLike,
    state: tuple[TensorLike, TensorLike] | None = None,
    /,
    *,
    lengths: TensorLike | None = None,
    batch_first: bool = False,
) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """Runs an LSTM over a batch of sequences, with as many layers and directions as it has parameters for.

    Args:
        layer: The parameters.
        x: [time, batch, inputs].
        state: The first h and c, each [layers * directions, batch, hidden]. By default zeros.
        lengths: Integers [batch], from 0 to the time. Past its length a sequence is not read, keeps its state, and
            gives zeros.
        batch_first: Whether x and the outputs are [batch, time, ...] instead. The state's layout stays.

    Returns:
        The last layer's outputs [time, batch, directions * hidden], and the last (h, c).
    """
    outputs, (h, c) = _run_stack(_LSTM, layer, x, _pair(state, "lstm"), lengths, batch_first, "lstm")
    return outputs, (h, c)


def init_gru(
    rng: np.random.Generator,
    inputs: int,
    hidden: int,
    *,
    layers: int = 1,
    bidirectional: bool = False,
    bias: bool = True,
    dtype: DTypeLike = "f32",
) -> dict[str, Array]:
    """The parameters of a cell for each layer and direction, under keys that end in "_l0", "_l0_reverse" and so on."""
    return _init_stack(_GRU, rng, inputs, hidden, layers, bidirectional, bias, dtype)


def gru(
    layer: Layer,
    x: TensorLike,
    state: TensorLike | None = None,
    /,
    *,
    lengths: TensorLike | None = None,
    batch_first: bool = False,
) -> tuple[Tensor, Tensor]:
    """As `lstm`, with h alone for a state."""
    outputs, (h,) = _run_stack(_GRU, layer, x, [state], lengths, batch_first, "gru")
    return outputs, h


def _pair(state: tuple[TensorLike, TensorLike] | None, op: str) -> Sequence[TensorLike | None]:
    if state is not None and not (isinstance(state, tuple | list) and len(state) == 2):
        raise type_error("the state must be a pair (h, c)", op)
    return (None, None) if state is None else state


def _gates(x: Tensor, count: int, hidden: int) -> list[Tensor]:
    return [x[..., i * hidden : (i + 1) * hidden] for i in range(count)]


def _lstm_update(from_x: Tensor, from_h: Tensor, state: _State, hidden: int) -> _State:
    admit, keep, proposal, show = _gates(from_x + from_h, 4, hidden)
    c = sigmoid(keep) * state[1] + sigmoid(admit) * tanh(proposal)
    return sigmoid(show) * tanh(c), c


def _gru_update(from_x: Tensor, from_h: Tensor, state: _State, hidden: int) -> _State:
    (x_reset, x_keep, x_new), (h_reset, h_keep, h_new) = _gates(from_x, 3, hidden), _gates(from_h, 3, hidden)
    proposal = tanh(x_new + sigmoid(x_reset + h_reset) * h_new)
    return (proposal + sigmoid(x_keep + h_keep) * (state[0] - proposal),)


class _Kind(NamedTuple):
    gates: int
    update: Callable[[Tensor, Tensor, _State, int], _State]


_LSTM, _GRU = _Kind(4, _lstm_update), _Kind(3, _gru_update)


class _Cell:
    """One layer in one direction. Its input's projection is a separate step, so that a scan does it once for all."""

    def __init__(self, kind: _Kind, layer: Layer, suffix: str, op: str) -> None:
        if has(layer, f"weight_hr{suffix}", op):
            raise value_error(f"the parameters hold 'weight_hr{suffix}', but PyTorch's proj_size is not supported", op)
        self._kind, self._op = kind, op
        self._weight_hh = required(layer, f"weight_hh{suffix}", op, (None, None))
        self.hidden = as_int(size_of(self._weight_hh, 1), "the hidden size", op)
        rows = kind.gates * self.hidden
        require_equal(size_of(self._weight_hh, 0), rows, f"the weights' rows are not those of {kind.gates} gates", op)
        self._weight_ih = required(layer, f"weight_ih{suffix}", op, (rows, None))
        self._bias_ih, self._bias_hh = (optional(layer, f"bias_{part}{suffix}", op, [rows]) for part in ("ih", "hh"))

    def once(self, x: TensorLike, state: Sequence[TensorLike | None]) -> _State:
        from_x = self._projected(x)
        return self._step(from_x, _first(state, (*from_x.shape[:-1], self.hidden), from_x.dtype, self._op))

    def over(self, x: Tensor, state: _State, is_live: Tensor | None, reverse: bool) -> tuple[_State, Tensor]:
        def step(old: _State, inputs: tuple[Tensor, Tensor | None]) -> tuple[_State, Tensor]:
            from_x, live = inputs
            new = self._step(from_x, old)
            if live is not None:
                new = tuple(where(live, *each) for each in zip(new, old, strict=True))
            return new, new[0]

        from_x = self._projected(x)
        first = tuple(to_tensor(part, from_x.dtype) for part in state)
        last, outputs = scan(step, first, (from_x, is_live), reverse=reverse)
        return last, _masked(outputs, is_live)

    def _projected(self, x: TensorLike) -> Tensor:
        return affine(x, self._weight_ih, self._bias_ih, self._op)

    def _step(self, from_x: Tensor, state: _State) -> _State:
        from_h = affine(state[0], self._weight_hh, self._bias_hh, self._op)
        return self._kind.update(from_x, from_h, state, self.hidden)


def _first(state: Sequence[TensorLike | None], shape: Sequence[Size], dtype: DType, op: str) -> _State:
    """The given state or zeros, with sizes that are known to be those of `shape`."""
    return tuple(
        zeros(shape, dtype) if part is None else reshape(shaped(part, shape, "the state", op), shape) for part in state
    )


def _masked(x: Tensor, is_live: Tensor | None) -> Tensor:
    return x if is_live is None else where(is_live, x, 0)


def _liveness(lengths: TensorLike, x: Tensor, op: str) -> Tensor:
    """Whether each place of [time, batch, 1] lies within its sequence."""
    time, batch, _ = x.shape
    lengths = reshape(shaped(as_indices(lengths, op), [batch], "the lengths", op), (batch, 1))
    check(reductions.all((lengths >= 0) & (lengths <= time)), f"{op}: a length is negative, or exceeds the input's")
    return arange(time)[:, None, None] < lengths


def _suffixes(depth: int, bidirectional: bool) -> list[str]:
    return [f"_l{depth}", f"_l{depth}_reverse"] if bidirectional else [f"_l{depth}"]


def _run_stack(
    kind: _Kind,
    layer: Layer,
    x: TensorLike,
    state: Sequence[TensorLike | None],
    lengths: TensorLike | None,
    batch_first: bool,
    op: str,
) -> tuple[Tensor, _State]:
    layers = next(depth for depth in itertools.count(1) if not has(layer, f"weight_hh_l{depth}", op))
    bidirectional = has(layer, "weight_hh_l0_reverse", op)
    cells = [[_Cell(kind, layer, suffix, op) for suffix in _suffixes(depth, bidirectional)] for depth in range(layers)]
    x = moveaxis(shaped(to_float(x), [None] * 3, "the input", op), int(batch_first), 0)
    first = _first(state, (sum(map(len, cells)), size_of(x, 1), cells[0][0].hidden), x.dtype, op)
    is_live = None if lengths is None else _liveness(lengths, x, op)
    # NaN in the padding would otherwise reach the weights' gradients.
    x = _masked(x, is_live)
    lasts: list[_State] = []
    for directions in cells:
        outputs = []
        for cell, reverse in zip(directions, (False, True), strict=False):
            last, output = cell.over(x, tuple(part[len(lasts)] for part in first), is_live, reverse)
            lasts.append(last)
            outputs.append(output)
        x = concat(outputs, axis=-1)
    return moveaxis(x, 0, int(batch_first)), tuple(map(stack, zip(*lasts, strict=True)))


def _init_cell(
    kind: _Kind, rng: np.random.Generator, inputs: int, hidden: int, bias: bool, dtype: DTypeLike
) -> dict[str, Array]:
    rows, bound = kind.gates * hidden, 1 / math.sqrt(max(hidden, 1))
    shapes = {"weight_ih": [rows, inputs], "weight_hh": [rows, hidden]}
    if bias:
        shapes |= {"bias_ih": [rows], "bias_hh": [rows]}
    return {name: init.uniform(rng, shape, -bound, bound, dtype=dtype) for name, shape in shapes.items()}


def _init_stack(
    kind: _Kind,
    rng: np.random.Generator,
    inputs: int,
    hidden: int,
    layers: int,
    bidirectional: bool,
    bias: bool,
    dtype: DTypeLike,
) -> dict[str, Array]:
    if layers < 1:
        raise ValueError(f"there must be at least 1 layer, but there are {layers}")
    parameters: dict[str, Array] = {}
    for depth in range(layers):
        suffixes = _suffixes(depth, bidirectional)
        for suffix in suffixes:
            cell = _init_cell(kind, rng, len(suffixes) * hidden if depth else inputs, hidden, bias, dtype)
            parameters |= {name + suffix: array for name, array in cell.items()}
    return parameters
