"""Decides which initializers are trained, which are frozen, and which are constants. ONNX itself does not say."""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Collection, Mapping

import numpy as np
import onnx

from eddy._dtypes import Array, Kind
from eddy._importing.errors import bad_model
from eddy.onnx import _values
from eddy.onnx._model import Body, Call, Function, Initializer, Model
from eddy.onnx._tensors import DTYPES, dtype_name


class _Use(enum.Flag):
    WEIGHT = 0
    # These two hold for an initializer that the value is computed from, if that is small.
    SETTING = enum.auto()
    # The argument of a root, a logarithm or a division, to which an epsilon may be added.
    GUARDED = enum.auto()
    # A setting if it is one number.
    NUMBER = enum.auto()
    STATISTIC = enum.auto()


_COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_OPERANDS: dict[_Use, dict[str, tuple[int, ...]]] = {
    _Use.SETTING: {
        "Resize": (1, 2, 3),
        "ConstantOfShape": (0,),
        **dict.fromkeys(("Reshape", "Expand", "Tile", "TopK"), (1,)),
        "Upsample": (1,),
        "Pad": (1, 2),
        "Clip": (1, 2),
        "Dropout": (1,),
        "Range": (0, 1, 2),
        "OneHot": (0, 1, 2),
        "NonMaxSuppression": (3, 4),
        "CastLike": (1,),
    },
    _Use.GUARDED: {"Sqrt": (0,), "Log": (0,), "Reciprocal": (0,), "Div": (1,), "Pow": (0,)},
    _Use.NUMBER: {"Pow": (1,), "Where": (1, 2), **dict.fromkeys(("Min", "Max", "Mod", *_COMPARISONS), (0, 1))},
    _Use.STATISTIC: {
        "BatchNormalization": (3, 4),
        "RotaryEmbedding": (1, 2),
        "Attention": (3,),
        "NegativeLogLikelihoodLoss": (2,),
        "SoftmaxCrossEntropyLoss": (2,),
        "QuantizeLinear": (1,),
        "DequantizeLinear": (1,),
        **dict.fromkeys(("QLinearConv", "QLinearMatMul"), (1, 4, 6)),
    },
}
_MOVES = ("Identity", "Cast", "CastLike", "Reshape", "Squeeze", "Unsqueeze", "Expand")
_COMPUTES = ("Concat", "Slice", "Gather", "Add", "Sub", "Mul", "Div", "Floor", "Ceil", "Neg", "Reciprocal")
_LARGEST_SETTING, _LARGEST_EPSILON = 16, 1e-2
# What exporters call the numbers in a model's source, such as the 0.5 of a GELU.
_MADE_UP = re.compile(r"^(\d+|val_\d+|_val_\d+|scalar_tensor.*|eps.*)$|^/|::|const|ortshared|__\d+", re.IGNORECASE)
# Larger integers are frozen parameters, since a program is sent as one message.
_LARGEST_CONSTANT_BYTES = 2**20


