"""A function's program for one kind of arguments."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from eddy._client.client import Client
from eddy._client.loaded_program import LoadedProgram
from eddy._conversion.converter import call_converted
from eddy._conversion.snapshot import Snapshot
from eddy._errors import NotFoundError
from eddy._functions.arguments import Arguments, Sizes
from eddy._functions.results import Result
from eddy._trace import trace
from eddy._tracing.source_location import type_error
from eddy._tracing.tensor import Tensor


class Traced:
    def __init__(
        self, function: Callable[..., Any], arguments: Arguments, static: Sizes, surroundings: Snapshot
    ) -> None:
        """`surroundings` is a new snapshot of all that the function can reach. A failure undoes its changes to that."""
        self._surroundings = surroundings
        self._loaded: weakref.WeakKeyDictionary[Client, LoadedProgram] = weakref.WeakKeyDictionary()

        def body(**tensors: Tensor) -> Any:
            args, kwargs = arguments.traced(tensors)
            given = Snapshot([("a positional argument", args), *kwargs.items()])
            with self._surroundings.watching():
                self._result = Result(call_converted(function, args, kwargs))
            self._refuse_losses(given)
            return self._result.outputs

        try:
            self.program = trace(body, arguments.specs(static))
        except BaseException:
            self._surroundings.restore(self._surroundings.changes())
            raise
        # Only another trace can have the same effects again.
        self._has_effects = self._surroundings.has_changed()

    def _refuse_losses(self, given: Snapshot) -> None:
        advice = "which its caller would never see; return the new value instead"
        if given.changes().keys() - self._surroundings.entries.keys():
            raise type_error(f"the function changes a list, a dict or a dataclass among its arguments, {advice}")
        for key, contents in self._surroundings.changes().items():
            if Snapshot([("", contents)], has_checksums=False).holds_traced:
                raise type_error(f"the function stores a tensor in `{self._surroundings.entries[key].name}`, {advice}")

    def is_current(self) -> bool:
        return not self._has_effects and not self._surroundings.has_changed()

    def run(self, client: Client, inputs: dict[str, Any], options: dict[str, Any]) -> Any:
        if (loaded := self._loaded.get(client)) is not None:
            try:
                return self._result.rebuilt(iter(loaded.run(inputs, **options)))
            except NotFoundError:
                pass  # The server may have been restarted.
        loaded = self._loaded[client] = client.load(self.program, timeout=options.get("timeout"))
        return self._result.rebuilt(iter(loaded.run(inputs, **options)))
