"""Values and gradients through tensor arrays."""

import numpy as np
import pytest

import eddy

from .routes import number, repeat


def array_of(e, *elements, shape=()):
    array = e.TensorArray("f64", shape)
    for element in elements:
        array = array.append(element)
    return array


def test_read_gives_back_what_was_written(check):
    def f(e, x):
        return e.mean(e.TensorArray("f64", [None]).write(0, x).read(0))

    check(f, {"x": [1.0, 2.0, 3.0, 6.0]}, [3], {"x": [0.25] * 4})


def test_value_used_directly_and_through_an_array_gets_both_gradients(check):
    def f(e, a, b):
        array = array_of(e, a, b, shape=[None])
        return (e.mean(array.read(0)) + e.mean(array.read(1)) + e.mean(a) + e.mean(b)) / 4

    check(f, {"a": [1.0, 3.0], "b": [4.0] * 5}, [3], {"a": [0.25] * 2, "b": [0.1] * 5})


def test_write_at_the_length_appends(check):
    def f(e, x, y):
        array = array_of(e, x)
        array = array.write(array.size(), y)
        return array.read(0), array.read(1)

    check(f, {"x": 8.0, "y": 9.0}, [8, 9], {"x": 2, "y": 3}, cotangents=[2, 3])


def test_slot_read_twice_gets_both_gradients(check):
    def f(e, x):
        array = array_of(e, x)
        return array.read(0) * array.read(-1)

    check(f, {"x": 7.0}, [49], {"x": 14})


def test_overwritten_element_keeps_only_the_reads_before_the_write(check):
    def f(e, old, new):
        array = array_of(e, old)
        before = array.read(0)
        return 3 * before + 5 * array.write(0, new).read(0)

    check(f, {"old": 1.0, "new": 2.0}, [13], {"old": 3, "new": 5})


def test_array_is_unchanged_by_writes_to_its_successors(check):
    def f(e, x, y):
        base = array_of(e, x, x)
        return base.write(1, y).stack(), base.append(y).stack(), base.pop()[0].append(2 * y).stack(), base.stack()

    check(f, {"x": 1.0, "y": 4.0}, [[1, 4], [1, 1, 4], [1, 8], [1, 1]], {"x": 6, "y": 4})


def test_arrays_are_summed_slot_by_slot(check):
    def f(e, p, q):
        first = array_of(e, p, q, shape=[None])
        second = array_of(e, e.zeros_like(p), e.zeros_like(q), shape=[None])
        blank = second.stack()
        second = second.write(0, q).write(1, p)
        return blank, repeat(e, 2, lambda i, sums: (sums.write(i, sums.read(i) + second.read(i)),), first)[0]

    check(f, {"p": [1.0, 2.0], "q": [30.0, 40.0]}, [np.zeros((2, 2)), ([31, 42], [31, 42])], {"p": [2, 2], "q": [2, 2]})


def test_array_is_the_memory_of_a_loop(check):
    def f(e, x):
        start = array_of(e, e.zeros_like(x), shape=[None])
        return e.mean(repeat(e, 5, lambda i, memory: (memory.write(i + 1, memory.read(i) + x),), start)[0].read(5))

    check(f, {"x": [1.0, 2.0, 3.0, 2.0]}, [10], {"x": [1.25] * 4})


def test_nested_loops_share_one_memory(check):
    def f(e, data, x):
        rows = e.TensorArray.unstack(data)

        def advance(_, memory):
            return (memory.append(memory.read(-1) + rows.read(memory.size() - 1) + x),)

        def outer(i, memory):
            return repeat(e, i, advance, *advance(i, memory))

        return e.mean(repeat(e, 2, outer, array_of(e, e.zeros_like(x), shape=[None]))[0].read(-1))

    inputs = {"data": [[1.0, 1.0], [2.0, 2.0], [4.0, 4.0], [99.0, 99.0]], "x": [1.0, 3.0]}
    check(f, inputs, [13], {"data": [[0.5, 0.5]] * 3 + [[0, 0]], "x": [1.5, 1.5]})


def test_popped_elements_leave_no_gradient_in_their_slot(check):
    def f(e, x):
        def step(i, array):
            array = array.append(x * e.astype(i, "f64"))
            return (e.cond(i % 3 == 1, lambda: array.pop()[0], lambda: array),)

        (array,) = repeat(e, 6, step, array_of(e))
        return array.stack(), e.astype(array.size(), "f64")

    check(f, {"x": 2.0}, [[0, 4, 6, 10], 4], {"x": 10})


def test_loop_drains_an_array(check):
    def f(e, x):
        def step(array, y):
            array, top = array.pop()
            return array, y * 10 + top * top

        return e.while_loop(lambda array, y: array.size() > 0, step, (e.TensorArray.unstack(x), number(e, 0)))

    check(f, {"x": [1.0, 2.0, 3.0]}, [(), 941], {"x": [2, 40, 600]})


