"""Loops as native code: their branches, accesses, errors and limits."""

import time

import numpy as np
import pytest

import eddy
from eddy import Spec, TensorArray

INT64_MIN = -(2**63)


def line_of(function, offset):
    return __file__, function.__code__.co_firstlineno + offset


def soon(holds):
    deadline = time.monotonic() + 20
    while not (held := holds()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return held


def test_a_switch_takes_each_branch_and_its_default(gives):
    def f(picks):
        def step(total, k):
            branches = [lambda: total + 1, lambda: total * 3, lambda: total - 5]
            total = eddy.switch(k, branches, default=lambda: -total)
            return total, total

        return eddy.scan(step, 0, picks)[1]

    picks = np.array([0, 1, 2, 3, -1, 1, 2**32, INT64_MIN, 0])
    gives(f, {"picks": picks}, ([1, 3, -2, 2, -2, -6, 6, -6, -5],), native=["add", "multiply", "subtract"])


def test_a_switch_without_a_default_fails_beyond_its_branches(fails):
    def f(n):
        return eddy.fori_loop(0, n, lambda i, x: eddy.switch(i, [lambda: x + 1, lambda: x * 2]), 0)

    error, _ = fails(f, {"n": 3}, eddy.OutOfRangeError)
    assert (error.file, error.line) == line_of(f, 1)


def test_a_branch_that_is_not_taken_cannot_fail(gives):
    def f(divisors):
        return eddy.scan(lambda s, d: (s + eddy.cond(d != 0, lambda: 12 // d, lambda: 100), None), 0, divisors)[0]

    gives(f, {"divisors": np.array([3, 0, -5, 0])}, (4 + 100 - 3 + 100,), native=["floor_divide"])


def test_a_check_stops_the_loop_at_its_trip(fails):
    def step(i, total):
        eddy.check(total < 10, "too much")
        eddy.emit("total", total)
        return total + i

    error, emits = fails(lambda n: eddy.fori_loop(0, n, step, 0), {"n": 100}, eddy.FailedPreconditionError)
    assert "too much" in str(error)
    assert (error.file, error.line) == line_of(step, 1)
    assert [value for _, value in emits] == [0, 0, 1, 3, 6]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("divide", [eddy.floor_divide, eddy.remainder])
def test_integer_division_by_zero_is_an_error(fails, divide, dtype):
    def step(total, d):
        return total + divide(100, d), None

    divisors = np.array([3, 2, 1, 0, 4], dtype)
    error, _ = fails(lambda d: eddy.scan(step, d[0], d)[0], {"d": divisors}, eddy.InvalidArgumentError)
    assert (error.op, error.file, error.line) == (divide.__name__, *line_of(step, 1))


def test_division_by_a_constant_zero_is_an_error_only_on_a_trip(fails, gives):
    def f(n):
        return eddy.fori_loop(0, n, lambda i, x: x + i // 0, 7)

    assert fails(f, {"n": 1}, eddy.InvalidArgumentError)[0].op == "floor_divide"
    gives(f, {"n": 0}, (7,), native=[])


def test_the_least_integer_over_minus_one_wraps(gives):
    def f(a, b):
        return eddy.scan(lambda _, x: (None, (x[0] // x[1], x[0] % x[1])), None, (a, b))[1]

    inputs = {"a": np.array([7, INT64_MIN, INT64_MIN]), "b": np.array([-2, -1, 1])}
    gives(f, inputs, ([-4, INT64_MIN, INT64_MIN], [-1, 0, 0]))


def read(x, i):
    return x.at[0].add(x[i])


def read_captured(x, i):
    return x[i]


def write(x, i):
    return x.at[i].set(1.0)


def add_to(x, i):
    return x.at[i].add(1.0)


@pytest.mark.parametrize("bad", [4, -5, 2**32, 2**61, INT64_MIN])
@pytest.mark.parametrize("access", [read, read_captured, write, add_to])
def test_an_index_out_of_range_is_an_error_after_good_ones(fails, access, bad):
    def f(x, order):
        if access is read_captured:
            return eddy.scan(lambda total, i: (total + access(x, i), None), x[0], order)[0]
        return eddy.scan(lambda x, i: (access(x, i), None), x, order)[0]

    error, _ = fails(f, {"x": np.arange(4.0), "order": np.array([0, 3, -4, bad, 1])}, eddy.OutOfRangeError)
    assert (error.file, error.line) == line_of(access, 1)
    assert str(bad) in str(error)


def test_each_axis_has_its_own_range(fails):
    def f(m, n):
        return eddy.fori_loop(0, n, lambda i, total: total + m[0, i], m[0, 0])

    fails(f, {"m": np.ones((5, 3)), "n": 4}, eddy.OutOfRangeError)


@pytest.mark.parametrize("view", [lambda m: m, lambda m: m.T, lambda m: m[::-1, 1:]], ids=["plain", "turned", "cut"])
def test_negative_indices_count_from_the_end_of_any_view(gives, view):
    def f(m, rows, columns):
        seen = view(m)
        return eddy.scan(lambda _, at: (None, seen[at[0], at[1]]), None, (rows, columns))[1]

    m, rows, columns = np.arange(20.0).reshape(4, 5), np.array([0, -1, -4, 3, -2]), np.array([1, -1, 2, -4, -3])
    gives(f, {"m": m, "rows": rows, "columns": columns}, (view(m)[rows, columns],))


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.float16, np.float32, np.float64])
def test_updates_land_in_order_and_leave_the_input_alone(gives, dtype):
    def f(x, order, values):
        def step(state, item):
            return (state[0].at[item[0]].set(item[1]), state[1].at[item[0]].add(item[1])), None

        return *eddy.scan(step, (x, x), (order, values))[0], x

    x, order, values = np.array([10, 20, 30, 40], dtype), np.array([1, -1, 1, 0, -3]), np.arange(1, 6).astype(dtype)
    gives(f, {"x": x, "order": order, "values": values}, ([4, 5, 30, 2], [14, 29, 30, 42], x), native=["less"])


def test_a_trip_reads_what_the_last_one_wrote(gives):
    def f(x):
        return eddy.fori_loop(1, x.shape[0], lambda i, x: x.at[i].add(x[i - 1]), x)

    gives(f, {"x": np.arange(50.0)}, (np.cumsum(np.arange(50.0)),))


def test_an_update_of_a_broadcast_value_touches_one_element(gives):
    def f(x, n):
        return eddy.fori_loop(0, n, lambda i, y: y.at[i].add(i), eddy.broadcast_to(x, (n + 1,)))

    gives(f, {"x": 10, "n": 4}, ([10, 11, 12, 13, 10],), native=["less"])


@pytest.mark.parametrize("count", [0, 1, 33, 5000])
def test_an_array_of_scalars_is_appended_to_and_read_back(gives, count):
    def f(start, n):
        squares = eddy.fori_loop(0, n, lambda i, a: a.append(i * i), start)
        backwards = eddy.fori_loop(0, n, lambda i, a: a.append(squares.read(n + 1 - i)), TensorArray("i64"))
        return squares.stack(), backwards.stack(), start.stack()

    squares = np.arange(count) ** 2
    gives(f, {"start": [7, 8], "n": count}, ([7, 8, *squares], squares[::-1], [7, 8]), native=["less"])


def test_an_array_is_read_written_and_popped_as_it_is_carried(gives):
    def f(stack):
        def fold(stack):
            stack, top = stack.pop()
            last = stack.size() - 1
            return (stack.write(last, stack.read(last) * 10 + top),)

        return eddy.while_loop(lambda stack: stack.size() > 1, fold, (stack,))[0].stack()

    gives(f, {"stack": [1, 2, 3, 4]}, ([10 + 20 + 30 + 4],))


def test_a_read_past_the_end_of_an_array_is_an_error(fails):
    def f(a, n):
        return eddy.fori_loop(0, n, lambda i, total: total + a.read(i), 0)

    error, _ = fails(f, {"a": [1, 2, 3], "n": 4}, eddy.OutOfRangeError)
    assert (error.file, error.line) == line_of(f, 1)


def test_an_inner_loop_sees_a_new_tensor_on_each_outer_trip(gives):
    def f(m):
        def outer(i, sums):
            row = m[i] * 2
            return eddy.fori_loop(0, i, lambda j, sums: sums.append(row[j] + i), sums)

        return eddy.fori_loop(0, m.shape[0], outer, TensorArray("i64")).stack()

    m = np.arange(36).reshape(6, 6)
    gives(f, {"m": m}, ([2 * m[i, j] + i for i in range(6) for j in range(i)],), native=["less"])


@pytest.mark.parametrize("count", range(5))
def test_state_that_changes_places_moves_all_at_once(gives, count):
    def f(a, b, c, u, v, n):
        return eddy.fori_loop(0, n, lambda i, s: (s[1], s[2], s[0], s[4], s[3]), (a, b, c, u, v))

    vectors = [np.arange(2.0), np.arange(3.0)]
    outputs = (*np.roll([1, 2, 3], -count), vectors[count % 2], vectors[1 - count % 2])
    gives(f, {"a": 1, "b": 2, "c": 3, "u": vectors[0], "v": vectors[1], "n": count}, outputs, native=["less"])


def test_emits_carry_the_values_of_their_trip(client, load):
    def step(i, x):
        eddy.emit("x", x)
        eddy.cond(i % 2 == 1, lambda: eddy.emit("odd", i), lambda: None)
        return x * 3

    loaded = load(lambda n: eddy.fori_loop(0, n, step, 1), {"n": 0})
    stream = loaded.stream({"n": 4}, tier="compiled", profile=True)
    assert list(stream) == [("x", 1), ("x", 3), ("odd", 1), ("x", 9), ("x", 27), ("odd", 3)]
    assert "multiply" not in {row.op for row in stream.profile.rows}


@pytest.mark.parametrize("nested", [False, True])
def test_a_deadline_stops_an_endless_loop(nested):
    def count(n):
        return eddy.while_loop(lambda i: i != n, lambda i: ((i + 1) % 1000,), (0,))[0]

    def f(n):
        # This is held for as long as the loop runs.
        ballast = eddy.arange(100_000 + n)
        return ballast[eddy.fori_loop(0, 3, lambda i, total: total + count(n - i), 0) if nested else count(n)]

    with eddy.connect(threads=1) as client:
        loaded = client.load(eddy.trace(f, {"n": Spec("i64")}))
        assert loaded.run({"n": 5}, tier="compiled", profile=True) == (12 if nested else 5,)
        assert "remainder" not in {row.op for row in client.last_profile.rows}
        idle = client.info().memory_used
        stream = loaded.stream({"n": -1}, tier="compiled", timeout=1)
        assert soon(lambda: client.info().memory_used > idle + 700_000)
        with pytest.raises(eddy.DeadlineExceededError):
            _ = stream.outputs
        assert soon(lambda: client.info().memory_used < idle + 100_000)


def test_the_memory_limit_stops_a_loop_that_appends_for_ever():
    def f(n):
        return eddy.while_loop(lambda i, a: i != n, lambda i, a: (i + 1, a.append(i)), (0, TensorArray("i64")))[1]

    with eddy.connect(threads=1, memory_limit=2**24) as client, pytest.raises(eddy.ResourceExhaustedError):
        client.load(eddy.trace(f, {"n": Spec("i64")})).run({"n": -1}, tier="compiled", timeout=60)


def test_a_memory_budget_holds_and_leaves_the_gradient_its_bits(client, load):
    inputs, budget = {"x": np.float64(2), "w": np.float64(1.0001), "n": 5000}, 4000
    loaded = load(lambda x, w, n: eddy.fori_loop(0, n, lambda i, x: x * w, x), inputs)
    _, whole = loaded.split(["x", "w"]).forward(inputs, tier="interpreted")
    _, within = loaded.split(["x", "w"], budget).forward(inputs, tier="compiled")
    assert within.nbytes <= budget < whole.nbytes
    gradients = within.backward([1.0], tier="compiled", profile=True)
    assert sum(row.calls for row in client.last_profile.rows if row.op == "multiply") < inputs["n"]
    assert gradients == whole.backward([1.0], tier="interpreted")
    assert gradients == pytest.approx({"x": 1.0001**5000, "w": 2 * 5000 * 1.0001**4999}, rel=1e-10)
