"""The gradient of a table whose rows are gathered leaves a split as those rows."""

import numpy as np
import pytest

import eddy

from .budgets import ROOM, assert_identical, assert_passes_the_memory_limit, crowded, drift, least_budget, small_server
from .routes import SIZES, TIMEOUT, Halves, ask_pytorch, assert_close, load, number, repeat

ROWS = 20
TABLE = np.random.default_rng(0).normal(size=(ROWS, 3))


def with_table(table=TABLE, **others):
    return {"table": table, **{name: np.asarray(value) for name, value in others.items()}}


def assert_rows(gradient, indices, dense, what=""):
    assert isinstance(gradient, eddy.SparseRows)
    np.testing.assert_array_equal(gradient.indices, np.array(indices, np.int64), what, strict=True)
    assert_close(gradient.rows, dense[gradient.indices], what)
    assert_close(gradient.to_dense(len(dense)), dense, what)


@pytest.fixture(params=SIZES)
def check_rows(client, request):
    """Checks by each route that the table's gradient is PyTorch's, and has exactly the rows `indices`."""

    def check_rows(function, inputs, indices, cotangents=None):
        answer = ask_pytorch(function, inputs, cotangents)
        split = load(client, function, inputs, request.param).split(list(answer.gradients), sparse=["table"])
        outputs, saved = split.forward(inputs)
        answer.assert_outputs(outputs, "forward")
        routes = {
            "backward": saved.backward(answer.cotangents, retain=True),
            "streamed backward": saved.stream_backward(answer.cotangents).gradients,
            "value_and_grad": split.value_and_grad(inputs, answer.cotangents)[1],
        }
        for route, gradients in routes.items():
            assert_rows(gradients["table"], indices, answer.gradients["table"], route)
            answer.assert_gradients(gradients | {"table": answer.gradients["table"]}, route)

    return check_rows


def gathered(e, table, ids):
    return e.sin(table[ids])


@pytest.mark.parametrize(
    ("ids", "indices"),
    [
        ([9, 2, 5], [2, 5, 9]),
        ([4, 4, 1, 4], [1, 4]),
        ([-1, 19, -20, 3], [0, 3, 19]),
        ([[7, 1], [1, -2]], [1, 7, 18]),
        (6, [6]),
        (-6, [14]),
        (np.zeros(0, np.int64), []),
        (np.zeros((2, 0), np.int64), []),
        (list(range(19, -1, -1)), range(20)),
    ],
    ids=["unordered", "repeated", "negative", "matrix", "scalar", "negative scalar", "none", "empty matrix", "all"],
)
def test_the_rows_are_those_that_are_gathered(check_rows, ids, indices):
    check_rows(gathered, with_table(ids=ids), indices)


@pytest.mark.parametrize("shape", [(ROWS,), (ROWS, 2, 3), (ROWS, 1), (ROWS, 0)])
def test_rows_may_have_any_shape(check_rows, shape):
    check_rows(gathered, with_table(np.random.default_rng(1).normal(size=shape), ids=[3, 0, 3]), [0, 3])


def test_a_table_without_rows(check_rows):
    check_rows(gathered, with_table(np.zeros((0, 3)), ids=np.zeros(0, np.int64)), [])


def test_several_gathers_add_up_beside_a_dense_gradient(check_rows):
    def f(e, table, a, b, w):
        return e.sum(table[a] * w) * e.sum(e.cos(e.take(table, b, axis=0))) + e.sum(table[2])

    check_rows(f, with_table(a=[5, 1], b=[[1, 11]], w=[1.0, 2.0, 3.0]), [1, 2, 5, 11])


def test_the_tables_size_is_not_a_use_of_its_rows(check_rows):
    check_rows(lambda e, table, ids: table[ids % table.shape[0]], with_table(ids=[43, 21]), [1, 3])


def test_a_use_without_a_gradient_adds_no_rows(check_rows):
    check_rows(lambda e, table: table[4] * e.sum(e.stop_gradient(table)), with_table(), [4])


def test_a_table_that_nothing_reaches_has_no_rows(check_rows):
    check_rows(lambda e, table, w: w * w, with_table(w=2.0), [])


def test_an_output_without_a_cotangent_adds_no_rows(check_rows):
    check_rows(lambda e, table: (table[1], e.sqrt(0 * table[2])), with_table(), [1], [np.ones(3), None])


def recurrence(e, table, ids):
    return repeat(e, ids.shape[0], lambda t, h: (drift(e, h, table[ids[t]]),), e.zeros([3], "f64") + 1)


@pytest.mark.parametrize(("ids", "indices"), [([8, 3, -12, 0, 3], [0, 3, 8]), (np.zeros(0, np.int64), [])])
def test_rows_add_up_through_a_loop(check_rows, ids, indices):
    check_rows(recurrence, with_table(ids=ids), indices)


