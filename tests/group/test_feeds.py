"""Jobs whose members share out a data set."""

import ml_dtypes
import numpy as np
import pytest
from tests.jobs.models import SLOPE, VECTOR, events_of

import eddy

from .models import ADAM, NETWORK, X, Y, assert_close, slices, trained, weights_of

SGD = eddy.optim.SGD(1.0)


def fit(client, program=NETWORK, columns=None, optimizer=ADAM, name="job", **settings):
    data = client.create_dataset(name, columns or {"x": X, "y": Y})
    return client.create_job(name, program, optimizer=optimizer, dataset=data, **settings)


def test_the_weights_and_losses_are_pytorchs_on_the_joined_batches(group):
    fit(group.leader, batch_size=8, steps=75 // (8 * len(group.clients)), shuffle=False)
    expected, losses = trained(slices(8 * len(group.clients), 1)[:-1])
    assert_close(weights_of(group), expected)
    for client in group.clients:
        steps = events_of(client.job("job"), eddy.StepEvent)
        assert [step.loss for step in steps] == pytest.approx(losses, rel=1e-12)
        assert {(step.contributions, step.weight) for step in steps} == {(len(group.clients), 8 * len(group.clients))}


@pytest.mark.parametrize("batches", [1, 3, 7])
def test_any_number_of_batches_to_a_step_trains_as_on_one_server(group, client, free_names, batches):
    settings = {"batch_size": 8, "epochs": 4, "contributions_per_step": batches, "seed": 3}
    alone = fit(client, **settings)
    alone.wait()
    fit(group.leader, **settings)
    assert_close(weights_of(group), alone.parameters())
    assert_close(group.clients[-1].job("job").optimizer_state(), alone.optimizer_state())


def test_an_evaluation_is_the_mean_over_all_members_batches(group):
    held_out = group.leader.create_dataset("held out", {"x": X[:11], "y": Y[:11]})
    fit(group.leader, batch_size=8, steps=2, evaluation=eddy.Evaluation(held_out, batch_size=4))
    weights = weights_of(group)
    error = np.tanh(X[:11] @ weights["hidden"]) @ weights["out"] + weights["bias"] - Y[:11]
    for client in group.clients:
        (report,) = events_of(client.job("job"), eddy.EvaluationEvent)
        assert (report.loss, report.metrics["error"]) == pytest.approx((np.mean(error**2), np.mean(error)), rel=1e-12)


def test_sparse_rows_states_random_keys_and_all_dtypes_train_as_on_one_server(group, client, free_names):
    def loss(table, scale, mean, last, flag, ids, key):
        rows = table[ids] * eddy.astype(scale, "f32") + eddy.random.normal(key, (2,))
        news = {"next_mean": eddy.mean(rows, axis=0), "next_last": ids[-1], "next_flag": ids[-1] % 2 == 0}
        return {"loss": eddy.mean((rows - mean) ** 2)} | news

    first = {"table": np.ones((50, 2), np.float32), "scale": np.ones(2, ml_dtypes.bfloat16)}
    first |= {"mean": np.zeros(2, np.float32), "last": np.int64(-1), "flag": np.False_}
    program = eddy.trace(loss, {"ids": eddy.Spec("i64", ["n"]), "key": eddy.Spec("i64")}, parameters=first)
    settings = {"sparse": "table", "state": {name: f"next_{name}" for name in ["mean", "last", "flag"]}}
    settings |= {"key_input": "key", "batch_size": 5, "contributions_per_step": 3, "epochs": 2}
    columns, optimizer = {"ids": np.random.default_rng(1).integers(30, size=43)}, eddy.optim.Adagrad(0.1)
    alone = fit(client, program, columns, optimizer, **settings)
    alone.wait()
    fit(group.leader, program, columns, optimizer, **settings)
    weights = weights_of(group)
    assert_close(weights, alone.parameters(), tolerance=1e-5)
    assert (weights["table"][30:] == 1).all() and weights["last"] >= 0


def test_a_gradient_of_many_buckets_is_summed_whole(pair):
    size = 5_000_003
    program = eddy.trace(
        lambda w, x: eddy.mean(x) * eddy.sum(w * eddy.astype(eddy.arange(size), "f64")),
        {"x": VECTOR},
        parameters={"w": np.ones(size)},
    )
    fit(pair.leader, program, {"x": np.array([1.0, 1, 4])}, SGD, batch_size=2, epochs=1, shuffle=False)
    np.testing.assert_array_equal(weights_of(pair)["w"], 1 - 2.0 * np.arange(size))


def test_ragged_examples_reach_every_member(pair):
    examples = [np.array([1.0, 2]), np.zeros(0), np.array([3.0]), np.array([4.0, 5, 6])]
    program = eddy.trace(lambda x, w: eddy.sum(w * x), {"x": VECTOR}, parameters={"w": np.float64(0)})
    fit(pair.leader, program, {"x": examples}, SGD, batch_size=2, epochs=1, shuffle=False)
    assert weights_of(pair)["w"] == -(3 + 18) / 2


def test_one_members_bad_batch_is_left_out_and_reported_by_all(pair):
    def loss(x, w):
        eddy.check(eddy.min(x) >= 0, "negative")
        return eddy.mean(w * x)

    program = eddy.trace(loss, {"x": VECTOR}, parameters={"w": np.float64(0)})
    fit(pair.leader, program, {"x": np.array([1.0, -1, 2, 4])}, SGD, batch_size=1, epochs=1, shuffle=False)
    assert weights_of(pair)["w"] == -1 - 3
    for client in pair.clients:
        (rejection,) = events_of(client.job("job"), eddy.RejectionEvent)
        assert rejection.error.reason == "CHECK_FAILED" and "batch 1 of epoch 0" in str(rejection.error)


def test_a_step_that_one_member_makes_infinite_is_skipped_by_all(pair):
    fit(pair.leader, SLOPE, {"x": np.array([1.0, np.inf, 2, 4])}, SGD, batch_size=1, epochs=1, shuffle=False)
    assert weights_of(pair)["w"] == -3
    assert [client.job("job").status().skipped_steps for client in pair.clients] == [1, 1]


def test_jobs_train_side_by_side(group):
    sizes = {"a": 1, "b": 2, "c": 3}
    jobs = [
        fit(group.leader, name=name, batch_size=25, contributions_per_step=size, epochs=6, shuffle=False, paused=True)
        for name, size in sizes.items()
    ]
    for job in jobs:
        job.resume()
    rows = np.tile(np.arange(75), 6)
    for name, size in sizes.items():
        assert_close(weights_of(group, name), trained(rows.reshape(-1, 25 * size))[0])


def test_pauses_change_nothing_and_show_on_every_member(group):
    job = fit(group.leader, batch_size=25, contributions_per_step=3, epochs=600, shuffle=False)
    for _ in range(5):
        step = job.pause().step
        statuses = [client.job("job").status() for client in group.clients]
        assert {(status.state, status.step) for status in statuses} == {("paused", step)}
        job.resume()
        if job.wait(step + 1).step > 300:
            break
    assert_close(weights_of(group), trained(slices(75, 600))[0], tolerance=1e-7)
