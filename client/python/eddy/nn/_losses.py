"""Losses, as in torch.nn.functional. For half types they are computed, and returned, in f32.

A target has the shape of its prediction: one of [n] is not broadcast against [n, 1].
"""

from __future__ import annotations

from typing import Literal, TypeAlias

from eddy._dtypes import Kind
from eddy._ops import reductions
from eddy._ops.control_flow import check
from eddy._ops.elementwise import where
from eddy._ops.indexing import take, take_along_axis
from eddy._ops.manipulation import moveaxis
from eddy._ops.neural import log_softmax
from eddy._ops.searching import argmax
from eddy._tracing.promotion import dtype_of, promote, to_tensor
from eddy._tracing.sizes import as_indices, one_axis
from eddy._tracing.source_location import type_error, value_error
from eddy._tracing.tensor import Tensor, TensorLike, size_of
from eddy.nn._activations import softplus
from eddy.nn._layer import shaped, widened

Reduction: TypeAlias = Literal["mean", "sum", "none"]


def cross_entropy(
    logits: TensorLike,
    labels: TensorLike,
    /,
    *,
    axis: int = -1,
    weight: TensorLike | None = None,
    label_smoothing: float = 0.0,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
) -> Tensor:
    """-log(softmax(logits)) at each label.

    Args:
        logits: The scores of the classes, along `axis`.
        labels: Integers, with the other axes of `logits`. The run fails if one is neither a class nor `ignore_index`.
        axis: By default the last, where PyTorch's is 1.
        weight: One for each class.
        label_smoothing: The share of each target that is spread evenly over all classes.
        ignore_index: A label whose loss is 0, and which the mean does not count.
        reduction: "mean" divides by the total weight of the labels that count, and is NaN if none does.
    """
    op = "cross_entropy"
    if not 0 <= label_smoothing <= 1:
        raise value_error(f"label_smoothing must be from 0 to 1, but is {label_smoothing}", op)
    logits, labels, counts = _classified(logits, labels, axis, ignore_index, op)
    log_p, shares = log_softmax(logits), to_tensor(counts, logits.dtype)
    if weight is not None:
        weight = shaped(to_tensor(weight, logits.dtype), [size_of(logits, -1)], "the weight", op)
        log_p, shares = log_p * weight, shares * take(weight, labels)
    gains = take_along_axis(log_p, labels[..., None])[..., 0]
    if label_smoothing:
        gains = (1 - label_smoothing) * gains + label_smoothing * reductions.mean(log_p, -1)
    losses = where(counts, -gains, 0)
    return reductions.sum(losses) / reductions.sum(shares) if reduction == "mean" else _reduced(losses, reduction, op)


def accuracy(logits: TensorLike, labels: TensorLike, /, *, axis: int = -1, ignore_index: int = -100) -> Tensor:
    """The share of the labels that have the greatest logit, or the first of several. See `cross_entropy`."""
    logits, labels, counts = _classified(logits, labels, axis, ignore_index, "accuracy")
    hits = counts & (argmax(logits, axis=-1) == labels)
    return to_tensor(reductions.sum(hits), logits.dtype) / reductions.sum(counts)


def binary_cross_entropy_with_logits(
    logits: TensorLike, targets: TensorLike, /, *, pos_weight: TensorLike = 1.0, reduction: Reduction = "mean"
) -> Tensor:
    """The cross entropy of sigmoid(logits) against probabilities or bools. `pos_weight` scales the positive term."""
    op = "binary_cross_entropy_with_logits"
    logits, targets = _paired(logits, targets, op)
    return _reduced(targets * pos_weight * softplus(-logits) + (1 - targets) * softplus(logits), reduction, op)


def mse_loss(predictions: TensorLike, targets: TensorLike, /, *, reduction: Reduction = "mean") -> Tensor:
    """The squared error."""
    predictions, targets = _paired(predictions, targets, "mse_loss")
    return _reduced((predictions - targets) ** 2, reduction, "mse_loss")


def l1_loss(predictions: TensorLike, targets: TensorLike, /, *, reduction: Reduction = "mean") -> Tensor:
    """The absolute error."""
    predictions, targets = _paired(predictions, targets, "l1_loss")
    return _reduced(abs(predictions - targets), reduction, "l1_loss")


def huber_loss(
    predictions: TensorLike, targets: TensorLike, /, *, delta: float = 1.0, reduction: Reduction = "mean"
) -> Tensor:
    """Half the squared error up to an error of `delta`, and from there on a straight line."""
    if not delta > 0:
        raise value_error(f"delta must be positive, but is {delta}", "huber_loss")
    predictions, targets = _paired(predictions, targets, "huber_loss")
    error = predictions - targets
    return _reduced(
        where(abs(error) < delta, 0.5 * error**2, delta * (abs(error) - delta / 2)), reduction, "huber_loss"
    )


def _classified(
    logits: TensorLike, labels: TensorLike, axis: int, ignore_index: int, op: str
) -> tuple[Tensor, Tensor, Tensor]:
    """The logits with the classes last, the labels with 0 for the ignored ones, and whether each label counts."""
    logits = widened(logits)
    logits = moveaxis(logits, one_axis(axis, logits.ndim, op), -1)
    if dtype_of(labels)._kind != Kind.INTEGER:
        raise type_error(f"the labels must be the numbers of classes, but are {dtype_of(labels)}", op)
    labels = shaped(as_indices(labels, op), logits.shape[:-1], "the labels", op)
    counts = labels != ignore_index
    labels = where(counts, labels, 0)
    # As an index, a negative label would count from the end.
    is_class = (labels >= 0) & (labels < size_of(logits, -1))
    check(reductions.all(is_class), f"{op}: a label is negative, or not below the number of classes")
    return logits, labels, counts


def _paired(predictions: TensorLike, targets: TensorLike, op: str) -> tuple[Tensor, Tensor]:
    predictions, targets = promote(widened(predictions), targets)
    return predictions, shaped(targets, predictions.shape, "the targets", op)


def _reduced(losses: Tensor, reduction: Reduction, op: str) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise value_error(f"the reduction must be 'mean', 'sum' or 'none', but is {reduction!r}", op)
    return losses if reduction == "none" else reductions.mean(losses) if reduction == "mean" else reductions.sum(losses)
