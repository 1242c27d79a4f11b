"""The workloads of `./dev bench`. Each is written once, in terms of `xp`, which a contender supplies.

A loss is a function of `xp` and a dict of tensors. The bodies of loops are plain functions of `xp`, that dict and the
state, so that a peer can compile each once.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from ml_dtypes import bfloat16


@dataclass(frozen=True)
class Workload:
    """A loss, whose gradient is wanted in all its weights.

    Attributes:
        make: Gives the weights and the data, from a generator and a function that picks a full or a tiny size.
        loop: "while" if the number of trips depends on data, "counted" if the inputs' sizes give it, or None.
        is_static: The inputs' sizes alone decide which ops run.
    """

    description: str
    loss: Callable
    make: Callable
    dtype: type
    loop: str | None = None
    is_static: bool = False

    def inputs(self, tiny):
        """All the inputs, and the names of the weights."""
        weights, data = self.make(np.random.default_rng(0), lambda full, small: small if tiny else full)
        arrays = {name: np.asarray(x) for name, x in (weights | data).items()}
        return {name: x.astype(self.dtype) if x.dtype.kind == "f" else x for name, x in arrays.items()}, list(weights)


def dense(rng, rows, columns):
    return rng.normal(size=(rows, columns)) / np.sqrt(rows)


def mean_square(xp, x):
    return xp.mean(x * x)


def has_fuel(xp, w, room, radiator, burner, fuel, discomfort):
    return fuel > 0


def heat(xp, w, room, radiator, burner, fuel, discomfort):
    """Its constants are exact in f32, so that a peer that rounds them still switches on the same trips."""
    burner = xp.where(room < 19.5, burner * 0 + 1, xp.where(room > 20.5, burner * 0, burner))
    flow = w["transfer"] * (radiator - room)
    radiator = radiator + 0.0625 * (burner * w["power"] - flow)
    room = room + 0.015625 * (flow - w["leak"] * (room - 5))
    return room, radiator, burner, fuel - 0.75 * burner - 0.3125, discomfort + (room - 20) * (room - 20)


def thermostat(xp, w):
    zero = w["fuel"] * 0
    return xp.repeat_while(has_fuel, heat, w, (w["start"], w["start"], zero, w["fuel"], zero))[-1]


def make_thermostat(rng, size):
    return {"transfer": 0.8, "power": 11.0, "leak": 0.4, "start": 17.0}, {"fuel": size(1500.0, 20.0)}


def embed_leaf(xp, w, token):
    return xp.tanh(w["embedding"][token])


def join_children(xp, w, left, right):
    return xp.tanh(left @ w["from_left"] + right @ w["from_right"] + w["bias"])


def tree(xp, w):
    return mean_square(xp, xp.fold_tree(embed_leaf, join_children, w, w["bias"]) - w["target"])


def make_tree(rng, size):
    """Children come before their parent. A leaf has -1 on the left, and its token on the right."""
    width, tokens, nodes = size(32, 4), 50, []

    def grow(leaves):
        if leaves == 1:
            nodes.append((-1, rng.integers(tokens)))
        else:
            share = rng.integers(1, leaves)
            nodes.append((grow(share), grow(leaves - share)))
        return len(nodes) - 1

    grow(size(200, 6))
    weights = {name: dense(rng, width, width) for name in ["from_left", "from_right"]}
    weights |= {"embedding": rng.normal(size=(tokens, width)), "bias": 0.1 * rng.normal(size=width)}
    left, right = np.array(nodes).T
    return weights, {"left": left, "right": right, "target": rng.normal(size=width)}


def before_the_end(xp, w, t, h, y):
    return t < w["end"] - 1e-9


def try_step(xp, w, t, h, y):
    """The Bogacki-Shampine pair, of orders 3 and 2. No gradient passes through the choice of a step."""

    def slope(y):
        return xp.tanh(y @ w["inner"] + w["bias"]) @ w["outer"] - 0.1 * y

    h = xp.minimum(h, w["end"] - t)
    k1 = slope(y)
    k2 = slope(y + 0.5 * h * k1)
    k3 = slope(y + 0.75 * h * k2)
    ahead = y + h / 9 * (2 * k1 + 3 * k2 + 4 * k3)
    gap = h / 72 * (6 * k2 + 8 * k3 - 5 * k1 - 9 * slope(ahead))
    error = xp.sqrt(mean_square(xp, xp.stop_gradient(gap))) / w["tolerance"]
    is_good = error <= 1
    return xp.where(is_good, t + h, t), h * 0.9 * (error + 0.01) ** (-1 / 3), xp.where(is_good, ahead, y)


def ode(xp, w):
    return mean_square(xp, xp.repeat_while(before_the_end, try_step, w, (w["end"] * 0, w["end"] / 8, w["start"]))[-1])


def make_ode(rng, size):
    width, hidden = size(8, 2), size(32, 4)
    weights = {"inner": dense(rng, width, hidden), "bias": rng.normal(size=hidden), "outer": dense(rng, hidden, width)}
    return weights, {"start": rng.normal(size=(4, width)), "end": 8.0, "tolerance": size(1e-6, 1e-3)}


def gru_cell(xp, w, x, h):
    n = h.shape[1]
    fresh, held = x @ w["input"] + w["bias"], h @ w["recurrent"]
    reset, update = xp.sigmoid(fresh[:, :n] + held[:, :n]), xp.sigmoid(fresh[:, n : 2 * n] + held[:, n : 2 * n])
    return h + update * (xp.tanh(fresh[:, 2 * n :] + reset * held[:, 2 * n :]) - h)


def gru(xp, w):
    return mean_square(xp, xp.fold(gru_cell, w, w["xs"], w["start"]))


def make_gru(rng, size):
    length, batch, features, width = size((120, 32, 64, 192), (5, 2, 3, 4))
    weights = {"input": dense(rng, features, 3 * width), "recurrent": dense(rng, width, 3 * width)}
    weights["bias"] = 0.1 * rng.normal(size=3 * width)
    return weights, {"xs": rng.normal(size=(length, batch, features)), "start": np.zeros((batch, width))}


def lstm_cell(xp, w, x, state):
    h, c = state
    n = h.shape[1]
    z = x @ w["input"] + h @ w["recurrent"] + w["bias"]
    c = xp.sigmoid(z[:, :n]) * c + xp.sigmoid(z[:, n : 2 * n]) * xp.tanh(z[:, 2 * n : 3 * n])
    return xp.sigmoid(z[:, 3 * n :]) * xp.tanh(c), c


def lstm(xp, w):
    return mean_square(xp, xp.widen(xp.fold(lstm_cell, w, w["xs"], (w["start"], w["memory"]))[0]))


def make_lstm(rng, size):
    length, batch, features, width = size((128, 256, 512, 1024), (5, 4, 8, 8))
    weights = {"input": dense(rng, features, 4 * width), "recurrent": dense(rng, width, 4 * width)}
    # The gates that forget start well open.
    weights["bias"] = 0.1 * rng.normal(size=4 * width) + np.repeat([1, 0, 0, 0], width)
    zeros = np.zeros((batch, width))
    return weights, {"xs": rng.normal(size=(length, batch, features)), "start": zeros, "memory": zeros}


def still_moving(xp, w, centres, moved):
    return moved > w["tolerance"]


def move_centres(xp, w, centres, moved):
    shares = xp.softmax(w["sharpness"] * (2 * w["points"] @ centres.T - xp.sum(centres * centres, 1)))
    means = shares.T @ w["points"] / xp.sum(shares, 0)[:, None]
    return means, mean_square(xp, xp.stop_gradient(means - centres))


def kmeans(xp, w):
    return mean_square(xp, xp.repeat_while(still_moving, move_centres, w, (w["start"], w["tolerance"] + 1))[0])


def make_kmeans(rng, size):
    points = rng.normal(size=size((1000, 8), (12, 2)))
    return {"points": points, "sharpness": 1.0}, {"start": points[: size(24, 3)], "tolerance": size(1e-5, 1e-3)}


def cross_entropy(xp, logits, one_hot):
    return -xp.mean(xp.sum(xp.log_softmax(logits) * one_hot, 1))


def mlp(xp, w):
    x = w["x"]
    for i in range(3):
        x = xp.relu(x @ w[f"layer{i}"] + w[f"bias{i}"])
    return cross_entropy(xp, x @ w["readout"], w["labels"])


def make_mlp(rng, size):
    batch, width = size((256, 768), (4, 8))
    weights = {f"layer{i}": dense(rng, width, width) for i in range(3)} | {"readout": dense(rng, width, 10)}
    weights |= {f"bias{i}": 0.1 * rng.normal(size=width) for i in range(3)}
    return weights, {"x": rng.normal(size=(batch, width)), "labels": np.eye(10)[rng.integers(10, size=batch)]}


def transformer(xp, w):
    x, heads = w["x"], 4
    batch, length, width = x.shape

    def normed(x, gain):
        return x / xp.sqrt(xp.sum(x * x, 2)[:, :, None] / width + 1e-5) * gain

    def by_head(x):
        return xp.permute(xp.reshape(x, (batch, length, heads, width // heads)), (0, 2, 1, 3))

    y = normed(x, w["gain0"])
    q, k, v = by_head(y @ w["query"]), by_head(y @ w["key"]), by_head(y @ w["value"])
    attention = xp.softmax(q @ xp.permute(k, (0, 1, 3, 2)) * (width // heads) ** -0.5 + w["mask"])
    x = x + xp.reshape(xp.permute(attention @ v, (0, 2, 1, 3)), (batch, length, width)) @ w["mix"]
    wide = normed(x, w["gain1"]) @ w["up"]
    return mean_square(xp, x + (wide * xp.sigmoid(wide)) @ w["down"])


def block_weights(rng, width):
    weights = {name: dense(rng, width, width) for name in ["query", "key", "value", "mix"]}
    weights |= {"up": dense(rng, width, 4 * width), "down": dense(rng, 4 * width, width)}
    return weights | {"gain0": np.ones(width), "gain1": np.ones(width)}


def make_transformer(rng, size):
    batch, length, width = size((8, 192, 192), (2, 5, 8))
    weights = block_weights(rng, width)
    return weights, {"x": rng.normal(size=(batch, length, width)), "mask": np.triu(np.full((length, length), -1e9), 1)}


def fused_transformer(xp, w):
    """The same block as it is trained in bf16: with each side's own attention, and with norms and the loss in f32."""
    x, head_size = w["x"], 64
    batch, length, width = x.shape

    def normed(x, gain):
        x = xp.widen(x)
        return xp.narrow(x / xp.sqrt(xp.sum(x * x, 2)[:, :, None] / width + 1e-5) * xp.widen(gain))

    def by_head(x):
        return xp.permute(xp.reshape(x, (batch, length, width // head_size, head_size)), (0, 2, 1, 3))

    y = normed(x, w["gain0"])
    attended = xp.causal_attention(by_head(y @ w["query"]), by_head(y @ w["key"]), by_head(y @ w["value"]))
    x = x + xp.reshape(xp.permute(attended, (0, 2, 1, 3)), (batch, length, width)) @ w["mix"]
    wide = normed(x, w["gain1"]) @ w["up"]
    return mean_square(xp, xp.widen(x + (wide * xp.sigmoid(wide)) @ w["down"]))


def make_fused_transformer(rng, size):
    batch, length, width = size((8, 2048, 1024), (1, 8, 128))
    return block_weights(rng, width), {"x": rng.normal(size=(batch, length, width))}


def cnn(xp, w):
    x = w["x"]
    for i in range(4):
        x = xp.relu(xp.conv(x, w[f"filter{i}"]) + w[f"bias{i}"][:, None, None])
        x = xp.pool(x) if i % 2 else x
    return cross_entropy(xp, xp.reshape(x, (x.shape[0], -1)) @ w["readout"], w["labels"])


def make_cnn(rng, size):
    batch, side, channels = size((16, 32, [3, 32, 32, 64, 64]), (2, 8, [3, 4, 4, 4, 4]))
    weights = {"readout": dense(rng, channels[-1] * (side // 4) ** 2, 10)}
    for i in range(4):
        weights[f"filter{i}"] = rng.normal(size=(channels[i + 1], channels[i], 3, 3)) / np.sqrt(4.5 * channels[i])
        weights[f"bias{i}"] = 0.1 * rng.normal(size=channels[i + 1])
    return weights, {"x": rng.normal(size=(batch, 3, side, side)), "labels": np.eye(10)[rng.integers(10, size=batch)]}


WORKLOADS = {
    "thermostat": Workload(
        "a scalar simulation, until its fuel ends", thermostat, make_thermostat, np.float64, "while"
    ),
    "tree": Workload("a recursive network over a random binary tree", tree, make_tree, np.float32, "counted"),
    "ode": Workload("a neural ODE with adaptive steps", ode, make_ode, np.float64, "while"),
    "gru": Workload("a recurrent network", gru, make_gru, np.float32, "counted", is_static=True),
    "kmeans": Workload("soft k-means, until the centres settle", kmeans, make_kmeans, np.float64, "while"),
    "mlp": Workload("three dense layers and a softmax", mlp, make_mlp, np.float32, is_static=True),
    "transformer": Workload("one causal transformer block", transformer, make_transformer, np.float32, is_static=True),
    "cnn": Workload("four convolutions and two poolings", cnn, make_cnn, np.float32, is_static=True),
    "lstm-bf16": Workload("a large LSTM", lstm, make_lstm, bfloat16, "counted", is_static=True),
    "transformer-bf16": Workload(
        "a large block with fused attention", fused_transformer, make_fused_transformer, bfloat16, is_static=True
    ),
}
# These would take a CPU too long.
FOR_GPUS = ["lstm-bf16", "transformer-bf16"]
