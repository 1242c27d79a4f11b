"""A quick sample of `python -m tests.generated --tiers`."""

import numpy as np
import pytest

from .comparison import assert_identical_but_for_nans
from .tiers import Survey, judge_seeds


def test_compiled_and_interpreted_results_agree():
    survey = Survey(judge_seeds(range(40)))
    assert not survey.failed, f"{survey}\n\n{survey.failed[0].failure}"
    assert survey.is_sound, str(survey)


def test_any_nan_matches_any_other():
    assert_identical_but_for_nans([np.float32([np.nan, 1])], [np.float32([-np.nan, 1])], "values")


@pytest.mark.parametrize(("a", "b"), [(0.0, -0.0), (np.nan, np.inf), (1.0, 1 + 2**-52)])
def test_nothing_else_matches(a, b):
    with pytest.raises(AssertionError, match="not identical"):
        assert_identical_but_for_nans([np.asarray(a)], [np.asarray(b)], "values")
