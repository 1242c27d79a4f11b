"""Each of these has a twin of the same name in client/go/internal/peer/programs.go."""

import numpy as np

import eddy


def dense(x, w):
    labels = eddy.argmax(x, axis=1, keepdims=True)
    return -eddy.mean(eddy.take_along_axis(eddy.log_softmax(eddy.tanh(x @ w + 0.5), axis=-1), labels, axis=1)), labels


def until(x, w):
    last, trips = eddy.while_loop(lambda v, i: eddy.sum(v * v) < 1000, lambda v, i: (v @ w, i + 1), (x, 0))
    return eddy.sum(last), trips


def branches(x, w):
    def step(i, s):
        def third():
            return eddy.cond(eddy.sum(x[i]) > 0, lambda: eddy.sin(s), lambda: s * x[i])

        return eddy.switch(i % 3, [lambda: s + x[i], lambda: w @ s, third])

    return eddy.logsumexp(eddy.fori_loop(0, x.shape[0], step, eddy.zeros((4,), "f64")))


def arrays(x, w):
    rows = eddy.TensorArray.unstack(x)
    filled = eddy.fori_loop(0, rows.size(), lambda i, s: s.append(rows.read(i) @ w), eddy.TensorArray("f64", [4]))
    rest, top = filled.pop()
    stacked = rest.write(0, eddy.exp(top)).stack()
    return eddy.sum(eddy.cumulative_sum(stacked, axis=0)), stacked


def growing(x, w):
    last = eddy.sin(eddy.sin(eddy.concat([w, x[:2]])))
    return eddy.sum(last), last


def second_order(x, w):
    slope = eddy.grad(lambda w: eddy.sum(eddy.sin(x @ w)))
    norm, slopes = eddy.value_and_grad(lambda w: eddy.sum(slope(w) ** 2))(w)
    return norm + eddy.max(slopes), slopes


def rules(x, w):
    clipped = eddy.custom_vjp(eddy.exp)
    clipped.defvjp(lambda x: (y := eddy.exp(x), y), lambda kept, dy: (eddy.minimum(kept * dy, 1.5),))
    y = clipped(x)
    return eddy.sum(eddy.checkpoint(lambda: eddy.sigmoid(y @ w))()) + eddy.sum(y), -eddy.sin(w) * w


def images(x, w):
    features = eddy.conv2d(eddy.reshape(x, (1, 1, -1, 4)), eddy.reshape(w, (4, 1, 2, 2)), (2, 1), 1)
    pooled = eddy.max_pool2d(features, 2)
    return eddy.sum(pooled) + eddy.sum(eddy.attention(x, x, x @ w, causal=True)), pooled


def indexing(x, w):
    top, places = eddy.top_k(x, 2)
    spread = w.at[np.array([1, 1, 3])].add(x[np.array([0, -1, 2])])
    sums = eddy.segment_sum(spread.T, np.array([0, 3, 3, 4]))
    padded = eddy.pad(eddy.where(sums < 0, 0, sums), [(1, 0), (0, 1)], constant_values=2)
    return eddy.sum(top) * eddy.sum(padded), places, padded


def random(x, w):
    keys = eddy.random.split(7, 2)
    kept = eddy.dropout(keys[1], (x + eddy.random.normal(keys[0], x.shape, dtype="f64")) @ w, 0.25)
    return eddy.sum(kept), eddy.astype(eddy.astype(kept, "bf16"), "f64")


PROGRAMS = [dense, until, branches, arrays, growing, second_order, rules, images, indexing, random]