class Initializers:
    """The values of all the initializers that a graph uses, in subgraphs and functions too.

    Attributes:
        arrays: The value of each that has one of Eddy's dtypes.
        names: The parameter's name, for each that is one. Subgraphs may reuse a name, which then gets a suffix.
        frozen: The parameters that are not trained.
    """

    def __init__(self, model: Model, body: Body, constants: Mapping[str, object], trainable: Collection[str]) -> None:
        self.arrays: dict[Initializer, Array] = {}
        self.names: dict[Initializer, str] = {}
        self.frozen: list[str] = []
        self._model = model
        self._found: dict[Initializer, tuple[_Use, Body]] = {}
        self._function_uses = functools.cache(self._function_inputs)
        self._uses(body)
        taken = set(body.inputs)
        # Those of the main graph are found last, and have the first claim to their names.
        for each in sorted(self._found, key=lambda each: self._found[each][1] is not body):
            use, owner = self._found[each]
            if each.data_type not in DTYPES:
                continue
            self.arrays[each] = array = self._read(each, owner)
            is_float = DTYPES[each.data_type]._kind == Kind.FLOAT
            is_trained = is_float and each.name in trainable
            is_constant = _is_setting(each.name, array, use) if is_float else array.nbytes <= _LARGEST_CONSTANT_BYTES
            if each.name not in constants and (is_trained or not is_constant):
                self.names[each] = name = fresh_name(each.name, taken)
                if not is_trained and (_Use.STATISTIC in use or not is_float):
                    self.frozen.append(name)

    def _read(self, initializer: Initializer, owner: Body) -> Array:
        array = self._model.reader.read(initializer.tensor)
        wanted = _values.declared(owner.types.get(initializer.name))
        shape = array.shape if wanted.shape is None else wanted.shape
        fits = len(shape) == array.ndim and all(
            a == b for a, b in zip(shape, array.shape, strict=True) if type(a) is int
        )
        if not fits or wanted.data_type not in (0, initializer.data_type):
            stored = f"{DTYPES[initializer.data_type]}{list(array.shape)}"
            expected = f"{DTYPES.get(wanted.data_type) or dtype_name(wanted.data_type)}{list(shape)}"
            cause = f"the initializer {initializer.name!r} is {stored}, but the graph declares {expected}"
            raise bad_model(self._model.file, cause)
        return array

    def _uses(self, body: Body) -> dict[str, _Use]:
        uses = dict.fromkeys(body.outputs, _Use.WEIGHT)
        for call in reversed(body.calls):
            found = list(zip(call.proto.input, self._operand_uses(call, uses), strict=False))
            for inner in call.bodies.values():
                found += [(name, use) for name, use in self._uses(inner).items() if name in inner.captures()]
            for name, use in found:
                uses[name] = uses.get(name, _Use.WEIGHT) | use
        self._found |= {each: (uses[name], body) for name, each in body.initializers.items() if name in uses}
        return uses

    def _function_inputs(self, function: Function) -> list[_Use]:
        uses = self._uses(function.body)
        return [uses.get(name, _Use.WEIGHT) for name in function.body.inputs]

    def _operand_uses(self, call: Call, uses: Mapping[str, _Use]) -> list[_Use]:
        found = [_Use.WEIGHT] * len(call.proto.input)
        if function := self._model.functions.get(call.target):
            return self._function_uses(function) + found
        op = call.title
        result = uses.get(next(iter(call.proto.output), ""), _Use.WEIGHT)
        for i in range(len(found)):
            for use, table in _OPERANDS.items():
                if i in table.get(op, ()):
                    found[i] |= use
            if op in _MOVES and i == 0:
                found[i] |= result
            elif op in _COMPUTES:
                found[i] |= result & (_Use.SETTING | _Use.GUARDED if op == "Add" else _Use.SETTING)
        return found


def _is_setting(name: str, array: Array, use: _Use) -> bool:
    if array.size != 1:
        return array.size == 0 or (_Use.SETTING in use and array.size <= _LARGEST_SETTING)
    number = abs(float(array.flat[0]))
    is_epsilon = _Use.GUARDED in use and 0 < number <= _LARGEST_EPSILON and not name.endswith(("bias", "weight"))
    is_literal = array.ndim == 0 and _MADE_UP.search(name) is not None
    return bool(use & (_Use.SETTING | _Use.NUMBER)) or is_epsilon or is_literal or not np.isfinite(number)


def fresh_name(name: str, taken: set[str]) -> str:
    """The name, with a suffix if it is taken. It is taken afterwards."""
    found, count = name, 1
    while found in taken:
        count += 1
        found = f"{name}_{count}"
    taken.add(found)
    return found


def with_weights_as_initializers(model: Model, body: Body, trainable: Collection[str]) -> Body:
    """Makes initializers of the nodes that stand for weights.

    PyTorch's exporter stores weights of equal value once, such as the zeros of new biases, and gives the others by an
    Identity. Training must not tie them together. Other exporters store weights in Constants.
    """
    initializers, calls = dict(body.initializers), []
    for call in body.calls:
        node, tensor = call.proto, None
        if len(node.output) == 1 and call.title == "Constant" and node.output[0] in trainable:
            tensor = next((attribute.t for attribute in node.attribute if attribute.name == "value"), None)
        elif len(node.output) == len(node.input) == 1 and call.title == "Identity" and model.producer == "pytorch":
            source = body.initializers.get(node.input[0])
            is_copy = re.fullmatch(r"Identity_\d+", str(node.name)) and node.output[0] not in body.outputs
            tensor = source.tensor if source and is_copy and isinstance(source.tensor, onnx.TensorProto) else None
        if tensor is None:
            calls.append(call)
        else:
            initializers[node.output[0]] = Initializer(node.output[0], tensor)
    return Body(body.inputs, body.outputs, calls, initializers, body.types)


def running_statistics(body: Body, parameters: Collection[str]) -> dict[str, str]:
    """For each statistic of a batch norm in training mode, the output of the graph that is its next value."""
    return {
        current: following
        for call in body.calls
        if call.title == "BatchNormalization"
        for current, following in zip(call.proto.input[3:], call.proto.output[1:], strict=False)
        if current in parameters and following in body.outputs
    }
