"""Reductions, sorting, rearranging, convolution, pooling, attention and segments."""

import itertools
import math

import torch
from torch import log_softmax, reshape, softmax, stack
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from .record import TWO_GREATEST, TWO_LEAST, note_ties
from .tensor import asarray, full, zeros

# fmt: off
__all__ = [
    "all", "any", "argmax", "argmin", "argsort", "attention", "avg_pool1d", "avg_pool2d", "broadcast_to", "concat",
    "conv1d", "conv2d", "conv_transpose2d", "cumulative_prod", "cumulative_sum", "dynamic_slice",
    "dynamic_update_slice", "flip", "log_softmax", "logsumexp", "max", "max_pool1d", "max_pool2d", "mean", "min", "pad",
    "permute_dims", "prod", "reshape", "roll", "segment_ids", "segment_max", "segment_mean", "segment_sum", "softmax",
    "sort", "stack", "sum", "take", "take_along_axis", "tile", "top_k", "var",
]
# fmt: on


def _along(x, axis):
    """x and an axis of it, where None stands for all its elements."""
    return (x.reshape(-1), 0) if axis is None else (x, axis)


def sum(x, axis=None, keepdims=False):
    return x.sum(axis, keepdim=keepdims)


def mean(x, axis=None, keepdims=False):
    return x.mean(axis, keepdim=keepdims)


def var(x, axis=None):
    return mean((x - mean(x, axis, keepdims=True)) ** 2, axis)


def logsumexp(x, axis=None):
    return torch.logsumexp(*_along(x, axis))


def all(x):
    return x.all()


def any(x):
    return x.any()


def _extreme(function, among):
    def apply(x, axis=None, keepdims=False):
        x, axis = _along(x, axis)
        note_ties(function.__name__, x, axis, among)
        return function(x, axis, keepdims)

    return apply


max, argmax = _extreme(torch.amax, TWO_GREATEST), _extreme(torch.argmax, TWO_GREATEST)
min, argmin = _extreme(torch.amin, TWO_LEAST), _extreme(torch.argmin, TWO_LEAST)


def cumulative_sum(x, axis=0):
    return x.cumsum(axis)


def cumulative_prod(x, axis=0):
    """By multiplying, since PyTorch's own gradient divides, and so loses its precision near 0."""
    return stack(list(itertools.accumulate(x.unbind(axis), torch.mul)), axis)


def prod(x, axis=None):
    x, axis = _along(x, axis)
    return math.prod(x.unbind(axis), start=full(x.sum(axis).shape, 1, x.dtype))


def argsort(x, axis=-1, descending=False):
    note_ties("sort", x, axis)
    return x.argsort(dim=axis, descending=descending, stable=True)


def sort(x, axis=-1, descending=False):
    return x.gather(axis, argsort(x, axis, descending))


def top_k(x, k, axis=-1, largest=True):
    positions = argsort(x, axis, largest).narrow(axis, 0, int(k))
    return x.gather(axis, positions), positions


def concat(parts, axis=0):
    return torch.cat(parts, axis)


def flip(x, axis=None):
    return x.flip(list(range(x.ndim)) if axis is None else [axis])


def roll(x, shift, axis):
    return x.roll(int(shift), axis)


def tile(x, repetitions):
    return x.tile([int(count) for count in repetitions])


def permute_dims(x, axes):
    return x.permute(axes)


def broadcast_to(x, shape):
    return x.expand(shape)


def pad(x, pad_width, constant_values):
    """For a vector."""
    return concat([constant_values.expand(pad_width[0]), x, constant_values.expand(pad_width[1])])


def take(x, indices, axis):
    return x[(slice(None),) * (axis % x.ndim) + (indices,)]


def take_along_axis(x, indices, axis):
    return torch.take_along_dim(x, indices, axis)


def dynamic_slice(x, starts, sizes):
    return x[tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))]


def dynamic_update_slice(x, update, starts):
    return x.at[tuple(slice(start, start + size) for start, size in zip(starts, update.shape, strict=True))].set(update)


def conv1d(x, w, **settings):
    return functional.conv1d(x, w, **settings)


def conv2d(x, w, **settings):
    return functional.conv2d(x, w, **settings)


def conv_transpose2d(x, w, **settings):
    return functional.conv_transpose2d(x, w, **settings)


def _windows(x, space, size, stride, padding, filler):
    """x with the elements of each window along a new last axis."""
    windows = functional.pad(x, [padding] * 2 * space, value=filler)
    for axis in range(2, 2 + space):
        windows = windows.unfold(axis, size, stride or size)
    return windows.flatten(2 + space)


def max_pool1d(x, size, stride=None, padding=0):
    return max(_windows(x, 1, size, stride, padding, -math.inf), -1)


def max_pool2d(x, size, stride=None, padding=0):
    return max(_windows(x, 2, size, stride, padding, -math.inf), -1)


def avg_pool1d(x, size, stride=None, padding=0):
    return mean(_windows(x, 1, size, stride, padding, 0), -1)


def avg_pool2d(x, size, stride=None, padding=0):
    return mean(_windows(x, 2, size, stride, padding, 0), -1)


def attention(q, k, v, causal=False, scale=None):
    with sdpa_kernel(SDPBackend.MATH):
        return functional.scaled_dot_product_attention(q, k, v, is_causal=causal, scale=scale)


def _segments(values, offsets):
    return [values[start:end] for start, end in itertools.pairwise(offsets.tolist())]


def segment_ids(offsets, size):
    return asarray([i for i, rows in enumerate(_segments(range(size), offsets)) for _ in rows], "i64")


def segment_sum(values, offsets):
    return stack([rows.sum(0) for rows in _segments(values, offsets)])


def segment_mean(values, offsets):
    nothing = zeros(values.shape[1:], values.dtype)
    return stack([rows.mean(0) if len(rows) else nothing for rows in _segments(values, offsets)])


def segment_max(values, offsets):
    nothing = full(values.shape[1:], -math.inf, values.dtype)
    return stack([max(rows, 0) if len(rows) else nothing for rows in _segments(values, offsets)])
