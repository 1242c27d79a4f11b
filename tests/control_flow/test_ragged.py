"""Ragged batches, as values and offsets."""

import itertools

import numpy as np
import pytest
import torch

import eddy
from eddy import Spec

SPECS = {"values": Spec("f64", [None]), "offsets": Spec("i64", [None])}
REDUCTIONS = [eddy.segment_sum, eddy.segment_mean, eddy.segment_max]


def test_ragged_joins_rows_and_an_empty_list_suits_any_dtype():
    values, offsets = eddy.ragged(iter([[], np.ones((2, 3), np.float32), np.zeros((1, 3), np.float32), []]))
    np.testing.assert_array_equal(values, np.float32([[1] * 3, [1] * 3, [0] * 3]), strict=True)
    np.testing.assert_array_equal(offsets, np.int64([0, 0, 2, 3, 3]), strict=True)
    assert [x.tolist() for x in eddy.ragged([[], []])] == [[], [0, 0, 0]]


def pooled(e, values, offsets):
    """Attention within each segment, plus the segment's mean."""
    if e is not eddy:
        parts = [values[start:end] for start, end in itertools.pairwise(offsets)]
        return torch.stack([(part.softmax(0) * part).sum(0) + part.sum(0) / max(len(part), 1) for part in parts])
    ids = e.segment_ids(offsets, values.shape[0])
    weights = e.exp(values - e.segment_max(values, offsets)[ids])
    weights /= e.segment_sum(weights, offsets)[ids]
    return e.segment_sum(weights * values, offsets) + e.segment_mean(values, offsets)


def batch(*lengths):
    rng = np.random.default_rng(0)
    return dict(zip(SPECS, eddy.ragged([rng.normal(size=(length, 2)) for length in lengths]), strict=True))


@pytest.mark.parametrize("lengths", [(3, 1, 4), (0, 2, 0, 0, 1, 0)], ids=str)
def test_a_softmax_within_segments_matches_pytorch(check, lengths):
    check(pooled, batch(*lengths))


def test_the_second_order_through_segments_matches_pytorch(check):
    def slope(e, values, offsets):
        return e.grad(lambda x: e.sum(pooled(e, x["values"], offsets) ** 2))({"values": values})["values"]

    check(slope, batch(3, 0, 2))


def test_empty_segments_nan_and_integers(client):
    def f(values, offsets):
        return [reduce(x, offsets) for x in (values, eddy.asarray([100, 100, -3, -4], "i8")) for reduce in REDUCTIONS]

    loaded = client.load(eddy.trace(f, {**SPECS, "offsets": Spec("i32", [None])}))
    got = loaded.run({"values": [1, np.nan, -3, -4], "offsets": [0, 2, 2, 4]})
    floats = [[np.nan, 0, -7], [np.nan, 0, -3.5], [np.nan, -np.inf, -3]]
    integers = [np.int64([200, 0, -7]), np.float32([100, 0, -3.5]), np.int8([100, -128, -3])]
    for pair in zip(got, [*map(np.array, floats), *integers], strict=True):
        np.testing.assert_array_equal(*pair, strict=True)


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_half_types_accumulate_in_f32(client, dtype):
    """A running sum of ones would stop at 2048 in f16, and at 256 in bf16."""

    def f():
        return [reduce(eddy.ones(4096, dtype), [0, 4096]) for reduce in (eddy.segment_sum, eddy.segment_mean)]

    assert [float(y[0]) for y in client.load(eddy.trace(f)).run()] == [4096, 1]


@pytest.mark.parametrize("reduce", [*REDUCTIONS, lambda values, offsets: eddy.segment_ids(offsets, values.shape[0])])
def test_bad_offsets_fail_the_run(client, reduce):
    loaded = client.load(eddy.trace(lambda values, offsets: reduce(values, offsets), SPECS))
    wrapping = [0, 2**63 - 1, -2, 3]
    for offsets in [[], [0], [1, 3], [-1, 3], [0, 2], [0, 4], [0, 2, 1, 3], [0, 9, 3], [0, -1, 3], wrapping]:
        with pytest.raises(eddy.FailedPreconditionError, match="offset") as caught:
            loaded.run({"values": [1.0, 2.0, 3.0], "offsets": offsets})
        assert caught.value.file == __file__


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: eddy.segment_sum(1.0, [0, 1]), "the values need at least one axis"),
        (lambda: eddy.segment_mean([1.0], [0.0, 1.0]), r"a vector of integers, but are f32\[2\]"),
        (lambda: eddy.segment_max([1.0], [[0, 1]]), r"a vector of integers, but are i64\[1, 2\]"),
        (lambda: eddy.segment_sum([1.0], np.int64([])), "at least one offset"),
        (lambda: eddy.segment_ids([0], -1), "negative"),
        (lambda: eddy.ragged([]), "at least one array"),
        (lambda: eddy.ragged([1.0]), "one is a scalar"),
        (lambda: eddy.ragged([np.ones((1, 2)), np.ones((1, 3))]), r"shapes \[1, 2\] and \[1, 3\]"),
    ],
)
def test_a_mistake_is_refused_at_its_line(mistake, cause):
    with pytest.raises(eddy.TraceError, match=cause) as caught:
        eddy.trace(mistake)
    assert (caught.value.file, caught.value.line) == (__file__, mistake.__code__.co_firstlineno)
