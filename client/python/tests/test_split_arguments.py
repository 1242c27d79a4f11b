"""The client's side of memory budgets and sparse gradients."""

import numpy as np
import pytest

import eddy


@pytest.fixture(scope="module")
def loaded(client):
    return client.load(eddy.trace(lambda table: eddy.sum(table[1]), {"table": eddy.Spec("f32", [None, 2])}))


@pytest.mark.parametrize("budget", [None, 0, np.int32(4096), 2**63 - 1])
def test_a_split_says_how_it_was_made(loaded, budget):
    split = loaded.split("table", budget, sparse="table")
    assert (split.wrt, split.memory_budget, split.sparse) == (["table"], budget, ["table"])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("memory_budget", budget) for budget in (-1, 2**63, 1e6, True, "64M")),
        ("sparse", True),
        ("sparse", [0]),
        ("wrt", None),
    ],
)
def test_a_bad_argument_is_refused_by_name(loaded, name, value):
    with pytest.raises(eddy.InvalidArgumentError, match=f"{name} must be"):
        loaded.split(**{"wrt": "table", name: value})


def test_sparse_rows_become_dense_only_where_they_fit():
    gradient = eddy.SparseRows(np.array([0, 2]), np.float32([[1, 2], [3, 4]]))
    np.testing.assert_array_equal(gradient.to_dense(3), np.float32([[1, 2], [0, 0], [3, 4]]), strict=True)
    with pytest.raises(eddy.OutOfRangeError, match="needs at least 3 rows"):
        gradient.to_dense(2)