def test_rows_add_up_through_branches_in_nested_loops(check_rows):
    def f(e, table, ids):
        def inner(i, j, h):
            return (e.cond(ids[i, j] % 2 == 0, lambda: h + e.sum(e.sin(h * table[ids[i, j:]])), lambda: h / 2),)

        return repeat(e, 2, lambda i, h: repeat(e, 3, lambda j, h: inner(i, j, h), h), number(e, 1))

    check_rows(f, with_table(ids=[[1, 4, 7], [9, 11, 2]]), [2, 4, 7])


@pytest.mark.parametrize(("choice", "indices"), [(0, [1, 2]), (1, []), (2, [5])])
def test_only_the_taken_branch_adds_rows(check_rows, choice, indices):
    def f(e, table, ids, k):
        before = table[5]
        return e.switch(k, [lambda: e.sum(table[ids]), lambda: number(e, 1), lambda: e.sum(before**2)])

    check_rows(f, with_table(ids=[2, 1], k=choice), indices)


@pytest.mark.parametrize(
    "function",
    [
        lambda e, table, ids: table @ e.sum(table[ids], 0),
        lambda e, table, ids: (table * 2)[ids],
        lambda e, table, ids: table[:, ids],
        lambda e, table, ids: (table, table[ids]),
        lambda e, table, ids: repeat(e, 2, lambda i, t: (t * t[ids[i]],), table),
        lambda e, table, ids: repeat(e, 2, lambda i, h: (h * table[ids[i]] + e.sum(table, 0),), table[0]),
    ],
    ids=["tied", "scaled first", "columns", "output", "carried", "tied in a loop"],
)
def test_any_other_use_brings_all_rows(check_rows, function):
    check_rows(function, with_table(ids=[2, 1]), range(ROWS))


def test_rows_pass_through_a_checkpoint(client):
    inputs = with_table(ids=[7, 2, 7])
    answer = ask_pytorch(recurrence, inputs)
    loaded = load(client, lambda e, table, ids: e.checkpoint(recurrence)(e, table, ids), inputs)
    _, gradients = loaded.split("table", sparse=["table"]).value_and_grad(inputs, answer.cotangents)
    assert_rows(gradients["table"], [2, 7], answer.gradients["table"])


def test_rows_pass_through_a_gradient_in_something_else(check_rows):
    def f(e, table, ids, x):
        return e.grad(lambda p: e.sum(e.sin(p["x"] * table[ids])))({"x": x})["x"]

    check_rows(f, with_table(ids=[7, 2, 7], x=[1.0, 2.0, 3.0]), [2, 7])


def test_two_tables_of_which_one_is_a_parameter(client):
    def f(a, w, b, i):
        return eddy.sum(a[i] * w * b[i + 1])

    specs = {"a": eddy.Spec("f32", [None]), "w": eddy.Spec("f32", []), "i": eddy.Spec("i32", [None])}
    loaded = client.load(eddy.trace(f, specs, parameters={"b": np.float32([1, 10, 100, 1000])}))
    _, gradients = loaded.split(["a", "w", "b"], sparse=["b", "a"]).value_and_grad(
        {"a": [1, 2, 3], "w": 2, "i": [2, 0]}
    )
    wanted = {
        "a": (np.int64([0, 2]), np.float32([20, 2000])),
        "w": np.float32(3010),
        "b": (np.int64([1, 3]), np.float32([2, 6])),
    }
    assert_identical(gradients, wanted)


def test_budgets_change_nothing(client):
    inputs = with_table(ids=np.random.default_rng(2).integers(-5, 5, 500))
    answer, loaded = ask_pytorch(recurrence, inputs), load(client, recurrence, inputs)
    _, whole = loaded.split("table", sparse=["table"]).value_and_grad(inputs, answer.cotangents)
    assert_rows(whole["table"], [*range(5), *range(15, 20)], answer.gradients["table"])
    least = least_budget(loaded, "table", inputs, sparse=["table"])
    for budget in (least, least + 10_000):
        _, saved = loaded.split("table", budget, sparse=["table"]).forward(inputs)
        assert saved.nbytes <= budget
        assert_identical(saved.backward(answer.cotangents), whole, f"a budget of {budget}")


def test_resident_rows_update_the_table_on_the_server(client):
    ids = np.arange(0, 2000, 20)
    table = client.put(np.ones((2000, 3)))
    split = load(client, lambda e, table, ids: e.sum(table[ids] ** 2), with_table(ids=ids))
    _, gradients = split.split("table", sparse=["table"]).value_and_grad({"table": table, "ids": ids}, resident=True)
    indices, rows = gradients["table"]
    assert isinstance(indices, eddy.RemoteTensor) and isinstance(rows, eddy.RemoteTensor)

    update = load(client, lambda e, table, i, rows: table.at[i].add(-rows), with_table(i=ids, rows=TABLE))
    wanted = np.ones((2000, 3))
    wanted[ids] = -1
    assert_close(update.run({"table": table, "i": indices, "rows": rows})[0], wanted)
    assert_close(gradients["table"].to_dense(2000), 1 - wanted)


