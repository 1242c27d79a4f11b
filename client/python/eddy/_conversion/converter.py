"""Gives the converted form of whatever converted code calls."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from eddy._conversion import aliases, failures, operators
from eddy._conversion.compilation import converted_code
from eddy._conversion.lists import TracedList, is_traced_list
from eddy._conversion.origin import is_users
from eddy._conversion.overloads import overloads
from eddy._conversion.rewrite_expressions import RUNTIME
from eddy._conversion.runtime import make_runtime
from eddy._conversion.snapshot import Holder, Snapshot
from eddy._errors import TraceError
from eddy._tracing.callbacks import converting
from eddy._tracing.source_location import raised_at, type_error
from eddy._tracing.tensor import Tensor


class Convertible(Holder):
    """A wrapper, for which converted code calls the function in it."""

    __wrapped__: Callable[..., Any]

    def _held(self) -> Iterable[tuple[str, object]]:
        return [("", self.__wrapped__)]


def _unconverted(function: types.FunctionType, why: str) -> Callable[..., Any]:
    """It may well need no conversion. If it does, it fails, and says why it had none."""

    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except TraceError as error:
            error.add_note(f"{function.__qualname__} was not converted: {why}.")
            raise

    return run


def _function(function: types.FunctionType) -> Callable[..., Any]:
    original, code = function.__code__, converted_code(function)
    if isinstance(code, str):
        return _unconverted(function, code)
    cells = {RUNTIME: _RUNTIME, **dict(zip(original.co_freevars, function.__closure__ or (), strict=True))}
    closure = tuple(cells[name] for name in code.co_freevars)
    converted = types.FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    converted.__kwdefaults__ = function.__kwdefaults__
    return converted


def _apply_ufunc(ufunc: np.ufunc, *args: Any, **kwargs: Any) -> Any:
    if any(isinstance(each, Tensor) for each in args):
        raise type_error(f"NumPy's {ufunc.__name__} cannot take what is traced; use Eddy's function, or Python's math")
    return ufunc(*args, **kwargs)


def callee(function: Any) -> Any:
    if (overload := overloads().get(id(function))) is not None:
        return overload
    kind = type(function)
    if kind is types.FunctionType:
        is_due = is_users(function.__code__) and RUNTIME not in function.__code__.co_freevars
        return _function(function) if is_due else function
    if kind is types.MethodType:
        return types.MethodType(callee(function.__func__), function.__self__)
    if kind is types.BuiltinMethodType and type(owner := function.__self__) is list:
        if function.__name__ == "extend":
            return functools.partial(operators.extend, owner)
        return getattr(TracedList(owner), function.__name__) if is_traced_list(owner) else function
    if kind is types.BuiltinMethodType and type(owner) is str and function.__name__ == "format":
        return lambda *args, **kwargs: function(*map(failures.formatted, args), **kwargs)
    if kind is np.ufunc:
        return functools.partial(_apply_ufunc, function)
    if kind is functools.partial:
        return functools.partial(callee(function.func), *function.args, **function.keywords)
    if isinstance(function, Convertible):
        return callee(function.__wrapped__)
    if callable(function) and not isinstance(function, type) and is_users(kind):
        return callee(function.__call__) if isinstance(function.__call__, types.MethodType) else function
    return function


def _callback(function: Any, runs_once: bool) -> Any:
    converted = callee(function)

    def pure(*args: Any) -> Any:
        with (snapshot := Snapshot([("", function)])).watching():
            result = converted(*args)
        names = [snapshot.entries[key].name for key in snapshot.changes()] + list(snapshot.spoiled_by or ())
        if names:
            raise type_error(
                f"a function that is passed here changes `{names[0]}`; return it, or write a plain `if` or `for`"
            )
        return result

    return converted if runs_once or not callable(function) else pure


def call_converted(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        with converting(_callback), aliases.checked(function):
            return callee(function)(*args, **kwargs)
    except RecursionError as error:
        message = "this passes Python's limit on recursion while it is traced, as does any whose depth depends on data"
        raise type_error(f"{message}; write a `while`, with a list as the stack", at=raised_at(error)) from None


_RUNTIME = types.CellType(make_runtime(callee))
