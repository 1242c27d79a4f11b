"""Attention on cuDNN's fused kernel, on the kernels that stand in for it, and as a composite."""

from functools import partial

import numpy as np
import pytest
import torch

import eddy

from ..ops.attention_rows import attend
from ..ops.single_op import assert_matches, narrowed, random, widened
from .conftest import EmulatedServer

HALVES = pytest.mark.parametrize("dtype", ["f16", "bf16"])
CAUSAL = pytest.mark.parametrize("causal", [False, True])


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """By whether cuDNN has an engine."""
    started = {
        True: EmulatedServer(tmp_path_factory.mktemp("fused")),
        False: EmulatedServer(tmp_path_factory.mktemp("plain"), EDDY_EMULATOR_NO_ENGINE="1"),
    }
    yield started
    for server in started.values():
        server.stop()


@pytest.fixture(params=[True, False], ids=["fused", "plain"])
def has_engine(request):
    return request.param


@pytest.fixture
def gpu(servers, has_engine):
    return servers[has_engine]


def made(dtype, batch, queries, keys, size=16, width=16):
    shapes = {"q": (queries, size), "k": (keys, size), "v": (keys, width), "dy": (queries, width)}
    rng = np.random.default_rng(0)
    return {name: random(*batch, *shape).make(dtype, rng) for name, shape in shapes.items()}


def specs(dtype, inputs, static=False):
    """The last axes are always static."""
    shapes = {name: x.shape if static else [None] * (x.ndim - 1) + [x.shape[-1]] for name, x in inputs.items()}
    return {name: eddy.Spec(dtype, shape) for name, shape in shapes.items()}


def load(gpu, function, dtype, inputs, static=False):
    """It gives the value and the three gradients."""

    def with_gradients(q, k, v, dy):
        y, pullback = eddy.vjp(function, q, k, v)
        return y, *pullback(dy)

    return gpu.client.load(eddy.trace(with_gradients, specs(dtype, inputs, static)))


def by_pytorch(function, dtype, inputs):
    q, k, v, dy = widened(inputs).values()
    y = function(q, k, v)
    return narrowed([y, *torch.autograd.grad(y, (q, k, v), dy)], dtype)


def check(gpu, dtype, inputs, ours=eddy.attention, theirs=attend, static=False):
    """Compares with PyTorch, and returns what the emulator counted."""
    loaded = load(gpu, ours, dtype, inputs, static)
    with gpu.counting() as counts:
        got = loaded.run(inputs)
    assert_matches(list(got), by_pytorch(theirs, dtype, inputs))
    return counts


def both(causal):
    return partial(eddy.attention, causal=causal), partial(attend, is_causal=causal)


@HALVES
@CAUSAL
@pytest.mark.parametrize(
    "sizes",
    [
        ((2, 3), 5, 5),
        ((), 128, 128, 8, 8),
        ((2,), 33, 131, 24, 40),
        ((1, 1), 131, 33, 40, 8),
        ((2, 1, 2), 3, 2, 256, 256),
    ],
    ids=str,
)
def test_values_and_gradients_match_pytorch(gpu, has_engine, dtype, causal, sizes):
    counts = check(gpu, dtype, made(dtype, *sizes), *both(causal))
    assert (counts.attention_calls, counts.cublas_calls) == (2 * has_engine, 0)


@HALVES
@CAUSAL
@pytest.mark.parametrize("sizes", [((2, 2), 1, 40), ((2, 2), 40, 1), ((), 1, 1)], ids=str)
def test_a_length_of_one_is_kept_from_cudnn(servers, dtype, causal, sizes):
    assert check(servers[True], dtype, made(dtype, *sizes), *both(causal)).attention_calls == 0


@HALVES
def test_heads_that_are_swapped_with_positions_are_not_copied(gpu, has_engine, dtype):
    def swapping(attention, permute):
        return lambda *qkv: permute(attention(*(permute(x, (0, 2, 1, 3)) for x in qkv)), (0, 2, 1, 3))

    ours, theirs = map(swapping, both(causal=True), [eddy.permute_dims, torch.permute])
    inputs = made(dtype, (2, 9), 3, 3)
    swapped, straight = check(gpu, dtype, inputs, ours, theirs), check(gpu, dtype, inputs, *both(causal=True))
    assert (swapped.attention_calls, swapped.kernel_launches) == (2 * has_engine, straight.kernel_launches)


