"""Indexing and `.at`, against NumPy."""

import itertools

import numpy as np
import pytest

import eddy
from eddy import Spec

X = np.arange(120.0).reshape(2, 3, 4, 5)
ROWS, GRID = np.array([1, -2]), np.array([[0], [-1], [1]])
KEYS = [
    (),
    1,
    -1,
    (1, -2),
    (0, 1, 2, 3),
    (..., 2),
    (None, ..., None),
    np.s_[:, 1],
    np.s_[1, :, -1],
    np.s_[1, 1:, None, ::2],
    np.s_[::-1, -2, 1:3, 4],
    np.s_[1, None, 2],
    np.s_[:, 5:, 1],
    ROWS,
    [],
    np.s_[:, [2, 0]],
    np.s_[ROWS, GRID],
    np.s_[:, ROWS, 1],
    np.s_[ROWS, :, GRID],
    np.s_[1, :, ROWS],
    np.s_[:, ROWS, None, GRID],
    np.s_[:, ROWS, ..., ROWS, :],
    np.s_[1:, ::-2, ROWS],
    np.s_[None, :, ROWS, 1:3],
    np.s_[:, GRID, 1:, ROWS],
    np.s_[:1, :, :, ROWS],
    X % 7 == 0,
    np.s_[:, X[0, :, :, 0] % 2 == 0, 1:],
    np.s_[ROWS, :, np.array([True, False, False, True])],
]


def spec(array, dynamic):
    return Spec(array.dtype, [None if dynamic else size for size in array.shape])


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "traced"])
@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_get_set_add_and_max_match_numpy(client, key, dynamic):
    entries = key if isinstance(key, tuple) else (key,)
    indices = {f"i{n}": np.asarray(e) for n, e in enumerate(entries) if dynamic and isinstance(e, int | np.ndarray)}
    values = -np.arange(X[key].size, dtype=np.float64).reshape(X[key].shape)

    def function(x, values, **traced):
        key = tuple(traced.get(f"i{n}", entry) for n, entry in enumerate(entries))
        return x[key], x.at[key].set(values), x.at[key].add(values), x.at[key].set(0.5), x.at[key].max(values + 60)

    inputs = {"x": X, "values": values, **indices}
    results = client.load(eddy.trace(function, {k: spec(v, dynamic) for k, v in inputs.items()})).run(inputs)
    replaced, added, filled, raised = X.copy(), X.copy(), X.copy(), X.copy()
    replaced[key], filled[key] = values, 0.5
    np.add.at(added, key, values)
    np.maximum.at(raised, key, values + 60)
    for got, expected in zip(results, (X[key], replaced, added, filled, raised), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


BOUNDS = [None, -(2**70), -5, -3, -1, 0, 1, 3, 5]


@pytest.mark.parametrize("step", [1, 2, -1, -3])
@pytest.mark.parametrize(("declared", "length"), [(4, 4), (0, 0), (None, 4), (None, 1), (None, 0)])
def test_slices_clamp_as_in_python(client, declared, length, step):
    x, keys = np.arange(length), [slice(*pair, step) for pair in itertools.product(BOUNDS, BOUNDS)]
    program = eddy.trace(lambda x: [x[key] for key in keys], {"x": Spec("i64", [declared])})
    assert [part.tolist() for part in client.load(program).run({"x": x})] == [x[key].tolist() for key in keys]


def test_traced_bounds_clamp_as_in_python(client):
    def parts(x, a, b):
        return [x[a:b], x[a:], x[:b], x[a:b:2], x[a:b:-1], x[a::-2], x[:b:-1]]

    loaded = client.load(eddy.trace(parts, {"x": Spec("i64", [None]), "a": Spec("i64"), "b": Spec("i32")}))
    for length, a, b in itertools.product([0, 4], BOUNDS[2:], BOUNDS[2:]):
        x = np.arange(length)
        assert [p.tolist() for p in loaded.run({"x": x, "a": a, "b": b})] == [p.tolist() for p in parts(x, a, b)]


@pytest.mark.parametrize("index", [3, -4, -7])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x[i],
        lambda x, i: x[i, 1:],
        lambda x, i: x.at[i, 1:].set(0),
        lambda x, i: eddy.dynamic_slice(x, [i], [1], axes=[0]),
    ],
)
def test_an_index_out_of_range_is_an_error(client, function, index):
    loaded = client.load(eddy.trace(function, {"x": Spec("f64", [None, 2]), "i": Spec("i64")}))
    with pytest.raises(eddy.OutOfRangeError) as caught:
        loaded.run({"x": np.zeros((3, 2)), "i": index})
    assert caught.value.file == __file__


def test_a_dynamic_slice_keeps_static_sizes(client):
    def function(x, i):
        window = eddy.dynamic_slice(x, [i, 1], [2, 2])
        assert window.shape == (2, 2)
        return window, eddy.dynamic_update_slice(x, -window, [i, 0])

    x = np.arange(12.0).reshape(4, 3)
    loaded = client.load(eddy.trace(function, {"x": Spec("f64", [None, 3]), "i": Spec("i64")}))
    window, updated = loaded.run({"x": x, "i": -3})
    assert window.tolist() == [[4, 5], [7, 8]]
    assert updated.tolist() == [[0, 1, 2], [-4, -5, 5], [-7, -8, 8], [9, 10, 11]]


def test_a_mask_of_the_wrong_size_is_an_error(client):
    loaded = client.load(eddy.trace(lambda x, m: x[m], {"x": Spec("f32", [None]), "m": Spec("bool", [None])}))
    with pytest.raises(eddy.Error, match="differ in size"):
        loaded.run({"x": [1, 2, 3], "m": [True, False]})
