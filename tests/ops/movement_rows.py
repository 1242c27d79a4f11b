"""Rows for the ops that make, reshape, slice and index tensors."""

import math

import numpy as np
import torch

from .single_op import Exactly, Row, random


def reshape(label, x, *sizes):
    return Row("reshape", label, [x, *sizes], lambda x, *sizes: x.reshape(sizes))


def transpose(label, x, permutation):
    return Row("transpose", label, [x], lambda x: x.permute(permutation), permutation=permutation)


def broadcast(label, x, *sizes):
    return Row("broadcast", label, [x, *sizes], lambda x, *sizes: x.expand(sizes))


def concat(label, axis, *parts):
    return Row("concat", label, parts, lambda *parts: torch.cat(parts, axis), axis=axis)


def pad(label, x, low, high):
    def oracle(x, value):
        widths = [width for pair in reversed(list(zip(low, high, strict=True))) for width in pair]
        inside = torch.nn.functional.pad(torch.ones_like(x), widths) != 0
        return torch.where(inside, torch.nn.functional.pad(x, widths), value)

    return Row("pad", label, [x, random()], oracle, pad_low=low, pad_high=high)


def _access_rows(ops, label, shape, key, read_operands, write_operands, **attributes):
    """Rows for an op that reads x[key], one that replaces it and one that adds to it."""
    positions = np.asarray(np.arange(math.prod(shape)).reshape(shape)[key])

    def update(combine):
        def oracle(x, updates, *_):
            flat = x.flatten().clone()
            for position, element in zip(positions.flat, updates.flatten(), strict=True):
                flat[position] = combine(flat[position], element)
            return flat.reshape(shape)

        return oracle

    x, updates = random(*shape), random(*positions.shape)
    yield Row(ops[0], label, [x, *read_operands], lambda x, *_: x.take(torch.tensor(positions)), **attributes)
    yield Row(ops[1], label, [x, updates, *write_operands], update(lambda old, new: new), **attributes)
    yield Row(ops[2], label, [x, updates, *write_operands], update(lambda old, new: old + new), **attributes)


def slices(label, shape, axes, starts, sizes, steps):
    lines = [np.arange(size) for size in shape]
    for axis, start, size, step in zip(axes, starts, sizes, steps, strict=True):
        lines[axis] = start + step * np.arange(size)
    ops = ("slice", "slice_update", "slice_add")
    return _access_rows(ops, label, shape, np.ix_(*lines), starts + sizes, starts, axes=axes, steps=steps)


def indexings(label, shape, axis, *indices):
    indices = [index if isinstance(index, int) else np.asarray(index, np.int64) for index in indices]
    key = (*[slice(None)] * axis, *indices)
    yield from _access_rows(("gather", "scatter", "scatter_add"), label, shape, key, indices, indices, axis=axis)
    yield scatter_max(label, random(*shape), random(*np.empty(shape)[key].shape), axis, indices)


def scatter_max(label, x, updates, axis, indices, **options):
    def oracle(x, updates, *_):
        positions = np.arange(x.numel()).reshape(x.shape)[(*[slice(None)] * axis, *indices)]
        flat = x.flatten().scatter_reduce(0, torch.tensor(np.ravel(positions)), updates.flatten(), "amax")
        return flat.reshape(x.shape)

    return Row("scatter_max", label, [x, updates, *indices], oracle, axis=axis, **options)


def take_along_axis(label, x, indices, axis):
    def oracle(x, indices):
        positions = np.take_along_axis(np.arange(x.numel()).reshape(x.shape), indices.numpy(), axis)
        return x.take(torch.tensor(positions))

    return Row("take_along_axis", label, [x, np.asarray(indices, np.int64)], oracle, axis=axis)


