"""range, enumerate, zip and reversed, over what is traced."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from eddy._conversion.leaves import is_leaf
from eddy._conversion.lists import TracedList, is_traced_list
from eddy._conversion.sequences import Derived, TracedSequence, as_number
from eddy._ops.control_flow import check
from eddy._tracing.promotion import to_tensor
from eddy._tracing.sizes import as_size, least, require_equal
from eddy._tracing.source_location import type_error
from eddy._tracing.tensor import Size, Tensor, size_of
from eddy._tracing.tensor_array import TensorArray


def traced_sequence(value: Any) -> TracedSequence | None:
    """None for what Python can run over itself."""
    if isinstance(value, Tensor):
        if not value.ndim:
            raise type_error("a scalar has no length, and cannot be iterated over; for a count, write range(n)")
        rows = size_of(value, 0)
        return Derived(lambda: rows, value.__getitem__)
    if isinstance(value, TensorArray):
        return Derived(value.size, value.read)
    return TracedList(value) if is_traced_list(value) else value if isinstance(value, TracedSequence) else None


def as_traced(value: Any) -> TracedSequence | None:
    """Also for Python's sequences of numbers and tensors."""
    if (sequence := traced_sequence(value)) is not None:
        return sequence
    if isinstance(value, range):
        return traced_range(value.start, value.stop, value.step)
    if isinstance(value, np.ndarray):
        return traced_sequence(to_tensor(value))
    if isinstance(value, list | tuple) and value and all(map(is_leaf, value)):
        return Derived(lambda: len(value), TracedList(list(value)).copy().at)
    return None


def traced_range(*bounds: Any) -> TracedSequence:
    numbers = [as_number(as_size(bound, "each argument", "range")) for bound in bounds]
    # For the errors of Python's own.
    range(*(1 if isinstance(number, Tensor) else number for number in numbers))
    start, stop, step = [0, *numbers, 1] if len(numbers) == 1 else [*numbers, 1][:3]
    if isinstance(step, Tensor):
        check(step != 0, "range: the step must not be 0")
    is_plain = not isinstance(start, Tensor) and not isinstance(step, Tensor) and (start, step) == (0, 1)
    # It may be negative. That does a loop no harm, and the server knows a counted loop by its plain comparison.
    count = stop if is_plain else -((start - stop) // step)
    return Derived(lambda: count, lambda i: as_number(i if is_plain else start + i * step))


def length(sequence: TracedSequence) -> Size:
    count = sequence.length()
    return count * (count > 0) if isinstance(sequence, Derived) else count


def range_(*bounds: Any) -> Any:
    return traced_range(*bounds) if any(isinstance(bound, Tensor) for bound in bounds) else range(*bounds)


def enumerate_(iterable: Any, start: Any = 0) -> Any:
    if (sequence := traced_sequence(iterable)) is None:
        return enumerate(iterable, start)
    return Derived(sequence.length, lambda i: (as_number(i + start), sequence.at(i)), is_iterator=True)


def zip_(*iterables: Any, strict: bool = False) -> Any:
    if all(traced_sequence(each) is None for each in iterables):
        return zip(*iterables, strict=strict)
    sequences = [sequence for sequence in map(as_traced, iterables) if sequence is not None]
    if len(sequences) < len(iterables):
        return zip(*iterables, strict=strict)
    for other in sequences[1:] if strict else ():
        require_equal(length(sequences[0]), length(other), "the lengths differ", "zip")
    return Derived(
        lambda: functools.reduce(least, (each.length() for each in sequences)),
        lambda i: tuple(each.at(i) for each in sequences),
        is_iterator=True,
    )


def reversed_(iterable: Any) -> Any:
    if (sequence := traced_sequence(iterable)) is None:
        return reversed(iterable)
    count = sequence.length()
    return Derived(lambda: count, lambda i: sequence.at(count - 1 - i), is_iterator=True)
