"""Data sets, and the jobs that feed themselves from them."""

import numpy as np
import pytest

import eddy

from .models import BOWL, VECTOR, events_of, w_of

W = {"w": np.float64(0)}
# Each example is a bit, so a batch's sum says which examples it has.
BITS = 2.0 ** np.arange(10)
TALLY = eddy.trace(lambda x, w: {"loss": eddy.mean(w * x), "sum": eddy.sum(x)}, {"x": VECTOR}, parameters=W)
SEQUENCES = [
    np.array([[1.0, 2], [3, 4]]),
    np.zeros((0, 2)),
    np.array([[5.0, 6], [7, 8], [9, 10]]),
    np.array([[11.0, 12]]),
]


@pytest.fixture
def bits(client):
    return client.create_dataset("bits", {"x": BITS})


def finished(job):
    assert job.wait(timeout=60).state == "succeeded"
    return events_of(job, eddy.StepEvent)


def batches(job):
    return [[i for i in range(10) if int(event.metrics["sum"]) >> i & 1] for event in finished(job)]


def test_a_data_set_is_described_found_listed_and_deleted(client):
    columns = {"x": client.put(np.zeros((4, 3), np.float32)), "y": [1, 2, 3, 4], "z": SEQUENCES}
    made = client.create_dataset("b", columns | {"lists": [[1.5], [], [2.0, 3.0], [4.0]], "pairs": [[1, 2]] * 4})
    client.create_dataset("a", {"x": [1.0]})
    for dataset in (made, client.dataset("b"), client.datasets()[1]):
        assert (dataset.name, dataset.example_count) == ("b", 4)
        assert dataset.nbytes == 4 * 3 * 4 + 4 * 8 + (6 * 2 + 5) * 8 + (4 * 4 + 5 * 8) + 4 * 2 * 8
        assert dataset.columns == {
            "x": eddy.Spec("f32", [3]),
            "y": eddy.Spec("i64"),
            "z": eddy.Spec("f64", [None, 2]),
            "lists": eddy.Spec("f32", [None]),
            "pairs": eddy.Spec("i64", [2]),
        }
    made.delete()
    assert [dataset.name for dataset in client.datasets()] == ["a"]
    for call in (made.delete, lambda: client.dataset("b")):
        with pytest.raises(eddy.NotFoundError):
            call()


@pytest.mark.parametrize("size", [3, 1 << 18])
def test_a_name_can_be_had_again_only_for_the_same_content(client, size):
    x = np.arange(size)
    client.create_dataset("data", {"x": x})
    assert client.create_dataset("data", {"x": client.put(x)}, exist_ok=True).example_count == size
    for columns, exist_ok in [({"x": x}, False), ({"x": np.append(x[:-1], 0)}, True), ({"y": x}, True)]:
        with pytest.raises(eddy.AlreadyExistsError):
            client.create_dataset("data", columns, exist_ok)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, "at least one"),
        ({"x": []}, "at least one"),
        ([1.0], "must be a dict"),
        ({"x": 1.0}, "scalar"),
        ({"x": [1.0], "y": [1.0, 2.0]}, "examples"),
        ({"x": ["text"]}, "column 'x'"),
        ({"x": [np.ones((1, 2)), np.ones((1, 3))]}, "column 'x'.*first size"),
        ({"x": eddy.ragged(SEQUENCES)}, "eddy.Ragged"),
        ({"x": eddy.Ragged([1.0, 2.0], [1, 2])}, "start at 0"),
        ({"x": eddy.Ragged([1.0, 2.0], [0, 3, 2])}, "never fall"),
        ({"x": eddy.Ragged([1.0, 2.0], [0, 1])}, "end at"),
    ],
)
def test_bad_columns_make_no_data_set(client, columns, message):
    with pytest.raises(eddy.InvalidArgumentError, match=message):
        client.create_dataset("data", columns)
    assert client.datasets() == []


def test_a_job_trains_with_no_client_connected(client):
    rng = np.random.default_rng(0)
    x, y, w = rng.normal(size=(10, 3)), rng.normal(size=10), np.zeros(3)
    specs = {"x": eddy.Spec("f64", ["n", 3]), "y": VECTOR}
    program = eddy.trace(lambda x, y, w: eddy.mean((x @ w - y) ** 2), specs, parameters={"w": w})
    with eddy.connect(client.address) as other:
        data = other.create_dataset("data", {"x": x, "y": y, "unused": y})
        other.create_job("job", program, None, eddy.optim.SGD(0.1), dataset=data, batch_size=4, epochs=5, shuffle=False)
    for rows in [slice(0, 4), slice(4, 8), slice(8, 10)] * 5:
        w = w - 0.1 * 2 * x[rows].T @ (x[rows] @ w - y[rows]) / len(y[rows])
    job = client.job("job")
    events = finished(job)
    np.testing.assert_allclose(w_of(job), w, rtol=1e-12)
    assert [event.weight for event in events] == [4, 4, 2] * 5
    assert [event.epoch for event in events[2::3]] == [1, 2, 3, 4, 5]
    assert job.status().total_steps == 15


