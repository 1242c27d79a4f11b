"""The tensor that a traced function computes with."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

# The functions behind the operators need this module, so they are looked up through the package when called.
import eddy
from eddy._dtypes import NUMBERS, Array, DType, Kind, Number
from eddy._tracing.graph import Value, current_graph
from eddy._tracing.source_location import shape_error, type_error

if TYPE_CHECKING:
    from eddy._ops.indexing import Indexer


def _operator(name: str, reflected: bool = False) -> Callable[[Tensor, TensorLike], Tensor]:
    def method(self: Tensor, other: TensorLike) -> Any:
        if not isinstance(other, (Tensor, np.ndarray, list, tuple, *NUMBERS)):
            return NotImplemented
        return getattr(eddy, name)(*((other, self) if reflected else (self, other)))

    return method


class Tensor:
    """A value in a program that is being traced. It has a dtype and a shape, but no elements, and never changes."""

    __slots__ = ("_value",)
    # Makes NumPy leave `array + tensor` to the tensor.
    __array_ufunc__ = None

    def __init__(self, value: Value) -> None:
        self._value = value

    @property
    def dtype(self) -> DType:
        return self._value.type.dtype

    @property
    def ndim(self) -> int:
        return len(self._value.type.shape)

    @property
    def shape(self) -> tuple[Size, ...]:
        """An int for each static size, and an i64[] tensor for each other."""
        return tuple(size_of(self, axis) for axis in range(self.ndim))

    @property
    def size(self) -> Size:
        """The number of elements."""
        return functools.reduce(operator.mul, self.shape) if self.ndim else 1

    @property
    def device(self) -> None:
        """None, because the server places values."""

    @property
    def T(self) -> Tensor:
        """The transpose of a matrix."""
        if self.ndim != 2:
            raise shape_error(f".T needs a matrix, but has {self._value.type}; see .mT and eddy.permute_dims")
        return eddy.matrix_transpose(self)

    @property
    def mT(self) -> Tensor:
        """The tensor with its last two axes swapped."""
        return eddy.matrix_transpose(self)

    @property
    def at(self) -> Indexer:
        """Updates: `x.at[i].set(v)`, `.add(v)` and `.max(v)` return new tensors."""
        return eddy._ops.indexing.Indexer(self)

    def __getitem__(self, key: Any) -> Tensor:
        return eddy._ops.indexing.select(self, key)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise type_error("a tensor never changes; write x = x.at[index].set(value)")

    def __len__(self) -> int:
        shape = self._value.type.shape
        if not shape:
            raise type_error("a scalar tensor has no length, and cannot be iterated over")
        if not isinstance(shape[0], int):
            raise type_error(f"the length of {self._value.type} is not static; use x.shape[0], and eddy.while_loop")
        return shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return iter([self[i] for i in range(len(self))])

    def __bool__(self) -> NoReturn:
        raise type_error(
            "a traced tensor has no value yet, so Python cannot branch on it. Write an `if` or a `while` in a function "
            "with @eddy.function; or use eddy.cond for `if`, eddy.while_loop for `while`, & | ~ for `and`, `or` and "
            "`not`, and eddy.maximum for `max`"
        )

    def __index__(self) -> NoReturn:
        raise type_error(
            "a traced tensor has no value yet, so it cannot be a Python number. Use eddy.astype to convert it, "
            "eddy.while_loop for `range`, and eddy.asarray(array)[i] to index a NumPy array"
        )

    __int__ = __float__ = __index__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise type_error(
            "a traced tensor has no elements yet, so NumPy cannot read it. Use Eddy's function of the same name, "
            "eddy.asarray(array)[i] to index a NumPy array, and eddy.emit to see a value when the program runs"
        )

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        return eddy

    def __repr__(self) -> str:
        return f"<eddy.Tensor {self._value.type}>"

    def __format__(self, spec: str) -> str:
        return str(self)

    def __deepcopy__(self, memo: object) -> Tensor:
        return self

    def __neg__(self) -> Tensor:
        return eddy.negative(self)

    def __pos__(self) -> Tensor:
        return self

    def __abs__(self) -> Tensor:
        return eddy.abs(self)

    def __invert__(self) -> Tensor:
        return eddy.bitwise_invert(self)

    def __pow__(self, other: TensorLike) -> Tensor:
        is_square = isinstance(other, int | float) and other == 2 and self.dtype._kind == Kind.FLOAT
        return eddy.square(self) if is_square else eddy.pow(self, other)

    def __divmod__(self, other: TensorLike) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    __rpow__ = _operator("pow", reflected=True)
    __add__ = _operator("add")
    __radd__ = _operator("add", reflected=True)
    __sub__ = _operator("subtract")
    __rsub__ = _operator("subtract", reflected=True)
    __mul__ = _operator("multiply")
    __rmul__ = _operator("multiply", reflected=True)
    __truediv__ = _operator("divide")
    __rtruediv__ = _operator("divide", reflected=True)
    __floordiv__ = _operator("floor_divide")
    __rfloordiv__ = _operator("floor_divide", reflected=True)
    __mod__ = _operator("remainder")
    __rmod__ = _operator("remainder", reflected=True)
    __matmul__ = _operator("matmul")
    __rmatmul__ = _operator("matmul", reflected=True)
    __and__ = _operator("bitwise_and")
    __rand__ = _operator("bitwise_and", reflected=True)
    __or__ = _operator("bitwise_or")
    __ror__ = _operator("bitwise_or", reflected=True)
    __xor__ = _operator("bitwise_xor")
    __rxor__ = _operator("bitwise_xor", reflected=True)
    __lshift__ = _operator("bitwise_left_shift")
    __rlshift__ = _operator("bitwise_left_shift", reflected=True)
    __rshift__ = _operator("bitwise_right_shift")
    __rrshift__ = _operator("bitwise_right_shift", reflected=True)
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]


class TracedNumber(Tensor):
    """A Python bool, int or float that depends on data, in a function that `eddy.function` converts.

    It is a bool, i64 or f64 scalar. Like Python's own, it takes the dtype of a tensor beside it.
    """

    __slots__ = ()

    def __repr__(self) -> str:
        return f"<traced {type(self.dtype.dtype.type().item()).__name__}>"


TensorLike: TypeAlias = Tensor | Array | Number | Sequence[Any]
Size: TypeAlias = int | Tensor


def apply(name: str, /, *operands: Tensor, **attributes: Any) -> Tensor:
    """Appends an op that takes tensors and gives one."""
    return Tensor(current_graph().add(name, [operand._value for operand in operands], attributes)[0])


def size_of(x: Tensor, axis: int) -> Size:
    dim = x._value.type.shape[axis]
    return dim if isinstance(dim, int) else Tensor(current_graph().size(x._value, axis % x.ndim))
