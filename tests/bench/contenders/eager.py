"""What PyTorch and PaddlePaddle share: loops and recursion run in Python, around functions that may be compiled."""

import functools
import os


class Eager:
    """A subclass supplies `tensor`, `gradients` and the workloads' functions. The rest it may replace."""

    def __init__(self, device):
        self.device, self.pid = device, os.getpid()
        self._compiled = functools.cache(lambda function: functools.partial(self.compile(function), self))

    def compile(self, function):
        return function

    def wait(self):
        """Returns when the device has done all that it was given."""

    def to_numpy(self, x):
        return x.numpy()

    def stop_gradient(self, x):
        return x.detach()

    def repeat_while(self, more, step, w, state):
        step = self._compiled(step)
        while more(self, w, *state):
            state = step(w, *state)
        return state

    def fold(self, step, w, xs, state):
        step = self._compiled(step)
        for x in xs.unbind(0):
            state = step(w, x, state)
        return state

    def fold_tree(self, leaf, join, w, like):
        left, right, join = w["left"].tolist(), w["right"].tolist(), self._compiled(join)

        def visit(i):
            return leaf(self, w, right[i]) if left[i] < 0 else join(w, visit(left[i]), visit(right[i]))

        return visit(len(left) - 1)

    def prepare(self, workload, inputs, wrt, trips):
        self._inputs = {name: self.tensor(x, name in wrt) for name, x in inputs.items()}
        self._weights = [self._inputs[name] for name in wrt]
        self._loss = functools.partial(workload.loss, self) if workload.loop else self._compiled(workload.loss)

    def launch(self):
        self._last = None
        loss = self._loss(self._inputs)
        self._last = [loss.detach(), *self.gradients(loss, self._weights)]

    def call(self):
        self.launch()
        self.wait()
        float(self._last[0])

    def settle(self):
        self.call()

    def results(self):
        return [self.to_numpy(x) for x in self._last]
