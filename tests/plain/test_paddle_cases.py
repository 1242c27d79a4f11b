"""What PaddlePaddle tests its to_static with, as plain Python. Each bound and index is also tried as a tensor."""

import numpy as np
import pytest

import eddy

ONE, ZERO = np.float64(1), np.float64(0)
count = pytest.mark.parametrize("integer", [int, np.int64], ids=["python", "traced"])


def test_a_gradient_inside_the_forward():
    assert eddy.function(lambda x: eddy.grad(lambda x: x * x)(x))(ONE) == 2


def test_a_gradient_inside_a_branch_of_what_was_computed_outside_it():
    @eddy.function
    def f(x):
        y, pullback = eddy.vjp(eddy.tanh, x)
        if x > 0:
            (y,) = pullback(1.0)
        return y

    assert f(np.float64(0.5)) == pytest.approx(1 - np.tanh(0.5) ** 2)
    assert f(np.float64(-0.5)) == pytest.approx(np.tanh(-0.5))


def test_a_branch_with_an_unused_argmax_has_a_backward():
    @eddy.function
    def f(w, taken):
        b = eddy.broadcast_to(eddy.asarray(10.0, w.dtype), w.shape)
        if taken:
            b += w
            eddy.argmax(b)
        return b

    w = np.arange(6.0).reshape(3, 2)
    gradient = eddy.grad(eddy.function(lambda w, taken: eddy.sum(f(w, taken))))
    assert (f(w, np.True_).tolist(), gradient(w, np.True_).tolist()) == ((10 + w).tolist(), [[1, 1]] * 3)
    assert (f(w, np.False_).tolist(), gradient(w, np.False_).tolist()) == ([[10, 10]] * 3, [[0, 0]] * 3)


@count
def test_plain_loops(integer):
    @eddy.function
    def triangle(x):
        i = x
        while x < 10:
            i += x
            x += 1
        return i

    @eddy.function
    def downwards(x, first):
        for _ in range(first, 1, -2):
            x += 2
        return x

    assert (triangle(ZERO), downwards(ZERO, integer(10))) == (45, 10)


@count
@pytest.mark.parametrize(("stops", "in_for"), [(False, 25), (True, 22)])
def test_break_and_continue(integer, stops, in_for):
    @eddy.function
    def with_for(x, n):
        for i in range(n):
            x += 1
            if i > 5:
                if stops:
                    break
                continue
            x += i
        return x

    @eddy.function
    def with_while(x, i):
        while i < 10:
            i += 1
            if i > 5:
                if stops:
                    break
                continue
            x += i
        return x

    assert (with_for(ZERO, integer(10)), with_while(ZERO, integer(0))) == (in_for, 15)


@count
def test_lists_that_are_appended_to_and_popped(integer):
    @eddy.function
    def f(x, n):
        a, b = [], [x]
        for i in range(n):
            a.append(x + i)
            b.append(x - i)
            if i % 2 == 0:
                a.pop()
        return a[0], b[2]

    assert f(np.float64(5), integer(3)) == (6, 4)


@count
def test_a_list_is_concatenated(integer):
    @eddy.function
    def f(x, n):
        parts = []
        for _ in range(n):
            x += 1
            parts.append(x)
        return eddy.concat(parts)

    x = np.arange(12.0).reshape(3, 4)
    np.testing.assert_array_equal(f(x, integer(3)), np.concatenate([x + 1, x + 2, x + 3]))


@count
def test_a_list_of_a_tensors_elements_keeps_them_when_the_tensor_is_updated(integer):
    @eddy.function
    def f(x, index):
        y = eddy.relu(x)
        a = list(y)
        if index > 0:
            r = a[0] * a[0]
            y += 1
        else:
            r = a[-1] * a[-1]
            y -= 1
        return a[-1] * r * y[0]

    assert (f(np.array([2.0, 3, 4]), integer(1)), f(np.array([2.0, 3, 4]), integer(0))) == (48, 64)
