"""Every row of every op, with sizes that are static and with sizes that are not known until the call."""

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map

from eddy._tracing.op_table import OPS

from . import (
    array_rows,
    attention_rows,
    elementwise_rows,
    gradient_rows,
    movement_rows,
    product_rows,
    random_rows,
    reduction_rows,
    segment_rows,
    test_counting_bytes,
    test_random_floats,
)
from .single_op import assert_matches, is_float, narrowed, noted, widened

FAMILIES = [
    elementwise_rows,
    reduction_rows,
    movement_rows,
    product_rows,
    attention_rows,
    array_rows,
    gradient_rows,
    random_rows,
    segment_rows,
]
ROWS = [row for family in FAMILIES for row in family.ROWS]


def _has_gradient(row):
    inputs = row.inputs("f64")
    results = tree_leaves(row.apply_oracle(widened(inputs)))
    return any(map(is_float, inputs.values())) and any(map(torch.is_tensor, results))


DIFFERENTIABLE = [row for row in ROWS if _has_gradient(row)]


def each(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


def _random_like(value, rng):
    return tree_map(lambda x: rng.uniform(-1, 1, x.shape).astype(x.dtype), value)


def _cotangents(outputs, rng):
    return [_random_like(y, rng) if is_float(y) else None for y in outputs]


def _inner_product(values, weights):
    """Of those values that have weights."""
    weighted = [(value, weight) for value, weight in zip(values, weights, strict=True) if weight is not None]
    pairs = zip(tree_leaves([v for v, _ in weighted]), tree_leaves([w for _, w in weighted]), strict=True)
    return sum((value * weight).sum() for value, weight in pairs)


def test_every_op_in_the_table_is_tested():
    tested = {row.op for row in ROWS} | set(elementwise_rows.UNARY) | set(elementwise_rows.BINARY)
    assert tested | test_counting_bytes.TESTED | test_random_floats.TESTED == set(OPS)


@each(ROWS)
def test_value_matches_the_oracle_in_every_dtype(client, row):
    for dtype in row.dtypes:
        inputs = row.inputs(dtype)
        wanted = narrowed(row.apply_oracle(widened(inputs)), dtype)
        for static in (True, False) if dtype in ("f32", "f64", "i64") else (False,):
            with noted(f"{dtype}, {static=}"):
                loaded, fed = row.load(client, dtype, inputs, static)
                assert_matches(list(loaded.run(fed)), wanted)


@each(DIFFERENTIABLE)
def test_gradient_matches_pytorch(client, row):
    for dtype, static in [("f64", True), ("f64", False), ("f32", False), ("f16", False), ("bf16", True)]:
        inputs = row.inputs(dtype)
        wrt = [name for name, value in inputs.items() if is_float(value)]
        tensors = widened(inputs)
        results = row.apply_oracle(tensors)
        cotangents = _cotangents(narrowed(results, dtype), row.rng())
        total = _inner_product(results, [None if c is None else widened(c) for c in cotangents])
        if total.requires_grad:
            total.backward()
        wanted = tree_map(lambda x: torch.zeros_like(x) if x.grad is None else x.grad, [tensors[name] for name in wrt])
        with noted(f"{dtype}, {static=}"):
            loaded, fed = row.load(client, dtype, inputs, static)
            _, gradients = loaded.split(wrt).value_and_grad(fed, cotangents)
            assert_matches([gradients[name] for name in wrt], narrowed(wanted, dtype))


@each([row for row in DIFFERENTIABLE if row.smooth])
def test_gradient_matches_central_differences(client, row):
    step, rng = 1e-6, row.rng()
    loaded, inputs = row.load(client, "f64", row.inputs("f64"), static=False)
    outputs, saved = loaded.split([name for name, value in inputs.items() if is_float(value)]).forward(inputs)
    cotangents = _cotangents(outputs, rng)

    def total_at(name, direction, distance):
        moved = tree_map(lambda x, d: np.asarray(x + distance * d), inputs[name], direction)
        return _inner_product(loaded.run(inputs | {name: moved}), cotangents)

    for name, gradient in saved.backward(cotangents).items():
        direction = _random_like(inputs[name], rng)
        slope = (total_at(name, direction, step) - total_at(name, direction, -step)) / (2 * step)
        assert _inner_product([gradient], [direction]) == pytest.approx(slope, rel=1e-6, abs=1e-6), name
