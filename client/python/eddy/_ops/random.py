"""Random numbers. Each draw is a pure function of its key, so recomputation gives the same bits."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from eddy._dtypes import NUMBERS, DType, DTypeLike, Kind, float32, float64, int64
from eddy._ops.control_flow import check
from eddy._ops.creation import iota
from eddy._ops.indexing import take
from eddy._ops.manipulation import broadcast_to
from eddy._ops.searching import argsort
from eddy._tracing.promotion import checked_dtype, dtype_of, to_float, to_tensor
from eddy._tracing.sizes import ShapeLike, as_shape, as_size, one_axis, operands
from eddy._tracing.source_location import shape_error, type_error, value_error
from eddy._tracing.tensor import Size, Tensor, TensorLike, apply, size_of


def _key(value: Size, op: str) -> Tensor:
    return to_tensor(as_size(value, "a key", op), int64)


def _dtype(dtype: DTypeLike, kind: Kind, op: str) -> DType:
    checked = checked_dtype(dtype)
    if checked._kind != kind:
        raise type_error(f"draws {kind.name.lower()}s, but the dtype is {checked}", op)
    return checked


def _within(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """A parameter of a distribution. If it were larger than the draws, its elements would share them."""
    return broadcast_to(x, shape) if x.ndim else x


def key(seed: Size) -> Tensor:
    """The key for a seed, which is the seed itself as an i64 scalar. So any integer input or Python int is a key."""
    return _key(seed, "key")


def split(key: Size, num: Size = 2) -> Tensor:
    """A vector of `num` new keys, as in `a, b = split(key)`."""
    return apply("random_split", _key(key, "split"), *operands([as_size(num, "num", "split")]))


def fold_in(key: Size, data: TensorLike) -> Tensor:
    """A new key for each integer in `data`, such as a loop's counter."""
    if dtype_of(data)._kind != Kind.INTEGER:
        raise type_error(f"the data must be integers, but is {dtype_of(data)}", "fold_in")
    return apply("random_fold_in", _key(key, "fold_in"), to_tensor(data, int64))


def uniform(
    key: Size, shape: ShapeLike = (), dtype: DTypeLike = "f32", minval: TensorLike = 0, maxval: TensorLike = 1
) -> Tensor:
    """Draws u from [0, 1), and gives minval + u * (maxval - minval). The bounds broadcast to `shape`."""
    dtype, sizes = _dtype(dtype, Kind.FLOAT, "uniform"), as_shape(shape, "uniform")
    draws = apply("random_uniform", _key(key, "uniform"), *operands(sizes), dtype=dtype)
    if isinstance(minval, NUMBERS) and isinstance(maxval, NUMBERS) and (minval, maxval) == (0, 1):
        return draws
    low, high = (_within(to_tensor(bound, dtype), sizes) for bound in (minval, maxval))
    return low + draws * (high - low)


def normal(key: Size, shape: ShapeLike = (), dtype: DTypeLike = "f32") -> Tensor:
    """Draws from the standard normal distribution."""
    sizes = operands(as_shape(shape, "normal"))
    return apply("random_normal", _key(key, "normal"), *sizes, dtype=_dtype(dtype, Kind.FLOAT, "normal"))


def integers(key: Size, shape: ShapeLike, low: Size, high: Size, dtype: DTypeLike = "i64") -> Tensor:
    """Draws from low, ..., high - 1, all of which must fit in `dtype`. The bounds are scalars, and may be traced."""
    dtype = _dtype(dtype, Kind.INTEGER, "integers")
    low, high = (as_size(bound, "a bound", "integers") for bound in (low, high))
    limits = np.iinfo(dtype.dtype)
    if isinstance(low, int) and isinstance(high, int):
        if not 0 < high - low < 2**63:
            raise value_error(f"there must be from 1 to 2^63 - 1 values from {low} up to {high}", "integers")
        if low < limits.min or high - 1 > limits.max:
            raise value_error(f"the values from {low} up to {high} do not fit in {dtype}", "integers")
    elif dtype is not int64:
        first, end = operands([low, high])
        check((first >= limits.min) & (end <= limits.max + 1), f"integers: the values do not fit in {dtype}")
    arguments = operands([low, high, *as_shape(shape, "integers")])
    return to_tensor(apply("random_integers", _key(key, "integers"), *arguments), dtype)


def categorical(key: Size, logits: TensorLike, axis: int = -1, shape: ShapeLike | None = None) -> Tensor:
    """Draws positions on `axis` with the probabilities softmax(logits).

    The result has the other axes of `logits`, or else `shape`, to which they must broadcast.
    """
    logits = to_float(logits)
    after = logits.ndim - 1 - one_axis(axis, logits.ndim, "categorical")
    if shape is not None:
        sizes = list(as_shape(shape, "categorical"))
        if len(sizes) < logits.ndim - 1:
            raise shape_error(f"a shape of rank {len(sizes)} is too short for {logits._value.type}", "categorical")
        sizes.insert(len(sizes) - after, size_of(logits, axis))
        logits = broadcast_to(logits, sizes)
    return apply("random_categorical", logits, _key(key, "categorical"), axis=logits.ndim - 1 - after, keepdims=False)


def bernoulli(key: Size, p: TensorLike = 0.5, shape: ShapeLike | None = None) -> Tensor:
    """Draws bools that are true with probability `p`, in its shape or else in `shape`, to which it must broadcast."""
    _check_probability(p, "p", "bernoulli")
    p = to_tensor(p, float64 if dtype_of(p) is float64 else float32)
    sizes = p.shape if shape is None else as_shape(shape, "bernoulli")
    return uniform(_key(key, "bernoulli"), sizes, p.dtype) < _within(p, sizes)


def permutation(key: Size, x: TensorLike, /, axis: int = 0) -> Tensor:
    """For an integer n, the numbers below n in random order. For a tensor, that tensor shuffled along an axis."""
    if (tensor := to_tensor(x)).ndim:
        axis = one_axis(axis, tensor.ndim, "permutation")
        return take(tensor, permutation(key, size_of(tensor, axis)), axis)
    # With 64 bits for each place, ties are too rare to bias the order.
    return argsort(apply("philox", _key(key, "permutation"), iota(as_size(tensor, "n", "permutation"))))


def dropout(key: Size, x: TensorLike, rate: TensorLike) -> Tensor:
    """Each element is 0 with probability `rate`, a scalar from 0 to 1, and else x / (1 - rate)."""
    _check_probability(rate, "the rate", "dropout")
    x = to_float(x)
    rate = to_tensor(rate, x.dtype)
    if rate.ndim:
        raise shape_error(f"the rate must be a scalar, but is {rate._value.type}", "dropout")
    return apply("dropout", x, rate, _key(key, "dropout"))


def _check_probability(p: TensorLike, what: str, op: str) -> None:
    if isinstance(p, NUMBERS) and not 0 <= float(p) <= 1:
        raise value_error(f"{what} must be from 0 to 1, but is {p}", op)
