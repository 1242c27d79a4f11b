"""Rows for reductions, scans and sorting."""

import itertools
import math

import numpy as np
import torch

from .single_op import Exactly, Row, random

NAN, INF = math.nan, math.inf
TIES = Exactly([[1, 3, 3, 0], [2, 2, 2, 2], [0, 3, 1, 0]])
ZEROS = Exactly([[2, 0, 3, 1], [0, 2, 0, 3], [1, 2, 3, 2], [3, 1, 2, 0]])
NOT_FINITE = Exactly([[1, NAN, 3, NAN], [-INF, 2, INF, 0], [-INF, -INF, -INF, -INF]])

# Each reduces the last axis.
REDUCERS = {
    "sum": torch.sum,
    "prod": torch.prod,
    "max": torch.amax,
    "min": torch.amin,
    "mean": torch.mean,
    "logsumexp": torch.logsumexp,
}


def reduction(op, label, x, axes=None, keepdims=False, **options):
    def oracle(x):
        reduced = list(range(x.ndim)) if axes is None else [axis % x.ndim for axis in axes]
        kept = [axis for axis in range(x.ndim) if axis not in reduced]
        lines = x.permute(kept + reduced).reshape(*(x.shape[a] for a in kept), math.prod(x.shape[a] for a in reduced))
        y = REDUCERS[op](lines, -1)
        return y.reshape([1 if a in reduced else size for a, size in enumerate(x.shape)]) if keepdims else y

    return Row(op, label, [x], oracle, keepdims=keepdims, **({} if axes is None else {"axes": axes}), **options)


def _reductions():
    for op in REDUCERS:
        yield reduction(op, "all axes", random(2, 3))
        yield reduction(op, "scalar", random())
        yield reduction(op, "no axes", random(2, 3), [])
        yield reduction(op, "one element", random(1, 1), [0])
        yield reduction(op, "first axis", random(3, 37), [0])
        yield reduction(op, "last axis kept", random(3, 7), [-1], keepdims=True)
        yield reduction(op, "outer axes", random(2, 3, 4), [0, 2])
        yield reduction(op, "middle axis kept", random(2, 3, 4), [1], keepdims=True)
        yield reduction(op, "no lines", random(0, 3), [1])
        if op != "prod":
            yield reduction(op, "long lines", random(2, 301), [1])
        if op not in ("max", "min"):
            yield reduction(op, "empty lines", random(2, 0), [1], smooth=False)
    for op in ("max", "min"):
        yield reduction(op, "ties", TIES, [1], smooth=False)
        yield reduction(op, "ties over all", TIES, smooth=False)
        yield reduction(op, "not finite", NOT_FINITE, [1], smooth=False, floats_only=True)
    yield reduction("sum", "not finite", NOT_FINITE, [1], smooth=False, floats_only=True)
    yield reduction("prod", "at zeros", ZEROS, [1])
    yield reduction("prod", "one zero over all", Exactly([[2, 0], [3, 1]]))
    yield reduction("logsumexp", "large", Exactly([[800, 800], [-800, -800]]), [1])
    yield reduction("logsumexp", "masked", Exactly([1, -INF, 2]), smooth=False)


def _positions():
    for op, find in (("argmax", np.argmax), ("argmin", np.argmin)):
        for label, x, axis, keepdims in [
            ("first axis", random(5, 19), 0, False),
            ("last axis kept", random(2, 3, 70), -1, True),
            ("one element", random(1), 0, False),
            ("no lines", random(0, 2), 1, False),
            ("first of ties", TIES, 1, False),
            ("first nan", NOT_FINITE, 1, False),
        ]:

            def oracle(x, find=find, axis=axis, keepdims=keepdims):
                return np.asarray(find(x.detach().numpy(), axis, keepdims=keepdims))

            yield Row(op, label, [x], oracle, axis=axis, keepdims=keepdims, floats_only=x is NOT_FINITE)


def scan(op, label, x, axis, exclusive, reverse):
    run, identity = {"cumulative_sum": (torch.cumsum, 0), "cumulative_prod": (torch.cumprod, 1)}[op]

    def oracle(x):
        x = x.movedim(axis, -1)
        x = x.flip(-1) if reverse else x
        x = torch.nn.functional.pad(x, (1, 0), value=identity)[..., :-1] if exclusive else x
        y = run(x, -1)
        return (y.flip(-1) if reverse else y).movedim(-1, axis)

    label += " exclusive" * exclusive + " reverse" * reverse
    return Row(op, label, [x], oracle, axis=axis, exclusive=exclusive, reverse=reverse)


def _scans():
    for op, *flags in itertools.product(("cumulative_sum", "cumulative_prod"), (False, True), (False, True)):
        yield scan(op, "vector", random(5), 0, *flags)
        yield scan(op, "middle axis", random(2, 4, 3), 1, *flags)
        yield scan(op, "one element", random(2, 1), -1, *flags)
        yield scan(op, "empty", random(2, 0), 1, *flags)
        yield scan(op, "at zeros", ZEROS, 1, *flags)


def _normalisers():
    for op, twin in (("softmax", torch.softmax), ("log_softmax", torch.log_softmax)):
        for label, x, axis in [
            ("last axis", random(3, 21), -1),
            ("first axis", random(4, 2, 3), 0),
            ("one element", random(2, 1), 1),
            ("empty lines", random(2, 0), 1),
            ("no lines", random(0, 3), 1),
            ("ties", TIES, 1),
            ("large", Exactly([[800, 804], [-800, -796]]), 1),
        ]:
            yield Row(op, label, [x], lambda x, twin=twin, axis=axis: twin(x, axis), axis=axis)
        yield Row(op, "masked", [Exactly([1, -INF, 2])], lambda x, twin=twin: twin(x, 0), axis=0, smooth=False)


def _orderings(label, x, axis, k, descending, **options):
    def first(x, k=None):
        values, indices = torch.sort(x, dim=axis, descending=descending, stable=True)
        count = x.shape[axis] if k is None else k
        return values.narrow(axis, 0, count), indices.narrow(axis, 0, count).numpy()

    label += " descending" * descending
    options |= {"axis": axis, "descending": descending}
    yield Row("sort", label, [x], lambda x: first(x)[0], **options)
    yield Row("argsort", label, [x], lambda x: first(x)[1], **options)
    yield Row("top_k", label, [x, k], first, results=2, **options)
    yield Row("top_k_indices", label, [x, k], lambda x, k: first(x, k)[1], **options)


def _sorts():
    for descending in (False, True):
        yield from _orderings("last axis", random(2, 40), -1, 3, descending)
        yield from _orderings("first axis", random(4, 3), 0, 4, descending)
        yield from _orderings("one element", random(1), 0, 1, descending)
        yield from _orderings("empty", random(2, 0), 1, 0, descending)
        yield from _orderings("ties", TIES, 1, 2, descending, smooth=False)
        yield from _orderings("not finite", NOT_FINITE, 1, 3, descending, smooth=False, floats_only=True)


def sum_to(label, x, *sizes):
    return Row("sum_to", label, [x, *sizes], lambda x, *sizes: x.sum_to_size(sizes))


ROWS = [
    *_reductions(),
    *_positions(),
    *_scans(),
    *_normalisers(),
    *_sorts(),
    sum_to("leading and unit axes", random(2, 3, 4), 3, 1),
    sum_to("nothing to sum", random(2, 3), 2, 3),
    sum_to("scalar", random(2, 3)),
    sum_to("one element", random(1), 1),
    sum_to("empty", random(0, 3), 1, 3),
]