def test_shuffling_covers_each_example_once_an_epoch_in_an_order_that_the_seed_decides(create, bits):
    first, again, other = (
        batches(create(TALLY, name=name, dataset=bits, batch_size=3, epochs=3, seed=seed))
        for name, seed in [("first", 1), ("again", 1), ("other", 2)]
    )
    epochs = [[i for batch in run[start : start + 4] for i in batch] for run in (first, other) for start in (0, 4, 8)]
    assert [sorted(epoch) for epoch in epochs] == [list(range(10))] * 6
    assert len(set(map(tuple, epochs))) == 6
    assert first == again


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"epochs": 2, "drop_remainder": True}, [[0, 1, 2, 3], [4, 5, 6, 7]] * 2),
        ({"steps": 4}, [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9], [0, 1, 2, 3]]),
        ({"steps": 9, "epochs": 1}, [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]),
        ({"steps": 1, "epochs": 9}, [[0, 1, 2, 3]]),
    ],
)
def test_a_job_ends_at_its_first_limit(create, bits, settings, expected):
    assert batches(create(TALLY, dataset="bits", batch_size=4, shuffle=False, **settings)) == expected


def test_several_batches_of_a_step_weigh_as_many_as_their_examples(create, bits):
    job = create(dataset=bits, batch_size=4, epochs=1, contributions_per_step=3)
    (event,) = finished(job)
    assert (event.contributions, event.weight) == (3, 10)
    assert w_of(job) == pytest.approx(-BITS.mean(), rel=1e-12)


def _code(rows):
    """A number that changes with the value and the place of every row."""
    return eddy.sum(rows @ np.array([1.0, 100.0]) * eddy.astype(eddy.arange(rows.shape[0]) + 1, "f64"))


def _as_array(x, w):
    return w * 0, eddy.fori_loop(
        0, x.size(), lambda i, total: 1000 * total + _code(x.read(i)), eddy.asarray(0.0, "f64")
    )


def _padded(x, x_lengths, w):
    return w * 0, _code(eddy.reshape(x, (-1, 2))), 10 * x_lengths[0] + x_lengths[1]


def _joined(x, x_offsets, w):
    return w * 0, _code(x), 100 * x_offsets[0] + 10 * x_offsets[1] + x_offsets[2]


@pytest.mark.parametrize("column", [SEQUENCES, eddy.Ragged(*eddy.ragged(SEQUENCES))], ids=["list", "Ragged"])
@pytest.mark.parametrize(
    ("function", "specs", "expected"),
    [
        (_as_array, {"x": eddy.ArraySpec("f64", [None, 2])}, [[1007_000], [5246_000 + 1211]]),
        (
            _padded,
            {"x": eddy.Spec("f64", ["n", "t", 2]), "x_lengths": eddy.Spec("i64", ["n"])},
            [[1007, 20], [5246 + 4 * 1211, 31]],
        ),
        (
            _joined,
            {"x": eddy.Spec("f64", [None, 2]), "x_offsets": eddy.Spec("i64", [None])},
            [[1007, 22], [5246 + 4 * 1211, 34]],
        ),
    ],
)
def test_a_ragged_column_comes_in_the_form_that_the_program_takes(client, create, column, function, specs, expected):
    data = client.create_dataset("data", {"x": column})
    job = create(eddy.trace(function, specs, parameters=W), dataset=data, batch_size=2, epochs=1, shuffle=False)
    assert [list(event.metrics.values()) for event in finished(job)] == expected


@pytest.mark.parametrize(("every_steps", "steps"), [(None, [2, 4, 5]), (3, [3, 5]), (5, [5])])
def test_evaluation_is_the_mean_over_all_examples_now_and_then_and_at_the_end(client, create, every_steps, steps):
    held_out = np.array([1.0, 2.0, 6.0])
    evaluation = eddy.Evaluation(client.create_dataset("held out", {"x": held_out}), every_steps=every_steps)
    data = client.create_dataset("data", {"x": np.full(4, 32.0)})
    job = create(BOWL, eddy.optim.SGD(0.5), dataset=data, batch_size=2, steps=5, evaluation=evaluation)
    status = job.wait(timeout=60)
    expected = {step: np.mean((32 - 32 / 2**step - held_out) ** 2) / 2 for step in steps}
    assert [(e.step, e.loss) for e in events_of(job, eddy.EvaluationEvent)] == [
        (k, pytest.approx(v)) for k, v in expected.items()
    ]
    assert (status.last_evaluation.step, status.last_evaluation.error) == (5, None)


def test_a_job_that_clients_feed_can_evaluate_with_another_program(client, create):
    client.create_dataset("held out", {"y": np.array([-3.0, -1.5, 0.0, 1.0])})
    program = eddy.trace(
        lambda y, w: {"loss": w, "above": eddy.mean(eddy.astype(y > w, "f64"))}, {"y": VECTOR}, parameters=W
    )
    job = create(steps=2, evaluation=eddy.Evaluation("held out", 3, 1, program))
    job.contribute({"x": [1.0]})
    job.contribute({"x": [1.0]})
    job.wait(timeout=60)
    assert [(e.step, e.loss, e.metrics) for e in events_of(job, eddy.EvaluationEvent)] == [
        (1, -1, {"above": 0.5}),
        (2, -2, {"above": 0.75}),
    ]


