"""RNN, GRU and LSTM. Each direction is one loop, before which the inputs of all steps are multiplied at once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import eddy
from eddy._importing.errors import Unsupported
from eddy._tracing.sizes import require_equal
from eddy._tracing.tensor import Size, Tensor, size_of
from eddy.onnx._node import Node, Rule
from eddy.onnx._rules.activations import ACTIVATIONS

_Activation = Callable[[Tensor], Tensor]
_State = tuple[Tensor, ...]
_Cell = Callable[[Tensor, _State], _State]

_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_FUNCTIONS: dict[str, Callable[..., Tensor]] = {name.lower(): each for name, each in ACTIVATIONS.items()} | {
    "affine": lambda x, alpha, beta: alpha * x + beta,
    "scaledtanh": lambda x, alpha, beta: alpha * eddy.tanh(beta * x),
}
# The settings that each activation takes from the node's lists, with their defaults.
_SETTINGS: dict[str, dict[str, float | None]] = {
    **{name: {} for name in ("relu", "tanh", "sigmoid", "softsign", "softplus")},
    **{name: {"alpha": None, "beta": None} for name in ("affine", "scaledtanh")},
    "leakyrelu": {"alpha": 0.01},
    "thresholdedrelu": {"alpha": 1.0},
    "elu": {"alpha": 1.0},
    "hardsigmoid": {"alpha": 0.2, "beta": 0.5},
}


class _Weights(NamedTuple):
    """Those of one direction. `recurrent` is [hidden, gates * hidden]."""

    recurrent: Tensor
    input_bias: Tensor | None
    recurrent_bias: Tensor | None
    peepholes: Tensor | None

    def bias(self) -> Tensor | None:
        return None if self.input_bias is None or self.recurrent_bias is None else self.input_bias + self.recurrent_bias


def _parts(x: Tensor, count: int) -> list[Tensor]:
    size = size_of(x, -1) // count
    return [eddy.dynamic_slice(x, [i * size], [size], [-1]) for i in range(count)]


def _clipped(node: Node, x: Tensor) -> Tensor:
    return x if node.get("clip") is None else eddy.clip(x, -node["clip"], node["clip"])


def _rnn(node: Node, weights: _Weights, f: _Activation) -> tuple[_Cell, Tensor | None]:
    return lambda x, state: (f(_clipped(node, x + state[0] @ weights.recurrent)),), weights.bias()


def _gru(node: Node, weights: _Weights, f: _Activation, g: _Activation) -> tuple[_Cell, Tensor | None]:
    r_z, r_r, r_h = _parts(weights.recurrent, 3)
    r_gates = eddy.concat([r_z, r_r], 1)
    is_linear_first = bool(node["linear_before_reset"])

    def cell(x: Tensor, state: _State) -> _State:
        (h,), (x_z, x_r, x_h) = state, _parts(x, 3)
        if is_linear_first:
            product = h @ weights.recurrent
            h_z, h_r, h_h = _parts(product if weights.recurrent_bias is None else product + weights.recurrent_bias, 3)
        else:
            h_z, h_r = _parts(h @ r_gates, 2)
        update, reset = f(_clipped(node, x_z + h_z)), f(_clipped(node, x_r + h_r))
        new = g(_clipped(node, x_h + (reset * h_h if is_linear_first else (reset * h) @ r_h)))
        return ((1 - update) * new + update * h,)

    return cell, weights.input_bias if is_linear_first else weights.bias()


def _lstm(node: Node, weights: _Weights, f: _Activation, g: _Activation, h: _Activation) -> tuple[_Cell, Tensor | None]:
    peepholes = None if weights.peepholes is None else _parts(weights.peepholes, 3)

    def cell(x: Tensor, state: _State) -> _State:
        hidden, memory = state
        sums = _parts(x + hidden @ weights.recurrent, 4)

        def gate(index: int, seen: Tensor) -> Tensor:
            return f(_clipped(node, sums[index] if peepholes is None else sums[index] + peepholes[index] * seen))

        # The order is input, output, forget, cell.
        admitted = gate(0, memory)
        kept = 1 - admitted if node["input_forget"] else gate(2, memory)
        memory = kept * memory + admitted * g(_clipped(node, sums[3]))
        return gate(1, memory) * h(memory), memory

    return cell, weights.bias()


class _Kind(NamedTuple):
    """`make` gives the cell, and the bias that can be added before the loop."""

    make: Callable[..., tuple[_Cell, Tensor | None]]
    gates: int
    states: int
    activations: list[str]


_KINDS = {
    "RNN": _Kind(_rnn, 1, 1, ["Tanh"]),
    "GRU": _Kind(_gru, 3, 1, ["Sigmoid", "Tanh"]),
    "LSTM": _Kind(_lstm, 4, 2, ["Sigmoid", "Tanh", "Tanh"]),
}


def _activations(node: Node, defaults: list[str], directions: int) -> list[list[_Activation]]:
    names, count = node.get("activations", defaults * directions), len(defaults)
    # RNN's own default has two, whatever the direction.
    if len(names) not in (count * directions, count * 2):
        raise ValueError(f"it needs {count * directions} activations, but has {len(names)}")
    given = {setting: iter(node.get(f"activation_{setting}", ())) for setting in ("alpha", "beta")}
    functions: list[_Activation] = []
    for name in names:
        if name.lower() not in _SETTINGS:
            raise Unsupported(f"activation {name!r}")
        settings = {setting: next(given[setting], default) for setting, default in _SETTINGS[name.lower()].items()}
        if None in settings.values():
            raise ValueError(f"its activation {name} needs an alpha and a beta")
        functions.append(functools.partial(_FUNCTIONS[name.lower()], **settings))
    return [functions[i * count : (i + 1) * count] for i in range(directions)]


def _shaped(x: Tensor | None, shape: Sequence[Size], name: str, op: str) -> Tensor | None:
    if x is None:
        return None
    if x.ndim != len(shape):
        raise ValueError(f"its input {name} must have rank {len(shape)}")
    for axis, (size, wanted) in enumerate(zip(x.shape, shape, strict=True)):
        require_equal(size, wanted, f"axis {axis} of {name} has the wrong size", op)
    return eddy.reshape(x, shape)


def _swapped(x: Tensor | None) -> Tensor | None:
    return None if x is None else eddy.moveaxis(x, 0, 1)


def _run(cell: _Cell, inputs: Tensor, state: _State, is_live: Tensor | None, reverse: bool) -> tuple[_State, Tensor]:
    """Outside a sequence its state stays as it is, so that in reverse it starts at its own end."""

    def step(state: _State, parts: tuple[Tensor, Tensor | None]) -> tuple[_State, Tensor]:
        x, live = parts
        following = tuple(eddy.reshape(part, state[0].shape) for part in cell(x, state))
        if live is None:
            return following, following[0]
        kept = tuple(eddy.where(live, new, old) for new, old in zip(following, state, strict=True))
        return kept, eddy.where(live, following[0], 0)

    return eddy.scan(step, state, (inputs, is_live), reverse=reverse)


def _recurrent(node: Node) -> list[Tensor]:
    kind, op, layout = _KINDS[node.op], node.op, node.get("layout", 0)
    if node["direction"] not in _DIRECTIONS or layout not in (0, 1):
        raise Unsupported(f"direction={node['direction']!r}, layout={layout}")
    reversals = _DIRECTIONS[node["direction"]]
    x = eddy.moveaxis(node.tensor(0), 0, layout)
    (steps, batch, width), count = x.shape, len(reversals)
    hidden = node.get("hidden_size", size_of(node.tensor(2), -1))
    w = _shaped(node.tensor(1), (count, kind.gates * hidden, width), "W", op)
    r = _shaped(node.tensor(2), (count, kind.gates * hidden, hidden), "R", op)
    b = _shaped(node.optional(3), (count, 2 * kind.gates * hidden), "B", op)
    lengths = _shaped(node.optional(4), (batch,), "sequence_lens", op)
    starts = [node.optional(5 + i) for i in range(kind.states)]
    starts = [_shaped(_swapped(s) if layout else s, (count, batch, hidden), "the initial state", op) for s in starts]
    p = _shaped(node.optional(7), (count, 3 * hidden), "P", op)
    assert w is not None and r is not None

    is_live = None
    if lengths is not None:
        eddy.check(eddy.all((lengths >= 0) & (lengths <= steps)), f"{op}: a length in sequence_lens is out of range")
        is_live = (eddy.arange(steps)[:, None] < lengths)[:, :, None]
        # Padding may hold anything, and a NaN would reach the gradient.
        x = eddy.where(is_live, x, 0)

    results = []
    for i, functions in enumerate(_activations(node, kind.activations, count)):
        biases = [None, None] if b is None else _parts(b[i], 2)
        cell, bias = kind.make(node, _Weights(r[i].T, biases[0], biases[1], None if p is None else p[i]), *functions)
        inputs = x @ w[i].T if bias is None else x @ w[i].T + bias
        state = tuple(eddy.zeros((batch, hidden), x.dtype) if start is None else start[i] for start in starts)
        last, ys = _run(cell, inputs, state, is_live, reversals[i])
        if lengths is not None:
            # The specification leaves this open, and ONNX Runtime gives zeros.
            last = tuple(eddy.where(lengths[:, None] > 0, part, 0) for part in last)
        results.append((ys, *last))
    every, *finals = zip(*results, strict=True)
    y = eddy.stack(every, 1)
    return [eddy.moveaxis(y, 2, 0) if layout else y, *(eddy.stack(parts, layout) for parts in finals)]


RULES: dict[str, Rule] = dict.fromkeys(_KINDS, _recurrent)
