"""Each op that compiled code does inline, against NumPy on special values: fused, and as scalars in a loop."""

import itertools

import numpy as np
import pytest

import eddy
from eddy import Spec

FLOATS, INTEGERS = ["f32", "f64"], ["i8", "u8", "i32", "i64"]
NUMERIC, BITS = FLOATS + INTEGERS, ["bool", *INTEGERS]
ANY = ["bool", *NUMERIC]
TIERS = ["interpreted", "compiled"]
# Around each width of a vector, from 2 f64s to 64 bytes.
LENGTHS = [0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 129]


def special_values(dtype):
    kind = Spec(dtype).dtype.dtype
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        info = np.iinfo(kind)
        values = [0, 1, -1, 2, -2, 7, -7, info.bits - 1, info.bits, 255, 256, 2**24 + 1, 2**53 + 1, 2**62 + 2**38 + 1]
        values += [info.min, info.min + 1, info.max - 1, info.max]
        return np.array([value for value in values if info.min <= value <= info.max], kind)
    info = np.finfo(kind)
    sizes = [0, info.smallest_subnormal, info.tiny, np.nextafter(kind.type(0.5), 0), 0.5, 1, 1.5, 2.5, 127.5, 128, 256]
    sizes += [2**info.nmant - 0.5, 2**31, 2**63, info.max, np.inf, np.nan]
    return np.concatenate([np.array(sizes, kind), -np.array(sizes, kind)])


def cast(x, dtype):
    kind = Spec(dtype).dtype.dtype
    if x.dtype.kind != "f" or dtype not in INTEGERS:
        return x.astype(kind)
    info = np.iinfo(kind)
    saturated = [0 if v != v else int(min(max(v, info.min), info.max)) for v in x.ravel().tolist()]
    return np.array(saturated, kind).reshape(x.shape)


def divisor(e, b):
    return e.where(b == 0, 3, b)


def same_name(name, arity, dtypes):
    return name, dtypes, lambda e, *operands: getattr(e, name)(*operands[:arity])


