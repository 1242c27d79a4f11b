"""Programs whose training can be worked out by hand, and ways to look at a job."""

import numpy as np

import eddy

VECTOR = eddy.Spec("f64", ["n"])

# The gradient is the mean of x, whatever w is.
SLOPE = eddy.trace(lambda x, w: eddy.mean(w * x), {"x": VECTOR}, parameters={"w": np.float64(0)})
# The gradient is w less the mean of x.
BOWL = eddy.trace(lambda x, w: eddy.mean((w - x) ** 2) / 2, {"x": VECTOR}, parameters={"w": np.float64(0)})


def _spin(x, ballast, w):
    held = eddy.exp(eddy.zeros((ballast + 1,), "f64"))
    (held,) = eddy.while_loop(lambda held: held[0] * ballast > 0, lambda held: (eddy.sqrt(held),), (held,))
    return eddy.mean(w * x) * held[0]


# SLOPE for a ballast of 0. For any other it never ends, and holds so many f64 meanwhile.
SPIN = eddy.trace(_spin, {"x": VECTOR, "ballast": eddy.Spec("i64")}, parameters={"w": np.float64(0)})


def w_of(weights):
    return weights.parameters()["w"].tolist()


def events_of(job, kind):
    return [event for event in job.watch(follow=False) if isinstance(event, kind)]
