"""The decorator."""

from __future__ import annotations

import collections
import copy
import functools
import threading
import types
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Self, overload

from eddy._client.call import Tier
from eddy._client.client import Client
from eddy._client.loaded_program import LoadedProgram
from eddy._conversion import aliases, origin, source
from eddy._conversion.converter import Convertible, callee
from eddy._conversion.heap import Snapshot
from eddy._conversion.lists import Items
from eddy._errors import NotFoundError
from eddy._functions.arguments import Arguments, signature_of
from eddy._functions.default_client import default_client
from eddy._functions.results import Result, with_arrays
from eddy._program import Program
from eddy._tracing import trees
from eddy._tracing.graph import is_tracing
from eddy._tracing.source_location import raised_at, type_error
from eddy._tracing.tensor import Tensor
from eddy._tracing.tensor_array import TensorArray
from eddy._tracing.trace import trace

_MOST_PROGRAMS = 64


def _call_converted(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        with aliases.checked():
            return callee(function)(*args, **kwargs)
    except RecursionError as error:
        message = "this recursion does not end while it is traced, as when its depth depends on data"
        raise type_error(f"{message}; write a `while`, with a list as the stack", at=raised_at(error)) from None


class _Traced:
    """The program for one kind of arguments."""

    def __init__(self, function: Callable[..., Any], arguments: Arguments) -> None:
        # Taken before the trace, so a function that changes what is around it is traced again, and does so each time.
        self._surroundings = Snapshot([("", function), *arguments.kept])
        # Its key has their ids.
        self._kept = (function, arguments.kept)
        self._loaded: weakref.WeakKeyDictionary[Client, LoadedProgram] = weakref.WeakKeyDictionary()

        def body(**tensors: Tensor) -> Any:
            args, kwargs = arguments.traced(tensors)
            given = Snapshot([("a positional argument", args), *kwargs.items()])
            with self._surroundings.watching():
                self.result = Result(_call_converted(function, args, kwargs))
            self._refuse_losses(given)
            return self.result.outputs

        self.program = trace(body, arguments.specs)

    def _refuse_losses(self, given: Snapshot) -> None:
        advice = "which its caller would never see; return the new value instead"
        if given.changes().keys() - self._surroundings.entries.keys():
            raise type_error(f"the function changes a list, a dict or a dataclass among its arguments, {advice}")
        changes = self._surroundings.changes()
        for key, contents in changes.items():
            if any(isinstance(leaf, Tensor | TensorArray | Items) for leaf in trees.leaves(contents)):
                self._surroundings.restore(changes)
                raise type_error(f"the function stores a tensor in `{self._surroundings.entries[key].name}`, {advice}")

    def is_current(self) -> bool:
        return not self._surroundings.changes()

    def run(self, client: Client, inputs: dict[str, Any], options: dict[str, Any]) -> Any:
        if (loaded := self._loaded.get(client)) is not None:
            try:
                return self.result.rebuilt(iter(loaded.run(inputs, **options)))
            except NotFoundError:
                pass  # The server may have been restarted.
        loaded = self._loaded[client] = client.load(self.program, timeout=options.get("timeout"))
        return self.result.rebuilt(iter(loaded.run(inputs, **options)))


class Function(Convertible):
    """What `eddy.function` makes of a function. Threads may share it."""

    def __init__(self, function: Callable[..., Any], static: Iterable[str] = ()) -> None:
        functools.update_wrapper(self, function, updated=())
        self._signature = signature_of(function)
        self._static = frozenset([static] if isinstance(static, str) else static)
        self._client: Client | None = None
        self._options: dict[str, Any] = {}
        self._traces: collections.OrderedDict[Hashable, _Traced] = collections.OrderedDict()
        self._derivation: tuple[Hashable, ...] = ()
        self._lock = threading.RLock()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if is_tracing():
            return self._inline(args, kwargs)
        arguments = Arguments(self._signature, self._static, args, kwargs)
        return self._traced(arguments).run(self._client or default_client(), arguments.inputs, self._options)

    def _inline(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        before = sum(isinstance(leaf, Items) for leaf in trees.leaves((args, kwargs)))
        result = with_arrays(_call_converted(self.__wrapped__, args, kwargs))
        if sum(isinstance(leaf, Items) for leaf in trees.leaves((args, kwargs))) > before:
            raise type_error(
                "the length of a list that was passed now depends on data; put @eddy.function on the caller"
            )
        return result

    def _traced(self, arguments: Arguments) -> _Traced:
        key = (self._derivation, arguments.key)
        with self._lock:
            traced = self._traces.pop(key, None)
            if traced is None or not traced.is_current():
                traced = _Traced(self.__wrapped__, arguments)
            self._traces[key] = traced
            if len(self._traces) > _MOST_PROGRAMS:
                self._traces.popitem(last=False)
            return traced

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
