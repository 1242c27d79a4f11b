"""The decorator."""

from __future__ import annotations

import copy
import functools
import types
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Self, overload

from eddy._client.call import Tier
from eddy._client.client import Client
from eddy._conversion import origin, source
from eddy._conversion.converter import Convertible, call_converted, callee
from eddy._functions.arguments import Arguments, signature_of
from eddy._functions.default_client import default_client
from eddy._functions.results import count_traced_lists, with_arrays
from eddy._functions.trace_cache import TraceCache
from eddy._functions.traced import Traced
from eddy._program import Program
from eddy._tracing.callbacks import is_converting
from eddy._tracing.graph import is_tracing
from eddy._tracing.source_location import type_error


class Function(Convertible):
    """What `eddy.function` makes of a function. Threads may share it."""

    def __init__(self, function: Callable[..., Any], static: Iterable[str] = ()) -> None:
        functools.update_wrapper(self, function, updated=())
        self._signature = signature_of(function)
        self._static = frozenset([static] if isinstance(static, str) else static)
        self._client: Client | None = None
        self._options: dict[str, Any] = {}
        self._traces = TraceCache()
        self._derivation: tuple[Hashable, ...] = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if is_tracing():
            return self._inline(args, kwargs)
        arguments = Arguments(self._signature, self._static, args, kwargs)
        return self._traced(arguments).run(self._client or default_client(), arguments.inputs, self._options)

    def _inline(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if is_converting():
            return callee(self.__wrapped__)(*args, **kwargs)
        result = with_arrays(call_converted(self.__wrapped__, args, kwargs))
        if count_traced_lists((args, kwargs)):
            raise type_error("the length of a list that was passed now depends on data; convert the caller too")
        return result

    def _traced(self, arguments: Arguments) -> Traced:
        return self._traces.get(self.__wrapped__, self._derivation, arguments)

    def program(self, *args: Any, **kwargs: Any) -> Program:
        """The program that a call with these arguments runs. Its inputs are named by their paths, such as "w.bias"."""
        return self._traced(Arguments(self._signature, self._static, args, kwargs)).program

    def using(
        self,
        client: Client | None = None,
        *,
        tier: Tier = None,
        profile: bool = False,
        check_numerics: bool = False,
        timeout: float | None = None,
    ) -> Self:
        """The same function, whose calls use this client and these options of `LoadedProgram.run`."""
        other = copy.copy(self)
        other._client = client or self._client
        other._options = {"tier": tier, "profile": profile, "check_numerics": check_numerics, "timeout": timeout}
        return other

    def _derived(self, function: Callable[..., Any], how: Hashable) -> Self:
        """For a function that is made of this one, anew for each call perhaps, and so shares its programs."""
        other = copy.copy(self)
        other.__wrapped__, other._signature = function, signature_of(function)
        other._derivation = (*self._derivation, how)
        return other

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        return self if instance is None else self._derived(types.MethodType(self.__wrapped__, instance), id(instance))

    def __reduce__(self) -> str:
        """By its name, as Python's own functions are."""
        return str(getattr(self, "__qualname__", ""))

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __repr__(self) -> str:
        return f"<eddy.Function {getattr(self, '__qualname__', self.__wrapped__)}{self._signature}>"


@overload
def function(f: Callable[..., Any], /, *, static: Iterable[str] = ()) -> Function: ...
@overload
def function(*, static: Iterable[str] = ()) -> Callable[[Callable[..., Any]], Function]: ...
def function(f: Callable[..., Any] | None = None, /, *, static: Iterable[str] = ()) -> Any:
    """Makes the `if`, `while` and `for` of a function, and of those that it calls, part of the program.

    Called with arrays, it runs on `eddy.default_client()`. It is traced once for each dtype and rank of its arrays and
    floats, and each value of its other arguments. Called within a trace, it is part of that.

    Args:
        f: The function.
        static: The names of parameters whose floats and arrays are not traced either.
    """
    if f is None:
        return functools.partial(function, static=static)
    if not callable(f):
        raise TypeError(f"eddy.function takes a function, but got {type(f).__name__}")
    made = Function(f, static)
    parameters = made._signature.parameters
    if (unknown := made._static - parameters.keys()) and all(p.kind != p.VAR_KEYWORD for p in parameters.values()):
        raise TypeError(f"static names {min(unknown)!r}, which is not a parameter of {made!r}")
    origin.adopt(f)
    source.remember(f)
    return made
