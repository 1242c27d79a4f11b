"""The elementwise ops: one line each, from which their rows are made."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from .single_op import FLOATS, Exactly, Random, Row, dtypes_of, random


class Function(NamedTuple):
    """An op's value in NumPy, its twin in PyTorch if it gives floats, and a range where it is finite and smooth."""

    numpy: Any
    torch: Any = None
    domain: tuple = (-2.0, 2.0)


POSITIVE, UNIT = (0.2, 3.0), (-0.9, 0.9)

UNARY = {
    "negative": Function(np.negative, torch.neg),
    "abs": Function(np.abs, torch.abs),
    "sign": Function(np.sign, torch.sign),
    "floor": Function(np.floor, torch.floor),
    "ceil": Function(np.ceil, torch.ceil),
    "round": Function(np.rint, torch.round),
    "trunc": Function(np.trunc, torch.trunc),
    "sqrt": Function(np.sqrt, torch.sqrt, POSITIVE),
    "exp": Function(np.exp, torch.exp),
    "expm1": Function(np.expm1, torch.expm1),
    "log": Function(np.log, torch.log, POSITIVE),
    "log1p": Function(np.log1p, torch.log1p, UNIT),
    "sin": Function(np.sin, torch.sin),
    "cos": Function(np.cos, torch.cos),
    "tan": Function(np.tan, torch.tan, UNIT),
    "asin": Function(np.asin, torch.asin, UNIT),
    "acos": Function(np.acos, torch.acos, UNIT),
    "atan": Function(np.atan, torch.atan),
    "sinh": Function(np.sinh, torch.sinh),
    "cosh": Function(np.cosh, torch.cosh),
    "tanh": Function(np.tanh, torch.tanh),
    "asinh": Function(np.asinh, torch.asinh),
    "acosh": Function(np.acosh, torch.acosh, (1.2, 4.0)),
    "atanh": Function(np.atanh, torch.atanh, UNIT),
    "erf": Function(np.vectorize(math.erf), torch.erf),
    "sigmoid": Function(lambda x: 1 / (1 + np.exp(-x)), torch.sigmoid),
    "relu": Function(lambda x: np.maximum(x, 0), torch.relu),
    "isnan": Function(np.isnan),
    "isfinite": Function(np.isfinite),
    "signbit": Function(np.signbit),
    "bitwise_invert": Function(np.invert),
}

BINARY = {
    "add": Function(np.add, torch.add),
    "subtract": Function(np.subtract, torch.sub),
    "multiply": Function(np.multiply, torch.mul),
    "divide": Function(np.divide, torch.div, POSITIVE),
    "floor_divide": Function(np.floor_divide, lambda a, b: torch.div(a, b, rounding_mode="floor"), POSITIVE),
    "remainder": Function(np.remainder, torch.remainder, POSITIVE),
    # NumPy's own takes a short cut for the exponent 0.5, which differs from C's pow at -0 and at minus infinity.
    "pow": Function(lambda a, b: np.float_power(a, b) if a.dtype.kind == "f" else np.power(a, b), torch.pow, POSITIVE),
    "maximum": Function(np.maximum, torch.maximum),
    "minimum": Function(np.minimum, torch.minimum),
    "atan2": Function(np.atan2, torch.atan2),
    "bitwise_and": Function(np.bitwise_and),
    "bitwise_or": Function(np.bitwise_or),
    "bitwise_xor": Function(np.bitwise_xor),
    "bitwise_left_shift": Function(np.left_shift),
    "bitwise_right_shift": Function(np.right_shift),
    "equal": Function(np.equal),
    "not_equal": Function(np.not_equal),
    "less": Function(np.less),
    "less_equal": Function(np.less_equal),
    "greater": Function(np.greater),
    "greater_equal": Function(np.greater_equal),
}

