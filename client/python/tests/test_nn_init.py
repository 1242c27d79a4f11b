"""The initialisers of eddy.nn: their keys, shapes and distributions, against PyTorch's."""

import ml_dtypes
import numpy as np
import pytest
import torch

from eddy import nn

LEVELS = [0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98]


@pytest.fixture
def rng():
    torch.manual_seed(0)
    return np.random.default_rng(0)


def assert_drawn_alike(array, tensor):
    wanted = tensor.detach().numpy()
    assert (array.shape, array.dtype) == (wanted.shape, wanted.dtype)
    tolerance = 12 * wanted.std() / wanted.size**0.5
    np.testing.assert_allclose(np.quantile(array, LEVELS), np.quantile(wanted, LEVELS), rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda rng: nn.init_linear(rng, 30, 400), lambda: torch.nn.Linear(30, 400)),
        (lambda rng: nn.init_linear(rng, 30, 40, bias=False), lambda: torch.nn.Linear(30, 40, bias=False)),
        (lambda rng: nn.init_embedding(rng, 5, 900, padding_idx=1), lambda: torch.nn.Embedding(5, 900, 1)),
        (lambda rng: nn.init_conv1d(rng, 8, 400, 3), lambda: torch.nn.Conv1d(8, 400, 3)),
        (lambda rng: nn.init_conv2d(rng, 8, 400, (3, 2), groups=2), lambda: torch.nn.Conv2d(8, 400, (3, 2), groups=2)),
        (lambda rng: nn.init_layer_norm(rng, (2, 3)), lambda: torch.nn.LayerNorm((2, 3))),
        (lambda rng: nn.init_rms_norm(rng, 3), lambda: torch.nn.RMSNorm(3)),
        (lambda rng: nn.init_group_norm(rng, 4), lambda: torch.nn.GroupNorm(2, 4)),
        (lambda rng: nn.init_batch_norm(rng, 4), lambda: torch.nn.BatchNorm2d(4)),
        (lambda rng: nn.init_lstm_cell(rng, 9, 60), lambda: torch.nn.LSTMCell(9, 60)),
        (lambda rng: nn.init_gru_cell(rng, 9, 60, bias=False), lambda: torch.nn.GRUCell(9, 60, bias=False)),
        (lambda rng: nn.init_gru(rng, 9, 60), lambda: torch.nn.GRU(9, 60)),
        (
            lambda rng: nn.init_lstm(rng, 9, 60, layers=2, bidirectional=True),
            lambda: torch.nn.LSTM(9, 60, 2, bidirectional=True),
        ),
        (lambda rng: nn.init_multi_head_attention(rng, 64), lambda: torch.nn.MultiheadAttention(64, 2)),
        (
            lambda rng: nn.init_multi_head_attention(rng, 64, key_width=20, bias=False),
            lambda: torch.nn.MultiheadAttention(64, 2, kdim=20, bias=False),
        ),
    ],
)
def test_a_layer_starts_as_pytorchs_does(rng, ours, theirs):
    arrays, tensors = nn.flatten(ours(rng)), theirs().state_dict()
    assert list(arrays) == list(tensors)
    for name, array in arrays.items():
        assert_drawn_alike(array, tensors[name])


@pytest.mark.parametrize(
    ("ours", "settings", "theirs", "their_settings"),
    [
        ("uniform", {"low": -1, "high": 3}, "uniform_", {"a": -1, "b": 3}),
        ("normal", {"mean": 1, "std": 3}, "normal_", {"mean": 1, "std": 3}),
        ("truncated_normal", {"mean": 1, "std": 3}, "trunc_normal_", {"mean": 1, "std": 3, "a": -5, "b": 7}),
        ("truncated_normal", {"cutoff": 0.9}, "trunc_normal_", {"a": -0.9, "b": 0.9}),
        ("xavier_uniform", {"gain": 2}, "xavier_uniform_", {"gain": 2}),
        ("xavier_normal", {}, "xavier_normal_", {}),
        ("kaiming_uniform", {}, "kaiming_uniform_", {}),
        ("kaiming_normal", {"mode": "fan_out"}, "kaiming_normal_", {"mode": "fan_out"}),
        ("orthogonal", {}, "orthogonal_", {}),
    ],
)
def test_an_initialiser_draws_as_pytorchs_does(rng, ours, settings, theirs, their_settings):
    shape = (200, 50, 3, 2)
    wanted = getattr(torch.nn.init, theirs)(torch.empty(shape), **their_settings)
    assert_drawn_alike(getattr(nn.init, ours)(rng, shape, **settings), wanted)


@pytest.mark.parametrize("shape", [(3, 7), (7, 3), (4, 2, 2)])
def test_an_orthogonal_matrix_has_the_gain_as_every_singular_value(rng, shape):
    matrix = nn.init.orthogonal(rng, shape, 2, dtype="f64").reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svdvals(matrix), 2)


def test_a_seed_gives_the_same_draws_in_every_dtype():
    wide, half = (nn.init_linear(np.random.default_rng(1), 3, 4, dtype=dtype)["weight"] for dtype in ("f64", "bf16"))
    np.testing.assert_array_equal(half, wide.astype(ml_dtypes.bfloat16), strict=True)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda rng: nn.init_linear(0, 3, 4), "must be a Generator"),
        (lambda rng: nn.init_linear(rng, 3, 4, dtype="i32"), "as floats"),
        (lambda rng: nn.init_conv2d(rng, 3, 4, 3, groups=2), "into 2 groups"),
        (lambda rng: nn.init_conv2d(rng, 3, 4, (3, 3, 3)), "one entry or 2"),
        (lambda rng: nn.init_lstm(rng, 3, 4, layers=0), "at least 1 layer"),
        (lambda rng: nn.init.xavier_normal(rng, [3]), "outputs, inputs"),
        (lambda rng: nn.init.kaiming_normal(rng, [3, 3], mode="in"), "'fan_in' or 'fan_out'"),
        (lambda rng: nn.init.truncated_normal(rng, 3, cutoff=0), "must be positive"),
    ],
)
def test_a_mistake_is_named(rng, mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake(rng)
