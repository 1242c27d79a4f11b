"""Views that the GPU takes as they lie, and sizes at which its libraries stop."""

import numpy as np
import pytest

import eddy


def run(gpu, function, **inputs):
    specs = {name: eddy.Spec(x.dtype, [None] * x.ndim) for name, x in inputs.items()}
    return gpu.client.load(eddy.trace(function, specs)).run(inputs)


def test_a_reduction_does_not_write_out_its_broadcast_operands(start_gpu):
    gpu, x, y = start_gpu("--memory_limit=2000000"), np.arange(601.0), np.arange(1001.0)
    (total,) = run(gpu, lambda x, y: eddy.sum(x[:, None] * y[None, :]), x=x, y=y)
    assert total == x.sum() * y.sum()


@pytest.mark.parametrize("shape", [(3, 7, 5), (2, 301, 67), (5, 3, 4099)])
def test_the_bits_of_a_sum_owe_nothing_to_the_layout(gpu, shape):
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    (packed,) = run(gpu, lambda x: eddy.sum(x * x, axis=(1, 2)), x=x)
    wide = np.concatenate([x, x[..., :2]], axis=2)
    np.testing.assert_array_equal(run(gpu, lambda x: eddy.sum(x[..., :-2] ** 2, axis=(1, 2)), x=wide)[0], packed)
    np.testing.assert_allclose(packed, (x.astype(np.float64) ** 2).sum(axis=(1, 2)), rtol=1e-6)


def test_a_gather_does_not_copy_its_source(start_gpu):
    gpu = start_gpu("--memory_limit=6000000")
    x, index = np.arange(400_000.0).reshape(40, 100, 100), np.array([[3, -1], [0, 3]])
    (got,) = run(gpu, lambda x, index: eddy.permute_dims(x, (1, 2, 0))[index], x=x, index=index)
    np.testing.assert_array_equal(got, x.transpose(1, 2, 0)[index])


def test_a_batch_longer_than_a_grid_is_multiplied_in_parts(gpu):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(9, size=shape).astype(np.float16) for shape in [(33_000, 16, 16), (1, 16, 16)])
    with gpu.counting() as counts:
        (got,) = run(gpu, lambda a, b: a @ b, a=a, b=b)
    np.testing.assert_array_equal(got, a.astype(np.float32) @ b.astype(np.float32))
    assert counts.cublas_calls == 2