def test_the_exported_backward_gives_the_indices_after_the_gradients(client):
    inputs = with_table(ids=[7, -18, 7], w=3.0)
    loaded = load(client, lambda e, table, ids, w: e.sum(table[ids]) * w, inputs)
    halves = Halves(client, loaded.split(["table", "w"], sparse=["table"]))
    rows, by_w, indices = halves.backward.run(halves.run_forward(inputs, [np.asarray(1.0)])[1])
    assert (rows.tolist(), indices.tolist()) == ([[3] * 3, [6] * 3], [2, 7])
    assert by_w == pytest.approx(TABLE[[7, 2, 7]].sum())


def test_no_gradient_of_the_tables_size_is_ever_made():
    def f(e, table, ids):
        return repeat(e, 3, lambda t, total: (total + e.sum(table[ids + t]),), e.sum(table[ids]))

    inputs = with_table(np.ones((2 * ROOM // 64, 8)), ids=[100, 30_000])
    with small_server() as server:
        loaded = load(server, f, inputs)
        dense, sparse = loaded.split("table"), loaded.split("table", sparse=["table"])
        inputs["table"] = server.put(inputs["table"])
        with crowded(server):
            indices, rows = sparse.value_and_grad(inputs)[1]["table"]
            assert_passes_the_memory_limit(dense, inputs)
    assert indices.tolist() == [100, 101, 102, 30_000, 30_001, 30_002]
    assert rows.tolist() == [[count] * 8 for count in (2, 1, 1, 2, 1, 1)]


@pytest.mark.parametrize("per_trip", [(), (2,)], ids=["one row", "two rows"])
def test_memory_grows_with_the_distinct_rows_and_not_with_the_trips(per_trip):
    """A row for each trip would be ten times what the server has free. A few hundred may wait to be merged."""

    def f(e, table, offsets, n):
        return repeat(e, n, lambda t, total: (total + e.sum(table[t % 5 + offsets]),), number(e, 0))

    inputs = with_table(np.ones((ROWS, 256)), offsets=np.zeros(per_trip, np.int64), n=20_000)
    with small_server() as server:
        split = load(server, f, inputs).split("table", ROOM // 4, sparse=["table"])
        with crowded(server):
            indices, rows = split.value_and_grad(inputs, timeout=TIMEOUT)[1]["table"]
    assert indices.tolist() == [0, 1, 2, 3, 4]
    assert_close(rows, np.full((5, 256), 4000.0 * np.prod(per_trip)))


def test_an_index_out_of_range_is_still_an_error(client):
    inputs = with_table(ids=[ROWS])
    with pytest.raises(eddy.OutOfRangeError):
        load(client, gathered, inputs).split("table", sparse=["table"]).forward(inputs)


@pytest.mark.parametrize(
    ("wrt", "sparse", "culprit"),
    [
        (["table"], ["tabel"], "tabel"),
        (["scalar"], ["table"], "table"),
        (["table"], ["table", "table"], "table"),
        (["scalar"], ["scalar"], "scalar"),
        (["array"], ["array"], "array"),
        (["ids"], ["ids"], "ids"),
    ],
    ids=["unknown", "not in wrt", "twice", "scalar", "array", "integers"],
)
def test_a_name_that_cannot_be_sparse_is_refused(client, wrt, sparse, culprit):
    inputs = with_table(ids=[1], scalar=1.0) | {"array": [np.ones(3)]}
    loaded = load(client, lambda e, table, ids, scalar, array: table[ids] * scalar * array.read(0), inputs)
    with pytest.raises(eddy.InvalidArgumentError, match=culprit):
        loaded.split(wrt, sparse=sparse)


def test_a_table_stays_sparse_through_a_checkpoint_in_an_inner_gradient(client):
    def f(table, x):
        return eddy.grad(eddy.checkpoint(lambda x: eddy.sum(table[2]) * x * x))(x)

    loaded = client.load(eddy.trace(f, {"table": eddy.Spec("f64", [5, 3]), "x": eddy.Spec("f64", [])}))
    _, gradients = loaded.split(["table"], sparse=["table"]).value_and_grad({"table": np.ones((5, 3)), "x": 4.0})
    np.testing.assert_array_equal(gradients["table"].indices, [2])
    np.testing.assert_array_equal(gradients["table"].rows, [[8.0, 8.0, 8.0]])
