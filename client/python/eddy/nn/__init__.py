"""Layers, losses and initialisers, as functions over nested dicts of parameters.

    parameters = {"head": nn.init_linear(np.random.default_rng(0), 64, 10)}

    def loss(x, labels, head):
        return nn.cross_entropy(nn.linear(head, x), labels)

    inputs = {"x": eddy.Spec("f32", ["n", 64]), "labels": eddy.Spec("i64", ["n"])}
    program = eddy.trace(loss, inputs, parameters=parameters)

Each `init_` function gives NumPy arrays with the keys, layouts and distributions of PyTorch's module, so that
`unflatten` of a state dict serves as well.
"""

# ruff: noqa: I001
# fmt: off
from eddy._parameters import flatten, unflatten
from eddy.nn import init
from eddy.nn._activations import dropout, elu, gelu, glu, leaky_relu, log_sigmoid, mish, silu, softplus
from eddy.nn._attention import init_multi_head_attention, multi_head_attention
from eddy.nn._files import load, save
from eddy.nn._layer import Layer
from eddy.nn._linear import conv1d, conv2d, embedding, init_conv1d, init_conv2d, init_embedding, init_linear, linear
from eddy.nn._losses import accuracy, binary_cross_entropy_with_logits, cross_entropy, huber_loss, l1_loss, mse_loss
from eddy.nn._norms import (
    batch_norm, group_norm, init_batch_norm, init_group_norm, init_layer_norm, init_rms_norm, layer_norm, rms_norm,
)
from eddy.nn._recurrent import gru, gru_cell, init_gru, init_gru_cell, init_lstm, init_lstm_cell, lstm, lstm_cell

__all__ = [
    "Layer", "accuracy", "batch_norm", "binary_cross_entropy_with_logits", "conv1d", "conv2d", "cross_entropy",
    "dropout", "elu", "embedding", "flatten", "gelu", "glu", "group_norm", "gru", "gru_cell", "huber_loss", "init",
    "init_batch_norm", "init_conv1d", "init_conv2d", "init_embedding", "init_group_norm", "init_gru", "init_gru_cell",
    "init_layer_norm", "init_linear", "init_lstm", "init_lstm_cell", "init_multi_head_attention", "init_rms_norm",
    "l1_loss", "layer_norm", "leaky_relu", "linear", "load", "log_sigmoid", "lstm", "lstm_cell", "mish", "mse_loss",
    "multi_head_attention", "rms_norm", "save", "silu", "softplus", "unflatten",
]
