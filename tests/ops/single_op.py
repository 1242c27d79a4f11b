"""One use of one op: its operands, the text program that applies it, and what an oracle says that it gives."""

import contextlib
import zlib
from dataclasses import dataclass

import numpy as np
import torch
from torch.utils._pytree import tree_map

from eddy import Spec
from eddy._tracing.op_table import DTYPE_SETS, IR_VERSION, OPS

FLOATS = DTYPE_SETS["floating-point"]
# Relative, and absolute for numbers near 1. A half type gets about two units in its last place.
TOLERANCES = {"f16": 2e-3, "bf16": 1.6e-2, "f32": 1e-5, "f64": 1e-12}
_NUMPY_DTYPES = {name: Spec(name).dtype.dtype for name in DTYPE_SETS["any"]}
_NAMES = {dtype: name for name, dtype in _NUMPY_DTYPES.items()}


def numpy_dtype(name):
    return _NUMPY_DTYPES[name]


def dtype_name(array):
    return _NAMES[array.dtype]


def dtypes_of(op):
    return DTYPE_SETS[OPS[op].dtype_set]


@dataclass(frozen=True)
class Random:
    """An operand of the dtype under test. Floats lie between `low` and `high`; integers may be any."""

    shape: tuple
    low: float = -2.0
    high: float = 2.0

    def make(self, dtype, rng):
        if dtype in FLOATS:
            return rng.uniform(self.low, self.high, self.shape).astype(numpy_dtype(dtype))
        if dtype == "bool":
            return np.asarray(rng.random(self.shape) < 0.5)
        limits = np.iinfo(numpy_dtype(dtype))
        return rng.integers(limits.min, limits.max, self.shape, numpy_dtype(dtype), endpoint=True)


def random(*shape):
    return Random(shape)


@dataclass(frozen=True)
class Exactly:
    """An operand of the dtype under test, with these elements."""

    elements: object

    def make(self, dtype, rng):
        array = np.asarray(self.elements, np.float64)
        return (array if dtype in FLOATS else array.astype(np.int64)).astype(numpy_dtype(dtype))


class Row:
    """One use of an op.

    Args:
        op: Its name in the op table.
        label: What is special about this use.
        operands: `Random` and `Exactly` take the dtype under test, and a list of them is an array. A NumPy array is
            passed as it is. An int is a size or an offset.
        oracle: The same function in PyTorch. It gets f64 or i64 tensors, lists of them, and ints.
        body: Text that takes the place of the bare op. The operands are %x0, %x1 and so on, and $T is their dtype.
        results: How many results the bare op has.
        smooth: False at a tie, a kink or a number that is not finite, where differences say nothing.
        floats_only: For operands that only floats can hold.
    """

    def __init__(self, op, label, operands, oracle, *, body=None, results=1, smooth=True, floats_only=False, **attrs):
        self.op, self.operands, self.oracle, self.smooth = op, operands, oracle, smooth
        self.name = f"{op}-{label}".replace(" ", "_")
        self.dtypes = FLOATS if floats_only else dtypes_of(op)
        self.body = body or _bare_op(op, len(operands), results, attrs)

    def rng(self):
        return np.random.default_rng(zlib.crc32(self.name.encode()))

    def inputs(self, dtype):
        rng = self.rng()
        values = tree_map(lambda x: x.make(dtype, rng) if isinstance(x, Random | Exactly) else x, list(self.operands))
        return {f"x{i}": value for i, value in enumerate(values)}

    def load(self, client, dtype, inputs, static):
        """Returns the program and its inputs. If `static`, its sizes are fixed and its ints are constants."""
        constants = {name: x for name, x in inputs.items() if static and isinstance(x, int)}
        fed = {name: x for name, x in inputs.items() if name not in constants}
        arguments = ", ".join(f"%{name}: {_type(x, static)}" for name, x in fed.items())
        lines = [f"%{name} = constant(value = i64[] {x})" for name, x in constants.items()]
        text = "\n".join([f"eddy {IR_VERSION} ({arguments}) {{", *lines, self.body.replace("$T", dtype), "}"])
        with noted(text):
            return client.load(text), fed

    def apply_oracle(self, tensors):
        results = self.oracle(*tensors.values())
        return list(results) if isinstance(results, tuple) else [results]


def _bare_op(op, operand_count, result_count, attributes):
    operands = [f"%x{i}" for i in range(operand_count)]
    settings = [f"{name} = {str(value).lower() if value != '$T' else value}" for name, value in attributes.items()]
    results = ", ".join(f"%y{i}" for i in range(result_count))
    return f"{results} = {op}({', '.join(operands + settings)})\nyield {results}"


def _type(value, static):
    if isinstance(value, int):
        return "i64[]"
    if isinstance(value, list):
        return f"array<{_type(value[0], static and len({np.shape(x) for x in value}) == 1)}>"
    return f"{dtype_name(value)}[{', '.join(str(size) if static else '?' for size in value.shape)}]"


def is_float(value):
    if isinstance(value, list):
        return any(map(is_float, value))
    return isinstance(value, np.ndarray) and dtype_name(value) in FLOATS


def widened(value):
    """The value for the oracle: tensors in f64 or i64, where floats need a gradient."""

    def widen(x):
        if isinstance(x, int):
            return x
        return torch.tensor(x.astype(np.float64 if is_float(x) else np.int64), requires_grad=is_float(x))

    return tree_map(widen, value)


def narrowed(value, dtype):
    """The oracle's value in `dtype`: rounded, or wrapped. A NumPy array has its dtype already."""

    def narrow(x):
        with np.errstate(over="ignore"):
            return x.detach().numpy().astype(numpy_dtype(dtype)) if torch.is_tensor(x) else np.asarray(x)

    return tree_map(narrow, value)


def assert_matches(got, wanted, *, scaled=True):
    """Floats must be close, and all else equal. If `scaled`, an error is measured against the largest element."""
    if isinstance(wanted, list):
        assert isinstance(got, list), f"got {got!r}, but wanted {wanted!r}"
        for pair in zip(got, wanted, strict=True):
            assert_matches(*pair, scaled=scaled)
        return
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), f"got {got!r}, but wanted {wanted!r}"
    if not is_float(wanted):
        np.testing.assert_array_equal(got, wanted)
        return
    tolerance = TOLERANCES[dtype_name(wanted)]
    got, wanted = got.astype(np.float64), wanted.astype(np.float64)
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1) if scaled else 0
    np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance * scale)


@contextlib.contextmanager
def noted(note):
    """Adds a note to any failure."""
    try:
        yield
    except Exception as error:
        error.add_note(note)
        raise
