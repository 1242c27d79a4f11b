"""Convolution, pooling, padding and resampling."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import eddy
from eddy._importing.errors import Unsupported
from eddy._importing.ops import convolution, padding, pooling, resize, sampling
from eddy._importing.ops.shapes import product
from eddy._tracing.tensor import Size, Tensor
from eddy.torch._import.call import Call, Operand, Rule, Rules, cast

_PADDINGS: dict[str, padding.Mode] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _static(*settings: Any) -> None:
    if any(isinstance(each, Tensor) for setting in settings for each in setting):
        raise Unsupported("a window or a stride known only at run time")


def _convolution(call: Call, x: Tensor, w: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
    strides, pads, dilations, is_transposed, extra, groups = settings
    _static(strides, dilations, [groups])
    shared = {"strides": strides, "padding": pads, "dilations": dilations, "groups": groups}
    if is_transposed:
        return convolution.conv_transpose(x, w, bias, output_padding=extra, **shared)
    return convolution.conv(x, w, bias, **shared)


def _convolution_backward(call: Call, dy: Tensor, x: Tensor, w: Tensor, _: Any, *settings: Any) -> list[Tensor | None]:
    dx, dw = eddy.vjp(lambda x, w: _convolution(call, x, w, None, *settings[:-1]), x, w)[1](dy)
    gradients = (dx, dw, eddy.sum(dy, (0, *range(2, dy.ndim))))
    return [gradient if is_wanted else None for gradient, is_wanted in zip(gradients, settings[-1], strict=True)]


def _batched(count: int, function: Callable[..., Any]) -> Rule:
    """For an operator over `count` axes of space, which also takes one example without an axis for the batch."""

    def rule(call: Call, x: Tensor, *settings: Any) -> Any:
        if x.ndim == count + 2:
            return function(call, x, *settings)
        result = function(call, x[None], *settings)
        if isinstance(result, Tensor):
            return eddy.squeeze(result, 0)
        return [None if y is None else eddy.squeeze(y, 0) for y in result]

    return rule


def _max_pool(call: Call, x: Tensor, window: Any, strides: Any, pads: Any, dilations: Any, ceil_mode: bool) -> Any:
    _static(window, strides, dilations)
    settings = {"strides": strides or None, "padding": pads, "dilations": dilations, "ceil_mode": ceil_mode}
    indices = pooling.max_pool_indices(x, window, **settings) if call.uses(1) else None
    return [pooling.max_pool(x, window, **settings), indices]


def _avg_pool(call: Call, x: Tensor, window: Any, strides: Any, pads: Any, ceil_mode: bool, *counting: Any) -> Tensor:
    _static(window, strides)
    count_padding, divisor = (*counting, None)[:2]
    settings = {"strides": strides or None, "padding": pads, "count_padding": count_padding, "divisor": divisor}
    if x.dtype.name == "i64":
        raise Unsupported("integers")
    return pooling.avg_pool(x, window, ceil_mode=ceil_mode, **settings)


def _adaptive_max_pool(call: Call, x: Tensor, sizes: Sequence[Size]) -> list[Tensor | None]:
    return [pooling.adaptive_max_pool(x, sizes), pooling.adaptive_max_pool_indices(x, sizes) if call.uses(1) else None]


def _adaptive_avg_pool(count: int) -> Rule:
    return _batched(count, lambda call, x, sizes: pooling.adaptive_avg_pool(x, sizes * (count // len(sizes))))


def _transposed(forward: Callable[[Tensor], Tensor], x: Tensor, dy: Tensor) -> Any:
    return eddy.vjp(forward, x)[1](dy)[0]


def _max_pool_backward(call: Call, dy: Tensor, x: Tensor, *settings: Any) -> Tensor:
    planes = product(x.shape[:-2])
    indices, dy = (eddy.reshape(each, [planes, product(dy.shape[-2:])]) for each in (settings[-1], dy))
    empty = eddy.zeros([planes, product(x.shape[-2:])], dy.dtype)
    return eddy.reshape(empty.at[eddy.arange(planes)[:, None], indices].add(dy), x.shape)


def _pad(call: Call, x: Tensor, widths: Sequence[Size], mode: str = "constant", value: Operand | None = 0) -> Tensor:
    pairs = list(zip(widths[::2], widths[1::2], strict=True))[::-1]
    return padding.pad(x, pairs, _PADDINGS.get(mode, "constant"), cast(0 if value is None else value, x.dtype))


def _nearest(coordinates: resize.Coordinates, call: Call, x: Tensor, sizes: Any, scales: Any) -> Tensor:
    return resize.resize(x, sizes, scales, coordinates=coordinates, rounding="floor", single_precision=True)


def _linear_scale(old: Size, new: Size, scale: resize.Real) -> resize.Real:
    """PyTorch copies an axis whose size stays the same, whatever the scale."""
    if not isinstance(scale, Tensor) and not 1 < scale < 2:
        return scale
    is_same = old == new
    return (
        eddy.where(is_same, 1, eddy.asarray(scale, "f64")) if isinstance(is_same, Tensor) else 1 if is_same else scale
    )


def _interpolation(
    mode: resize.Mode, antialias: bool, call: Call, x: Tensor, sizes: Any, align_corners: bool, scales: Any
) -> Tensor:
    if x.dtype.name == "u8":
        raise Unsupported("torch.uint8")
    if antialias and align_corners:
        raise Unsupported("align_corners with antialias")
    if scales and mode == "linear" and not antialias:
        sizes = [resize.scaled_size(size, scale) for size, scale in zip(x.shape[2:], scales, strict=True)]
        scales = list(map(_linear_scale, x.shape[2:], sizes, scales))
    return resize.resize(
        x,
        sizes,
        scales,
        mode=mode,
        coordinates="align_corners" if align_corners else "half_pixel",
        antialias=antialias,
        exclude_outside=antialias,
        cubic_a=-0.5 if antialias else -0.75,
    )


def _grid_sample(call: Call, x: Tensor, grid: Tensor, mode: int, outside: int, align_corners: bool) -> Tensor:
    modes: Sequence[sampling.Mode] = ("linear", "nearest", "cubic")
    paddings: Sequence[sampling.Outside] = ("zeros", "border", "reflection")
    return sampling.grid_sample(x, grid, mode=modes[mode], padding=paddings[outside], align_corners=align_corners)


def _im2col(call: Call, x: Tensor, window: Any, dilations: Any, pads: Any, strides: Any) -> Tensor:
    _static(window, dilations, strides)
    return convolution.im2col(x, window, strides=strides, padding=pads, dilations=dilations)


def _col2im(call: Call, x: Tensor, sizes: Any, window: Any, dilations: Any, pads: Any, strides: Any) -> Tensor:
    return convolution.col2im(x, sizes, window, strides=strides, padding=pads, dilations=dilations)


RULES: Rules = {
    "convolution": _convolution,
    "convolution_backward": _convolution_backward,
    **{f"max_pool{n}d_with_indices": _batched(n, _max_pool) for n in (1, 2, 3)},
    **{f"avg_pool{n}d": _batched(n, _avg_pool) for n in (1, 2, 3)},
    **{f"adaptive_max_pool{n}d": _batched(n, _adaptive_max_pool) for n in (2, 3)},
    "adaptive_avg_pool1d": _adaptive_avg_pool(1),
    **{f"adaptive_avg_pool{n}d _adaptive_avg_pool{n}d": _adaptive_avg_pool(n) for n in (2, 3)},
    "max_pool2d_with_indices_backward": _max_pool_backward,
    "avg_pool2d_backward": lambda call, dy, x, *settings: _transposed(
        lambda x: _batched(2, _avg_pool)(call, x, *settings), x, dy
    ),
    "_adaptive_avg_pool2d_backward": lambda call, dy, x: _transposed(
        lambda x: _adaptive_avg_pool(2)(call, x, dy.shape[-2:]), x, dy
    ),
    "pad": _pad,
    "constant_pad_nd": lambda call, x, widths, value: _pad(call, x, widths, value=value),
    "reflection_pad1d reflection_pad2d reflection_pad3d": functools.partial(_pad, mode="reflect"),
    "replication_pad1d replication_pad2d replication_pad3d": functools.partial(_pad, mode="replicate"),
    **{f"upsample_nearest{n}d.vec": functools.partial(_nearest, "asymmetric") for n in (1, 2, 3)},
    **{f"_upsample_nearest_exact{n}d.vec": functools.partial(_nearest, "tf_half_pixel_for_nn") for n in (1, 2, 3)},
    "upsample_linear1d.vec upsample_bilinear2d.vec upsample_trilinear3d.vec": functools.partial(
        _interpolation, "linear", False
    ),
    "upsample_bicubic2d.vec": functools.partial(_interpolation, "cubic", False),
    "_upsample_bilinear2d_aa.vec": functools.partial(_interpolation, "linear", True),
    "_upsample_bicubic2d_aa.vec": functools.partial(_interpolation, "cubic", True),
    "grid_sampler grid_sampler_2d grid_sampler_3d": _grid_sample,
    "affine_grid_generator": lambda call, theta, sizes, align: sampling.affine_grid(
        theta, sizes[2:], align_corners=align
    ),
    "im2col": _batched(2, _im2col),
    "col2im": _batched(1, _col2im),
}
