"""Where a sliding window stands: what convolution and pooling have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from eddy._importing.ops.padding import pad
from eddy._ops.creation import iota
from eddy._ops.manipulation import expand_dims, reshape
from eddy._tracing.promotion import to_tensor
from eddy._tracing.sizes import greatest, least, minus, plus, times
from eddy._tracing.tensor import Size, Tensor

# One int for all axes of space, which may be alone in a list, or one for each.
Ints: TypeAlias = int | Sequence[int]
# As Ints, but an axis may have a pair (before, after). "same_upper" and "same_lower" pad so that the result has
# ceil(size / stride) places, and put an odd element after or before.
Padding: TypeAlias = int | Sequence[Size | tuple[Size, Size]] | Literal["same_upper", "same_lower"]


class Slide(NamedTuple):
    """A window's course along one axis, which is padded by `low` and `high`."""

    window: Size
    stride: int
    dilation: int
    low: Size
    high: Size

    @property
    def reach(self) -> Size:
        """The distance from the window's first element to its last."""
        return times(self.window - 1, self.dilation)

    def places(self, size: Size) -> Size:
        """How many places the window takes on an axis of this size."""
        return greatest(plus(size, self.low + self.high - self.reach - 1 + self.stride) // self.stride, 0)

    def spread(self, places: Size) -> Size:
        """The least size on which the window takes this many places."""
        return plus(times(places, self.stride), self.reach + 1 - self.stride - self.low - self.high)

    def positions(self, places: Size) -> Tensor:
        """The position in the padded axis of each element of each window: [places, window]."""
        starts = to_tensor(times(iota(places), self.stride))
        return expand_dims(starts, 1) + times(iota(self.window), self.dilation)

    def rounding_up(self, size: Size) -> Slide:
        """With the padding that admits a last, partial window, unless that would start after the input's end."""
        high = greatest(self.high, least(self.high + self.stride - 1, self.reach))
        rounded = self._replace(high=high)
        is_static = all(isinstance(each, int) for each in (size, *self))
        return self if is_static and rounded.places(size) == self.places(size) else rounded


def per_axis(values: object, count: int, what: str) -> list[Any]:
    listed = list(values) if isinstance(values, Sequence) else [values]
    if len(listed) not in (1, count):
        raise ValueError(f"{what} must have an entry for each of {count} axes of space, but has {len(listed)}")
    return listed * count if len(listed) == 1 else listed


def split_padding(total: Size, padding: str) -> tuple[Size, Size]:
    """The widths before and after, for "same_upper" or "same_lower"."""
    if padding not in ("same_upper", "same_lower"):
        raise ValueError(f"there is no padding {padding!r}")
    half = total // 2
    return (half, minus(total, half)) if padding == "same_upper" else (minus(total, half), half)


def slides(
    sizes: Sequence[Size], window: Size | Sequence[Size], strides: Ints, padding: Padding, dilations: Ints
) -> list[Slide]:
    """A slide for each axis of space, of which there must be some."""
    count = len(sizes)
    if not count:
        raise ValueError("the input must have a batch, channels and at least one axis of space")
    windows: list[Size] = per_axis(window, count, "the window")
    steps: list[int] = per_axis(strides, count, "the strides")
    gaps: list[int] = per_axis(dilations, count, "the dilations")
    if any(isinstance(each, int) and each < 1 for each in (*windows, *steps, *gaps)):
        raise ValueError("windows, strides and dilations must be at least 1")
    bare = [Slide(*each, 0, 0) for each in zip(windows, steps, gaps, strict=True)]
    pairs: list[Any]
    if isinstance(padding, str):
        pairs = [split_padding(_same_total(slide, size), padding) for slide, size in zip(bare, sizes, strict=True)]
    else:
        pairs = [each if isinstance(each, Sequence) else (each, each) for each in per_axis(padding, count, "padding")]
    return [slide._replace(low=low, high=high) for slide, (low, high) in zip(bare, pairs, strict=True)]


def _same_total(slide: Slide, size: Size) -> Size:
    if slide.stride == 1 or (isinstance(slide.window, int) and slide.window == 1):
        return slide.reach
    return greatest(slide.reach - (size - 1) % slide.stride, 0)


def is_plain(slide: Slide) -> bool:
    """Whether a primitive's attributes can hold the padding."""
    return all(isinstance(width, int) and width >= 0 for width in (slide.low, slide.high))


def with_plain_padding(x: Tensor, course: Sequence[Slide], value: float) -> tuple[Tensor, list[Slide]]:
    """Applies the padding that is not plain, and gives the slides that are left."""
    x = pad(x, [(0, 0) if is_plain(slide) else (slide.low, slide.high) for slide in course], value=value)
    return x, [slide if is_plain(slide) else slide._replace(low=0, high=0) for slide in course]


def attributes(course: Sequence[Slide]) -> dict[str, list[Size]]:
    """Plain slides as the attributes of a primitive."""
    return {
        "strides": [slide.stride for slide in course],
        "dilations": [slide.dilation for slide in course],
        "pad_low": [slide.low for slide in course],
        "pad_high": [slide.high for slide in course],
    }


def element_positions(course: Sequence[Slide], places: Sequence[Size]) -> list[Tensor]:
    """For each axis, positions in the padded input that broadcast to [window..., places...]."""
    indices = []
    for axis, (slide, count) in enumerate(zip(course, places, strict=True)):
        shape: list[Size] = [1] * (2 * len(course))
        shape[axis], shape[len(course) + axis] = slide.window, count
        indices.append(reshape(slide.positions(count).T, shape))
    return indices
