"""The layers of eddy.nn: values and gradients against PyTorch's modules, on their own state dicts."""

import copy

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import eddy
from eddy import Spec, nn

RNG = np.random.default_rng(0)
HALVES = [np.float16, ml_dtypes.bfloat16]


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def sequential(layers, x):
    return nn.linear(layers["2"], eddy.relu(nn.linear(layers["0"], x)))


# Each is our function, PyTorch's module, and the input's shape.
LAYERS = {
    "linear": (nn.linear, torch.nn.Linear(4, 3), (2, 5, 4)),
    "linear of a vector, without bias": (nn.linear, torch.nn.Linear(4, 3, bias=False), (4,)),
    "linear of no rows": (nn.linear, torch.nn.Linear(4, 3), (0, 4)),
    "sequential": (
        sequential,
        torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.ReLU(), torch.nn.Linear(3, 2)),
        (5, 4),
    ),
    "conv1d": (lambda p, x: nn.conv1d(p, x, 2, 1, 2), torch.nn.Conv1d(2, 3, 3, 2, 1, 2), (2, 2, 9)),
    "conv2d": (
        lambda p, x: nn.conv2d(p, x, padding="same", groups=2),
        torch.nn.Conv2d(4, 6, (3, 5), padding="same", groups=2),
        (2, 4, 6, 6),
    ),
    "conv2d without bias": (nn.conv2d, torch.nn.Conv2d(1, 2, 3, bias=False), (2, 1, 4, 5)),
    "layer_norm": (nn.layer_norm, torch.nn.LayerNorm(4), (2, 3, 4)),
    "layer_norm of two axes": (
        lambda p, x: nn.layer_norm(p, x, eps=0.1),
        torch.nn.LayerNorm((3, 4), eps=0.1, bias=False),
        (2, 3, 4),
    ),
    "layer_norm without parameters": (nn.layer_norm, torch.nn.LayerNorm(4, elementwise_affine=False), (3, 4)),
    "rms_norm": (nn.rms_norm, torch.nn.RMSNorm(4), (2, 3, 4)),
    "group_norm": (lambda p, x: nn.group_norm(p, x, 2), torch.nn.GroupNorm(2, 6), (2, 6, 3, 2)),
    "group_norm of vectors": (lambda p, x: nn.group_norm(p, x, 2), torch.nn.GroupNorm(2, 6), (3, 6)),
}

