"""Initialisers, as in torch.nn.init. Each draws a NumPy array from a NumPy Generator.

A weight's shape is [outputs, inputs, window...], from which its fans follow.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from eddy._dtypes import Array, DTypeLike, Kind, as_dtype

__all__ = [
    "kaiming_normal",
    "kaiming_uniform",
    "normal",
    "ones",
    "orthogonal",
    "truncated_normal",
    "uniform",
    "xavier_normal",
    "xavier_uniform",
    "zeros",
]

Shape: TypeAlias = int | Sequence[int]
Mode: TypeAlias = Literal["fan_in", "fan_out"]

_RELU_GAIN = math.sqrt(2)


def zeros(shape: Shape, *, dtype: DTypeLike = "f32") -> Array:
    """All 0."""
    return _rounded(np.zeros(shape), dtype)


def ones(shape: Shape, *, dtype: DTypeLike = "f32") -> Array:
    """All 1."""
    return _rounded(np.ones(shape), dtype)


def uniform(
    rng: np.random.Generator, shape: Shape, low: float = 0.0, high: float = 1.0, *, dtype: DTypeLike = "f32"
) -> Array:
    """Draws evenly from `low` to `high`."""
    return _rounded(_checked(rng).uniform(low, high, shape), dtype)


def normal(
    rng: np.random.Generator, shape: Shape, mean: float = 0.0, std: float = 1.0, *, dtype: DTypeLike = "f32"
) -> Array:
    """Draws from a normal distribution."""
    return _rounded(_checked(rng).normal(mean, std, shape), dtype)


def truncated_normal(
    rng: np.random.Generator,
    shape: Shape,
    mean: float = 0.0,
    std: float = 1.0,
    *,
    cutoff: float = 2.0,
    dtype: DTypeLike = "f32",
) -> Array:
    """Draws from a normal distribution, but only within `cutoff` times `std` of the mean."""
    if not (cutoff > 0 and std >= 0):
        raise ValueError(f"the cutoff must be positive and std not negative, but they are {cutoff} and {std}")
    if cutoff < 1:  # Most draws would be refused.
        standard = statistics.NormalDist()
        levels = _checked(rng).uniform(standard.cdf(-cutoff), standard.cdf(cutoff), shape)
        draws = np.vectorize(standard.inv_cdf, otypes=[float])(levels)
    else:
        draws = _checked(rng).standard_normal(shape)
        while (outside := abs(draws) > cutoff).any():
            draws[outside] = rng.standard_normal(np.count_nonzero(outside))
    return _rounded(mean + std * draws, dtype)


def xavier_uniform(rng: np.random.Generator, shape: Shape, gain: float = 1.0, *, dtype: DTypeLike = "f32") -> Array:
    """Uniform draws with the variance gain² * 2 / (fan_in + fan_out)."""
    bound = math.sqrt(3) * _xavier_std(shape, gain)
    return uniform(rng, shape, -bound, bound, dtype=dtype)


def xavier_normal(rng: np.random.Generator, shape: Shape, gain: float = 1.0, *, dtype: DTypeLike = "f32") -> Array:
    """Normal draws with the variance gain² * 2 / (fan_in + fan_out)."""
    return normal(rng, shape, std=_xavier_std(shape, gain), dtype=dtype)


def kaiming_uniform(
    rng: np.random.Generator, shape: Shape, gain: float = _RELU_GAIN, *, mode: Mode = "fan_in", dtype: DTypeLike = "f32"
) -> Array:
    """Uniform draws with the variance gain² / fan. The default gain suits ReLU."""
    bound = math.sqrt(3) * _kaiming_std(shape, gain, mode)
    return uniform(rng, shape, -bound, bound, dtype=dtype)


def kaiming_normal(
    rng: np.random.Generator, shape: Shape, gain: float = _RELU_GAIN, *, mode: Mode = "fan_in", dtype: DTypeLike = "f32"
) -> Array:
    """Normal draws with the variance gain² / fan. The default gain suits ReLU."""
    return normal(rng, shape, std=_kaiming_std(shape, gain, mode), dtype=dtype)


def orthogonal(rng: np.random.Generator, shape: Shape, gain: float = 1.0, *, dtype: DTypeLike = "f32") -> Array:
    """`gain` times a matrix whose rows, or columns if those are fewer, are orthonormal. Later axes count as one."""
    rows, *others = _weight_shape(shape)
    columns = math.prod(others)
    q, r = np.linalg.qr(_checked(rng).standard_normal((max(rows, columns), min(rows, columns))))
    # The factorisation's own choice of signs would bias the draw.
    q *= gain * np.sign(np.diagonal(r))
    return _rounded((q.T if rows < columns else q).reshape(shape), dtype)


def _checked(rng: np.random.Generator) -> np.random.Generator:
    if not isinstance(rng, np.random.Generator):
        raise TypeError(f"the first argument must be a Generator, such as np.random.default_rng(0), but is {rng!r}")
    return rng


def _rounded(values: Array, dtype: DTypeLike) -> Array:
    dtype = as_dtype(dtype)
    if dtype._kind != Kind.FLOAT:
        raise TypeError(f"parameters are initialised as floats, but the dtype is {dtype}")
    return np.asarray(values, dtype.dtype, order="C")


def _weight_shape(shape: Shape) -> Sequence[int]:
    if not isinstance(shape, Sequence) or len(shape) < 2:
        raise ValueError(f"a weight's shape is [outputs, inputs, window...], but this is {shape}")
    return shape


def _fans(shape: Shape) -> dict[str, int]:
    outputs, inputs, *window = _weight_shape(shape)
    return {"fan_in": inputs * math.prod(window), "fan_out": outputs * math.prod(window)}


def _xavier_std(shape: Shape, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_fans(shape).values()), 1))


def _kaiming_std(shape: Shape, gain: float, mode: Mode) -> float:
    fans = _fans(shape)
    if mode not in fans:
        raise ValueError(f"the mode must be 'fan_in' or 'fan_out', but is {mode!r}")
    return gain / math.sqrt(max(fans[mode], 1))
