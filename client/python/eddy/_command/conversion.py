"""Gives numbers the type of their input. Floats are rounded, and any other loss is an error or a warning."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal

import ml_dtypes
import numpy as np

from eddy._command.failure import Failure
from eddy._command.terminal import counted, type_text, warn
from eddy._dtypes import Array, DType, Kind, bfloat16
from eddy._specs import Spec


@dataclass(frozen=True)
class Numbers:
    """A tensor as it was read.

    Attributes:
        values: Of any of NumPy's dtypes, or objects that are all Decimals.
        source: Where they are from, for messages.
        place: Names the place of an element there, if its index would not.
    """

    values: Array
    source: str
    place: Callable[[tuple[int, ...]], str] | None = None

    def first(self, chosen: Array) -> str:
        """Says where and what the first of the chosen elements is."""
        index = tuple(map(int, np.unravel_index(np.argmax(chosen), chosen.shape)))
        where = self.place(index) if self.place else element_of(self.source, index)
        return f"{where}: {str(self.values[index]).lower()}"


def element_of(source: str, index: Sequence[int]) -> str:
    return f"{source}, element {list(index)}" if index else source


def fits(shape: Sequence[int], spec: Spec) -> bool:
    sizes = zip(shape, spec.shape, strict=False)
    return len(shape) == len(spec.shape) and all(not isinstance(wanted, int) or wanted == n for n, wanted in sizes)


def fitted_shape(shape: tuple[int, ...], spec: Spec) -> tuple[int, ...] | None:
    """One row or one column will do for a vector, one element for a scalar, and `[]` for no rows of anything."""
    rank = len(spec.shape)
    if rank <= 1 and len(shape) != rank:
        shape = tuple(size for size in shape if size != 1) or (1,) * rank
    elif shape[-1:] == (0,):
        shape += tuple(size if isinstance(size, int) else 0 for size in spec.shape[len(shape) :])
    return shape if fits(shape, spec) else None


def convert(numbers: Numbers, spec: Spec, what: str) -> Array:
    values = numbers.values
    if values.dtype.kind not in "biufO" and values.dtype != bfloat16.dtype:
        raise Failure(f"{numbers.source} has the dtype {values.dtype}, but {what} needs real numbers")
    if (shape := fitted_shape(values.shape, spec)) is None:
        hint = "; is it transposed?" if fits(values.shape[::-1], spec) else ""
        raise Failure(f"{numbers.source} has the shape {list(values.shape)}, but {what} is {type_text(spec)}{hint}")
    if values.dtype.newbyteorder("=") != spec.dtype.dtype:
        with np.errstate(all="ignore"):
            values = (_rounded if spec.dtype._kind == Kind.FLOAT else _whole)(numbers, spec.dtype, what)
    return values.reshape(shape)


def _each(test: Callable[[Decimal], bool], values: Array, among: Array) -> Array:
    passed = np.zeros(values.shape, bool)
    passed[among] = [test(value) for value in values[among]]
    return passed


def _rounded(numbers: Numbers, dtype: DType, what: str) -> Array:
    values, limits = numbers.values, ml_dtypes.finfo(dtype.dtype)  # type: ignore[no-untyped-call]
    is_text = values.dtype == object
    result: Array = (values.astype(np.float64) if is_text else values).astype(dtype.dtype)
    infinite = np.isinf(result)
    overflows = _each(Decimal.is_finite, values, infinite) if is_text else infinite & np.isfinite(values)
    if overflows.any():
        largest = f"{float(limits.max):.5g}"
        raise Failure(f"{numbers.first(overflows)} is too large for {what}, since {dtype} ends at {largest}")
    if (vanished := (result == 0) & (values != 0)).any():
        warn(f"{numbers.first(vanished)} becomes 0 as {dtype}{_and_others(vanished)}")
    if is_text or values.dtype.kind in "iu":
        large = (np.abs(result) >= 2.0 ** (limits.nmant + 1)) & ~infinite
        changed = np.zeros(values.shape, bool)
        pairs = zip(values[large].tolist(), result[large].astype(np.float64).tolist(), strict=True)
        changed[large] = [_is_integer(value) and int(value) != int(rounded) for value, rounded in pairs]
        if changed.any():
            warn(f"{numbers.first(changed)} is an integer that {dtype} has to round{_and_others(changed)}")
    return result


def _is_integer(value: Decimal | int) -> bool:
    """By how it is written: 1e30 is not."""
    return isinstance(value, int) or value.as_tuple().exponent == 0


def _and_others(chosen: Array) -> str:
    others = int(chosen.sum()) - 1
    return f", like {counted(others, 'other')}" if others else ""


def _whole(numbers: Numbers, dtype: DType, what: str) -> Array:
    values = numbers.values
    least, most = (0, 1) if dtype._kind == Kind.BOOL else (np.iinfo(dtype.dtype).min, np.iinfo(dtype.dtype).max)
    if values.dtype == object:
        whole = _each(lambda x: x.is_finite() and x == x.to_integral_value(), values, np.ones(values.shape, bool))
    elif values.dtype.kind in "biu":
        values = values.view(np.uint8) if values.dtype == bool else values
        whole = np.ones((), bool)
    else:
        # Wide enough to hold the limits exactly.
        values = values.astype(np.float64 if values.itemsize < 8 else values.dtype, copy=False)
        whole = np.isfinite(values) & (values == np.trunc(values))
    if not whole.all():
        raise Failure(f"{numbers.first(~whole)} is not a whole number, but {what} is {dtype}; round it first")
    if (outside := np.asarray((values < least) | (values >= most + 1))).any():
        raise Failure(f"{numbers.first(outside)} does not fit {what}, since {dtype} goes from {least} to {most}")
    return values.astype(dtype.dtype)
