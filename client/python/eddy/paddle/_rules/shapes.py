"""Ops that rearrange elements."""

from __future__ import annotations

import itertools

import eddy
from eddy._importing import known
from eddy._importing.errors import Unsupported
from eddy._importing.ops import padding, shapes
from eddy._tracing.sizes import is_known, one_axis, plus, require_equal
from eddy._tracing.tensor import Size, Tensor, size_of
from eddy.paddle._rules.settings import Integers, Scalar, chosen, in_layout, ints, one_int, scalar, sizes
from eddy.paddle._rules.table import rule


@rule("builtin.combine")
def _combine(*parts: Tensor) -> list[Tensor]:
    return list(parts)


@rule("builtin.split")
def _unpack(vector: list[Tensor]) -> tuple[Tensor, ...]:
    return tuple(vector)


@rule("builtin.slice")
def _pick(vector: list[Tensor], *, index: int) -> Tensor:
    return vector[index]


@rule("shape64")
def _shape64(x: Tensor) -> Tensor:
    return known.as_vector(x.shape)


@rule("shape")
def _shape(x: Tensor) -> Tensor:
    return eddy.astype(_shape64(x), "i32")


@rule("numel")
def _numel(x: Tensor) -> Tensor:
    return eddy.asarray(shapes.product(x.shape))


@rule("is_empty")
def _is_empty(x: Tensor) -> Tensor:
    return _numel(x) == 0


@rule("reshape")
def _reshape(x: Tensor, shape: Integers) -> Tensor:
    return shapes.reshape(x, sizes(shape), zero_copies=True)


@rule("transpose")
def _transpose(x: Tensor, *, perm: list[int]) -> Tensor:
    return eddy.permute_dims(x, perm)


@rule("flatten")
def _flatten(x: Tensor, *, start_axis: int, stop_axis: int) -> Tensor:
    if not x.ndim:
        return x[None]
    return shapes.merge_axes(x, one_axis(start_axis, x.ndim, "flatten"), one_axis(stop_axis, x.ndim, "flatten") + 1)


@rule("squeeze")
def _squeeze(x: Tensor, axis: Integers, *, rank: int) -> Tensor:
    """Paddle keeps an axis whose size is not 1. Of a dynamic size, the declared rank says what it assumed."""
    if not x.ndim:
        return x
    named = {one_axis(each, x.ndim, "squeeze") for each in ints(axis, "axis")}
    ones = [each for each in named or range(x.ndim) if is_known(size_of(x, each), 1)]
    dynamic = [each for each in named or range(x.ndim) if not isinstance(size_of(x, each), int)]
    if not dynamic or x.ndim - len(ones) == rank:
        return eddy.squeeze(x, ones)
    if not named and x.ndim - len(ones) - len(dynamic) != rank:
        raise Unsupported("axes known only at run time")
    return eddy.squeeze(x, ones + dynamic)


@rule("unsqueeze")
def _unsqueeze(x: Tensor, axis: Integers) -> Tensor:
    shape = list(x.shape)
    for each in ints(axis, "axis"):
        shape.insert(one_axis(each, len(shape) + 1, "unsqueeze"), 1)
    return eddy.reshape(x, shape)


@rule("concat")
def _concat(x: list[Tensor], axis: Integers) -> Tensor:
    return eddy.concat(x, one_int(axis, "axis"))


@rule("stack")
def _stack(x: list[Tensor], *, axis: int) -> Tensor:
    return eddy.stack(x, one_axis(axis, x[0].ndim + 1, "stack"))


def _pieces(x: Tensor, lengths: list[Size], axis: int) -> list[Tensor]:
    *starts, total = itertools.accumulate([0, *lengths], plus)
    require_equal(total, size_of(x, axis), "the pieces do not add up to the axis", "split")
    return [eddy.dynamic_slice(x, [start], [length], [axis]) for start, length in zip(starts, lengths, strict=True)]


@rule("split")
def _split(x: Tensor, sections: Integers, axis: Integers) -> list[Tensor]:
    along, lengths = one_axis(one_int(axis, "axis"), x.ndim, "split"), sizes(sections)
    if any(is_known(length, -1) for length in lengths):
        rest = size_of(x, along) - sum(length for length in lengths if not is_known(length, -1))
        lengths = [rest if is_known(length, -1) else length for length in lengths]
    return _pieces(x, lengths, along)


