"""Convolution and pooling."""

from __future__ import annotations

import functools
from collections.abc import Callable

import eddy
from eddy._importing.errors import Unsupported
from eddy._importing.ops import convolution, pooling
from eddy._importing.ops.shapes import ceil_divide
from eddy._importing.ops.windows import Padding
from eddy._tracing.sizes import greatest, require_equal
from eddy._tracing.tensor import Size, Tensor
from eddy.paddle._rules.settings import Integers, chosen, in_layout, ints, is_channels_last, sizes
from eddy.paddle._rules.table import rule


def _pairs(paddings: list[int], count: int) -> list[tuple[int, int]]:
    if len(paddings) == count:
        return [(width, width) for width in paddings]
    return list(zip(paddings[::2], paddings[1::2], strict=True))


def _padding(paddings: list[int], algorithm: str, count: int) -> Padding:
    choices: dict[str, Padding] = {"EXPLICIT": _pairs(paddings, count), "VALID": 0, "SAME": "same_upper"}
    return chosen(choices, algorithm, "padding_algorithm")


@rule("conv2d", "conv3d", "depthwise_conv2d")
def _conv(
    x: Tensor,
    filter: Tensor,
    *,
    strides: list[int],
    paddings: list[int],
    padding_algorithm: str,
    dilations: list[int],
    groups: int,
    data_format: str,
) -> Tensor:
    padding = _padding(paddings, padding_algorithm, x.ndim - 2)
    # Paddle drops the dilations under "SAME".
    spacing = 1 if padding_algorithm == "SAME" else dilations
    return in_layout(
        lambda x: convolution.conv(x, filter, strides=strides, padding=padding, dilations=spacing, groups=groups),
        x,
        data_format,
    )


@rule("conv2d_transpose", "conv3d_transpose", "depthwise_conv2d_transpose")
def _conv_transpose(
    x: Tensor,
    filter: Tensor,
    output_size: Integers,
    *,
    strides: list[int],
    paddings: list[int],
    output_padding: list[int],
    padding_algorithm: str,
    groups: int,
    dilations: list[int],
    data_format: str,
) -> Tensor:
    def transpose(x: Tensor) -> Tensor:
        padding, is_same = _padding(paddings, padding_algorithm, x.ndim - 2), padding_algorithm == "SAME"
        if is_same:
            # Paddle crops what a convolution of x, rather than of the result, would pad.
            padding = [_same_widths(*each) for each in zip(x.shape[2:], filter.shape[2:], strides, strict=True)]
        return convolution.conv_transpose(
            x,
            filter,
            strides=strides,
            padding=padding,
            dilations=1 if is_same else dilations,
            groups=groups,
            output_padding=output_padding or 0,
            output_sizes=sizes(output_size) or None,
        )

    return in_layout(transpose, x, data_format)


def _same_widths(size: Size, window: Size, stride: int) -> tuple[Size, Size]:
    total = greatest(window - 1 if stride == 1 else (ceil_divide(size, stride) - 1) * stride + window - size, 0)
    return total // 2, total - total // 2


def _checked(
    y: Tensor, x: Tensor, window: list[int], strides: list[int], paddings: list[int], algorithm: str
) -> Tensor:
    """With `ceil_mode`, Paddle also keeps a last window that holds nothing of x. It has no meaningful value."""
    if algorithm == "SAME":
        if any(width < stride for width, stride in zip(window, strides, strict=True)):
            raise Unsupported("ceil_mode with SAME padding and a stride above the window")
        return y
    pairs = _pairs(paddings, len(window)) if algorithm == "EXPLICIT" else [(0, 0)] * len(window)
    for have, got, width, stride, pair in zip(x.shape[2:], y.shape[2:], window, strides, pairs, strict=True):
        if pair[1] + stride > width:
            places = ceil_divide(have + pair[0] + pair[1] - width, stride) + 1
            require_equal(got, places, "with ceil_mode, the last window lies wholly outside the input", "pool")
    return y


@rule("pool2d", "pool3d", "lp_pool2d")
def _pool(
    x: Tensor,
    kernel_size: Integers,
    *,
    strides: list[int],
    paddings: list[int],
    ceil_mode: bool,
    exclusive: bool,
    data_format: str,
    pooling_type: str,
    global_pooling: bool,
    adaptive: bool,
    padding_algorithm: str,
    norm_type: float = 2.0,
) -> Tensor:
    def pool(x: Tensor) -> Tensor:
        if adaptive or global_pooling:
            kinds = {"avg": pooling.adaptive_avg_pool, "max": pooling.adaptive_max_pool}
            wanted = [1] * (x.ndim - 2) if global_pooling else sizes(kernel_size)
            return chosen(kinds, pooling_type, "pooling_type")(x, wanted)
        window, padding = ints(kernel_size, "kernel_size"), _padding(paddings, padding_algorithm, x.ndim - 2)
        rounds_up = ceil_mode and padding_algorithm != "SAME"
        pools: dict[str, Callable[..., Tensor]] = {
            "max": pooling.max_pool,
            "avg": functools.partial(pooling.avg_pool, count_padding=not exclusive),
            "lp": functools.partial(pooling.lp_pool, p=norm_type),
        }
        kind = chosen(pools, pooling_type, "pooling_type")
        y = kind(x, window=window, strides=strides, padding=padding, ceil_mode=rounds_up)
        return _checked(y, x, window, strides, paddings, padding_algorithm) if ceil_mode else y

    return in_layout(pool, x, data_format)


@rule("max_pool2d_with_index", "max_pool3d_with_index")
def _max_pool_with_index(
    x: Tensor,
    *,
    kernel_size: list[int],
    strides: list[int],
    paddings: list[int],
    global_pooling: bool,
    adaptive: bool,
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    if adaptive or global_pooling:
        wanted = [1] * (x.ndim - 2) if global_pooling else kernel_size
        y, places = pooling.adaptive_max_pool(x, wanted), pooling.adaptive_max_pool_indices(x, wanted)
    else:
        padding = _pairs(paddings, x.ndim - 2)
        y, places = (
            function(x, kernel_size, strides=strides, padding=padding, ceil_mode=ceil_mode)
            for function in (pooling.max_pool, pooling.max_pool_indices)
        )
        y = _checked(y, x, kernel_size, strides, paddings, "EXPLICIT") if ceil_mode else y
    return y, eddy.astype(places, "i32")


@rule("unpool", "unpool3d", ignoring=("ksize", "strides", "padding", "paddings"))
def _unpool(x: Tensor, indices: Tensor, output_size: Integers, *, data_format: str) -> Tensor:
    if is_channels_last(data_format):
        raise Unsupported(f"data_format={data_format!r}")
    return pooling.max_unpool(x, indices, sizes(output_size)[2 - x.ndim :])


@rule("unfold")
def _unfold(
    x: Tensor, *, kernel_sizes: list[int], strides: list[int], paddings: list[int], dilations: list[int]
) -> Tensor:
    top, left, bottom, right = paddings
    padding = [(top, bottom), (left, right)]
    return convolution.im2col(x, kernel_sizes, strides=strides, padding=padding, dilations=dilations)


@rule("fold")
def _fold(
    x: Tensor,
    *,
    output_sizes: list[int],
    kernel_sizes: list[int],
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
) -> Tensor:
    top, left, bottom, right = paddings
    padding = [(top, bottom), (left, right)]
    return convolution.col2im(x, output_sizes, kernel_sizes, strides=strides, padding=padding, dilations=dilations)