ACTIVATIONS = {
    "gelu": lambda f, x: f.gelu(x),
    "gelu by tanh": lambda f, x: f.gelu(x, approximate="tanh"),
    "silu": lambda f, x: f.silu(x),
    "softplus": lambda f, x: f.softplus(x),
    "log_sigmoid": lambda f, x: (nn.log_sigmoid if f is nn else F.logsigmoid)(x),
    "mish": lambda f, x: f.mish(x),
    "leaky_relu": lambda f, x: f.leaky_relu(x, 0.2),
    "elu": lambda f, x: f.elu(x, 0.5),
    "glu": lambda f, x: (f.glu(x), f.glu(x, 0)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_matches_pytorch(assert_like_pytorch, name):
    ours, module, shape = LAYERS[name]
    assert_like_pytorch(lambda p, x: ours(p, x), lambda x: module(x), module, x=normal(*shape))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_matches_pytorch_at_zero_and_far_out(assert_like_pytorch, name):
    x = np.array([[-1000.0, -3, -0.5, 0], [0.3, 2, 40, 1000]])
    assert_like_pytorch(lambda _, x: ACTIVATIONS[name](nn, x), lambda x: ACTIVATIONS[name](F, x), x=x)


@pytest.mark.parametrize("padding_idx", [None, 1, -4])
def test_embedding_matches_pytorch(assert_like_pytorch, padding_idx):
    module, ids = torch.nn.Embedding(5, 3, padding_idx), np.array([[1, 4, 1], [0, 4, 2]], np.int32)
    assert_like_pytorch(
        lambda p, ids: nn.embedding(p, ids, padding_idx=padding_idx), lambda ids: module(ids), module, ids=ids
    )


@pytest.mark.parametrize("padding_idx", [None, 0])
def test_an_embeddings_gradient_can_be_sparse(client, padding_idx):
    def loss(ids, table):
        return eddy.sum(nn.embedding(table, ids, padding_idx=padding_idx))

    program = eddy.trace(loss, {"ids": Spec("i64", [None, 2])}, parameters={"table": nn.init_embedding(RNG, 100, 2)})
    split = client.load(program).split(["table.weight"], sparse=["table.weight"])
    indices, rows = split.value_and_grad({"ids": [[7, 3], [7, 7]]})[1]["table.weight"]
    assert (indices.tolist(), rows.tolist()) == ([3, 7], [[1, 1], [3, 3]])


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("kind", "shape"), [(torch.nn.BatchNorm1d, (5, 3)), (torch.nn.BatchNorm2d, (2, 3, 4, 3))])
def test_batch_norm_and_its_next_statistics_match_pytorch(assert_like_pytorch, kind, shape, training):
    module = kind(3, momentum=0.3).double()
    module(torch.tensor(2 * normal(*shape) + 1))
    module.train(training)

    def ours(p, x):
        y, statistics = nn.batch_norm(p, x, training=training, momentum=0.3)
        assert list(statistics) == list(dict(module.named_buffers()))
        return y, statistics

    assert_like_pytorch(ours, lambda x: (module(x), *module.buffers()), module, x=normal(*shape))


def test_batch_norm_refuses_to_train_on_one_value(evaluate):
    def train(x):
        return nn.batch_norm(nn.init_batch_norm(RNG, 3), x, training=True)

    with pytest.raises(eddy.TraceError, match="more than one value"):
        eddy.trace(train, {"x": Spec("f32", [1, 3])})
    with pytest.raises(eddy.FailedPreconditionError, match="more than one value"):
        evaluate(train, x=np.ones((1, 3), np.float32))


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(
    ("ours", "module"),
    [
        (nn.layer_norm, torch.nn.LayerNorm(8)),
        (nn.rms_norm, torch.nn.RMSNorm(8)),
        (lambda p, x: nn.group_norm(p, x, 2), torch.nn.GroupNorm(2, 8)),
        (lambda p, x: nn.batch_norm(p, x, training=True)[0], torch.nn.BatchNorm1d(8)),
        (lambda p, x: nn.gelu(x, "tanh"), torch.nn.GELU("tanh")),
    ],
    ids=["layer", "rms", "group", "batch", "gelu"],
)
def test_half_types_are_rounded_only_once(evaluate, ours, module, dtype):
    # The squares overflow f16.
    x = (1000 + 300 * normal(6, 8)).astype(dtype)
    layer = {name: tensor.numpy().astype(dtype) for name, tensor in module.state_dict().items()}
    (y,) = evaluate(lambda x: ours(layer, x), x=x)
    wanted = copy.deepcopy(module).double()(torch.tensor(x.astype(float))).detach()
    assert y.dtype == dtype
    np.testing.assert_allclose(y.astype(float), wanted, rtol=float(ml_dtypes.finfo(dtype).eps), atol=1e-5)


def test_dropout_scales_what_it_keeps_and_needs_a_key_to_drop(evaluate):
    dropped, whole = evaluate(lambda x: (nn.dropout(7, x, 0.75), nn.dropout(None, x, 0.75)), x=np.ones(4000))
    assert set(dropped) == {0, 4}
    assert np.mean(dropped == 0) == pytest.approx(0.75, abs=0.03)
    assert set(whole) == {1}


SEEN = np.array([[1, 0, 1, 1], [1, 1, 0, 0], [1, 0, 0, 1]], bool)
REAL_KEYS = np.array([[1, 1, 1, 0], [1, 0, 1, 1]], bool)
BIASES = normal(3, 4)


@pytest.mark.parametrize(
    ("settings", "ours", "theirs"),
    [
        ({}, {}, {}),
        ({"bias": False}, {"causal": True}, {"attn_mask": ~np.tri(3, 4, dtype=bool)}),
        ({"kdim": 3, "vdim": 5}, {"key_mask": REAL_KEYS}, {"key_padding_mask": ~REAL_KEYS}),
        ({}, {"mask": SEEN, "key_mask": REAL_KEYS}, {"attn_mask": ~SEEN, "key_padding_mask": ~REAL_KEYS}),
        (
            {},
            {"mask": BIASES, "key_mask": REAL_KEYS},
            {"attn_mask": BIASES, "key_padding_mask": np.where(REAL_KEYS, 0, -np.inf)},
        ),
    ],
    ids=["plain", "causal", "own widths", "bool masks", "float mask"],
)
def test_attention_matches_pytorch(assert_like_pytorch, settings, ours, theirs):
    module = torch.nn.MultiheadAttention(6, 2, batch_first=True, **settings)
    masks = {name: torch.tensor(mask) for name, mask in theirs.items()}
    assert_like_pytorch(
        lambda p, q, k, v: nn.multi_head_attention(p, q, k, v, heads=2, **ours),
        lambda q, k, v: module(q, k, v, **masks)[0],
        module,
        q=normal(2, 3, 6),
        k=normal(2, 4, module.kdim),
        v=np.cos(normal(2, 4, module.vdim)),
    )


@pytest.mark.parametrize("shape", [(2, 5, 6), (5, 6)])
def test_a_transformer_layer_runs_on_pytorchs_state_dict(assert_like_pytorch, shape):
    module = torch.nn.TransformerEncoderLayer(6, 3, 8, dropout=0, activation="gelu", batch_first=True)

    def ours(p, x):
        x = nn.layer_norm(p["norm1"], x + nn.multi_head_attention(p["self_attn"], x, heads=3))
        return nn.layer_norm(p["norm2"], x + nn.linear(p["linear2"], nn.gelu(nn.linear(p["linear1"], x))))

    assert_like_pytorch(ours, lambda x: module(x), module, x=normal(*shape))


ATTENTION = nn.init_multi_head_attention(RNG, 4)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: nn.linear(x, nn.init_linear(RNG, 4, 2)), "linear: the first argument must be a dict"),
        (lambda x: nn.linear({"w": x}, x), "lack 'weight'; they have 'w'"),
        (lambda x: nn.linear(nn.init_linear(RNG, 5, 2), x), "differ in their features: 4 and 5"),
        (lambda x: nn.linear({"weight": x, "bias": x[0]}, x), "axis 0 of 'bias' .*: 4 and 3"),
        (lambda x: nn.embedding(nn.init_embedding(RNG, 5, 2), x), "must be integers"),
        (lambda x: nn.layer_norm(nn.init_layer_norm(RNG, 1), x), "axis 0 of 'weight' .*: 1 and 4"),
        (lambda x: nn.group_norm({}, x, 3), "3 groups do not cover"),
        (lambda x: nn.batch_norm(nn.init_batch_norm(RNG, 4), x[0], training=False), "rank 2 or more"),
        (lambda x: nn.multi_head_attention(ATTENTION, x, heads=3), "3 heads do not cover"),
        (lambda x: nn.multi_head_attention(ATTENTION, x, heads=2, key_mask=[1, 1, 0]), "must hold bools"),
        (lambda x: nn.multi_head_attention(ATTENTION | {"bias_k": x}, x, heads=2), "add_bias_kv"),
        (lambda x: nn.gelu(x, True), "'none' or 'tanh'"),
        (lambda x: nn.glu(x, 0), "two halves"),
    ],
)
def test_a_mistake_is_named_at_the_users_line(mistake, message):
    with pytest.raises(eddy.TraceError, match=message) as caught:
        eddy.trace(mistake, {"x": Spec("f32", [3, 4])})
    assert (caught.value.file, caught.value.line) == (__file__, mistake.__code__.co_firstlineno)
