"""Checks the settings that the user passes, so that an error names the argument. `what` is that name."""

import fnmatch
from collections.abc import Collection, Iterable, Mapping
from typing import Any, SupportsFloat

import numpy as np

from eddy._client.host_values import invalid_input
from eddy._parameters import flatten


def text(given: object, what: str) -> str:
    if not isinstance(given, str) or not given:
        raise invalid_input(what, f"must be a string that is not empty, but is {given!r}")
    return given


def integer(given: object, what: str, least: int = 0, bits: int = 63) -> int:
    if isinstance(given, bool) or not isinstance(given, int | np.integer) or not least <= given < 2**bits:
        raise invalid_input(what, f"must be an int from {least} to 2^{bits} - 1, but is {given!r}")
    return int(given)


def count(given: object, what: str, bits: int = 63) -> int:
    """At least 1; or for None 0, which the server reads as its default."""
    return 0 if given is None else integer(given, what, 1, bits)


def memory_budget(given: object) -> int | None:
    return None if given is None else integer(given, "memory_budget")


def number(given: object, what: str) -> float:
    if not isinstance(given, SupportsFloat) or np.ndim(given):  # type: ignore[arg-type]
        raise invalid_input(what, f"must be a number, but is {given!r}")
    return float(given)


def names(given: object, what: str) -> list[str]:
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) for name in listed):
        raise invalid_input(what, f"must be an input's name or a list of such, but is {given!r}")
    return [str(name) for name in listed]


def matching(patterns: object, parameters: Collection[str], what: str) -> list[str]:
    """The parameters that some names or glob patterns select, sorted. Each must select one."""
    selected: set[str] = set()
    for pattern in names(patterns, what):
        found = [pattern] if pattern in parameters else [x for x in parameters if fnmatch.fnmatchcase(x, pattern)]
        if not found:
            raise invalid_input(what, f"has {pattern!r}, which matches none of the parameters: {listing(parameters)}")
        selected.update(found)
    return sorted(selected)


def flat(given: object, what: str) -> dict[str, Any]:
    """Nested dicts as one with dotted names. None is empty."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise invalid_input(what, f"must be a dict by name, not {type(given).__name__}")
    return flatten(given)


def listing(known: Iterable[str]) -> str:
    return ", ".join(map(repr, known)) or "none"
