"""What tracing knows of small tensors agrees with what the server computes."""

import numpy as np
import pytest

import eddy
from eddy._importing import known
from eddy._importing.errors import Unsupported

INPUTS = {"x": eddy.Spec("f32", ["n", 3, "m"]), "i": eddy.Spec("i64", [2])}


def traced(function):
    found = []
    eddy.trace(lambda x, i: found.append(function(x, i)), INPUTS)
    return found[0]


def test_sees_through_shape_computations_to_the_sizes_themselves():
    def reshaped(x, i):
        shape = known.as_vector(x.shape)
        target = eddy.concat([shape[:1], eddy.expand_dims(shape[1] * 2 // 2), eddy.take(shape, [-1])])
        sizes = known.sizes(eddy.where(target == -1, 1, target))
        return sizes[0]._value is x.shape[0]._value, sizes[1], sizes[2]._value is x.shape[2]._value

    assert traced(reshaped) == (True, 3, True)


def test_knows_which_sizes_are_not_negative():
    def judged(x, i):
        n = x.shape[0]
        return [known.is_natural(size) for size in (n, n * 2 + 1, n - 1, i[0], eddy.maximum(i[0], 0), -1)]

    assert traced(judged) == [True, True, False, False, True, False]


def test_leaves_an_error_to_the_server():
    assert traced(lambda x, i: known.constant(eddy.asarray([1]) // 0)) is None
    with pytest.raises(Unsupported, match="the axis known only at run time"):
        traced(lambda x, i: known.required_constant(i, "the axis"))


def test_follows_a_long_chain():
    def counted(x, i):
        total = eddy.asarray([0])
        for _ in range(3000):
            total = total + 1
        return known.constant(total)

    assert traced(counted).tolist() == [3000]


STEPS = [
    lambda a, b: a + b,
    lambda a, b: a - b[::-1],
    lambda a, b: (a * b) % 7 - 3,
    lambda a, b: a // (abs(b) + 1),
    lambda a, b: eddy.where(a < 0, b, a),
    lambda a, b: eddy.where(a == -1, -b, eddy.maximum(a, b)),
    lambda a, b: eddy.concat([a[1:], b[:1]]),
    lambda a, b: eddy.take(a, [2, -3, 1]) + eddy.sum(b),
    lambda a, b: eddy.broadcast_to(eddy.min(a, keepdims=True), [3]) + eddy.arange(3),
    lambda a, b: eddy.astype(eddy.floor(eddy.astype(a, "f32") * 1.5), "i64"),
    lambda a, b: eddy.reshape(eddy.stack([a, b]).T, [-1])[1:4],
]


@pytest.mark.parametrize("seed", range(20))
def test_agrees_with_the_server_on_random_computations(client, seed):
    rng = np.random.default_rng(seed)

    def both(x, i):
        values = [known.as_vector(x.shape), eddy.asarray([4, -1, 0]), eddy.concat([i, [2]])]
        for step in rng.choice(STEPS, 8):
            values.append(step(*(values[k] for k in rng.integers(len(values), size=2))))
        sizes = [size for value in values for size in known.sizes(value)]
        return eddy.concat(values), known.as_vector(sizes), np.array(list(map(known.is_natural, sizes)))

    direct, seen, natural = client.load(eddy.trace(both, INPUTS)).run({"x": np.zeros((2, 3, 0), "f4"), "i": [-1, 5]})
    assert seen.tolist() == direct.tolist()
    assert (direct[natural] >= 0).all()