def _positive(x, w):
    eddy.check(eddy.all(x > 0), "x must be positive")
    return eddy.mean(w * x)


def test_a_bad_example_costs_its_batch_or_its_evaluation_alone(client, create):
    data = client.create_dataset("data", {"x": np.array([1.0, -1.0, 10.0])})
    program = eddy.trace(_positive, {"x": VECTOR}, parameters=W)
    job = create(program, dataset=data, batch_size=1, epochs=1, shuffle=False, evaluation=eddy.Evaluation(data))
    assert [event.skipped for event in finished(job)] == [False, True, False]
    assert w_of(job) == -11
    (rejection,), evaluation = events_of(job, eddy.RejectionEvent), job.status().last_evaluation
    assert rejection.error.reason == evaluation.error.reason == "CHECK_FAILED"
    assert evaluation.loss is None


@pytest.mark.parametrize("role", ["dataset", "evaluation"])
@pytest.mark.parametrize(
    ("columns", "error"),
    [
        (None, eddy.NotFoundError),
        ({"y": BITS}, eddy.InvalidArgumentError),
        ({"x": np.float32(BITS)}, eddy.InvalidArgumentError),
        ({"x": np.ones((2, 2))}, eddy.InvalidArgumentError),
        ({"x": BITS, "w": BITS}, eddy.InvalidArgumentError),
    ],
)
def test_a_data_set_that_does_not_suit_the_program_makes_no_job(client, create, role, columns, error):
    if columns:
        client.create_dataset("data", columns)
    settings = {"dataset": "data", "batch_size": 2} if role == "dataset" else {"evaluation": eddy.Evaluation("data")}
    with pytest.raises(error):
        create(**settings, steps=1)
    assert client.jobs() == []


def test_pausing_and_resuming_change_no_bit(client, create):
    def noisy(x, key, w):
        return eddy.mean((eddy.dropout(key, x, 0.25) @ w - 1) ** 2)

    specs = {"x": eddy.Spec("f32", ["n", 64]), "key": eddy.Spec("i64")}
    program = eddy.trace(noisy, specs, parameters={"w": np.zeros((64, 16), np.float32)})
    data = client.create_dataset("data", {"x": np.random.default_rng(0).normal(size=(100, 64)).astype(np.float32)})
    settings = {"optimizer": eddy.optim.AdamW(), "dataset": data, "batch_size": 32, "key_input": "key"}
    broken, step = create(program, **settings), 0
    for _ in range(10):
        broken.resume()
        broken.wait(step + 1, timeout=60)
        assert broken.pause().state == "paused"
        step = broken.status().step
    unbroken = create(program, name="unbroken", steps=step, **settings)
    unbroken.wait(timeout=60)
    assert broken.status().step == step
    assert broken.parameters()["w"].tobytes() == unbroken.parameters()["w"].tobytes()


def test_a_cancelled_job_keeps_its_weights_and_cannot_go_on(client, create):
    job = create(dataset=client.create_dataset("data", {"x": np.ones(2)}), batch_size=1)
    job.wait(3, timeout=60)
    status = job.cancel()
    assert (status.state, status.total_steps, w_of(job)) == ("cancelled", None, -status.step)
    assert job.wait().state == "cancelled"
    for call in (job.resume, job.pause, lambda: job.wait(status.step + 1)):
        with pytest.raises(eddy.FailedPreconditionError):
            call()


@pytest.mark.parametrize("change", ["pause", "cancel", "delete"])
def test_a_step_that_never_ends_can_be_given_up(client, create, change):
    def endless(x, w):
        return w * eddy.while_loop(lambda v: v > 0, lambda v: (eddy.sqrt(v),), (x[0],))[0]

    data = client.create_dataset("data", {"x": np.ones(1)})
    job = create(eddy.trace(endless, {"x": VECTOR}, parameters=W), dataset=data, batch_size=1)
    with pytest.raises(eddy.DeadlineExceededError):
        job.wait(1, timeout=0.1)
    assert job.parameters(timeout=60) == W
    getattr(job, change)(timeout=60)


def test_a_job_keeps_the_data_set_that_it_began_with(client, create, bits):
    job = create(dataset=bits, batch_size=10, epochs=1, paused=True)
    bits.delete()
    client.create_dataset("bits", {"x": np.zeros(10)})
    job.resume()
    finished(job)
    assert w_of(job) == pytest.approx(-BITS.mean(), rel=1e-12)


def test_a_job_that_feeds_itself_takes_no_contributions(create, bits):
    job = create(dataset=bits, batch_size=1, paused=True)
    for call in (lambda: job.contribute({"x": [1.0]}, timeout=60), lambda: job.step(timeout=60)):
        with pytest.raises(eddy.FailedPreconditionError):
            call()
