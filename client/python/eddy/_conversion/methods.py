"""Finds the methods that Python calls by itself, so that they too can be converted."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

from eddy._conversion.origin import is_users
from eddy._tracing.callbacks import callback


def users_method(value: object, name: str) -> Callable[..., Any] | None:
    """The method, or the getter of the property, if the user has written it."""
    kind = type(value)
    found = next((vars(each)[name] for each in kind.__mro__ if name in vars(each)), None)
    if not name.startswith("__"):
        found = found.fget if type(found) is property else None
    if isinstance(found, types.FunctionType) and is_users(found.__code__):
        return callback(types.MethodType(found, value), runs_once=True)
    return None
