"""Sparse parameters, states, and the inputs that a job supplies."""

import numpy as np
import pytest
import torch

import eddy
from eddy import optim

from .models import VECTOR, events_of, w_of

TABLE = np.arange(12.0).reshape(6, 2)
LOOKUP = eddy.trace(
    lambda ids, table: eddy.mean(eddy.sum(table[ids] ** 2, axis=1)) / 2,
    {"ids": eddy.Spec("i64", ["n"])},
    parameters={"table": TABLE},
)


def test_a_sparse_step_touches_only_the_rows_that_its_batches_gather(create):
    job = create(LOOKUP, optim.SGD(0.5, momentum=0.5, weight_decay=0.25), sparse="tab*", contributions_per_step=2)
    table, velocity = TABLE.copy(), np.zeros_like(TABLE)
    for batches in [([1, 1, 4], [4]), ([0], [-2, 0]), ([1], [1])]:
        for ids in batches:
            job.contribute({"ids": ids}, weight=len(ids))
        rows, counts = np.unique(np.concatenate(batches) % 6, return_counts=True)
        velocity[rows] = velocity[rows] / 2 + table[rows] * (counts / counts.sum() + 0.25)[:, None]
        table[rows] -= velocity[rows] / 2
    np.testing.assert_allclose(job.parameters()["table"], table, rtol=1e-12)
    np.testing.assert_allclose(job.optimizer_state()["momentum/table"], velocity, rtol=1e-12)


@pytest.mark.parametrize(
    ("ours", "theirs"), [(optim.Adam, torch.optim.SparseAdam), (optim.Adagrad, torch.optim.Adagrad)]
)
@pytest.mark.filterwarnings("ignore:Sparse invariant checks")
def test_sparse_steps_match_pytorchs(create, ours, theirs):
    job = create(LOOKUP, ours(0.1, eps=1e-14), sparse=["table"])
    embedding = torch.nn.Embedding.from_pretrained(torch.tensor(TABLE), freeze=False, sparse=True)
    optimizer = theirs(embedding.parameters(), 0.1, eps=1e-14)
    for ids in np.random.default_rng(0).integers(0, 6, (20, 3)):
        job.contribute({"ids": ids})
        optimizer.zero_grad()
        ((embedding(torch.tensor(ids)) ** 2).sum(1).mean() / 2).backward()
        optimizer.step()
    np.testing.assert_allclose(job.parameters()["table"], embedding.weight.detach(), rtol=1e-9)


def test_a_sparse_parameter_takes_rows_or_a_dense_gradient(create):
    job, expected = create(LOOKUP, sparse="table"), TABLE - 1
    job.contribute_gradients({"table": eddy.SparseRows([5, 2, 5], [[1, 2], [3, 4], [10, 20]])})
    job.contribute_gradients({"table": np.ones((6, 2))})
    job.contribute_gradients({"table": eddy.SparseRows(np.zeros(0, np.int64), np.zeros((0, 2)))})
    answer = job.value_and_grad(job.program().split("table", sparse="table"), {"ids": [3]}, resident=True)
    job.contribute_gradients(answer.gradients, step=answer.step)
    expected[[5, 2, 3]] -= [[11, 22], [3, 4], expected[3]]
    np.testing.assert_array_equal(job.parameters()["table"], expected)


@pytest.mark.parametrize(
    ("indices", "rows"), [([6], [[1, 1]]), ([0, 1], [[1, 1]]), ([0], [[1, 1, 1]]), ([[0]], [[1, 1]]), ([0.5], [[1, 1]])]
)
def test_bad_rows_fail_alone(create, indices, rows):
    job = create(LOOKUP, sparse="table")
    with pytest.raises(eddy.InvalidArgumentError):
        job.contribute_gradients({"table": eddy.SparseRows(indices, rows)})
    assert job.contribute({"ids": [0]}) == 1


def test_a_dense_parameter_takes_no_rows(create):
    with pytest.raises(eddy.InvalidArgumentError, match="to_dense"):
        create(LOOKUP).contribute_gradients({"table": eddy.SparseRows([0], [[1, 1]])})


