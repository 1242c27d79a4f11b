"""The oracle's measurements and the checks, on programs for which the right verdict is known."""

import dataclasses

import numpy as np
import pytest

from ..control_flow import eager
from .case import Case, random_case
from .checks import Findings, check_case
from .comparison import assert_identical
from .reference import reference_for


def case_of(expression, x):
    return Case(1, f"def program(e, x):\n    return ({expression},)", {"x": np.asarray(x)})


def test_philox_gives_the_published_block_for_zeros():
    assert int(eager.random.philox(0, 0)) % 2**64 == 0xE169C58D_6627E8D5


@pytest.mark.parametrize(
    "expression",
    [
        "e.relu(x[0] - 1)",
        "e.cond(x[0] < 1, lambda: x, lambda: -x)",
        "e.floor(x[0])",
        "e.round(x[0] / 2)",
        "e.astype(x[0], 'i64')",
        "x[0] % 0.5",
        "e.maximum(x[0], x[1])",
        "e.sort(x)",
        "e.argmax(x)",
        "e.max_pool1d(x[None, None], 2)",
        "x[:1].at[e.arange(1)].max(x[1])",
    ],
)
def test_a_case_is_set_aside_only_near_an_edge(expression):
    assert reference_for(case_of(expression, [1 + 1e-8, 1.0])).set_aside.startswith("near an edge")
    assert reference_for(case_of(expression, [1 + 1e-4, 1.0])).set_aside is None


@pytest.mark.parametrize(("trips", "verdict"), [(3, None), (40, "ill-conditioned")])
def test_chaos_is_set_aside(trips, verdict):
    logistic_map = f"e.stop_gradient(e.fori_loop(0, {trips}, lambda i, v: 4 * v * (1 - v), x))"
    assert reference_for(case_of(logistic_map, 0.3)).set_aside == verdict


@pytest.mark.parametrize(
    ("expression", "crosses"),
    [
        ("e.fori_loop(0, 2, lambda i, v: e.sin(v), x)", True),
        ("e.fori_loop(0, 1, lambda i, v: e.sin(v), x)", False),
        ("e.fori_loop(0, 3, lambda i, v: v, x)", False),
        ("e.fori_loop(0, 3, lambda i, v: e.sin(x), x)", False),
        ("e.fori_loop(0, 3, lambda i, v: e.sin(v) if i == 1 else v, x)", False),
        ("e.fori_loop(0, 3, lambda i, v: e.sin(v), x) * 0", False),
        ("e.stop_gradient(e.grad(lambda y: e.fori_loop(0, 3, lambda i, v: e.sin(v), y))(x))", False),
    ],
)
def test_a_gradient_crosses_trips_only_if_each_of_two_computes_with_it(expression, crosses):
    assert reference_for(case_of(expression, 0.3)).crosses_trips == crosses


@pytest.mark.parametrize("order", ["first", "second"])
@pytest.mark.parametrize("part", ["outputs", "gradients"])
def test_a_small_error_fails_the_checks(client, order, part):
    case = case_of("e.fori_loop(0, 3, lambda i, v: e.sin(v), x)", 0.3)
    reference = reference_for(case)
    right = getattr(reference, order)
    setattr(reference, order, dataclasses.replace(right, **{part: [getattr(right, part)[0] + 1e-8]}))
    with pytest.raises(AssertionError, match=f"{order} order: {part}"):
        check_case(client, case, reference, Findings())


def test_identity_is_of_bits():
    assert_identical([np.array(np.nan)], [np.array(np.nan)], "NaN")
    with pytest.raises(AssertionError, match="zeros: not identical"):
        assert_identical([np.array(0.0)], [np.array(-0.0)], "zeros")


def test_a_seed_decides_its_case():
    first, again, other = random_case(5), random_case(5), random_case(6)
    assert first.source == again.source != other.source
    assert_identical(list(first.inputs.values()), list(again.inputs.values()), "inputs")
