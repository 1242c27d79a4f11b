"""eddy.check_grad passes true gradients, and names false ones."""

import numpy as np
import pytest

import eddy


def cube_with_slope(factor):
    cube = eddy.custom_vjp(lambda x: x**3)
    cube.defvjp(lambda x: (x**3, x), lambda x, g: (g * x * x * factor,))
    return cube


def grown(x, w):
    history = []
    while eddy.sum(x * x) < 100:
        history.append(x := x * w["factor"])
    return eddy.sum(x), history, len(history)


def test_a_loop_with_several_outputs_passes():
    assert 0 < eddy.check_grad(grown, np.array([1.0, 2.0]), {"factor": 2.0}) < 1e-6


def test_a_false_rule_is_named_by_its_element():
    wrong = cube_with_slope(np.array([3.0, 2.0]))
    with pytest.raises(eddy.GradientMismatchError, match=r"output 1 in x\[1\] is 8, but finite differences give 12"):
        eddy.check_grad(lambda x: (x, eddy.sum(wrong(x))), np.array([1.0, 2.0]))


def test_one_false_element_of_a_large_input_is_found():
    slopes = np.full(1000, 3.0)
    eddy.check_grad(lambda x: cube_with_slope(slopes)(x), np.ones(1000))
    slopes[617] = 3.1
    with pytest.raises(eddy.GradientMismatchError, match="random direction"):
        eddy.check_grad(lambda x: cube_with_slope(slopes)(x), np.ones(1000))


def test_a_loaded_program_is_checked_in_the_inputs_that_are_named(client):
    program = eddy.trace(lambda x, y: x * cube_with_slope(0.0)(y), dict.fromkeys("xy", eddy.Spec("f64")))
    loaded, inputs = client.load(program), {"x": 2.0, "y": 3.0}
    assert eddy.check_grad(loaded, inputs, wrt=["x"]) < 1e-6
    with pytest.raises(eddy.GradientMismatchError, match=r"in y is 0, but finite differences give 5[34]"):
        eddy.check_grad(loaded, inputs)


def test_a_gradient_that_is_nan_does_not_pass():
    with pytest.raises(eddy.GradientMismatchError, match="is nan"):
        eddy.check_grad(lambda x: eddy.where(x > 0, eddy.sqrt(x), x), np.float64(-1))


@pytest.mark.parametrize(
    ("x", "wrt", "cause"),
    [(np.float32(1), None, "needs f64"), (np.int32(1), None, "no input is a float"), (1.0, ["z"], "wrt names 'z'")],
)
def test_what_cannot_be_checked_is_refused(x, wrt, cause):
    with pytest.raises(ValueError, match=cause):
        eddy.check_grad(lambda x: x * 2.0, x, wrt=wrt)
