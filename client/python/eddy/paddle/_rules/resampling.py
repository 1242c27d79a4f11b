"""Interpolation, and sampling on a grid."""

from __future__ import annotations

from collections.abc import Sequence

import eddy
from eddy._importing import known
from eddy._importing.ops import resize, sampling
from eddy._tracing.tensor import Size, Tensor
from eddy.paddle._rules.settings import Integers, chosen, in_layout, sizes
from eddy.paddle._rules.table import rule

_MODES: dict[str, resize.Mode] = {
    "nearest": "nearest",
    "linear": "linear",
    "bilinear": "linear",
    "trilinear": "linear",
    "bicubic": "cubic",
}


@rule(*(f"{method}_interp" for method in _MODES))
def _interpolate(
    x: Tensor,
    out_size: Tensor | None,
    size_tensor: list[Tensor] | None,
    scale_tensor: Tensor | None,
    *,
    data_format: str,
    out_d: int,
    out_h: int,
    out_w: int,
    scale: list[float],
    interp_method: str,
    align_corners: bool,
    align_mode: int,
) -> Tensor:
    count, mode = x.ndim - 2, chosen(_MODES, interp_method, "interp_method")
    wanted: Sequence[Size] | None = None
    factors: Sequence[resize.Real] | None = None
    if size_tensor:
        wanted = sizes(size_tensor)
    elif out_size is not None:
        wanted = sizes(out_size)
    elif scale_tensor is not None:
        factors = _factors(eddy.reshape(scale_tensor, -1), count)
    elif scale and min(scale) > 0:
        factors = scale
    else:
        wanted = [out_d, out_h, out_w][-count:]
    coordinates: resize.Coordinates = "pytorch_half_pixel" if mode == "linear" else "half_pixel"
    if align_corners:
        coordinates = "align_corners"
    elif mode == "nearest" or (mode == "linear" and align_mode == 1):
        coordinates = "asymmetric"

    def interpolate(x: Tensor) -> Tensor:
        course = _cubic_course(x, wanted, factors) if coordinates == "half_pixel" else (wanted, factors)
        return resize.resize(
            x,
            *course,
            mode=mode,
            coordinates=coordinates,
            rounding="round_prefer_ceil" if align_corners else "floor",
            single_precision=mode == "nearest",
        )

    return in_layout(interpolate, x, data_format)


def _cubic_course(
    x: Tensor, wanted: Sequence[Size] | None, factors: Sequence[resize.Real] | None
) -> tuple[Sequence[Size], Sequence[resize.Real]]:
    """Paddle reads an axis that shrinks to one element at its front edge, as under an endless scale."""
    space = x.shape[2:]
    if wanted is None:
        wanted = [resize.scaled_size(have, factor) for have, factor in zip(space, factors or (), strict=True)]
    if factors is None:
        factors = [
            eddy.asarray(size, "f64") / eddy.asarray(have, "f64") for size, have in zip(wanted, space, strict=True)
        ]
    pairs = zip(wanted, factors, strict=True)
    return wanted, [eddy.where(eddy.asarray(size) > 1, eddy.asarray(factor, "f64"), 1e30) for size, factor in pairs]


def _factors(scale: Tensor, count: int) -> list[resize.Real]:
    if len(scale) not in (1, count):
        raise ValueError(f"it has {len(scale)} scales for {count} axes")
    values = known.constant(scale)
    factors: list[resize.Real] = list(eddy.stop_gradient(scale)) if values is None else values.tolist()
    return factors * count if len(factors) == 1 else factors


@rule("grid_sample")
def _grid_sample(x: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: bool) -> Tensor:
    modes: dict[str, sampling.Mode] = {"nearest": "nearest", "bilinear": "linear"}
    paddings: dict[str, sampling.Outside] = {"zeros": "zeros", "border": "border", "reflection": "reflection"}
    outside = chosen(paddings, padding_mode, "padding_mode")
    return sampling.grid_sample(x, grid, mode=chosen(modes, mode, "mode"), padding=outside, align_corners=align_corners)


@rule("affine_grid")
def _affine_grid(theta: Tensor, output_shape: Integers, *, align_corners: bool) -> Tensor:
    return sampling.affine_grid(theta, sizes(output_shape)[2:], align_corners=align_corners)
