"""A few of the generated functions of compare.py."""

import pytest
from tests.plain.compare import compare


@pytest.mark.parametrize("seed", range(60))
def test_a_converted_function_matches_pytorch(seed, tmp_path, client):
    assert "agreed" in compare(seed, tmp_path, client)


def test_a_variable_that_only_some_paths_set_is_refused_or_right(tmp_path, client):
    facts = set().union(*(compare(seed, tmp_path, client, is_careless=True) for seed in range(100, 130)))
    assert {"agreed", "refused for a variable that may be unset"} <= facts
