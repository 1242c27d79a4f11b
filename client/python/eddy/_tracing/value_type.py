"""The types of traced values."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from eddy._dtypes import DType


class Symbol:
    """A size that is known only at run time. Axes with one symbol are equal."""

    __slots__ = ("name",)

    def __init__(self, name: str | None = None) -> None:
        self.name = name


# None is a size of which nothing is known. A tensor's turns into a new symbol; an array's elements may differ in it.
Dim: TypeAlias = int | Symbol | None
Dims: TypeAlias = tuple[Dim, ...]


class ValueType(NamedTuple):
    """A tensor type inside `depth` levels of array."""

    dtype: DType
    shape: Dims
    depth: int = 0

    def same_kind(self, other: ValueType) -> bool:
        """Whether the two differ at most in their sizes."""
        return self.dtype is other.dtype and self.depth == other.depth and len(self.shape) == len(other.shape)

    def join(self, other: ValueType) -> ValueType:
        """The type that keeps only the sizes on which two of one kind agree."""
        return self._replace(shape=tuple(a if a == b else None for a, b in zip(self.shape, other.shape, strict=True)))

    def __str__(self) -> str:
        return f"{'array<' * self.depth}{self.dtype}{show(self.shape)}{'>' * self.depth}"


def differ(a: Dim, b: Dim) -> bool:
    """Whether two sizes are known to be unequal."""
    return isinstance(a, int) and isinstance(b, int) and a != b


def show(shape: Iterable[Dim]) -> str:
    return f"[{', '.join(str(dim) if isinstance(dim, int) else (dim and dim.name) or '?' for dim in shape)}]"
