"""Einstein summation, as matrix products of pairs."""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import eddy
from eddy._importing.ops.shapes import joint_size, product
from eddy._ops.creation import iota
from eddy._tracing.promotion import promote
from eddy._tracing.sizes import is_known, require_equal
from eddy._tracing.tensor import Size, Tensor, apply, size_of

# A letter, or for an axis under the ellipsis its place from the ellipsis's end, such as "-1".
_Label = str
# What a dynamic size counts as when the order of the products is chosen.
_TYPICAL_SIZE = 64


class _Term(NamedTuple):
    x: Tensor
    labels: list[_Label]

    def size(self, label: _Label) -> Size:
        return size_of(self.x, self.labels.index(label))

    def ordered(self, labels: Sequence[_Label]) -> Tensor:
        return eddy.permute_dims(self.x, [self.labels.index(label) for label in labels])

    def keeping(self, needed: Collection[_Label]) -> _Term:
        """Sums over the other labels."""
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        kept = [label for label in self.labels if label in needed]
        return _Term(eddy.sum(self.x, axes, dtype=self.x.dtype), kept) if axes else self


def einsum(equation: str, *operands: Tensor) -> Tensor:
    """As numpy.einsum: with ellipses, diagonals, an implicit result, and sizes of 1 that broadcast."""
    inputs, output = _parsed(equation, [x.ndim for x in operands])
    terms = [_diagonal(x, labels) for x, labels in zip(promote(*operands), inputs, strict=True)]
    while len(terms) > 1:
        i, j = min(itertools.combinations(range(len(terms)), 2), key=lambda pair: _cost(terms, pair, output))
        needed = _needed(terms, (i, j), output)
        terms[i] = _contracted(terms[i], terms.pop(j), needed)
    return terms[0].keeping(output).ordered(output)


def _parsed(equation: str, ranks: Sequence[int]) -> tuple[list[list[_Label]], list[_Label]]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    subscripts = left.split(",")
    if len(subscripts) != len(ranks):
        raise ValueError(f"the equation {equation!r} has {len(subscripts)} operands, but {len(ranks)} are given")
    inputs = []
    for subscript, rank in zip(subscripts, ranks, strict=True):
        labels = _labels(subscript, rank - len(subscript.replace("...", "")))
        if len(labels) != rank:
            raise ValueError(f"the subscripts {subscript!r} do not suit an operand of rank {rank}")
        inputs.append(labels)
    counts = Counter(label for labels in inputs for label in labels)
    if not arrow:
        right = "..." + "".join(sorted(label for label, count in counts.items() if count == 1 and label.isalpha()))
    output = _labels(right, sum(not label.isalpha() for label in counts))
    if len(set(output)) < len(output) or not set(output) <= set(counts):
        raise ValueError(f"the result of {equation!r} repeats a subscript, or has one that no operand has")
    return inputs, output


def _labels(subscript: str, hidden: int) -> list[_Label]:
    if not re.fullmatch(r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?", subscript):
        raise ValueError(f"the subscripts {subscript!r} must be letters, with at most one ellipsis")
    before, ellipsis, after = subscript.partition("...")
    return [*before, *map(str, range(-hidden, 0) if ellipsis else ()), *after]


def _diagonal(x: Tensor, labels: list[_Label]) -> _Term:
    """The operand with each label once."""
    for label, count in Counter(labels).items():
        if count > 1:
            axes = [axis for axis, each in enumerate(labels) if each == label]
            size = size_of(x, axes[0])
            for axis in axes[1:]:
                require_equal(size, size_of(x, axis), f"the axes named {label} differ in size", "einsum")
            x = apply("gather", eddy.moveaxis(x, axes, range(count)), *[iota(size)] * count, axis=0)
            labels = [label, *(each for each in labels if each != label)]
    return _Term(x, labels)


def _needed(terms: Sequence[_Term], pair: Collection[int], output: Sequence[_Label]) -> set[_Label]:
    return {*output, *(label for i, term in enumerate(terms) if i not in pair for label in term.labels)}


def _cost(terms: Sequence[_Term], pair: Collection[int], output: Sequence[_Label]) -> int:
    """The number of elements in the pair's product."""
    needed = _needed(terms, pair, output)
    sizes = {label: terms[i].size(label) for i in pair for label in terms[i].labels if label in needed}
    return math.prod(size if isinstance(size, int) else _TYPICAL_SIZE for size in sizes.values())


def _contracted(a: _Term, b: _Term, needed: set[_Label]) -> _Term:
    a = _without_ones(a, b)
    b = _without_ones(b, a)
    a, b = a.keeping({*needed, *b.labels}), b.keeping({*needed, *a.labels})
    batch = [label for label in a.labels if label in b.labels and label in needed]
    summed = [label for label in a.labels if label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    inner = [joint_size(a.size(label), b.size(label)) for label in summed]
    heights, widths = [a.size(label) for label in rows], [b.size(label) for label in columns]
    left = _matrices(a.ordered(batch + rows + summed), heights, inner)
    right = _matrices(b.ordered(batch + summed + columns), inner, widths)
    y = left @ right if summed else left * right
    return _Term(eddy.reshape(y, [*y.shape[:-2], *heights, *widths]), batch + rows + columns)


def _without_ones(term: _Term, other: _Term) -> _Term:
    """Drops the axes of size 1 that broadcast against the other term."""
    axes = [axis for axis, label in enumerate(term.labels) if label in other.labels and is_known(term.size(label), 1)]
    return _Term(eddy.squeeze(term.x, axes), [label for axis, label in enumerate(term.labels) if axis not in axes])


def _matrices(x: Tensor, rows: Sequence[Size], columns: Sequence[Size]) -> Tensor:
    batch = x.shape[: x.ndim - len(rows) - len(columns)]
    return eddy.reshape(eddy.broadcast_to(x, [*batch, *rows, *columns]), [*batch, product(rows), product(columns)])
