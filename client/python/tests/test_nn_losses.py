"""The losses of eddy.nn, against PyTorch's."""

import math

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import eddy
from eddy import Spec, nn

LOGITS = 3 * np.random.default_rng(0).normal(size=(2, 4, 3))
REDUCTIONS = ("mean", "sum", "none")


@pytest.mark.parametrize("weight", [None, np.array([0.5, 2, 1, 3])], ids=["even", "weighted"])
@pytest.mark.parametrize(("label_smoothing", "ignore_index"), [(0.0, -100), (0.2, 2)])
def test_cross_entropy_matches_pytorch(assert_like_pytorch, weight, label_smoothing, ignore_index):
    def losses(function, x, labels, **more):
        more |= {"label_smoothing": label_smoothing, "ignore_index": ignore_index}
        return [function(x, labels, reduction=reduction, **more) for reduction in REDUCTIONS]

    assert_like_pytorch(
        lambda _, x, labels: losses(nn.cross_entropy, x, labels, weight=weight, axis=1),
        lambda x, labels: losses(F.cross_entropy, x, labels, weight=weight if weight is None else torch.tensor(weight)),
        x=LOGITS,
        labels=np.array([[0, ignore_index, 3], [1, 3, ignore_index]]),
    )


@pytest.mark.parametrize(("x", "labels"), [([[1e4, 0, -np.inf], [-np.inf, 1, 2]], [1, 2]), ([1.0, 2], 0)])
def test_cross_entropy_takes_extreme_logits_and_a_single_example(assert_like_pytorch, x, labels):
    assert_like_pytorch(
        lambda _, x, labels: nn.cross_entropy(x, labels),
        lambda x, labels: F.cross_entropy(x, labels),
        x=np.array(x),
        labels=np.array(labels),
    )


@pytest.mark.parametrize(
    "loss",
    [
        lambda f, x, y, **more: f.mse_loss(x, y, **more),
        lambda f, x, y, **more: f.l1_loss(x, y, **more),
        lambda f, x, y, **more: f.huber_loss(x, y, delta=2.0, **more),
        lambda f, x, y, **more: f.binary_cross_entropy_with_logits(x, y, **more),
        lambda f, x, y, **more: f.binary_cross_entropy_with_logits(
            x, y, pos_weight=[1, 2, 3] if f is nn else torch.tensor([1.0, 2, 3]), **more
        ),
    ],
    ids=["mse", "l1", "huber", "binary", "binary with pos_weight"],
)
def test_an_elementwise_loss_matches_pytorch(assert_like_pytorch, loss):
    assert_like_pytorch(
        lambda _, x, y: [loss(nn, x, y, reduction=reduction) for reduction in REDUCTIONS],
        lambda x, y: [loss(F, x, y, reduction=reduction) for reduction in REDUCTIONS],
        x=np.array([[0.0, 1000, -1000], [3, 0.5, -0.7]]),
        y=np.array([[0.0, 0, 0.25], [1, 1, 0.5]]),
    )


def test_binary_targets_may_be_bools(evaluate):
    (loss,) = evaluate(lambda x: nn.binary_cross_entropy_with_logits(x, x < 0), x=np.array([math.log(3)]))
    assert loss == pytest.approx(math.log(4))


def test_accuracy_counts_only_the_labels_that_are_not_ignored(evaluate):
    x, labels = np.array([[1.0, 2], [5, 3], [0, 1], [9, 1]]), np.array([1, 0, 0, -100], np.int8)
    assert evaluate(lambda x, labels: nn.accuracy(x, labels), x=x, labels=labels) == (2 / 3,)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_types_give_their_loss_in_f32(evaluate, dtype):
    def losses(x, labels):
        return nn.cross_entropy(x, labels, reduction="sum"), nn.mse_loss(x, -x), nn.accuracy(x, labels)

    got = evaluate(losses, x=np.full((1001, 3), 512, dtype), labels=np.zeros(1001, np.uint8))
    np.testing.assert_allclose(got, np.float32([1001 * math.log(3), 1024**2, 1]), rtol=1e-4, strict=True)


@pytest.mark.parametrize("function", [nn.cross_entropy, nn.accuracy])
@pytest.mark.parametrize("label", [-1, 3])
def test_a_label_that_is_no_class_fails_the_run(evaluate, function, label):
    with pytest.raises(eddy.FailedPreconditionError, match="a label is negative, or not below") as caught:
        evaluate(lambda x: function(x, [0, label]), x=np.zeros((2, 3)))
    assert caught.value.file == __file__


def test_a_target_of_size_one_is_not_broadcast_at_run_time(evaluate):
    with pytest.raises(eddy.FailedPreconditionError, match="axis 0 of the targets"):
        evaluate(lambda x, y: nn.mse_loss(x, y), x=np.zeros(3), y=np.zeros(1))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: nn.mse_loss(x[:, :1], x[:, 0]), "the targets must have rank 2"),
        (lambda x: nn.l1_loss(x, x, reduction="average"), "'mean', 'sum' or 'none'"),
        (lambda x: nn.huber_loss(x, x, delta=0), "delta must be positive"),
        (lambda x: nn.cross_entropy(x, x), "numbers of classes, but are f32"),
        (lambda x: nn.cross_entropy(x, [0]), "axis 0 of the labels .*: 1 and 2"),
        (lambda x: nn.cross_entropy(x, [0, 1], label_smoothing=2), "from 0 to 1"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(eddy.TraceError, match=message):
        eddy.trace(mistake, {"x": Spec("f32", [2, 3])})