ROWS = [
    Row(
        "constant",
        "matrix",
        [random(2, 2)],
        lambda x: x * torch.tensor([[1.5, -2.0], [0.0, 4.0]]),
        body="%c = constant(value = $T[2, 2] [1.5, -2, 0, 4])\n%y = multiply(%x0, %c)\nyield %y",
        floats_only=True,
    ),
    *(Row("iota", f"of {size}", [size], torch.arange, dtype="$T") for size in (0, 1, 100)),
    *(Row("size", f"of {size}", [random(2, size)], lambda x: np.int64(x.shape[1]), axis=-1) for size in (0, 1, 5)),
    *(
        Row("broadcast_size", f"{a} and {b}", [a, b], lambda a, b: np.int64(*np.broadcast_shapes(a, b)))
        for a, b in [(1, 4), (4, 1), (3, 3), (0, 1), (1, 0), (1, 1)]
    ),
    reshape("matrix", random(2, 6), 4, 3),
    reshape("to scalar", random(1, 1)),
    reshape("from scalar", random(), 1, 1),
    reshape("empty", random(2, 0), 0, 5),
    Row(
        "reshape",
        "rest of a transposed view",
        [random(2, 6), 4],
        lambda x, rows: x.T.reshape(rows, -1),
        body="""%rest = constant(value = i64[] -1)
                %t = transpose(%x0, permutation = [1, 0])
                %y = reshape(%t, %x1, %rest)
                yield %y""",
    ),
    transpose("matrix", random(9, 35), [1, 0]),
    transpose("cycle", random(2, 3, 4), [1, 2, 0]),
    transpose("unit axes", random(1, 3, 1), [2, 1, 0]),
    transpose("empty", random(0, 3), [1, 0]),
    broadcast("scalar", random(), 2, 3),
    broadcast("new and unit axes", random(3, 1), 2, 3, 4),
    broadcast("unchanged", random(1, 3), 1, 3),
    broadcast("one to none", random(1, 3), 0, 3),
    concat("first axis", 0, random(2, 3), random(1, 3), random(4, 3)),
    concat("last axis", -1, random(2, 3), random(2, 1)),
    concat("one part", 0, random(3)),
    concat("empty part", 1, random(2, 2), random(2, 0), random(2, 1)),
    concat("all empty", 1, random(0, 2), random(0, 1)),
    pad("uneven", random(2, 3), [1, 0], [2, 3]),
    pad("nothing", random(1), [0], [0]),
    pad("empty", random(0, 2), [1, 1], [0, 2]),
    *slices("rows", (5, 3), [0], [1], [3], [1]),
    *slices("two axes with steps", (5, 2, 7), [0, 2], [0, 1], [3, 2], [2, 3]),
    *slices("backwards", (3, 6), [1], [5], [3], [-2]),
    *slices("whole", (4,), [0], [0], [4], [1]),
    *slices("one element", (1,), [0], [0], [1], [1]),
    *slices("nothing at the end", (3, 2), [0], [3], [0], [1]),
    *slices("of nothing", (0, 2), [1], [1], [1], [1]),
    *indexings("one element", (4,), 0, 2),
    *indexings("one row from the end", (4, 3), 0, -1),
    *indexings("one column", (4, 3), 1, 1),
    *indexings("repeated rows", (4, 3), 0, [2, 0, 2, 2]),
    *indexings("one position by both signs", (4, 2), 0, [3, -1, 0, -4, 1]),
    *indexings("matrix of indices in the middle", (2, 3, 2), 1, [[0, 2], [-1, 1]]),
    *indexings("pairs", (3, 4), 0, [0, 2, 0, -3], [1, 3, 1, -3]),
    *indexings("indices that broadcast", (2, 3, 4, 2), 1, [[0], [2], [0]], [[1, -1]]),
    *indexings("a scalar and a vector", (3, 4), 0, 1, [0, 3, 0]),
    *indexings("many indices", (7,), 0, np.arange(40) ** 2 % 11 - 5),
    *indexings("one of one", (1, 1), 0, [0]),
    *indexings("no indices", (3, 2), 0, []),
    *indexings("no indices into nothing", (0, 2), 0, []),
    *indexings("empty rows", (3, 0), 0, [1, 1]),
    scatter_max(
        "ties", Exactly([2, 1, 5, 7]), Exactly([2, 3, 2, 3, 4, 0]), 0, [np.array([0, 1, 0, 1, 2, -3])], smooth=False
    ),
    take_along_axis("repeated and negative", random(2, 4), [[3, -1, 0], [1, 1, -4]], 1),
    take_along_axis("first axis", random(3, 2), [[2, 0]], 0),
    take_along_axis("indices broadcast", random(3, 4), [[0, 2]], -1),
    take_along_axis("x broadcasts", random(1, 4), [[0], [3], [0]], 1),
    take_along_axis("no indices", random(2, 3), np.zeros((2, 0)), 1),
    take_along_axis("one element", Exactly([1]), [0], 0),
]
