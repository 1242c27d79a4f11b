"""PaddlePaddle, with `paddle.jit.to_static` on the whole loss, or where there is a loop on its body."""

import paddle
import paddle.nn.functional as F

from .eager import Eager


class Paddle(Eager):
    mean, sum, sqrt, tanh = map(staticmethod, [paddle.mean, paddle.sum, paddle.sqrt, paddle.tanh])
    sigmoid, relu, softmax, log_softmax = map(staticmethod, [F.sigmoid, F.relu, F.softmax, F.log_softmax])
    where, minimum, reshape, permute = map(
        staticmethod, [paddle.where, paddle.minimum, paddle.reshape, paddle.transpose]
    )

    def conv(self, x, w):
        return F.conv2d(x, w, padding=1)

    def pool(self, x):
        return F.max_pool2d(x, 2)

    def tensor(self, x, is_weight):
        return paddle.to_tensor(x, stop_gradient=not is_weight)

    def gradients(self, loss, weights):
        return paddle.grad(loss, weights)

    def compile(self, function):
        return paddle.jit.to_static(function, full_graph=True)
