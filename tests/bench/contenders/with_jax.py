"""JAX, whose while loop has no gradient: as a scan that is told the number of trips, and with Equinox's loop."""

import importlib
import os

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from . import Missing

# Equinox needs a bound on the trips, and keeps more checkpoints the higher that is.
MOST_TRIPS = 4096


class Jax:
    sigmoid, relu, softmax, log_softmax, permute, stop_gradient = map(
        staticmethod,
        [jax.nn.sigmoid, jax.nn.relu, jax.nn.softmax, jax.nn.log_softmax, jnp.transpose, lax.stop_gradient],
    )

    def __init__(self, device):
        self.device, self.pid = device, os.getpid()
        # The other contenders need the GPU's memory too.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        jax.config.update("jax_platforms", "cpu" if device == "cpu" else "")
        if device != "cpu" and jax.default_backend() != "gpu":
            raise Missing("this JAX finds no GPU")
        jax.devices()

    def __getattr__(self, name):
        return getattr(jnp, name)

    def widen(self, x):
        return x.astype(jnp.float32)

    def narrow(self, x):
        return x.astype(jnp.bfloat16)

    def causal_attention(self, q, k, v):
        q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
        implementation = "xla" if self.device == "cpu" else "cudnn"
        return jax.nn.dot_product_attention(q, k, v, is_causal=True, implementation=implementation).swapaxes(1, 2)

    def conv(self, x, w):
        return lax.conv(x, w, (1, 1), "SAME")

    def pool(self, x):
        return lax.reduce_window(x, -np.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")

    def repeat_while(self, more, step, w, state):
        return lax.scan(lambda state, _: (step(self, w, *state), None), state, length=self._trips)[0]

    def fold(self, step, w, xs, state):
        return lax.scan(lambda state, x: (step(self, w, x, state), None), state, xs)[0]

    def fold_tree(self, leaf, join, w, like):
        def visit(i, done):
            # The reads are outside the branch, so that its gradient does not copy the whole of `done`.
            left, right = w["left"][i], w["right"][i]
            a, b = done[left], done[right]
            return done.at[i].set(lax.cond(left < 0, lambda: leaf(self, w, right), lambda: join(self, w, a, b)))

        count = len(w["left"])
        return lax.fori_loop(0, count, visit, jnp.zeros((count, *like.shape), like.dtype))[-1]

    def prepare(self, workload, inputs, wrt, trips):
        jax.config.update("jax_enable_x64", workload.dtype is not jnp.bfloat16.dtype.type)
        if workload.dtype is np.float32:
            # By default, a GPU rounds the factors to TF32.
            jax.config.update("jax_default_matmul_precision", "highest")
        self._trips, self._wrt = trips, wrt
        self._weights = jax.device_put({name: inputs[name] for name in wrt})
        self._data = jax.device_put({name: x for name, x in inputs.items() if name not in wrt})
        self._function = jax.jit(jax.value_and_grad(lambda weights, data: workload.loss(self, weights | data)))

    def call(self):
        self._last = None
        self._last = jax.block_until_ready(self._function(self._weights, self._data))
        float(self._last[0])

    def settle(self):
        pass

    def results(self):
        return [np.asarray(x) for x in [self._last[0], *(self._last[1][name] for name in self._wrt)]]


class Equinox(Jax):
    def __init__(self, device):
        super().__init__(device)
        self._while_loop = importlib.import_module("equinox.internal").while_loop

    def repeat_while(self, more, step, w, state):
        return self._while_loop(
            lambda state: more(self, w, *state),
            lambda state: step(self, w, *state),
            state,
            max_steps=MOST_TRIPS,
            kind="checkpointed",
        )
