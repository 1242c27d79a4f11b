"""Elementwise ops at the ends of each dtype: wrapping, NaN, infinities and signed zeros.

The interpreter computes scalars itself and leaves tensors to the device, so each op is run both ways.
"""

import math

import ml_dtypes
import numpy as np
import pytest

import eddy
from eddy._tracing.op_table import DTYPE_SETS, IR_VERSION

from .elementwise_rows import BINARY, UNARY
from .single_op import FLOATS, TOLERANCES, assert_matches, dtype_name, dtypes_of, noted, numpy_dtype

# Which of two equal zeros these return is left open, as it is in NumPy and PyTorch.
EITHER_ZERO = {"maximum", "minimum", "relu", "sign"}


def edge_values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in FLOATS:
        largest = float(ml_dtypes.finfo(numpy_dtype(dtype)).max)
        magnitudes = [0.0, 2.0**-10, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 7.0, 30.0, 200.0, largest, math.inf]
        return np.array([math.nan, *magnitudes, *(-x for x in magnitudes)]).astype(numpy_dtype(dtype))
    limits = np.iinfo(numpy_dtype(dtype))
    near = [limits.min, limits.min + 1, -7, -2, -1, 0, 1, 2, 3, 7, limits.bits - 1, limits.bits, 100, limits.max]
    return np.array([x for x in near if x >= limits.min], numpy_dtype(dtype))


def run_on_tensors(client, op, dtype, operands, attributes=""):
    names = [f"%x{i}" for i in range(len(operands))]
    text = f"""eddy {IR_VERSION} ({", ".join(f"{name}: {dtype}[n]" for name in names)}) {{
        %y = {op}({", ".join(names)}{attributes})
        yield %y
    }}"""
    return client.load(text).run({f"x{i}": x for i, x in enumerate(operands)})[0]


def run_on_scalars(client, op, dtype, operands, attributes="", result_dtype=None):
    """Applies the op to one element of each operand at a time, in a loop."""
    indices = range(len(operands))
    text = f"""eddy {IR_VERSION} ({", ".join(f"%x{i}: {dtype}[n]" for i in indices)}) {{
        %zero = constant(value = i64[] 0)
        %one = constant(value = i64[] 1)
        %count = size(%x0, axis = 0)
        %none = array_new(dtype = {result_dtype or dtype})
        %end, %all = while(%zero, %none) (%i, %unused) {{
            %more = less(%i, %count)
            yield %more
        }} (%j, %so_far) {{
            {" ".join(f"%e{i} = gather(%x{i}, %j, axis = 0)" for i in indices)}
            %y = {op}({", ".join(f"%e{i}" for i in indices)}{attributes})
            %next = add(%j, %one)
            %longer = array_append(%so_far, %y)
            yield %next, %longer
        }}
        %stacked = array_stack(%all)
        yield %stacked
    }}"""
    return client.load(text).run({f"x{i}": x for i, x in enumerate(operands)})[0]


def run_both_ways(client, op, dtype, operands, wanted, attributes=""):
    yield "tensors", run_on_tensors(client, op, dtype, operands, attributes)
    yield "scalars", run_on_scalars(client, op, dtype, operands, attributes, dtype_name(wanted))


def _operands(op, dtype):
    values = edge_values(dtype)
    if op in UNARY:
        return [values]
    a, b = (x.ravel() for x in np.meshgrid(values, values))
    allowed = {"floor_divide": b != 0, "remainder": b != 0, "pow": b >= 0}.get(op) if dtype not in FLOATS else None
    return [a, b] if allowed is None else [a[allowed], b[allowed]]


def _numpy_value(op, dtype, operands):
    function = (UNARY | BINARY)[op].numpy
    with np.errstate(all="ignore"):
        if dtype not in FLOATS:
            return function(*operands)
        wide = function(*(x.astype(np.float64) for x in operands))
        return wide if wide.dtype == bool else wide.astype(numpy_dtype(dtype))


def _assert_same_floats(got, wanted, dtype, operands, signed_zeros):
    """Results that underflow may be flushed to zero."""
    assert got.dtype == wanted.dtype
    smallest = float(ml_dtypes.finfo(wanted.dtype).smallest_normal)
    got, wanted = got.astype(np.float64), wanted.astype(np.float64)
    right = np.isclose(got, wanted, rtol=TOLERANCES[dtype], atol=smallest, equal_nan=True)
    if signed_zeros:
        right &= (wanted != 0) | (np.signbit(got) == np.signbit(wanted))
    wrong = [([float(x[i]) for x in operands], float(got[i]), float(wanted[i])) for i in np.flatnonzero(~right)]
    assert not wrong, f"(operands, result, wanted): {wrong[:8]}"