# Each has a name, its dtypes, and a function of `e`, which is NumPy or Eddy, and two operands.
ROWS = [
    *(same_name(name, 1, NUMERIC) for name in ["negative", "abs", "sign"]),
    *(same_name(name, 1, FLOATS) for name in ["floor", "ceil", "round", "trunc", "sqrt", "isnan", "isfinite"]),
    same_name("bitwise_invert", 1, BITS),
    *(same_name(name, 2, NUMERIC) for name in ["add", "subtract", "multiply"]),
    same_name("divide", 2, FLOATS),
    *(same_name(name, 2, ANY) for name in ["maximum", "minimum", "equal", "not_equal"]),
    *(same_name(name, 2, ANY) for name in ["less", "less_equal", "greater", "greater_equal"]),
    *(same_name(name, 2, BITS) for name in ["bitwise_and", "bitwise_or", "bitwise_xor"]),
    *(same_name(name, 2, INTEGERS) for name in ["bitwise_left_shift", "bitwise_right_shift"]),
    ("relu", NUMERIC, lambda e, a, b: np.maximum(a, 0) if e is np else e.relu(a)),
    ("select", ANY, lambda e, a, b: e.where(a < b, a, b)),
    ("floor_divide", ["i64"], lambda e, a, b: a // divisor(e, b)),
    ("remainder", ["i64"], lambda e, a, b: a % divisor(e, b)),
    *((f"// {k}", ["i64"], lambda e, a, b, k=k: a // k) for k in [-1, 2, -7]),
    *((f"% {k}", ["i64"], lambda e, a, b, k=k: a % k) for k in [-1, 2, -7]),
    *((f"to {to}", ANY, lambda e, a, b, to=to: cast(a, to) if e is np else e.astype(a, to)) for to in ANY),
]
# NumPy's choice between 0 and -0 depends on the processor.
EITHER_ZERO = {"maximum", "minimum", "relu", "sign"}


def rows_for(dtype):
    return {name: function for name, dtypes, function in ROWS if dtype in dtypes}


def all_pairs(dtype):
    """In a fixed random order, so that a short prefix is varied too."""
    values = special_values(dtype)
    pairs = np.array(list(itertools.product(values, values)))
    pairs = np.tile(pairs, (1 + 2 * max(LENGTHS) // len(pairs), 1))
    return np.random.default_rng(0).permutation(pairs).T.copy()


def assert_same(got, wanted, what, either_zero=False):
    np.testing.assert_array_equal(got, wanted, what, strict=True)
    if wanted.dtype.kind == "f" and not either_zero:
        zeros = wanted == 0
        np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(wanted[zeros]), f"{what}: the sign of 0")


def check(loaded, rows, inputs, a, b):
    """Holds both tiers to NumPy on the operands `a` and `b`, and to each other."""
    interpreted, compiled = (loaded.run(inputs, tier=tier, profile=True) for tier in TIERS)
    for (name, function), slow, fast in zip(rows.items(), interpreted, compiled, strict=True):
        with np.errstate(all="ignore"):
            wanted = function(np, *np.broadcast_arrays(a, b))
        assert_same(slow, wanted, f"{name}, interpreted, of shape {wanted.shape}", name in EITHER_ZERO)
        assert_same(fast, slow, f"{name}, compiled, of shape {wanted.shape}")


def load_fused(client, dtype, view, shape):
    """Each op lies between selects that change nothing, but give it something to be fused with."""

    def chains(a, b, yes):
        a, b = eddy.broadcast_arrays(*view(eddy, a, b))
        a, b = eddy.where(yes, a, b), eddy.where(yes, b, a)
        results = [function(eddy, a, b) for function in rows_for(dtype).values()]
        return [eddy.where(yes, y, eddy.zeros((), y.dtype)) for y in results]

    return client.load(eddy.trace(chains, {"a": Spec(dtype, shape), "b": Spec(dtype, shape), "yes": Spec("bool")}))


@pytest.mark.parametrize("dtype", ANY)
def test_fused_ops_at_every_length(client, dtype):
    loaded, (a, b) = load_fused(client, dtype, lambda e, a, b: (a, b), ["n"]), all_pairs(dtype)
    for length in [*LENGTHS, len(a)]:
        check(loaded, rows_for(dtype), {"a": a[:length], "b": b[:length], "yes": True}, a[:length], b[:length])
    alone = {row.op for row in client.last_profile.rows if "+" not in row.op}
    assert not alone & (rows_for(dtype).keys() - {"select", "floor_divide", "remainder"} | {"cast"})


VIEWS = {
    "strided": lambda e, a, b: (a[::2], b[::-2]),
    "transposed": lambda e, a, b: (e.reshape(a[:231], (7, 33)), e.reshape(b[:231], (33, 7)).T),
    "broadcast": lambda e, a, b: (a[:19, None], b[None, :67]),
    "one element": lambda e, a, b: (a, b[5]),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", ANY)
def test_fused_ops_on_views(client, dtype, view):
    a, b = all_pairs(dtype)
    loaded = load_fused(client, dtype, VIEWS[view], a.shape)
    check(loaded, rows_for(dtype), {"a": a, "b": b, "yes": True}, *VIEWS[view](np, a, b))


@pytest.mark.parametrize("dtype", ANY)
def test_scalar_ops_in_a_loop(client, dtype):
    rows, (a, b) = rows_for(dtype), all_pairs(dtype)

    def loop(a, b):
        return eddy.scan(lambda _, x: (None, [function(eddy, *x) for function in rows.values()]), None, (a, b))[1]

    loaded = client.load(eddy.trace(loop, {"a": Spec(dtype, ["n"]), "b": Spec(dtype, ["n"])}))
    check(loaded, rows, {"a": a, "b": b}, a, b)
    assert not {row.op for row in client.last_profile.rows} & {*rows, "cast"}