@rule("split_with_num", ignoring=("num",))
def _split_with_num(x: Tensor, axis: Integers, *, parts: int) -> list[Tensor]:
    along = one_axis(one_int(axis, "axis"), x.ndim, "split")
    return _pieces(x, [size_of(x, along) // parts] * parts, along)


@rule("unbind", "unstack", ignoring=("num",))
def _unbind(x: Tensor, *, axis: int, parts: int) -> list[Tensor]:
    require_equal(size_of(x, one_axis(axis, x.ndim, "unbind")), parts, "the axis has another size", "unbind")
    return [eddy.take(x, i, axis) for i in range(parts)]


@rule("tile")
def _tile(x: Tensor, repeat_times: Integers) -> Tensor:
    return eddy.tile(x, sizes(repeat_times))


@rule("expand")
def _expand(x: Tensor, shape: Integers) -> Tensor:
    return shapes.expand(x, sizes(shape))


@rule("expand_as")
def _expand_as(x: Tensor, y: Tensor | None, *, target_shape: list[int]) -> Tensor:
    return shapes.expand(x, target_shape if y is None else y.shape)


@rule("broadcast_tensors")
def _broadcast_tensors(input: list[Tensor]) -> list[Tensor]:
    return list(eddy.broadcast_arrays(*input))


@rule("flip")
def _flip(x: Tensor, *, axis: list[int]) -> Tensor:
    return eddy.flip(x, axis)


@rule("roll")
def _roll(x: Tensor, shifts: Integers, *, axis: list[int]) -> Tensor:
    return eddy.roll(x, sizes(shifts), axis or None)


@rule("repeat_interleave", "repeat_interleave_with_tensor_index", ignoring=("output_size",))
def _repeat_interleave(x: Tensor, repeats: int | Tensor, *, axis: int) -> Tensor:
    return eddy.repeat(x, repeats, axis)


@rule("pad")
def _pad(x: Tensor, pad_value: Scalar, *, paddings: list[int]) -> Tensor:
    return padding.pad(x, list(zip(paddings[::2], paddings[1::2], strict=True)), value=scalar(pad_value, x.dtype))


@rule("pad3d")
def _pad3d(x: Tensor, paddings: Integers, *, mode: str, pad_value: float, data_format: str) -> Tensor:
    modes: dict[str, padding.Mode] = {
        "constant": "constant",
        "reflect": "reflect",
        "replicate": "edge",
        "circular": "wrap",
    }
    left, right, top, bottom, front, back = sizes(paddings)
    widths, value = [(front, back), (top, bottom), (left, right)], scalar(pad_value, x.dtype)
    return in_layout(lambda x: padding.pad(x, widths, chosen(modes, mode, "mode"), value), x, data_format)


@rule("pixel_shuffle")
def _pixel_shuffle(x: Tensor, *, upscale_factor: int, data_format: str) -> Tensor:
    def shuffle(x: Tensor, r: int = upscale_factor) -> Tensor:
        n, c, h, w = x.shape
        cells = eddy.permute_dims(eddy.reshape(x, (n, c // r**2, r, r, h, w)), (0, 1, 4, 2, 5, 3))
        return eddy.reshape(cells, (n, c // r**2, h * r, w * r))

    return in_layout(shuffle, x, data_format)


@rule("pixel_unshuffle")
def _pixel_unshuffle(x: Tensor, *, downscale_factor: int, data_format: str) -> Tensor:
    def unshuffle(x: Tensor, r: int = downscale_factor) -> Tensor:
        n, c, h, w = x.shape
        cells = eddy.permute_dims(eddy.reshape(x, (n, c, h // r, r, w // r, r)), (0, 1, 3, 5, 2, 4))
        return shapes.merge_axes(cells, 1, 4)

    return in_layout(unshuffle, x, data_format)


@rule("channel_shuffle")
def _channel_shuffle(x: Tensor, *, groups: int, data_format: str) -> Tensor:
    def shuffle(x: Tensor) -> Tensor:
        n, c, h, w = x.shape
        return eddy.reshape(eddy.moveaxis(eddy.reshape(x, (n, groups, c // groups, h, w)), 1, 2), x.shape)

    return in_layout(shuffle, x, data_format)
