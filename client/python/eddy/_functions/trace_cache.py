"""A function's recent programs, each with as few static sizes as will do."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias, TypeVar

from eddy._conversion.snapshot import Snapshot
from eddy._errors import TraceError
from eddy._functions.arguments import Arguments, Sizes
from eddy._functions.traced import Traced

_Key: TypeAlias = tuple[Any, ...]
_T = TypeVar("_T")
_MOST_KEPT = 64


def _keep(kept: dict[_Key, _T], key: _Key, value: _T) -> None:
    """The one that was kept longest ago makes room."""
    kept[key] = value
    if len(kept) > _MOST_KEPT:
        del kept[next(iter(kept))]


class TraceCache:
    """Threads may share it."""

    def __init__(self) -> None:
        self._programs: dict[_Key, Traced] = {}
        # The traces that have failed for want of static sizes, each with what it could reach.
        self._failures: dict[_Key, Snapshot] = {}
        self._lock = threading.RLock()

    def get(self, function: Callable[..., Any], identity: Hashable, arguments: Arguments) -> Traced:
        """Functions that have the same `identity` share their programs."""
        # Choices that give the same shapes are one.
        choices = {(identity, arguments.key, arguments.shapes(static)): static for static in Sizes}
        with self._lock:
            for key in choices:
                if (traced := self._programs.pop(key, None)) is not None and traced.is_current():
                    break
            else:
                key, traced = self._trace(function, arguments, choices)
            _keep(self._programs, key, traced)
            return traced

    def _trace(
        self, function: Callable[..., Any], arguments: Arguments, choices: dict[_Key, Sizes]
    ) -> tuple[_Key, Traced]:
        failures, last = {}, next(reversed(choices))
        for key, static in choices.items():
            failure = self._failures.pop(key, None)
            if key != last and failure is not None and not failure.has_changed():
                failures[key] = failure
                continue
            # It keeps them alive, as it must, since a key has their ids.
            surroundings = Snapshot([("", function), *arguments.kept])
            try:
                traced = Traced(function, arguments, static, surroundings)
                break
            except (TraceError, TypeError) as error:
                if key == last:
                    _suggest_static(error, arguments)
                    raise
                failures[key] = surroundings
        # Only now is it known that sizes were their cause.
        for failed, surroundings in failures.items():
            _keep(self._failures, failed, surroundings)
        return key, traced


def _suggest_static(error: Exception, arguments: Arguments) -> None:
    if floats := [name for name, value in arguments.inputs.items() if type(value) is float]:
        error.add_note(f"Floats are traced. If Python needs one's value: @eddy.function(static={floats[-1:]})")