@HALVES
def test_a_split_function_keeps_no_scores(gpu, has_engine, dtype):
    inputs = made(dtype, (2,), 100, 100, 8, 8)
    wanted, dy = by_pytorch(attend, dtype, inputs), inputs.pop("dy")
    program = eddy.trace(lambda q, k, v: eddy.attention(q, k, v), specs(dtype, inputs))
    with gpu.counting() as counts:
        (y,), saved = gpu.client.load(program).split(list(inputs)).forward(inputs)
        assert saved.nbytes < 2 * 100 * 100
        assert_matches([y, *saved.backward([dy]).values()], wanted)
    assert counts.attention_calls == 2 * has_engine


@pytest.mark.parametrize(
    "view",
    [lambda x: x[..., 8:16], lambda x: x[..., 3:11], lambda x: x[..., ::2], lambda x: x[:, ::2, 1:], lambda x: x.mT],
    ids=["aligned", "misaligned", "every other column", "every other head", "transposed"],
)
def test_views_of_any_strides_match_pytorch(gpu, has_engine, view):
    inputs = made("f16", (2, 3), 16, 16)
    inputs["dy"] = view(inputs["dy"])
    ours, theirs = (lambda *qkv: eddy.attention(*map(view, qkv))), (lambda *qkv: attend(*map(view, qkv)))
    assert check(gpu, "f16", inputs, ours, theirs, static=True).attention_calls == 2 * has_engine


def test_keys_that_heads_share_match_pytorch(gpu, has_engine):
    inputs = made("bf16", (2, 3), 5, 7)
    inputs |= {name: inputs[name][:, :1] for name in "kv"}
    assert check(gpu, "bf16", inputs).attention_calls == 2 * has_engine


@pytest.mark.parametrize("sizes", [((0, 2), 3, 4), ((2, 0), 3, 4), ((2,), 0, 4), ((2,), 3, 0)], ids=str)
def test_empty_operands_give_zeros(servers, sizes):
    assert check(servers[True], "bf16", made("bf16", *sizes)).attention_calls == 0


@pytest.mark.parametrize(
    ("dtype", "size", "width"), [("f32", 64, 64), ("f64", 64, 64), ("f16", 60, 64), ("bf16", 64, 60), ("f16", 264, 64)]
)
def test_other_dtypes_and_head_sizes_are_composed_of_products(servers, dtype, size, width):
    counts = check(servers[True], dtype, made(dtype, (), 40, 40, size, width), *both(causal=True))
    assert counts.attention_calls == 0 < counts.cublas_calls


@pytest.mark.parametrize("batch", [(3, 4000), (1, 8200)], ids=str)
def test_backward_takes_only_as_many_heads_at_once_as_its_workspace_allows(servers, batch):
    # Each head takes 32 KiB of the 256 MiB, so forward is one call and backward is two.
    assert check(servers[True], "f16", made("f16", batch, 2, 2, 8, 8)).attention_calls == 1 + 2


@pytest.mark.parametrize(("dtype", "causal"), [("f16", True), ("bf16", False)])
def test_a_loop_replays_as_graphs_and_keeps_its_bits(gpu, has_engine, dtype, causal):
    trips = 60
    inputs = made(dtype, (trips, 2), 5, 6)
    inputs["dy"] = inputs["dy"][0]

    def ours(q, k, v):
        def step(t, total):
            return total + eddy.astype(eddy.attention(q[t], k[t], v[t], causal=causal), "f32")

        return eddy.astype(eddy.fori_loop(0, q.shape[0], step, eddy.zeros((2, 5, 16), "f32")), dtype)

    loaded = load(gpu, ours, dtype, inputs)
    with gpu.counting() as launched:
        plain = loaded.run(inputs, tier="interpreted")
    # The first of these captures, and may find that operands move.
    for _ in range(2):
        with gpu.counting() as replayed:
            np.testing.assert_equal(loaded.run(inputs, tier="compiled"), plain)
    assert replayed.attention_calls == launched.attention_calls == 2 * trips * has_engine
    assert launched.graph_launches == 0 < replayed.graph_launches
    assert replayed.kernel_launches < launched.kernel_launches / 2
    assert_matches(list(plain), by_pytorch(lambda *qkv: attend(*qkv, is_causal=causal).sum(0), dtype, inputs))


def test_bits_repeat_within_a_server_and_in_the_next(gpu, has_engine, start_gpu):
    inputs = made("bf16", (2,), 70, 70)
    another = start_gpu() if has_engine else start_gpu(EDDY_EMULATOR_NO_ENGINE="1")
    first, *others = (load(each, eddy.attention, "bf16", inputs).run(inputs) for each in (gpu, gpu, another))
    for other in others:
        assert [x.tobytes() for x in other] == [x.tobytes() for x in first]
    assert ("slower kernels" in another.log()) != has_engine