def test_negative_index_counts_from_the_length_at_that_trip(check):
    def fibonacci(e, a, b):
        return repeat(e, 4, lambda i, s: (s.append(s.read(-1) + s.read(-2)),), array_of(e, a, b))[0].read(-1)

    check(fibonacci, {"a": 2.0, "b": 1.0}, [11], {"a": 3, "b": 5})


def test_ring_buffer_is_overwritten_many_times(check):
    def f(e, x):
        def step(i, ring):
            return (ring.write(i % 3 - 3, e.sin(ring.read((i + 1) % 3)) * ring.read(i % 3) + x[0]),)

        return repeat(e, 8, step, e.TensorArray.unstack(x))[0].stack()

    check(f, {"x": [[0.3, 0.5], [-0.7, 1.1], [0.9, 0.2]]})


def test_elements_may_differ_in_size(check):
    def f(e, x):
        (prefixes,) = repeat(e, x.shape[0] + 1, lambda i, a: (a.append(x[:i]),), array_of(e, shape=[None]))
        return repeat(e, prefixes.size(), lambda i, total: (total + e.sum(prefixes.read(i) ** 2),), number(e, 0))

    check(f, {"x": [1.0, 2.0, 3.0]}, [20], {"x": [6, 8, 6]})


def test_write_may_change_the_size_of_a_slot(check):
    def f(e, x):
        def step(i, array):
            return (array.write(i % 2, e.concat([e.sin(array.read(0)), array.read(1)[:1]])),)

        return repeat(e, 4, step, array_of(e, x, x[1:], shape=[None]))

    check(f, {"x": [0.5, 1.5, -1.0]})


@pytest.mark.parametrize(("declared", "stacked"), [([2], (0, 2)), ([None], (0, 0))])
def test_empty_array_stacks_to_its_declared_shape(check, declared, stacked):
    def f(e, x, n):
        return repeat(e, n, lambda i, array: (array.append(x),), e.TensorArray("f64", declared))[0].stack()

    check(f, {"x": [4.0, 5.0], "n": 0}, [np.zeros(stacked)], {"x": [0, 0]})


def test_array_input_gets_zeros_for_the_elements_that_are_not_read(check):
    inputs = {"parts": ([1.0], [2.0, 3.0], [4.0, 5.0, 6.0])}
    check(lambda e, parts: e.sum(parts.read(1) ** 2), inputs, [13], {"parts": ([0], [4, 6], [0, 0, 0])})


def test_array_goes_in_and_comes_out(check):
    def f(e, parts, w):
        return repeat(e, parts.size() - 1, lambda i, a: (a.write(i, a.read(i) * w),), parts)[0], parts

    inputs = {"parts": ([1.0, 2.0], [3.0], [4.0]), "w": 10.0}
    outputs = [([10, 20], [30], [4]), ([1, 2], [3], [4])]
    check(f, inputs, outputs, {"parts": ([11, 11], [11], [2]), "w": 6})


@pytest.mark.parametrize("x", [0.4, -0.4])
def test_branches_may_return_arrays_of_different_lengths(check, x):
    def f(e, x, parts):
        return e.cond(x > 0, lambda: parts.append(parts.read(0) * x), lambda: parts.pop()[0])

    check(f, {"x": x, "parts": ([1.0, 2.0], [3.0])})


def test_arrays_nest(check):
    def f(e, x):
        def next_row(i, triangle):
            above = triangle.read(-1)
            (row,) = repeat(e, i, lambda j, r: (r.append(e.sin(above.read(j)) * above.read(j + 1)),), array_of(e, x[0]))
            return (triangle.append(row.append(x[1])),)

        start = e.TensorArray("f64", [], depth=2).append(array_of(e, x[2]))
        (triangle,) = repeat(e, 4, next_row, start)
        return triangle, triangle.read(-1).stack()

    check(f, {"x": [0.8, 1.2, -0.5]})


def test_long_array_of_small_elements(check):
    def f(e, x):
        (array,) = repeat(e, x.shape[0], lambda i, a: (a.append(x[i] * x[i]),), array_of(e))
        return array.write(1500, array.read(7)).stack()

    x = np.linspace(1, 2, 3000)
    squares, slopes = x * x, 2 * x
    squares[1500], slopes[1500], slopes[7] = squares[7], 0, 4 * x[7]
    check(f, {"x": x}, [squares], {"x": slopes})


@pytest.mark.parametrize(
    "access",
    [
        pytest.param(lambda a: a.read(2), id="read at the length"),
        pytest.param(lambda a: a.read(-3), id="read before the start"),
        pytest.param(lambda a: a.write(3, 0.0), id="write past the length"),
        pytest.param(lambda a: a.pop()[0].pop()[0].pop(), id="pop of nothing"),
    ],
)
def test_access_out_of_range_is_an_error(client, access):
    loaded = client.load(eddy.trace(lambda a: access(a), {"a": eddy.ArraySpec("f64")}))
    with pytest.raises(eddy.OutOfRangeError, match="array_"):
        loaded.run({"a": [1.0, 2.0]})
