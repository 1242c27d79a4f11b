"""Ops that search, sort and count. The sizes of most results depend on data."""

from __future__ import annotations

import itertools

import numpy as np

import eddy
from eddy._importing.errors import Unsupported
from eddy._importing.ops.shapes import merge_axes
from eddy._ops.slicing import Span, take_spans
from eddy._tracing.sizes import greatest, least, one_axis
from eddy._tracing.tensor import Tensor, size_of
from eddy.onnx._node import Node, Rule

# Each distance between the words of an n-gram is traced on its own.
_MOST_SKIPS = 256


def _top_k(node: Node) -> tuple[Tensor, Tensor]:
    (k,) = node.sizes(1)
    return eddy.top_k(node.tensor(0), k, node["axis"], largest=bool(node.get("largest", 1)))


def _non_zero(node: Node) -> Tensor:
    x = node.tensor(0)
    return eddy.stack(eddy.nonzero(x)) if x.ndim else eddy.zeros((0, eddy.count_nonzero(x)), "i64")


def _compress(node: Node) -> Tensor:
    (positions,) = eddy.nonzero(node.tensor(1))
    return eddy.take(node.tensor(0), positions, node.get("axis"))


def _unique_rows(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For the distinct rows in lexicographic order: where each first occurs, which each row is, and their counts."""
    count, width = rows.shape

    def by_column(i: Tensor, order: Tensor) -> Tensor:
        return order[eddy.argsort(rows[:, width - 1 - i][order])]

    order = eddy.fori_loop(0, width, by_column, eddy.arange(count))
    ordered = rows[order]
    is_first = (eddy.arange(count) == 0) | eddy.any(ordered != eddy.roll(ordered, 1, 0), 1)
    (starts,) = eddy.nonzero(is_first)
    inverse = eddy.zeros_like(order).at[order].set(eddy.cumulative_sum(is_first) - 1)
    return order[starts], inverse, eddy.diff(starts, append=eddy.full(1, count))


def _unique(node: Node) -> tuple[Tensor, ...]:
    x, axis = node.tensor(0), node.get("axis")
    if axis is None:
        x, axis = merge_axes(x, 0), 0
        _, firsts, inverse, counts = eddy.unique_all(x)
    else:
        axis = one_axis(axis, x.ndim, node.op)
        firsts, inverse, counts = _unique_rows(merge_axes(eddy.moveaxis(x, axis, 0), 1))
    if not node["sorted"]:
        order = eddy.argsort(firsts)
        firsts, inverse, counts = firsts[order], eddy.argsort(order)[inverse], counts[order]
    return eddy.take(x, firsts, axis), firsts, inverse, counts


def _occurrences(rows: Tensor, grams: Tensor, length: int, distance: int) -> Tensor:
    """How often each n-gram occurs in each row, with its words this far apart."""
    width = size_of(rows, 1)
    places = greatest(width - (length - 1) * distance, 0)
    words = [take_spans(rows, {1: Span(least(i * distance, width), places)}) for i in range(length)]
    return eddy.sum(eddy.all(eddy.stack(words, -1)[:, :, None, :] == grams, -1), 1)


def _tf_idf(node: Node) -> Tensor:
    x, mode, skips = node.tensor(0), node["mode"], node["max_skip_count"]
    if node.get("pool_strings") or mode not in ("TF", "IDF", "TFIDF") or skips > _MOST_SKIPS:
        raise Unsupported("pool_strings" if node.get("pool_strings") else f"mode={mode!r}, max_skip_count={skips}")
    pool, places = (np.array(node[name], np.int64) for name in ("pool_int64s", "ngram_indexes"))
    weights = np.array(node.get("weights", [1] * len(places)), np.float32)
    rows = eddy.astype(x[None] if x.ndim == 1 else x, "i64")
    result = eddy.zeros((size_of(rows, 0), int(places.max()) + 1))
    seen = 0
    for length, (start, stop) in enumerate(itertools.pairwise([*node["ngram_counts"], len(pool)]), 1):
        grams = pool[start:stop].reshape(-1, length)
        own, seen = slice(seen, seen + len(grams)), seen + len(grams)
        if len(grams) and node["min_gram_length"] <= length <= node["max_gram_length"]:
            distances = range(1, 2 if length == 1 else skips + 2)
            counts = eddy.sum(eddy.stack([_occurrences(rows, eddy.asarray(grams), length, d) for d in distances]), 0)
            scores = eddy.astype(counts > 0 if mode == "IDF" else counts, "f32")
            result = result.at[:, places[own]].add(scores if mode == "TF" else scores * weights[own])
    return result[0] if x.ndim == 1 else result


RULES: dict[str, Rule] = {
    "Compress": _compress,
    "NonZero": _non_zero,
    "TfIdfVectorizer": _tf_idf,
    "TopK": _top_k,
    "Unique": _unique,
}
