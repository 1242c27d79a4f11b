"""The table of rules.

A rule takes its op's operands by position, with None for one that is left out and a list for a vector of tensors, and
its attributes by name. An attribute that it does not name is refused. It returns a result, or a tuple of the first
ones. These names are filled in for a rule that has them: `key`, a fresh random key unless the op has `is_test`; and
`parts` and `rank`, the length of the vector or the rank of the tensor that the op declares as its result.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])
_FILLED_IN = {"key", "parts", "rank"}


class Rule:
    def __init__(self, function: Callable[..., Any], ignored: tuple[str, ...]) -> None:
        parameters = inspect.signature(function).parameters.values()
        self._names = {each.name for each in parameters if each.kind in (each.KEYWORD_ONLY, each.POSITIONAL_OR_KEYWORD)}
        self._function, self._ignored = function, ignored
        self.attributes = (self._names - _FILLED_IN) | set(ignored)

    def takes(self, name: str) -> bool:
        return name in self._names

    def apply(self, *operands: Any, **keywords: Any) -> Any:
        return self._function(*operands, **{name: x for name, x in keywords.items() if name not in self._ignored})


RULES: dict[str, Rule] = {}


def rule(*names: str, ignoring: tuple[str, ...] = ()) -> Callable[[_Function], _Function]:
    """Enters a function for these ops, and for their in-place forms. `ignoring` lists attributes without effect."""

    def enter(function: _Function) -> _Function:
        for name in names:
            RULES[name] = RULES[f"{name.removesuffix('_')}_"] = Rule(function, ignoring)
        return function

    return enter
