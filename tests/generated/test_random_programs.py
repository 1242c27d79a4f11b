"""A quick sample of the random programs. `python -m tests.generated` checks as many as are wanted."""

import re

import numpy as np
import pytest
from tests.harness.checkout import ROOT

from eddy._tracing.op_table import OPS

from .case import random_case
from .checks import check_budgets, check_round_trips, ops_of, ops_under_gradients, run_passes
from .survey import LEAST_CROSSING_TRIPS, MOST_SET_ASIDE, Survey, judge_seeds


@pytest.fixture(scope="module")
def survey():
    return Survey(judge_seeds(range(150)))


def test_random_programs_pass_every_check(survey):
    assert not survey.failed, f"{survey}\n\n{survey.failed[0].failure}"


def test_few_are_set_aside_and_most_have_a_gradient_through_two_trips(survey):
    assert survey.share_set_aside < MOST_SET_ASIDE
    assert survey.share_crossing_trips > LEAST_CROSSING_TRIPS


@pytest.mark.parametrize("order", [1, 2])
def test_budgets_make_many_recompute(survey, order):
    assert np.mean(survey.recomputed(order)) > 0.3


def test_every_op_but_plumbing_is_generated():
    reference = (ROOT / "docs/ops.md").read_text()
    missing = OPS.keys() - set(re.findall(r"^\| `(\w+)` .*plumbing\)\* \|$", reference, re.MULTILINE))
    for seed in range(2000):
        if not (missing := missing - ops_of(random_case(seed).trace())):
            break
    assert not missing


@pytest.mark.parametrize("seed", range(1, 25))
def test_budgets_and_round_trips_keep_the_bits_of_nan_and_infinity_too(client, seed):
    case = random_case(seed, [np.float32, np.float64][seed % 2], non_finite=0.1)
    program = case.trace()
    loaded = check_round_trips(client, program, case.inputs)
    plain = run_passes(loaded.split(case.wrt), case, case.cotangents(loaded.run(case.inputs)))
    if "while" not in ops_under_gradients(program):
        check_budgets(loaded, program, case, plain, [], "first order")
