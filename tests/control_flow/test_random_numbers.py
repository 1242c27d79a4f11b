"""eddy.random. Every seed is fixed, and every statistical bound is five standard deviations."""

import itertools
import math

import numpy as np
import pytest

import eddy
from eddy import Spec, random

from ..ops import philox
from .routes import repeat

KEY, N = Spec("i64"), 20_000


def draw(client, function, seed=2024):
    outputs = client.load(eddy.trace(function, {"key": KEY})).run({"key": seed})
    return outputs[0] if len(outputs) == 1 else outputs


def assert_frequencies(draws, probabilities):
    """Pearson's chi-square test, with Wilson and Hilferty's approximation to its tail."""
    counts, expected = np.bincount(draws.ravel(), minlength=len(probabilities)), draws.size * np.array(probabilities)
    assert len(counts) == len(expected)
    assert not counts[expected == 0].any()
    counts, expected = counts[expected > 0], expected[expected > 0]
    freedom = len(counts) - 1
    variance = 2 / (9 * freedom)
    assert ((counts - expected) ** 2 / expected).sum() < freedom * (1 - variance + 5 * math.sqrt(variance)) ** 3


def bins(x, count):
    return np.floor(x.astype(np.float64) * count).astype(np.int64)


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64"])
def test_uniform_draws_and_their_neighbours_fill_the_unit_square_evenly(client, dtype):
    pairs = bins(draw(client, lambda key: random.uniform(key, (N, 2), dtype)), 8)
    assert (pairs.min(), pairs.max()) == (0, 7)
    assert_frequencies(pairs[:, 0] * 8 + pairs[:, 1], [1 / 64] * 64)


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_normal_draws_have_the_moments_and_quantiles_of_the_distribution(client, dtype):
    x = draw(client, lambda key: random.normal(key, N, dtype)).astype(np.float64)
    for power, mean, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)]:
        assert abs(np.mean(x**power) - mean) < 5 * math.sqrt(variance / N)
    assert_frequencies(bins((1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2, 50), [1 / 50] * 50)


@pytest.mark.parametrize(("dtype", "low", "high"), [("i64", -3, 4), ("u8", 0, 256), ("i8", -128, 128)])
def test_integers_cover_their_range_evenly(client, dtype, low, high):
    x = draw(client, lambda key: random.integers(key, N, low, eddy.asarray(high) + 0, dtype))
    assert x.dtype == Spec(dtype).dtype
    assert_frequencies(x.astype(np.int64) - low, [1 / (high - low)] * (high - low))


def test_categorical_draws_follow_the_softmax_of_each_column(client):
    probabilities = np.array([[0.5, 0.0], [0.1, 0.25], [0.4, 0.75]])
    x = draw(client, lambda key: random.categorical(key, eddy.log(probabilities) + 100, axis=0, shape=(N, 2)))
    assert x.shape == (N, 2)
    for column in range(2):
        assert_frequencies(x[:, column], probabilities[:, column])


def test_bernoulli_draws_follow_each_probability(client):
    x = draw(client, lambda key: random.bernoulli(key, [0, 0.3, 1], (N, 3)))
    assert (x.dtype, x[:, 0].any(), x[:, 2].all()) == (bool, False, True)
    assert_frequencies(x[:, 1], [0.7, 0.3])


def test_every_permutation_is_as_likely(client):
    x = draw(client, lambda key: eddy.scan(lambda c, k: (c, random.permutation(k, 4)), None, random.split(key, 2400)))
    numbers = {order: i for i, order in enumerate(itertools.permutations(range(4)))}
    assert_frequencies(np.array([numbers[tuple(row)] for row in x]), [1 / 24] * 24)


def test_a_tensor_is_shuffled_as_its_positions_are(client):
    x = np.arange(20.0).reshape(2, 10)
    order, shuffled = draw(client, lambda key: (random.permutation(key, 10), random.permutation(key, x, axis=-1)))
    np.testing.assert_array_equal(shuffled, x[:, order])


def test_derived_keys_are_distinct_and_their_draws_unrelated(client):
    def f(key):
        a, b = random.split(key)
        keys = eddy.concat([random.split(a, 500), random.split(b, 500), random.fold_in(a, eddy.arange(500))])
        return keys, *(random.uniform(k, N) for k in (key, a, b, random.fold_in(key, 0), key + 1))

    keys, *streams = draw(client, f)
    assert len(set(keys)) == 1500
    for x, y in itertools.combinations(streams, 2):
        assert_frequencies(bins(x, 4) * 4 + bins(y, 4), [1 / 16] * 16)


@pytest.mark.parametrize("seed", [0, -(2**63), 2**63 - 1])
def test_a_key_is_any_integer_traced_or_not(client, seed):
    for x in draw(client, lambda key: [random.uniform(k, (2, 3)) for k in (key, seed, random.key(seed))], seed):
        np.testing.assert_array_equal(x, philox.uniform(seed, (2, 3), "f32"))


def test_gradients_pass_through_the_bounds_of_a_uniform_draw_of_traced_shape(check):
    def f(e, low, high):
        return random.uniform(7, low.shape, "f64", low, high)

    u = philox.uniform(7, (3,), "f64")
    low = np.array([1.0, 2.0, 3.0])
    check(f, {"low": low, "high": 5.0}, [low + u * (5 - low)], {"low": 1 - u, "high": u.sum()})


def noisy(x, key):
    def step(i, v):
        return (eddy.checkpoint(lambda: eddy.dropout(random.fold_in(key, i), v * x, 0.125))(),)

    return repeat(eddy, 5, step, x)[0]


X = np.linspace(0.9, 1.1, 64)
SCALE = np.prod([(philox.uniform(philox.fold_in(3, i), X.shape, "f32") >= 0.125) / 0.875 for i in range(5)], axis=0)


def test_backward_and_recomputation_see_forwards_draws(check):
    check(lambda e, x, key: noisy(x, key), {"x": X, "key": 3}, [SCALE * X**6], {"x": SCALE * 6 * X**5})


def test_the_second_order_sees_forwards_draws(check):
    def slope(e, x, key):
        return e.grad(lambda x: e.sum(noisy(x, key)))(x)

    check(slope, {"x": X, "key": 3}, [SCALE * 6 * X**5], {"x": SCALE * 30 * X**4})


def test_dropout_of_everything_gives_zeros_and_no_nan(client):
    program = eddy.trace(lambda x, rate: eddy.dropout(0, x, rate), {"x": Spec("f64", [2]), "rate": Spec("f64")})
    (y,), gradients = client.load(program).split("x").value_and_grad({"x": [1, np.inf], "rate": 1}, [[1, 1]])
    assert (y.tolist(), gradients["x"].tolist()) == ([0, 0], [0, 0])


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda n: random.integers(0, 2, n, n), "random_integers"),
        (lambda n: random.integers(0, 2, -(2**63), n), "random_integers"),
        (lambda n: random.integers(0, 2, 0, n, "u8"), "do not fit in u8"),
        (lambda n: random.normal(0, -n), "negative"),
        (lambda n: random.uniform(0, (-n, -n)), "negative"),
        (lambda n: random.split(0, -n), "negative"),
        (lambda n: eddy.dropout(0, [1.0], n), "rate"),
        (lambda n: eddy.dropout(0, [1.0], n * math.nan), "rate"),
        (lambda n: random.uniform(0, 1, minval=eddy.zeros(n)), "broadcast"),
    ],
)
def test_a_mistake_that_depends_on_data_fails_the_run_at_its_line(client, mistake, cause):
    loaded = client.load(eddy.trace(mistake, {"n": Spec("i64")}))
    with pytest.raises((eddy.InvalidArgumentError, eddy.FailedPreconditionError), match=cause) as caught:
        loaded.run({"n": 257})
    assert (caught.value.file, caught.value.line) == (__file__, mistake.__code__.co_firstlineno)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: random.key(0.5), "a key must be an int"),
        (lambda: random.key(2**63), "does not fit in i64"),
        (lambda: random.normal(random.split(0)), r"a key must be an integer scalar, but is i64\[2\]"),
        (lambda: random.fold_in(0, 0.5), "must be integers"),
        (lambda: random.split(0, -1), "negative"),
        (lambda: random.uniform(0, (), "i32"), "draws floats, but the dtype is i32"),
        (lambda: random.uniform(0, (), minval=[0, 1]), "does not broadcast"),
        (lambda: random.integers(0, (), 0, 2, "f32"), "draws integers, but the dtype is f32"),
        (lambda: random.integers(0, (), 2, 2), "there must be from 1 to"),
        (lambda: random.integers(0, (), -1, 2, "u8"), "do not fit in u8"),
        (lambda: random.categorical(0, 1.0), "out of range for rank 0"),
        (lambda: random.categorical(0, np.ones((2, 0))), "is empty"),
        (lambda: random.categorical(0, np.ones((2, 3)), shape=()), "too short"),
        (lambda: random.categorical(0, np.ones((2, 3)), shape=3), "does not broadcast"),
        (lambda: random.bernoulli(0, 1.5), "must be from 0 to 1"),
        (lambda: random.permutation(0, 2.5), "must be an integer scalar"),
        (lambda: eddy.dropout(0, [1.0], -0.1), "must be from 0 to 1"),
        (lambda: eddy.dropout(0, [1.0], [0.5]), "must be a scalar"),
    ],
)
def test_a_mistake_is_refused_at_its_line(mistake, cause):
    with pytest.raises(eddy.TraceError, match=cause) as caught:
        eddy.trace(mistake)
    assert (caught.value.file, caught.value.line) == (__file__, mistake.__code__.co_firstlineno)
