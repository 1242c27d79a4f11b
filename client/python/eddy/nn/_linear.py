"""The layers that are linear maps: dense, embedding and convolution."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from eddy._dtypes import Array, DTypeLike
from eddy._ops import neural
from eddy._ops.control_flow import stop_gradient
from eddy._ops.elementwise import where
from eddy._ops.indexing import take
from eddy._ops.manipulation import reshape
from eddy._ops.neural import ConvPadding, Ints
from eddy._tracing.sizes import as_indices, require_equal
from eddy._tracing.tensor import Tensor, TensorLike, size_of
from eddy.nn import init
from eddy.nn._layer import Layer, optional, required, with_rank


def init_linear(
    rng: np.random.Generator, inputs: int, outputs: int, *, bias: bool = True, dtype: DTypeLike = "f32"
) -> dict[str, Array]:
    """The parameters "weight" [outputs, inputs] and "bias" [outputs]."""
    return _weight_and_bias(rng, (outputs, inputs), bias, dtype)


def linear(layer: Layer, x: TensorLike, /) -> Tensor:
    """x @ weight.T + bias, for x [..., inputs]. The bias may be absent."""
    weight = required(layer, "weight", "linear", (None, None))
    return affine(x, weight, optional(layer, "bias", "linear", [size_of(weight, 0)]), "linear")


def affine(x: TensorLike, weight: Tensor, bias: Tensor | None, op: str) -> Tensor:
    x = with_rank(x, 1, op)
    require_equal(size_of(x, -1), size_of(weight, 1), "the input and the weight differ in their features", op)
    return x @ weight.T if bias is None else x @ weight.T + bias


def init_embedding(
    rng: np.random.Generator, count: int, width: int, *, padding_idx: int | None = None, dtype: DTypeLike = "f32"
) -> dict[str, Array]:
    """The parameter "weight" [count, width], of standard normal draws but for zeros in the row `padding_idx`."""
    weight = init.normal(rng, (count, width), dtype=dtype)
    if padding_idx is not None:
        weight[padding_idx] = 0
    return {"weight": weight}


def embedding(layer: Layer, ids: TensorLike, /, *, padding_idx: int | None = None) -> Tensor:
    """The rows weight[ids], whose gradient may be sparse. The row `padding_idx` gets a gradient of 0."""
    weight, ids = required(layer, "weight", "embedding", (None, None)), as_indices(ids, "embedding")
    rows = take(weight, ids, axis=0)
    if padding_idx is None:
        return rows
    is_padding = (ids - padding_idx) % size_of(weight, 0) == 0
    return where(is_padding[..., None], stop_gradient(rows), rows)


def init_conv1d(
    rng: np.random.Generator,
    inputs: int,
    outputs: int,
    size: Ints,
    *,
    groups: int = 1,
    bias: bool = True,
    dtype: DTypeLike = "f32",
) -> dict[str, Array]:
    """The parameters "weight" [outputs, inputs / groups, size] and "bias" [outputs]."""
    return _weight_and_bias(rng, _kernel_shape(1, inputs, outputs, size, groups), bias, dtype)


def init_conv2d(
    rng: np.random.Generator,
    inputs: int,
    outputs: int,
    size: Ints,
    *,
    groups: int = 1,
    bias: bool = True,
    dtype: DTypeLike = "f32",
) -> dict[str, Array]:
    """The parameters "weight" [outputs, inputs / groups, height, width] and "bias" [outputs]."""
    return _weight_and_bias(rng, _kernel_shape(2, inputs, outputs, size, groups), bias, dtype)


def conv1d(
    layer: Layer, x: TensorLike, /, stride: Ints = 1, padding: ConvPadding = 0, dilation: Ints = 1, groups: int = 1
) -> Tensor:
    """`eddy.conv1d` of x [batch, channels, length], plus the bias if there is one."""
    return _conv(layer, "conv1d", lambda weight: neural.conv1d(x, weight, stride, padding, dilation, groups))


def conv2d(
    layer: Layer, x: TensorLike, /, stride: Ints = 1, padding: ConvPadding = 0, dilation: Ints = 1, groups: int = 1
) -> Tensor:
    """`eddy.conv2d` of x [batch, channels, height, width], plus the bias if there is one."""
    return _conv(layer, "conv2d", lambda weight: neural.conv2d(x, weight, stride, padding, dilation, groups))


def _conv(layer: Layer, op: str, convolve: Callable[[Tensor], Tensor]) -> Tensor:
    y = convolve(required(layer, "weight", op))
    bias = optional(layer, "bias", op, [size_of(y, 1)])
    return y if bias is None else y + per_channel(bias, y.ndim)


def per_channel(vector: Tensor, rank: int) -> Tensor:
    """The vector, lined up with axis 1 of a tensor of this rank."""
    return reshape(vector, (size_of(vector, 0), *[1] * (rank - 2)))


def _kernel_shape(space: int, inputs: int, outputs: int, size: Ints, groups: int) -> tuple[int, ...]:
    window = size if isinstance(size, Sequence) else [size] * space
    if len(window) != space:
        raise ValueError(f"the size needs one entry or {space}, but is {size}")
    if groups < 1 or inputs % groups or outputs % groups:
        raise ValueError(f"{inputs} inputs and {outputs} outputs cannot be divided into {groups} groups")
    return (outputs, inputs // groups, *window)


def _weight_and_bias(rng: np.random.Generator, shape: Sequence[int], bias: bool, dtype: DTypeLike) -> dict[str, Array]:
    bound = 1 / math.sqrt(max(math.prod(shape[1:]), 1))
    shapes = {"weight": shape, "bias": shape[:1]} if bias else {"weight": shape}
    return {name: init.uniform(rng, each, -bound, bound, dtype=dtype) for name, each in shapes.items()}
