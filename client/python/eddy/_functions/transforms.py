"""The gradients of functions, which can be called as the functions can."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from eddy._functions.function import Function
from eddy._ops import differentiation

_T = TypeVar("_T", bound=Callable[..., Any])


def _keeping_functions(transform: _T) -> _T:
    @functools.wraps(transform)
    def wrapper(f: Any, *args: Any, **kwargs: Any) -> Any:
        made = transform(f, *args, **kwargs)
        return f._derived(made, (transform, repr(args), repr(kwargs))) if isinstance(f, Function) else made

    return cast("_T", wrapper)


grad = _keeping_functions(differentiation.grad)
value_and_grad = _keeping_functions(differentiation.value_and_grad)
jacobian = _keeping_functions(differentiation.jacobian)
