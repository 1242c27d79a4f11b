"""Values and gradients through `cond` and `switch`."""

import numpy as np
import pytest

import eddy

from .routes import number, repeat


@pytest.mark.parametrize(("x", "y", "slope"), [(-1.5, 1.5, -1), (2.5, 2.5, 1)])
def test_branch_may_return_a_capture_as_it_is(check, x, y, slope):
    check(lambda e, x: e.cond(x >= 0, lambda: x, lambda: -x), {"x": x}, [y], {"x": slope})


@pytest.mark.parametrize(("x", "y", "slope"), [(5.0, 7, 0), (-3.0, -27, 27)])
def test_constant_first_branch_does_not_hide_the_second_ones_gradient(check, x, y, slope):
    check(lambda e, x: e.cond(x > 0, lambda: number(e, 7), lambda: x * x * x), {"x": x}, [y], {"x": slope})


def test_choosing_between_inputs_gives_the_other_zeros(check):
    def f(e, a, b):
        return e.cond(e.sum(a) > e.sum(b), lambda: a, lambda: b)

    check(f, {"a": [1.0, 1.0, 1.0], "b": [2.0, 4.0]}, [[2, 4]], {"a": [0, 0, 0], "b": [1, 1]})


def test_input_of_the_untaken_branch_gets_zeros_of_its_shape(check):
    def f(e, x, near, far):
        return e.cond(x < 10, lambda: x * near, lambda: x * e.mean(far))

    check(f, {"x": 4.0, "near": 0.5, "far": np.ones((2, 3))}, [2], {"x": 0.5, "near": 4, "far": np.zeros((2, 3))})


@pytest.mark.parametrize(("p", "q", "y", "dq"), [(1.0, 4.0, 5, 1), (4.0, 1.0, 3, -1)])
def test_operands_of_the_predicate_get_gradients_from_the_branch_only(check, p, q, y, dq):
    check(lambda e, p, q: e.cond(p < q, lambda: p + q, lambda: p - q), {"p": p, "q": q}, [y], {"p": 1, "q": dq})


@pytest.mark.parametrize(("k", "y", "slope"), [(0, 6, 2), (1, 2, 1), (2, 12, 4), (3, 0, 1)])
def test_integer_picks_the_branch_and_takes_part_in_it(check, k, y, slope):
    def f(e, x, k):
        return e.cond(k % 2 == 0, lambda: x * e.astype(k + 2, "f64"), lambda: x - e.astype(k, "f64"))

    check(f, {"x": 3.0, "k": k}, [y], {"x": slope})


@pytest.mark.parametrize(("x", "y", "slope"), [(0.5, 0, 0), (1.5, 3, 2), (2.5, 6.25, 5), (3.5, 1, 0)])
def test_chain_of_branches_that_each_use_a_value_twice(check, x, y, slope):
    def f(e, x):
        return e.cond(
            x < 1,
            lambda: x - x,
            lambda: e.cond(x < 2, lambda: x + x, lambda: e.cond(x < 3, lambda: x * x, lambda: x / x)),
        )

    check(f, {"x": x}, [y], {"x": slope})


@pytest.mark.parametrize(
    ("u", "v", "y", "du", "dv"),
    [(1.0, 5.0, 6, 1, 1), (2.0, 3.0, 6, 3, 2), (2.0, 2.0, 0, 1, -1), (3.0, 2.0, 9, 6, 9 * np.log(3))],
)
def test_each_leaf_of_a_tree_of_branches_has_its_own_gradient(check, u, v, y, du, dv):
    def f(e, u, v):
        return e.cond(
            u < v,
            lambda: e.cond(v > u + 2, lambda: u + v, lambda: u * v),
            lambda: e.cond(u == v, lambda: u - v, lambda: u**v),
        )

    check(f, {"u": u, "v": v}, [y], {"u": du, "v": dv})


def test_branches_may_give_constants_of_different_shapes(check):
    def f(e, x):
        return e.cond(x < 0, lambda: e.full((1, 4), 8, "f64"), lambda: e.full((4, 2), -3, "f64"))

    check(f, {"x": 0.5}, [np.full((4, 2), -3)], {"x": 0})


