"""Softmax, convolution and pooling, with PyTorch's layouts: x is [batch, channels, space...].

A stride, dilation or window is one int, or one for each axis of space. Padding may also have a pair (before, after)
for an axis.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from eddy._tracing.promotion import promote_to_float, to_float
from eddy._tracing.sizes import as_int, one_axis, operands, plus, times
from eddy._tracing.source_location import shape_error, value_error
from eddy._tracing.tensor import Tensor, TensorLike, apply, size_of

Ints: TypeAlias = int | Sequence[int]
Padding: TypeAlias = int | Sequence[int | tuple[int, int]]
ConvPadding: TypeAlias = Padding | Literal["valid", "same"]


def softmax(x: TensorLike, /, axis: int = -1) -> Tensor:
    """exp(x), scaled to sum to 1 along an axis."""
    x = to_float(x)
    return apply("softmax", x, axis=one_axis(axis, x.ndim, "softmax"))


def log_softmax(x: TensorLike, /, axis: int = -1) -> Tensor:
    """The logarithm of softmax, without underflow."""
    x = to_float(x)
    return apply("log_softmax", x, axis=one_axis(axis, x.ndim, "log_softmax"))


def _each(value: Any, count: int, what: str, op: str) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value] * count
    if len(values) != count:
        raise value_error(f"{what} needs one entry or {count}, but is {value}", op)
    return values


def _ints(value: Any, count: int, least: int, what: str, op: str) -> list[int]:
    values = [as_int(each, what, op) for each in _each(value, count, what, op)]
    if min(values) < least:
        raise value_error(f"{what} must be at least {least}, but is {value}", op)
    return values


def _sliding(op: str, space: int, tensors: list[Tensor], stride: Ints, padding: Any, dilation: Ints) -> dict[str, Any]:
    for x in tensors:
        if x.ndim != space + 2:
            raise shape_error(f"needs tensors of rank {space + 2}, but has {x._value.type}", op)
    pairs = [_ints(pair, 2, 0, "padding", op) for pair in _each(padding, space, "padding", op)]
    return {
        "strides": _ints(stride, space, 1, "the stride", op),
        "dilations": _ints(dilation, space, 1, "the dilation", op),
        "pad_low": [low for low, _ in pairs],
        "pad_high": [high for _, high in pairs],
    }


def _conv(
    space: int, x: TensorLike, w: TensorLike, stride: Ints, padding: ConvPadding, dilation: Ints, groups: int
) -> Tensor:
    op = f"conv{space}d"
    x, w = promote_to_float(x, w)
    settings = _sliding(op, space, [x, w], stride, 0 if padding in ("valid", "same") else padding, dilation)
    if padding == "same":
        if settings["strides"] != [1] * space:
            raise value_error("padding='same' needs a stride of 1", op)
        for axis, gap in enumerate(settings["dilations"]):
            reach = (as_int(size_of(w, axis + 2), "with padding='same', the window", op) - 1) * gap
            settings["pad_low"][axis], settings["pad_high"][axis] = reach // 2, reach - reach // 2
    return apply("conv", x, w, groups=_ints(groups, 1, 1, "groups", op)[0], **settings)


def conv1d(
    x: TensorLike, w: TensorLike, /, stride: Ints = 1, padding: ConvPadding = 0, dilation: Ints = 1, groups: int = 1
) -> Tensor:
    """Cross-correlates x [batch, channels, length] with w [outputs, channels / groups, window]."""
    return _conv(1, x, w, stride, padding, dilation, groups)


def conv2d(
    x: TensorLike, w: TensorLike, /, stride: Ints = 1, padding: ConvPadding = 0, dilation: Ints = 1, groups: int = 1
) -> Tensor:
    """Cross-correlates x [batch, channels, height, width] with w [outputs, channels / groups, height, width]."""
    return _conv(2, x, w, stride, padding, dilation, groups)


def _conv_transpose(
    space: int, x: TensorLike, w: TensorLike, stride: Ints, padding: Padding, extra: Ints, dilation: Ints, groups: int
) -> Tensor:
    op = f"conv_transpose{space}d"
    x, w = promote_to_float(x, w)
    settings = _sliding(op, space, [x, w], stride, padding, dilation)
    sizes = []
    for axis, more in enumerate(_ints(extra, space, 0, "output_padding", op)):
        step, gap, low, high = (settings[name][axis] for name in ("strides", "dilations", "pad_low", "pad_high"))
        if more >= step:
            raise value_error(f"output_padding must be below the stride, but is {extra}", op)
        rest = times(size_of(w, axis + 2), gap) + (more + 1 - step - gap - low - high)
        sizes.append(plus(times(size_of(x, axis + 2), step), rest))
    return apply("conv_input_grad", x, w, *operands(sizes), groups=_ints(groups, 1, 1, "groups", op)[0], **settings)


def conv_transpose1d(
    x: TensorLike,
    w: TensorLike,
    /,
    stride: Ints = 1,
    padding: Padding = 0,
    *,
    output_padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """The transpose of conv1d, with w [channels, outputs / groups, window]."""
    return _conv_transpose(1, x, w, stride, padding, output_padding, dilation, groups)


def conv_transpose2d(
    x: TensorLike,
    w: TensorLike,
    /,
    stride: Ints = 1,
    padding: Padding = 0,
    *,
    output_padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """The transpose of conv2d, with w [channels, outputs / groups, height, width]."""
    return _conv_transpose(2, x, w, stride, padding, output_padding, dilation, groups)


def _pool(
    name: str, space: int, x: TensorLike, size: Ints, stride: Ints | None, padding: Padding, dilation: Ints
) -> Tensor:
    op, x = f"{name}{space}d", to_float(x)
    window = _ints(size, space, 1, "the window", op)
    return apply(
        name, x, window=window, **_sliding(op, space, [x], size if stride is None else stride, padding, dilation)
    )


def max_pool1d(
    x: TensorLike, /, size: Ints, stride: Ints | None = None, padding: Padding = 0, dilation: Ints = 1
) -> Tensor:
    """The greatest in each window of x [batch, channels, length]. The stride is by default the window's size."""
    return _pool("max_pool", 1, x, size, stride, padding, dilation)


def max_pool2d(
    x: TensorLike, /, size: Ints, stride: Ints | None = None, padding: Padding = 0, dilation: Ints = 1
) -> Tensor:
    """The greatest in each window of x [batch, channels, height, width]. The stride is by default the window's size."""
    return _pool("max_pool", 2, x, size, stride, padding, dilation)


def avg_pool1d(
    x: TensorLike, /, size: Ints, stride: Ints | None = None, padding: Padding = 0, dilation: Ints = 1
) -> Tensor:
    """The mean of each window, as in max_pool1d. Padding counts as zeros."""
    return _pool("avg_pool", 1, x, size, stride, padding, dilation)


def avg_pool2d(
    x: TensorLike, /, size: Ints, stride: Ints | None = None, padding: Padding = 0, dilation: Ints = 1
) -> Tensor:
    """The mean of each window, as in max_pool2d. Padding counts as zeros."""
    return _pool("avg_pool", 2, x, size, stride, padding, dilation)
