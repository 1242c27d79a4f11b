"""Rows for arrays, gradient arrays, control flow and effects."""

import numpy as np
import torch

from .single_op import Row, random

EVEN = [random(2), random(2), random(2)]
RAGGED = [random(2), random(0), random(3), random(1)]
SCALARS = [random(), random(), random()]
NESTED = [[random(2)], [random(2), random(2)]]


def _written(array, index, element):
    return [*array[:index], element, *array[index:][1:]]


def _arrays():
    for label, array, element in [
        ("even", EVEN, random(2)),
        ("ragged", RAGGED, random(4)),
        ("scalar", SCALARS, random()),
    ]:
        yield Row("array_size", label, [array], lambda array: np.int64(len(array)))
        yield Row("array_append", label, [array, element], lambda array, element: [*array, element])
        yield Row("array_pop", label, [array], lambda array: (array[:-1], array[-1]), results=2)
        yield Row("array_write", f"{label} at the length", [array, len(array), element], _written)
        for index in (0, 1, -1, -len(array)):
            yield Row("array_read", f"{label} at {index}", [array, index], lambda array, index: array[index])
            yield Row("array_write", f"{label} at {index}", [array, index, element], _written)
    for label, array in [("vectors", EVEN), ("scalars", SCALARS), ("one", [random(1)]), ("empty", [random(0)] * 2)]:
        yield Row("array_stack", label, [array], torch.stack)
    for shape in [(3, 2), (3,), (1, 1), (0, 2), (2, 0)]:
        yield Row("array_unstack", "x".join(map(str, shape)), [random(*shape)], list)


def _slot(array, index, *sizes):
    return (array[index], np.True_) if index < len(array) else (torch.zeros(sizes), np.False_)


def _dense(array, *sizes):
    return torch.cat([torch.stack(array), torch.zeros(sizes[0] - len(array), *sizes[1:])])


ROWS = [
    *_arrays(),
    Row("array_new", "is empty", [2], lambda size: [], dtype="$T"),
    Row(
        "array_new",
        "stacks to its declared sizes",
        [3],
        lambda size: torch.zeros(0, size, 0),
        body="""%any = constant(value = i64[] -1)
                %array = array_new(%x0, %any, dtype = $T)
                %y = array_stack(%array)
                yield %y""",
    ),
    Row(
        "array_new",
        "nested",
        [EVEN, 2],
        lambda array, size: [array, array],
        body="""%none = array_new(%x1, dtype = $T, depth = 2)
                %one = array_append(%none, %x0)
                %two = array_append(%one, %x0)
                yield %two""",
    ),
    Row("array_read", "nested", [NESTED, -1], lambda array, index: array[index]),
    Row("array_write", "nested", [NESTED, 0, EVEN], _written),
    Row("array_pop", "nested", [NESTED], lambda array: (array[:-1], array[-1]), results=2),
    Row("array_pop", "the only element", [[random(2)]], lambda array: ([], array[0]), results=2),
    Row("accumulate", "arrays", [RAGGED, RAGGED], lambda a, b: list(map(torch.add, a, b))),
    Row("accumulate", "a shorter array", [EVEN[:1], EVEN], lambda a, b: [a[0] + b[0], *b[1:]]),
    Row("accumulate", "nested", [NESTED, NESTED], lambda a, b: [list(map(torch.add, a[i], b[i])) for i in range(2)]),
    Row("array_add", "filled slot", [RAGGED, 2, random(3)], lambda a, i, x: _written(a, i, a[i] + x)),
    Row("array_add", "empty element", [RAGGED, 1, random(0)], lambda a, i, x: _written(a, i, a[i] + x)),
    Row(
        "array_add",
        "past the end",
        [EVEN, 4, random(2), 6, 2],
        lambda a, i, x, *sizes: _dense([*a, torch.zeros(2), x], *sizes),
        body="%sum = array_add(%x0, %x1, %x2)\n%y = array_dense(%sum, %x3, %x4)\nyield %y",
    ),
    Row("array_get", "filled slot", [RAGGED, 2, 3], _slot, results=2),
    Row("array_get", "scalar", [SCALARS, 0], _slot, results=2),
    Row("array_get", "past the end", [EVEN, 7, 2], _slot, results=2),
    Row("array_get", "nested", [NESTED, 1], _slot, results=2),
    Row("array_get", "nested past the end", [NESTED, 2], lambda array, index: ([], np.False_), results=2),
    Row(
        "array_clear",
        "filled slot",
        [EVEN, 1, 3, 2],
        lambda a, i, *sizes: (_dense(_written(a, i, torch.zeros(2)), *sizes), np.False_),
        body="""%cleared = array_clear(%x0, %x1)
                %slot, %filled = array_get(%cleared, %x1, %x3)
                %y = array_dense(%cleared, %x2, %x3)
                yield %y, %filled""",
    ),
    Row("array_clear", "past the end", [EVEN, 5], lambda array, index: array),
    Row("array_dense", "full", [EVEN, 3, 2], _dense),
    Row("array_dense", "short", [SCALARS, 5], _dense),
    Row("array_dense", "empty elements", [[random(0)], 1, 0], _dense),
    Row("array_fill", "full", [EVEN, EVEN], lambda array, like: array),
    Row("array_fill", "short", [RAGGED[:2], RAGGED], lambda a, like: [*a, *map(torch.zeros_like, like[2:])]),
    *(
        Row(
            "if",
            str(taken).lower(),
            [np.asarray(taken), random(2), random(0)],
            lambda predicate, a, b: a if predicate else b,
            body="%y = if(%x0) { yield %x1 } { yield %x2 }\nyield %y",
        )
        for taken in (True, False)
    ),
    *(
        Row(
            "switch",
            f"at {index}",
            [index, random(2), random(1), random(3)],
            lambda index, *choices: choices[index],
            body="%y = switch(%x0) { yield %x1 } { yield %x2 } { yield %x3 }\nyield %y",
        )
        for index in (0, 1, 2, -1)
    ),
    *(
        Row(
            "while",
            f"{trips} trips",
            [trips, random(2), random(1)],
            lambda trips, start, part: torch.cat([start, *[part] * trips]),
            body="""%zero = constant(value = i64[] 0)
                    %one = constant(value = i64[] 1)
                    %left, %y = while(%x0, %x1) (%i, %u) {
                      %more = greater(%i, %zero)
                      yield %more
                    } (%j, %v) {
                      %fewer = subtract(%j, %one)
                      %longer = concat(%v, %x2, axis = 0)
                      yield %fewer, %longer
                    }
                    yield %y""",
        )
        for trips in (0, 1, 3)
    ),
    Row("emit", "leaves its value alone", [random(2)], lambda x: x, body='emit(%x0, name = "x")\nyield %x0'),
    Row(
        "check",
        "that holds",
        [np.asarray(True), random(2)],
        lambda condition, x: x,
        body='check(%x0, message = "never shown")\nyield %x1',
    ),
    Row("stop_gradient", "tensor", [random(2, 3)], torch.detach, smooth=False),
    Row("stop_gradient", "array", [RAGGED], lambda array: [x.detach() for x in array], smooth=False),
]
