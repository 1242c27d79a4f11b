"""Losses."""

from __future__ import annotations

import eddy
from eddy import nn
from eddy._importing.errors import Unsupported
from eddy._tracing.tensor import Tensor, size_of
from eddy.paddle._rules.settings import chosen
from eddy.paddle._rules.table import rule

# Stands for the logarithm of 0 where minus infinity would put NaN into a gradient.
_IMPOSSIBLE = -1e30


def _at_labels(x: Tensor, labels: Tensor, is_ignored: Tensor, axis: int) -> Tensor:
    """0 where a label is ignored. Any other that is negative is an error."""
    safe = eddy.where(is_ignored, 0, eddy.where(labels < 0, size_of(x, axis), eddy.astype(labels, "i64")))
    return eddy.where(is_ignored, 0, eddy.take_along_axis(x, safe, axis))


@rule("cross_entropy_with_softmax", ignoring=("numeric_stable_mode",))
def _cross_entropy(
    x: Tensor, label: Tensor, *, soft_label: bool, use_softmax: bool, ignore_index: int, axis: int
) -> tuple[Tensor, Tensor]:
    axis %= x.ndim
    logs = eddy.log_softmax(x, axis) if use_softmax else x
    if soft_label:
        logs = logs if use_softmax else eddy.log(eddy.where(label == 0, 1, x))
        loss = -eddy.sum(eddy.stop_gradient(label) * logs, axis, keepdims=True)
    else:
        labels = label if label.ndim == x.ndim else eddy.expand_dims(label, axis)
        is_ignored = labels == ignore_index
        picked = _at_labels(logs, labels, is_ignored, axis)
        loss = -(picked if use_softmax else eddy.log(eddy.where(is_ignored, 1, picked)))
    return eddy.exp(logs) if use_softmax else x, loss


@rule("nll_loss")
def _nll_loss(x: Tensor, label: Tensor, weight: Tensor | None, *, ignore_index: int, reduction: str) -> Tensor:
    is_ignored = label == ignore_index
    shares = eddy.where(is_ignored, 0, eddy.ones((), x.dtype) if weight is None else weight[label * ~is_ignored])
    losses = -shares * _at_labels(x, label[:, None], is_ignored[:, None], 1)[:, 0]
    if chosen({"none": True, "sum": False, "mean": False}, reduction, "reduction"):
        return losses
    total = eddy.sum(shares)
    return eddy.sum(losses) if reduction == "sum" else eddy.sum(losses) / eddy.where(total == 0, 1, total)


def _log_of_probability(p: Tensor) -> Tensor:
    return eddy.where(p == 0, -100, eddy.maximum(eddy.log(eddy.where(p == 0, 1, p)), -100))


@rule("bce_loss")
def _bce_loss(x: Tensor, label: Tensor) -> Tensor:
    label = eddy.stop_gradient(label)
    return (label - 1) * _log_of_probability(1 - x) - label * _log_of_probability(x)


@rule("sigmoid_cross_entropy_with_logits")
def _sigmoid_cross_entropy(
    x: Tensor, label: Tensor, pos_weight: Tensor | None, *, normalize: bool, ignore_index: int
) -> Tensor:
    label = eddy.stop_gradient(label)
    # Paddle's pos_weight has the label in it already.
    share = label if pos_weight is None else eddy.stop_gradient(pos_weight) - 1 + label
    losses = (1 - label) * nn.softplus(x) + share * nn.softplus(-x)
    counts = eddy.trunc(label) != ignore_index
    losses = eddy.where(counts, losses, 0)
    return losses / eddy.maximum(eddy.sum(counts, dtype=x.dtype), 1) if normalize else losses


@rule("kldiv_loss")
def _kldiv_loss(x: Tensor, label: Tensor, *, reduction: str, log_target: bool = False) -> Tensor:
    if reduction != "none":
        raise Unsupported(f"reduction={reduction!r}")
    label = eddy.stop_gradient(label)
    if log_target:
        return eddy.exp(label) * (label - x)
    return eddy.where(label <= 0, 0, label * (eddy.log(eddy.where(label <= 0, 1, label)) - x))


@rule("huber_loss")
def _huber_loss(x: Tensor, label: Tensor, *, delta: float) -> Tensor:
    return nn.huber_loss(x, label, delta=delta, reduction="none")


@rule("log_loss")
def _log_loss(x: Tensor, label: Tensor, *, epsilon: float) -> Tensor:
    label = eddy.stop_gradient(label)
    return (label - 1) * eddy.log(1 - x + epsilon) - label * eddy.log(x + epsilon)


@rule("label_smooth")
def _label_smooth(label: Tensor, prior_dist: Tensor | None, *, epsilon: float) -> Tensor:
    if prior_dist is None:
        return (1 - epsilon) * label + epsilon / eddy.asarray(size_of(label, -1), label.dtype)
    return (1 - epsilon) * label + epsilon * eddy.reshape(prior_dist, -1)


@rule("warpctc")
def _ctc(
    logits: Tensor,
    label: Tensor,
    logits_length: Tensor | None,
    labels_length: Tensor | None,
    *,
    blank: int,
    norm_by_times: bool,
) -> Tensor:
    """The forward algorithm, for logits [time, batch, classes], over the labels with blanks around each."""
    if logits_length is None or labels_length is None:
        raise Unsupported("sequences without lengths")
    if norm_by_times:
        raise Unsupported("norm_by_times=True")
    time, batch, _ = logits.shape
    frames, lengths = (eddy.astype(eddy.reshape(each, (batch, 1)), "i64") for each in (logits_length, labels_length))
    places = eddy.arange(2 * size_of(label, 1) + 1)
    letters = eddy.take(eddy.pad(label, [(0, 0), (0, 1)]), places // 2, 1)
    path = eddy.astype(eddy.where((places % 2 == 1) & (places < 2 * lengths), letters, blank), "i64")
    may_skip = (path != blank) & (path != _delayed(path, 2, blank))

    def advance(scores: Tensor, item: tuple[Tensor, Tensor]) -> tuple[Tensor, None]:
        t, emissions = item
        skipping = eddy.where(may_skip, _delayed(scores, 2, _IMPOSSIBLE), _IMPOSSIBLE)
        reached = eddy.logsumexp(eddy.stack([scores, _delayed(scores, 1, _IMPOSSIBLE), skipping]), 0)
        return eddy.where(t < frames, reached + emissions, scores), None

    start = eddy.broadcast_to(eddy.astype(eddy.where(places == 0, 0.0, _IMPOSSIBLE), logits.dtype), path.shape)
    emissions = eddy.take_along_axis(eddy.log_softmax(logits), path[None], 2)
    scores, _ = eddy.scan(advance, start, (eddy.arange(time), emissions))
    is_final = (places == 2 * lengths) | (places == 2 * lengths - 1)
    total = eddy.logsumexp(eddy.where(is_final, scores, _IMPOSSIBLE), 1, keepdims=True)
    # Paddle's loss is 0 for labels that do not fit in the frames.
    return eddy.where(total > _IMPOSSIBLE / 2, -total, 0)


def _delayed(x: Tensor, count: int, filling: float) -> Tensor:
    return eddy.dynamic_slice(eddy.pad(x, [(0, 0), (count, 0)], constant_values=filling), [0], [size_of(x, 1)], [1])
