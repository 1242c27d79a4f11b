"""Rows for matrix products, convolution and pooling, and for their transposes."""

import math

import torch
from torch.nn import functional

from .single_op import Exactly, Random, Row, random


def matmul(label, a, b):
    return Row("matmul", label, [random(*a), random(*b)], torch.matmul)


def _transposed(function, point, dy):
    """Applies the transposed Jacobian of `function` at `point`, in a way that can be differentiated again."""
    point = point.detach().requires_grad_()
    return torch.autograd.grad(function(point), point, dy, create_graph=True)[0]


def _windows(x, window, fill, attributes):
    """[batch, channels, places..., elements of a window]."""
    rank = len(window)
    strides, dilations = attributes["strides"], attributes.get("dilations", [1] * rank)
    low, high = (attributes.get(side, [0] * rank) for side in ("pad_low", "pad_high"))
    x = functional.pad(x, [width for axis in reversed(range(rank)) for width in (low[axis], high[axis])], value=fill)
    for axis in range(rank):
        x = x.unfold(2 + axis, (window[axis] - 1) * dilations[axis] + 1, strides[axis])[..., :: dilations[axis]]
    return x.flatten(2 + rank)


def convolutions(label, x_shape, w_shape, **attributes):
    rank = len(x_shape) - 2
    low, high = (attributes.get(side, [0] * rank) for side in ("pad_low", "pad_high"))
    options = [attributes.get("strides", 1), 0, attributes.get("dilations", 1), attributes.get("groups", 1)]

    def conv(x, w):
        x = functional.pad(x, [width for axis in reversed(range(rank)) for width in (low[axis], high[axis])])
        return (functional.conv1d, functional.conv2d)[rank - 1](x, w, None, *options)

    x0, w0 = torch.zeros(x_shape, dtype=torch.double), torch.zeros(w_shape, dtype=torch.double)

    def input_grad(dy, w, *sizes):
        return _transposed(lambda x: conv(x, w), x0, dy)

    def weight_grad(x, dy, *sizes):
        return _transposed(lambda w: conv(x, w), w0, dy)

    x, w, dy = Random(x_shape), Random(w_shape), random(*conv(x0, w0).shape)
    yield Row("conv", label, [x, w], conv, **attributes)
    yield Row("conv_input_grad", label, [dy, w, *x_shape[2:]], input_grad, **attributes)
    yield Row("conv_weight_grad", label, [x, dy, *w_shape[2:]], weight_grad, **attributes)


def poolings(label, x, window, smooth=True, **attributes):
    shape = x.shape if isinstance(x, Random) else torch.tensor(x.elements).shape
    sliding = {"strides": window} | attributes

    def gather(x, values, fill=0.0):
        first = _windows(x, window, -math.inf, sliding).argmax(-1, keepdim=True)
        return _windows(values, window, fill, sliding).gather(-1, first).squeeze(-1)

    def scatter(x, dy):
        return _transposed(lambda values: gather(x, values), x, dy)

    def average(x):
        return _windows(x, window, 0.0, sliding).mean(-1)

    x0 = torch.zeros(shape, dtype=torch.double)
    dx, dy = random(*shape), random(*average(x0).shape)
    options = {"window": window, "smooth": smooth, **attributes}
    yield Row("max_pool", label, [x], lambda x: gather(x, x, -math.inf), **options)
    yield Row("max_pool_scatter", label, [x, dy], scatter, **options)
    yield Row("max_pool_gather", label, [x, dx], gather, **options)
    yield Row("avg_pool", label, [x], average, **options)
    yield Row("avg_pool_grad", label, [dy, *shape[2:]], lambda dy, *_: _transposed(average, x0, dy), **options)


ROWS = [
    matmul("matrices", (3, 4), (4, 5)),
    matmul("past a tile", (37, 70), (70, 41)),
    matmul("vectors", (19,), (19,)),
    matmul("matrix and vector", (5, 19), (19,)),
    matmul("vector and matrix", (5,), (5, 19)),
    matmul("outer", (4, 1), (1, 3)),
    matmul("one element", (1, 1), (1, 1)),
    matmul("batches", (2, 3, 4), (2, 4, 2)),
    matmul("batch and matrix", (2, 3, 4), (4, 2)),
    matmul("matrix and batch", (3, 4), (2, 4, 2)),
    matmul("batch and vector", (2, 3, 4), (4,)),
    matmul("vector and batch", (3,), (2, 3, 4)),
    matmul("batches that broadcast", (2, 1, 3, 4), (3, 4, 2)),
    matmul("no rows", (0, 3), (3, 2)),
    matmul("nothing to sum", (2, 0), (0, 3)),
    matmul("no batch", (0, 2, 3), (1, 3, 2)),
    *convolutions("1d", (2, 3, 7), (4, 3, 3)),
    *convolutions("1d stride with a remainder", (1, 2, 9), (3, 2, 2), strides=[3]),
    *convolutions("1d uneven padding", (2, 2, 5), (2, 2, 3), pad_low=[2], pad_high=[1]),
    *convolutions("1d padding wider than the window", (1, 1, 2), (2, 1, 2), pad_low=[3], pad_high=[3]),
    *convolutions("1d dilation and groups", (2, 4, 9), (6, 2, 3), dilations=[2], groups=2),
    *convolutions("2d", (2, 3, 5, 6), (4, 3, 3, 2)),
    *convolutions("2d same size", (1, 16, 6, 6), (16, 16, 3, 3), pad_low=[1, 1], pad_high=[1, 1]),
    *convolutions("2d depthwise", (2, 3, 5, 5), (3, 1, 3, 3), groups=3, strides=[2, 2]),
    *convolutions(
        "2d everything",
        (2, 4, 8, 7),
        (6, 2, 3, 2),
        strides=[2, 1],
        pad_low=[1, 0],
        pad_high=[2, 1],
        dilations=[1, 3],
        groups=2,
    ),
    *convolutions("one element", (1, 1, 1, 1), (1, 1, 1, 1)),
    *convolutions("no batch", (0, 2, 4, 4), (3, 2, 2, 2)),
    *poolings("1d with a remainder", random(2, 3, 7), [2]),
    *poolings("1d overlapping and padded", random(1, 2, 6), [3], strides=[1], pad_low=[1], pad_high=[2]),
    *poolings("1d dilated", random(1, 2, 9), [3], strides=[2], dilations=[2]),
    *poolings("1d window of padding alone", random(1, 1, 3), [2], smooth=False, pad_low=[2], pad_high=[1]),
    *poolings("2d", random(2, 3, 4, 6), [2, 2]),
    *poolings(
        "2d everything", random(2, 2, 7, 6), [3, 2], strides=[2, 1], pad_low=[1, 0], pad_high=[1, 1], dilations=[1, 2]
    ),
    *poolings("ties", Exactly([[[[1, 1, 0], [1, 1, 2], [0, 2, 2]]]]), [2, 2], smooth=False, strides=[1, 1]),
    *poolings("nan", Exactly([[[1, math.nan, 3, 2, math.nan, 0]]]), [2], smooth=False),
    *poolings("one element", random(1, 1, 1, 1), [1, 1]),
    *poolings("no batch", random(0, 2, 4), [2]),
]
