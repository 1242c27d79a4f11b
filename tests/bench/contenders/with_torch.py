"""PyTorch: eager, and with `torch.compile` on the whole loss, or where there is a loop on its body."""

import os
import tempfile

import torch
import torch.nn.functional as F

from .eager import Eager


class Torch(Eager):
    mean, sum, sqrt, tanh, sigmoid, relu = torch.mean, torch.sum, torch.sqrt, torch.tanh, torch.sigmoid, torch.relu
    where, minimum, reshape, permute = torch.where, torch.minimum, torch.reshape, torch.permute

    def softmax(self, x):
        return F.softmax(x, -1)

    def log_softmax(self, x):
        return F.log_softmax(x, -1)

    def conv(self, x, w):
        return F.conv2d(x, w, padding=1)

    def pool(self, x):
        return F.max_pool2d(x, 2)

    def tensor(self, x, is_weight):
        return torch.tensor(x, requires_grad=is_weight)

    def gradients(self, loss, weights):
        return torch.autograd.grad(loss, weights)


class CompiledTorch(Torch):
    def __init__(self):
        super().__init__()
        # A first call must not find the kernels of an earlier run.
        self._cache = tempfile.TemporaryDirectory()
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = self._cache.name

    def compile(self, function):
        return torch.compile(function, fullgraph=True, dynamic=False)