def test_a_sparse_step_does_not_reach_those_who_hold_the_old_table(client, create):
    first = client.put(TABLE)
    job = create(LOOKUP, parameters={"table": first}, sparse="table")
    job.contribute({"ids": [1]})
    snapshot, held = job.snapshot(), job.parameters(resident=True)["table"]
    job.contribute({"ids": [2]})
    assert job.parameters()["table"][:3, 0].tolist() == [0, 0, 0]
    assert snapshot.parameters()["table"][:3, 0].tolist() == held.fetch()[:3, 0].tolist() == [0, 0, 4]
    np.testing.assert_array_equal(first, TABLE)


def _with_statistics(x, w, seen):
    return {
        "loss": eddy.mean(w * x),
        "mean": (seen["mean"] + eddy.mean(x)) / 2,
        "steps": seen["steps"] + 1,
        "size": x.shape[0],
    }


STATISTICS = eddy.trace(
    _with_statistics,
    {"x": VECTOR},
    parameters={"w": np.float64(0), "seen": {"mean": np.float64(0), "steps": np.int64(0)}},
)


@pytest.mark.parametrize("state", [{"seen.mean": "mean", "seen.steps": "steps"}, {"seen": {"mean": 1, "steps": -2}}])
def test_a_state_takes_the_weighted_mean_of_its_next_values(create, state):
    job = create(STATISTICS, optim.SGD(1.0, weight_decay=1), state=state, contributions_per_step=2)
    for _ in range(2):
        job.contribute({"x": [16.0]})
        job.contribute({"x": [0.0, 0.0, 0.0]}, weight=3)
    assert job.parameters() == {"w": -4, "seen.mean": 3, "seen.steps": 2}
    assert job.status().last_step.metrics == {"size": 2.5}


def test_a_state_stays_through_a_skipped_step_and_one_without_batches(create):
    job = create(STATISTICS, state={"seen.mean": "mean", "seen.steps": "steps"})
    job.contribute({"x": [4.0]})
    job.contribute({"x": [np.nan]})
    job.contribute_gradients({"w": 1.0})
    assert job.parameters() == {"w": -5, "seen.mean": 2, "seen.steps": 1}


def test_a_job_supplies_the_steps_done(create):
    program = eddy.trace(
        lambda t, w: w * eddy.astype(t, "f64"), {"t": eddy.Spec("i64")}, parameters={"w": np.float64(0)}
    )
    job = create(program, step_input="t")
    for _ in range(4):
        job.contribute({})
    assert w_of(job) == -(0 + 1 + 2 + 3)


def test_each_batch_has_a_new_key_that_the_seed_decides(create):
    def noisy(key, w):
        draw = eddy.random.uniform(key, (), "f64")
        return {"loss": w * draw, "draw": draw, "square": draw * draw}

    def draws(name, seed):
        program = eddy.trace(noisy, {"key": eddy.Spec("i64")}, parameters={"w": np.float64(0)})
        job = create(program, name=name, key_input="key", seed=seed, contributions_per_step=2)
        for i in range(8):
            job.contribute({}, request_id=str(i))
        job.wait(4)
        metrics = [event.metrics for event in events_of(job, eddy.StepEvent)]
        assert all(each["square"] > each["draw"] ** 2 for each in metrics)  # So a round's two draws differ.
        return [each["draw"] for each in metrics]

    first, again, other = draws("first", 1), draws("again", 1), draws("other", 2)
    assert first == again
    assert len({*first, *other}) == 8


def test_a_memory_budget_leaves_the_gradient_as_it_is(create):
    def iterate(x, n, w):
        return eddy.sum(eddy.fori_loop(0, n, lambda i, v: eddy.sin(v) * w, x))

    program = eddy.trace(iterate, {"x": VECTOR, "n": eddy.Spec("i64")}, parameters={"w": np.float64(1)})
    x = np.linspace(0, 1, 512)
    v, slope = x, np.zeros_like(x)
    for _ in range(200):
        v, slope = np.sin(v), np.cos(v) * slope + np.sin(v)
    job = create(program, memory_budget=200_000)
    job.contribute({"x": x, "n": 200})
    assert w_of(job) == pytest.approx(1 - slope.sum(), rel=1e-9)
    with pytest.raises(eddy.ResourceExhaustedError):
        create(program, name="tight", memory_budget=100).contribute({"x": x, "n": 200})
