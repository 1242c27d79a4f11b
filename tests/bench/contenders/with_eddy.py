"""Eddy, through the client and gRPC. Inputs and gradients stay on the server, as a peer's stay in its process."""

import numpy as np

import eddy


class Eddy:
    def __init__(self, device):
        self.client = eddy.connect(device=device)
        self.pid = self.client._connection.transport.server._process.pid
        self._trips = []

    def __getattr__(self, name):
        return getattr(eddy, name)

    def permute(self, x, axes):
        return eddy.permute_dims(x, axes)

    def widen(self, x):
        return eddy.astype(x, "f32")

    def narrow(self, x):
        return eddy.astype(x, "bf16")

    def causal_attention(self, q, k, v):
        return eddy.attention(q, k, v, causal=True)

    def conv(self, x, w):
        return eddy.conv2d(x, w, padding=1)

    def pool(self, x):
        return eddy.max_pool2d(x, 2)

    def repeat_while(self, more, step, w, state):
        trips, *state = eddy.while_loop(
            lambda i, *state: more(self, w, *state), lambda i, *state: (i + 1, *step(self, w, *state)), (0, *state)
        )
        self._trips = [trips]
        return state

    def fold(self, step, w, xs, state):
        return eddy.fori_loop(0, xs.shape[0], lambda t, state: step(self, w, xs[t], state), state)

    def fold_tree(self, leaf, join, w, like):
        def visit(i, done):
            left, right = w["left"][i], w["right"][i]
            return done.append(
                eddy.cond(
                    left < 0, lambda: leaf(self, w, right), lambda: join(self, w, done.read(left), done.read(right))
                )
            )

        count = w["left"].shape[0]
        return eddy.fori_loop(0, count, visit, eddy.TensorArray(like.dtype, like.shape)).read(count - 1)

    def prepare(self, workload, inputs, wrt, trips):
        specs = {name: eddy.Spec(x.dtype, x.shape) for name, x in inputs.items()}
        program = eddy.trace(lambda **w: (workload.loss(self, w), *self._trips), specs)
        self._split = self.client.load(program).split(wrt)
        self._inputs = {name: self.client.put(x) for name, x in inputs.items()}

    def call(self, tier=None):
        self._last = None
        self._last = self._split.value_and_grad(self._inputs, resident=True, tier=tier)
        float(self._last[0][0])

    def settle(self):
        self.call("compiled")

    def trips(self):
        return int(self._last[0][1]) if self._trips else None

    def results(self):
        return [np.asarray(x) for x in [self._last[0][0], *self._last[1].values()]]