@pytest.mark.parametrize(("x", "y", "slopes"), [([2.0, 3.0], [4, 9, 2, 3], [5, 7]), ([-2.0, 3.0], [3], [0, 1])])
def test_gradient_follows_the_size_of_the_taken_branch(check, x, y, slopes):
    check(lambda e, x: e.cond(x[0] > 0, lambda: e.concat([x * x, x]), lambda: x[1:]), {"x": x}, [y], {"x": slopes})


@pytest.mark.parametrize(("other", "joined"), [((5, 2), (5, 2)), ((5, 7), (5, None)), ((1, 7), (None, None))])
def test_only_sizes_that_the_branches_share_stay_static(client, other, joined):
    program = eddy.trace(
        lambda p: eddy.cond(p, lambda: eddy.zeros((5, 2)), lambda: eddy.zeros(other)), {"p": eddy.Spec("bool")}
    )
    assert client.load(program).outputs[0].shape == joined


def test_branches_may_return_nothing(check):
    def f(e, x):
        e.cond(x > 0, lambda: (), lambda: ())
        return 4 * x

    check(f, {"x": 2.0}, [8], {"x": 4})


def test_branches_must_return_equally_many_values():
    with pytest.raises(eddy.InvalidArgumentError, match="branch"):
        eddy.trace(lambda x: eddy.cond(x > 0, lambda: (x,), lambda: (x, x)), {"x": eddy.Spec("f64")})


def test_unused_integer_op_in_a_branch_is_no_obstacle(check):
    def f(e, bias, m):
        def shifted():
            e.argmax(m, axis=0)
            return m + e.broadcast_to(bias, m.shape)

        return e.cond(bias > 0, shifted, lambda: m)

    check(f, {"bias": 2.0, "m": np.eye(3)}, [np.eye(3) + 2], {"bias": 9, "m": np.ones((3, 3))})


def test_results_of_one_branch_op_may_differ_in_needing_a_gradient(check):
    def f(e, x, y):
        a, b, k = e.cond(x > y, lambda: (x * y, number(e, 1), 2), lambda: (e.stop_gradient(x), y * y, 3))
        return a * b * e.astype(k, "f64")

    check(f, {"x": 3.0, "y": 2.0}, [12], {"x": 4, "y": 6})
    check(f, {"x": 1.0, "y": 2.0}, [12], {"x": 0, "y": 12})


@pytest.mark.parametrize(("k", "y", "slope"), [(0, -3, 1), (1, -15, 5), (2, 9, -6), (-1, 9, -6), (-3, -3, 1)])
def test_switch_differentiates_the_branch_at_its_index(check, k, y, slope):
    check(
        lambda e, x, k: e.switch(k, [lambda: x, lambda: 5 * x, lambda: x * x]), {"x": -3.0, "k": k}, [y], {"x": slope}
    )


@pytest.mark.parametrize(("k", "y", "slope"), [(1, 12, 3), (2, -4, -1), (40, -4, -1), (-1, -4, -1)])
def test_switch_takes_its_default_for_any_other_index(check, k, y, slope):
    def f(e, x, k):
        return e.switch(k, [lambda: x, lambda: 3 * x], default=lambda: -x)

    check(f, {"x": 4.0, "k": k}, [y], {"x": slope})


@pytest.mark.parametrize("k", [2, -3])
def test_switch_without_a_default_refuses_an_index_out_of_range(client, k):
    program = eddy.trace(lambda k: eddy.switch(k, [lambda: 1.0, lambda: 2.0]), {"k": eddy.Spec("i64")})
    with pytest.raises(eddy.OutOfRangeError, match="switch"):
        client.load(program).run({"k": k})


def test_switch_in_a_loop_runs_a_small_stack_machine(check):
    def f(e, x, code):
        def execute(i, stack):
            def combine(function):
                rest, top = stack.pop()
                return rest.write(-1, function(rest.read(-1), top))

            instructions = [
                lambda: stack.append(x),
                lambda: combine(lambda a, b: a + b),
                lambda: combine(lambda a, b: a * b),
            ]
            return (e.switch(code[i], instructions),)

        return repeat(e, code.shape[0], execute, e.TensorArray("f64", []))[0].read(0)

    # (x + x) * (x * x + x)
    check(f, {"x": 2.0, "code": [0, 0, 1, 0, 0, 2, 0, 1, 2]}, [24], {"x": 32})