@pytest.mark.parametrize(("op", "dtype"), [(op, dtype) for op in UNARY | BINARY for dtype in dtypes_of(op)])
def test_edge_values_match_numpy(client, op, dtype):
    operands = _operands(op, dtype)
    wanted = _numpy_value(op, dtype, operands)
    for way, got in run_both_ways(client, op, dtype, operands, wanted):
        with noted(f"on {way}"):
            if dtype in FLOATS and wanted.dtype != bool:
                _assert_same_floats(got, wanted, dtype, operands, signed_zeros=op not in EITHER_ZERO)
            else:
                assert_matches(got, wanted)


def _saturated(x, limits):
    return 0 if math.isnan(x) else int(min(max(x, limits.min), limits.max))


@pytest.mark.parametrize("target", DTYPE_SETS["any"])
@pytest.mark.parametrize("source", DTYPE_SETS["any"])
def test_cast_wraps_integers_and_saturates_floats(client, source, target):
    values = edge_values(source)
    if source in FLOATS and target in DTYPE_SETS["integer"]:
        wanted = np.array([_saturated(float(x), np.iinfo(numpy_dtype(target))) for x in values], numpy_dtype(target))
    else:
        with np.errstate(over="ignore"):
            wanted = (values.astype(np.float64) if source in FLOATS else values).astype(numpy_dtype(target))
    for way, got in run_both_ways(client, "cast", source, [values], wanted, f", dtype = {target}"):
        with noted(f"on {way}"):
            assert_matches(got, wanted, scaled=False)


@pytest.mark.parametrize("run", [run_on_tensors, run_on_scalars])
@pytest.mark.parametrize(("op", "operand"), [("floor_divide", 0), ("remainder", 0), ("pow", -1)])
def test_integer_op_without_an_answer_is_an_error(client, run, op, operand):
    with pytest.raises((eddy.InvalidArgumentError, eddy.OutOfRangeError), match=op):
        run(client, op, "i32", [np.int32([5, 6]), np.int32([2, operand])])


@pytest.mark.parametrize("dtype", DTYPE_SETS["any"])
def test_constant_keeps_its_bits_through_the_text_form(client, dtype):
    values = edge_values(dtype)
    text = client.load(eddy.trace(lambda: eddy.asarray(values))).text()
    assert client.load(text).run()[0].tobytes() == values.tobytes()


@pytest.mark.parametrize("dtype", DTYPE_SETS["any"])
def test_extremum_of_nothing_is_the_far_end_of_the_dtype(client, dtype):
    program = eddy.trace(lambda x: (eddy.max(x), eddy.min(x)), {"x": eddy.Spec(dtype, [None])})
    ends = edge_values(dtype)[dtype in FLOATS :]
    greatest, least = client.load(program).run({"x": ends[:0]})
    assert (greatest, least) == (ends.min(), ends.max())


@pytest.mark.parametrize("dtype", dtypes_of("scatter_max"))
def test_scatter_max_keeps_the_greatest_or_nan_in_any_order(client, dtype):
    x, first, second = (each.ravel() for each in np.meshgrid(*[edge_values(dtype)] * 3))
    indices, updates = np.tile(np.arange(x.size), 2), np.concatenate([first, second])
    program = eddy.trace(lambda x: x.at[indices].max(updates), {"x": eddy.Spec(dtype, [None])})
    (got,) = client.load(program).run({"x": x})
    wide = np.float64 if dtype in FLOATS else np.int64
    np.testing.assert_array_equal(got.astype(wide), np.stack([x, first, second]).astype(wide).max(0))


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_half_types_accumulate_in_f32(client, dtype):
    """A running sum of ones would stop at 2048 in f16, and at 256 in bf16."""
    program = eddy.trace(
        lambda x: (eddy.sum(x), x @ x, eddy.cumulative_sum(x)[-1], eddy.mean(x) * 4096), {"x": eddy.Spec(dtype, [None])}
    )
    assert [float(y) for y in client.load(program).run({"x": np.ones(4096, numpy_dtype(dtype))})] == [4096] * 4


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("op", "at", "exact"), [("cos", 0, 1), ("sin", 0, 0), ("exp", 0, 1), ("log", 1, 0)])
def test_a_function_is_exact_where_its_value_is_a_whole_number(client, op, at, exact, dtype):
    assert run_on_tensors(client, op, dtype, [np.full(19, at, numpy_dtype(dtype))]).tolist() == [exact] * 19
