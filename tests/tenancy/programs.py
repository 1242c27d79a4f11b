"""Small programs whose answers are plain arithmetic."""

import numpy as np

import eddy

SQUARE = "eddy 1 (%x: f64[]) { %square = multiply(%x, %x) yield %square }"


def _spin(n):
    x = eddy.exp(eddy.zeros((n,), "f32"))
    eddy.emit("started", n)
    return eddy.while_loop(lambda x: x[0] > 0, lambda x: (eddy.sqrt(x),), (x,))[0]


def _chatter(n):
    def trip(i):
        eddy.emit("filler", eddy.zeros((n,), "f32") + eddy.astype(i, "f32"))
        return (i + 1,)

    return eddy.while_loop(lambda i: i >= 0, trip, (0,))[0]


# Emits once, and then loops for ever on a tensor of `n` elements.
ENDLESS = eddy.trace(_spin, {"n": eddy.Spec("i64", [])})
# Emits 4 * `n` bytes on each of its endless trips.
CHATTER = eddy.trace(_chatter, {"n": eddy.Spec("i64", [])})


def counter(client, name="job", size=1, **settings):
    """Creates a job whose every weight is the sum of the `x` that were contributed, one to a step."""
    program = eddy.trace(lambda w, x: -eddy.sum(w) * x, {"x": eddy.Spec("f64", [])}, parameters={"w": np.zeros(size)})
    return client.create_job(name, program, optimizer=eddy.optim.SGD(1.0), **settings)


def self_fed(client, name="job"):
    """Creates a job that takes steps for ever."""
    data = client.create_dataset("ones", {"x": np.ones(2)}, exist_ok=True)
    program = eddy.trace(lambda w, x: -w * eddy.sum(x), {"x": eddy.Spec("f64", [None])}, parameters={"w": 0.0})
    return client.create_job(name, program, optimizer=eddy.optim.SGD(1.0), dataset=data, batch_size=1, history=10)
