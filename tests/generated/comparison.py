"""Compares results: nested lists and tuples of NumPy arrays, and of the names of emits."""

import math

import numpy as np

TOLERANCE = 1e-9


def _flatten(value, floats):
    """All that must agree exactly. The float arrays go to `floats`."""
    if isinstance(value, list | tuple):
        return [_flatten(x, floats) for x in value]
    if isinstance(value, str):
        return value
    if value.dtype.kind in "biu":
        return value.dtype, value.shape, value.tobytes()
    floats.append(value.reshape(-1))
    return value.dtype, value.shape


def _floats_of(got, wanted):
    """The floats of each as one vector, or None if the two differ in anything else."""
    floats = [np.zeros(0)], [np.zeros(0)]
    if _flatten(got, floats[0]) != _flatten(wanted, floats[1]):
        return None
    return [np.concatenate(each, dtype=np.float64) for each in floats]


def distance(got, wanted):
    """The greatest difference of two floats, relative above 1. Infinite if one is not finite, or all else differs."""
    if (pair := _floats_of(got, wanted)) is None or not np.isfinite(pair).all():
        return math.inf
    return np.max(np.abs(pair[0] - pair[1]) / np.maximum(np.abs(pair[1]), 1), initial=0)


def assert_close(got, wanted, what):
    if (found := distance(got, wanted)) > TOLERANCE:
        raise AssertionError(_report(f"{what}: off by {found:.1e}", got, wanted))


def assert_identical(got, wanted, what):
    """Bit for bit, so the sign of 0 counts, and a NaN equals itself."""
    if (pair := _floats_of(got, wanted)) is None or pair[0].tobytes() != pair[1].tobytes():
        raise AssertionError(_report(f"{what}: not identical", got, wanted))


def assert_identical_but_for_zeros(got, wanted, what):
    """Bit for bit, except for the sign of 0, which a sum of gradients may lose."""
    if (pair := _floats_of(got, wanted)) is None or (pair[0] + 0.0).tobytes() != (pair[1] + 0.0).tobytes():
        raise AssertionError(_report(f"{what}: not identical", got, wanted))


def assert_identical_but_for_nans(got, wanted, what):
    """Bit for bit, except that any NaN equals any other."""
    pair = _floats_of(got, wanted)
    if pair is None or len({np.where(np.isnan(each), np.nan, each).tobytes() for each in pair}) > 1:
        raise AssertionError(_report(f"{what}: not identical", got, wanted))


def has_non_finite(value):
    floats = []
    _flatten(value, floats)
    return not all(np.isfinite(each).all() for each in floats)


def _report(headline, got, wanted):
    with np.printoptions(precision=17):
        return f"{headline}\n   got {got}\nwanted {wanted}"
