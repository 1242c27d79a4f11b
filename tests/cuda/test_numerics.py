"""`check_numerics` on the CUDA device."""

import numpy as np
import pytest

import eddy

from ..service import test_check_numerics as on_cpu


def test_it_names_the_same_op_and_trips_forward_and_backward(gpu):
    on_cpu.test_it_names_the_trip_of_each_loop_outermost_first(gpu.client, None)
    on_cpu.test_a_failed_backward_keeps_its_state_and_points_at_an_unchecked_forward(gpu.client)
    split = on_cpu.load(gpu.client, on_cpu.nested, x=on_cpu.VECTOR).split("x")
    error = on_cpu.failure(split.value_and_grad, {"x": [99, 49]})
    on_cpu.assert_blames(error, "the gradient of sqrt made an infinity in backward", "cell", (4, 9))


def test_it_looks_within_a_fused_group_of_a_half_type(gpu):
    on_cpu.test_it_names_the_op_within_a_chain_that_hides_the_overflow(gpu.client, "f16", 6, [3000])


def test_fused_attention_passes_its_mask_and_is_named_for_its_overflow(gpu):
    spec = eddy.Spec("f16", [1, 1, 8, 16])
    program = on_cpu.load(gpu.client, lambda q, v: eddy.attention(q, q, v, causal=True), q=spec, v=spec)
    split, ones = program.split("v"), np.ones(spec.shape, np.float16)
    inputs = {"q": ones, "v": ones}
    with gpu.counting() as counted:
        checked = split.value_and_grad(inputs, check_numerics=True)
    assert counted.attention_calls == 2
    np.testing.assert_equal(checked, split.value_and_grad(inputs))
    # The first value's gradient is 1 + 1/2 + ... + 1/8 times the cotangent.
    with pytest.raises(eddy.Error, match="the gradient of attention made an infinity in backward"):
        split.value_and_grad(inputs, [ones * 30_000], check_numerics=True)
