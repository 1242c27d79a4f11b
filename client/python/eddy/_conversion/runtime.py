"""All that rewritten code may call. The rewriters name each as an attribute of RUNTIME."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

from eddy._conversion.access import KEY, assign, attribute, indexable, read, unpacked, variable, writable
from eddy._conversion.comprehensions import comprehend, generate, items_if
from eddy._conversion.conditions import both, chain, choose, either, negation, truth
from eddy._conversion.failures import assertion, caught, formatted, message, raised
from eddy._conversion.frame import Frame
from eddy._conversion.operators import binary, contained, equal, identical, subject, unequal, update

_CALLED: tuple[Callable[..., Any], ...] = (
    *(assign, attribute, indexable, read, unpacked, variable, writable),
    *(comprehend, generate, items_if),
    *(both, chain, choose, either, negation, truth),
    *(assertion, caught, formatted, message, raised),
    *(binary, contained, equal, identical, subject, unequal, update),
    Frame,
)


def make_runtime(callee: Callable[[Any], Any]) -> types.ModuleType:
    """`callee` gives the converted form of a function. A module, since no Snapshot looks into one without a file."""
    runtime = types.ModuleType("eddy.runtime")
    vars(runtime).update({each.__name__: each for each in _CALLED}, KEY=KEY, callee=callee)
    return runtime
