"""Turns the methods of the blocking classes into awaited ones, with their signatures and docstrings."""

from __future__ import annotations

import functools
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Generator
from contextlib import AbstractAsyncContextManager
from typing import Any, Concatenate, Generic, ParamSpec, TypeAlias, TypeVar, overload

from eddy.aio._bridge import perform

_P = ParamSpec("_P")
_Blocking = TypeVar("_Blocking")
_R = TypeVar("_R")
_T = TypeVar("_T")
_Opened = TypeVar("_Opened", bound=AbstractAsyncContextManager[Any, None], covariant=True)
_Item = TypeVar("_Item")

Awaited: TypeAlias = Coroutine[Any, Any, _T]


class Mirror(Generic[_Blocking]):
    """The asyncio form of an object.

    Attributes:
        blocking: The blocking form, which names the same thing on the same connection. It is for other threads.
    """

    def __init__(self, blocking: _Blocking) -> None:
        self.blocking = blocking

    def __repr__(self) -> str:
        text = repr(self.blocking)
        return object.__repr__(self) if text.startswith("<eddy._") else text.replace("<eddy.", "<eddy.aio.", 1)


class StandIn(Mirror[_Blocking]):
    """A mirror that can be an argument, and so also derives from the blocking class and shares the object's fields.

    Type checkers and the blocking code then accept it as it is, however deep in a container. That code reads only its
    attributes and private methods.
    """

    def __init__(self, blocking: _Blocking) -> None:
        super().__init__(blocking)
        vars(self).update(vars(blocking))


class Opening(Coroutine[Any, Any, _Opened]):
    """A call whose result is to be closed. Await it, or use it directly in `async with` or `async for`."""

    def __init__(self, call: Awaited[_Opened]) -> None:
        self._call = call

    def __await__(self) -> Generator[Any, None, _Opened]:
        return self._call.__await__()

    def send(self, value: Any, /) -> Any:
        return self._call.send(value)

    def throw(self, *exception: Any) -> Any:
        return self._call.throw(*exception)

    def close(self) -> None:
        self._call.close()

    async def __aenter__(self) -> _Opened:
        self._opened = await self._call
        await self._opened.__aenter__()
        return self._opened

    async def __aexit__(self, *exception: Any) -> None:
        await self._opened.__aexit__(*exception)

    async def __aiter__(self: Coroutine[Any, Any, AsyncIterable[_Item]]) -> AsyncIterator[_Item]:
        # Leaving the loop drops the stream or the watch, which ends it.
        async for item in await self:
            yield item


@overload
def awaited(method: Callable[Concatenate[Any, _P], _R]) -> Callable[Concatenate[Any, _P], Awaited[_R]]: ...
@overload
def awaited(
    method: Callable[Concatenate[Any, _P], _R], convert: Callable[[_R], _T]
) -> Callable[Concatenate[Any, _P], Awaited[_T]]: ...
def awaited(method: Callable[..., Any], convert: Callable[[Any], Any] = lambda result: result) -> Callable[..., Any]:
    """A mirror's method. `convert` gives the asyncio form of the result."""

    @functools.wraps(method)
    def call(self: Mirror[Any], /, *args: Any, **kwargs: Any) -> Any:
        coroutine: Any = perform(lambda: convert(method(self.blocking, *args, **kwargs)))
        # For the warning that it was never awaited.
        coroutine.__qualname__ = method.__qualname__
        return coroutine

    return call


def opening(
    method: Callable[Concatenate[Any, _P], _R], convert: Callable[[_R], _Opened]
) -> Callable[Concatenate[Any, _P], Opening[_Opened]]:
    """`awaited`, for a result that is a context manager."""
    start = awaited(method, convert)

    @functools.wraps(method)
    def call(self: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> Opening[_Opened]:
        return Opening(start(self, *args, **kwargs))

    return call


def each(convert: Callable[[_R], _T]) -> Callable[[list[_R]], list[_T]]:
    return lambda results: [convert(result) for result in results]