UNARY_SHAPES = [[()], [(0,)], [(1,)], [(3, 23)]]
BINARY_SHAPES = [
    [(), ()],
    [(1,), (1,)],
    [(3, 23), (3, 23)],
    [(), (5,)],
    [(2, 3), ()],
    [(4, 1), (1, 3)],
    [(2, 1, 3), (4, 3)],
    [(0, 3), (1, 3)],
]


def _shaped_rows(functions, shape_lists):
    """Integer operands are left to the tests of edge values, which know what each op refuses."""
    for op, function in functions.items():
        if "f64" not in dtypes_of(op):
            continue
        oracle = function.torch or (lambda *xs, f=function.numpy: np.asarray(f(*(x.detach().numpy() for x in xs))))
        for shapes in shape_lists:
            label = " with ".join("x".join(map(str, shape)) or "scalar" for shape in shapes)
            yield Row(op, label, [Random(shape, *function.domain) for shape in shapes], oracle, floats_only=True)


def _kink(op, label, *operands):
    """The operands as vectors, and then each position of them as scalars."""
    oracle = (UNARY | BINARY)[op].torch
    for suffix, elements in [("", operands), *((f" scalar {i}", x) for i, x in enumerate(zip(*operands, strict=True)))]:
        yield Row(op, label + suffix, [Exactly(x) for x in elements], oracle, smooth=False, floats_only=True)


def _select(label, mask, *shapes):
    operands = [np.asarray(mask, bool), *(Random(shape) for shape in shapes)]
    return Row("select", label, operands, lambda mask, a, b: torch.where(mask != 0, a, b))


def _cast_there_and_back(dtype):
    """Eighths are exact in every float type, and the rounding of the cotangent is the oracle's too."""
    body = f"%there = cast(%x0, dtype = {dtype})\n%back = cast(%there, dtype = $T)\nyield %back"
    twin = {"f16": torch.half, "bf16": torch.bfloat16, "f32": torch.float, "f64": torch.double}[dtype]
    operands = [Exactly([0.125, -1.5, 3.0])]
    options = {"body": body, "smooth": dtype == "f64", "floats_only": True}
    return Row("cast", f"through {dtype}", operands, lambda x: x.to(twin).double(), **options)


ROWS = [
    *_shaped_rows(UNARY, UNARY_SHAPES),
    *_shaped_rows(BINARY, BINARY_SHAPES),
    *_kink("abs", "at zero", [0.0, -0.0, -1.0]),
    *_kink("relu", "at zero", [0.0, -0.0, 2.0]),
    *_kink("sqrt", "at zero", [0.0, 4.0]),
    *_kink("sigmoid", "saturated", [-800.0, 800.0]),
    *_kink("tanh", "saturated", [-800.0, 800.0]),
    *_kink("maximum", "ties", [1.0, 2.0, 0.0], [1.0, 3.0, -0.0]),
    *_kink("minimum", "ties", [1.0, 2.0, 0.0], [1.0, 3.0, -0.0]),
    *_kink("pow", "at zero", [0.0, 0.0, 0.0, 3.0], [0.0, 1.0, 2.0, 0.0]),
    *_kink("pow", "negative base", [-2.0, -2.0], [2.0, 3.0]),
    *_kink("remainder", "mixed signs", [7.5, -7.5, -7.5], [-2.0, 2.0, -2.0]),
    _select("scalars", True, (), ()),
    _select("scalars unchosen", False, (), ()),
    _select("scalar condition", False, (2, 3), (2, 3)),
    _select("scalar sides", [True, False, True], (), ()),
    _select("long", np.arange(67) % 3 == 0, (67,), (67,)),
    _select("all three broadcast", [[True], [False]], (1, 3), (4, 1, 1)),
    _select("empty", [], (0,), (1,)),
    *map(_cast_there_and_back, FLOATS),
    Row("accumulate", "tensors", [random(2, 3), random(2, 3)], torch.add),
    Row("accumulate", "scalars", [random(), random()], torch.add),
    Row("accumulate", "empty", [random(0), random(0)], torch.add),
]
