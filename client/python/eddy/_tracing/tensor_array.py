"""Arrays of tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeAlias

from eddy._dtypes import DType, DTypeLike, int64
from eddy._tracing.graph import Region, Value, current_graph
from eddy._tracing.promotion import checked_dtype, stored_as, to_tensor
from eddy._tracing.sizes import as_int, as_size
from eddy._tracing.source_location import type_error, value_error
from eddy._tracing.tensor import Size, Tensor, TensorLike, TracedNumber


class TensorArray:
    """A list of tensors of one dtype and rank, whose length may depend on data. It never changes: updates return a
    new array, which costs no copy if the old one is not used again.

    Args:
        dtype: The elements' dtype.
        element_shape: For each axis a size, the name of an input's size, or None if elements may differ there.
        depth: 2 for an array of such arrays, and so on.
    """

    __slots__ = ("_value",)

    def __init__(self, dtype: DTypeLike, element_shape: Sequence[Size | str | None] = (), *, depth: int = 1) -> None:
        if as_int(depth, "the depth", "TensorArray") < 1:
            raise value_error(f"the depth must be at least 1, but is {depth}", "TensorArray")
        if isinstance(element_shape, str) or not isinstance(element_shape, Sequence):
            raise type_error(f"element_shape is a list of sizes, such as [{element_shape!r}]", "TensorArray")
        graph = current_graph()
        sizes = [
            graph.named_size(size) if isinstance(size, str) else _scalar(-1 if size is None else size, "a size")
            for size in element_shape
        ]
        (self._value,) = graph.add("array_new", sizes, {"dtype": checked_dtype(dtype), "depth": depth})

    @staticmethod
    def unstack(x: TensorLike, /) -> TensorArray:
        """The array of x[0], x[1] and so on."""
        return _array(current_graph().add("array_unstack", [to_tensor(x)._value], {})[0])

    @property
    def dtype(self) -> DType:
        return self._value.type.dtype

    @property
    def element_shape(self) -> tuple[int | None, ...]:
        """The elements' static sizes, and None for the others."""
        return tuple(dim if isinstance(dim, int) else None for dim in self._value.type.shape)

    def size(self) -> Tensor:
        """The number of elements."""
        return Tensor(self._apply("array_size")[0])

    def read(self, index: Size) -> Any:
        """One element: a Tensor, or at a depth above 1 a TensorArray. A negative index counts from the end."""
        return wrap(self._apply("array_read", _scalar(index, "the index"))[0])

    def write(self, index: Size, x: TensorLike | TensorArray) -> TensorArray:
        """The array with one element replaced. At the length it appends, and past it is an error."""
        return _array(self._apply("array_write", _scalar(index, "the index"), self._element(x, "array_write"))[0])

    def append(self, x: TensorLike | TensorArray) -> TensorArray:
        """The array with one more element."""
        return _array(self._apply("array_append", self._element(x, "array_append"))[0])

    def pop(self) -> tuple[TensorArray, Any]:
        """The array without its last element, and that element."""
        rest, last = self._apply("array_pop")
        return _array(rest), wrap(last)

    def stack(self) -> Tensor:
        """The elements, which must have one shape, along a new first axis. If there is none, unknown sizes are 0."""
        return Tensor(self._apply("array_stack")[0])

    def __len__(self) -> NoReturn:
        raise type_error("a TensorArray's length is known only at run time; use array.size()")

    def __deepcopy__(self, memo: object) -> TensorArray:
        return self

    def __repr__(self) -> str:
        return f"<eddy.TensorArray {self._value.type}>"

    def _apply(self, name: str, *operands: Value) -> Sequence[Value]:
        return current_graph().add(name, [self._value, *operands], {})

    def _element(self, x: TensorLike | TensorArray, op: str) -> Value:
        return (x if isinstance(x, TensorArray) else stored_as(x, self.dtype, op))._value


Traced: TypeAlias = Tensor | TensorArray


def _scalar(value: Size, what: str) -> Value:
    return to_tensor(as_size(value, what, "TensorArray"), int64)._value


def _array(value: Value) -> TensorArray:
    array = object.__new__(TensorArray)
    array._value = value
    return array


def wrap(value: Value) -> Traced:
    return _array(value) if value.type.depth else Tensor(value)


def wrap_like(models: Sequence[Any], values: Sequence[Value]) -> Iterator[Traced]:
    """Each stands for a Python number if its model does."""
    return (TracedNumber(x) if isinstance(m, TracedNumber) else wrap(x) for m, x in zip(models, values, strict=False))


def made_in(region: Region) -> Callable[[object], bool]:
    """A test for the leaves that can leave the region only as its results."""
    return lambda leaf: isinstance(leaf, Tensor | TensorArray) and leaf._value.region is region


def unwrap(x: TensorLike | TensorArray, dtype: DType | None = None) -> Value:
    """The value of an array, or of a tensor after conversion to `dtype`. Without one, a traced number keeps its."""
    return (
        x if isinstance(x, TensorArray) or (isinstance(x, Tensor) and dtype is None) else to_tensor(x, dtype)
    )._value
