"""Ops with dynamic sizes in older opsets against ONNX Runtime, and gradients at kinks against PyTorch."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import eddy

from .small_models import assert_matches_runtime, normal, parse

OPSETS = (11, 12, 13, 17)
INTEGERS = {"zero": 0, "one": 1, "two": 2, "last": -1, "far": 2**63 - 1, "before": -(2**63), "minus_nine": -9}
CONSTANTS = {name: np.array([value]) for name, value in INTEGERS.items()} | {"i0": 0, "i1": 1, "i3": 3}
# Each makes y of x [n, t, 4], in all opsets or in those given.
CASES = [
    *(f"y = {op}(x)" for op in ("Softmax", "LogSoftmax", "Hardmax", "Flatten", "Transpose", "Selu", "Shrink")),
    "y = Softmax <axis = 0> (x)",
    "y = Flatten <axis = -1> (x)",
    *(f"y = Reduce{op} <axes = [0, -1], keepdims = 0> (x)" for op in ("L1", "L2", "LogSumExp", "Mean", "Prod", "Min")),
    ("y = ReduceSum <axes = [1]> (x)", 11, 12),
    ("y = ReduceSum(x, one)", 13, 17),
    ("y = ReduceSum <noop_with_empty_axes = 1> (x)", 13, 17),
    ("u = Unsqueeze <axes = [-1, 0]> (x) y = Squeeze <axes = [0]> (u)", 11, 12),
    ("u = Unsqueeze(x, last) y = Squeeze(u, last)", 13, 17),
    ("a, y = Split <axis = -1, split = [1, 3]> (x)", 11, 12),
    "a, y = Split <axis = 0> (x)",
    ("y, mask = Dropout <ratio = 0.3> (x)", 11),
    ("y = Dropout(x)", 12, 13, 17),
    ("i = ArgMax <axis = 1, select_last_index = 1> (x) y = Cast <to = 1> (i)", 12, 13, 17),
    "y = Slice(x, one, far, one)",
    "y = Slice(x, last, before, one, last)",
    "y = Slice(x, minus_nine, before, one, last)",
    "y = Slice(x, zero, last, one, two)",
    "s = Shape(x) n = Slice(s, zero, one) y = Slice(x, zero, n, one)",
    "s = Shape(x) n = Slice(s, zero, one) step = Neg(n) y = Slice(x, far, before, one, step)",
    "s = Shape(x) t = Gather(s, one) wanted = Concat <axis = 0> (zero, last, t) y = Reshape(x, wanted)",
    "s = Shape(x) n = Gather(s, zero) counts = Concat <axis = 0> (one, n, two) y = Tile(x, counts)",
    "s = Shape(x) ones = ConstantOfShape <value = float[1] {2}> (s) y = Pow(x, ones)",
    "s = Shape(x) t = Gather(s, i1) r = Range(i0, t, i3) y = Gather <axis = 1> (x, r)",
    "s = Shape(x) wanted = Concat <axis = 0> (two, s) y = Expand(x, wanted)",
    "y, i = TopK <axis = 1, largest = 0> (x, two)",
    "y = CumSum <exclusive = 1, reverse = 1> (x, i1)",
    "r = Relu(x) i = NonZero(r) y = Cast <to = 1> (i)",
    "r = Sign(x) y, a, b, c = Unique <axis = -1, sorted = 0> (r)",
    "r = Round(x) y, a, b, c = Unique(r)",
    "m = Flatten <axis = 2> (x) y = Gemm <transA = 1, alpha = 0.5> (m, m)",
    "e = Exp(x) y = Mod <fmod = 1> (x, e)",
    "i = Cast <to = 7> (x) j = Mul(i, minus_nine) q = Div(j, two) y = Cast <to = 1> (q)",
    "i = Cast <to = 7> (x) j = Mul(i, minus_nine) q = Mod <fmod = 1> (j, two) y = Cast <to = 1> (q)",
    "i = Cast <to = 6> (x) q = ReduceMean <axes = [1]> (i) y = Cast <to = 1> (q)",
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case if isinstance(case, str) else case[0])
def test_values_match_onnx_runtime(client, case):
    nodes, *opsets = (case, *OPSETS) if isinstance(case, str) else case
    for opset in opsets:
        model = parse(f"g (float[n, t, 4] x) => (float[] y) {{ {nodes} }}", opset, **CONSTANTS)
        assert_matches_runtime(client, model, {"x": 2 * normal(2, 5, 4)}, {"x": 2 * normal(4, 3, 4)})


@pytest.mark.parametrize(
    ("nodes", "reference"),
    [
        ("y = Relu(x)", torch.relu),
        ("y = LeakyRelu(x)", functional.leaky_relu),
        ("y = Elu <alpha = 0.5> (x)", lambda x: functional.elu(x, 0.5)),
        ("y = Celu <alpha = 0.5> (x)", lambda x: functional.celu(x, 0.5)),
        ("y = Selu(x)", functional.selu),
        ("y = Softplus(x)", functional.softplus),
        ("y = Softsign(x)", functional.softsign),
        ("y = Mish(x)", functional.mish),
        ("y = HardSwish(x)", functional.hardswish),
        ("y = PRelu(x, three)", lambda x: functional.prelu(x, torch.tensor(3.0))),
        ("y = Clip(x, zero, three)", lambda x: x.clamp(0, 3)),
        ("y = Pow(x, three)", lambda x: x**3),
        ("y = Mod <fmod = 1> (x, three)", lambda x: x.fmod(3)),
        ("r = Mul(x, zero) n = ReduceL2(r) y = Add(x, n)", lambda x: x + (x * 0).norm()),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_gradients_at_kinks_and_far_out_are_those_of_pytorch(client, nodes, reference):
    model = parse(f"g (float[n] x) => (float[n] y) <float zero = {{0}}, float three = {{3}}> {{ {nodes} }}", 18)
    x = torch.tensor([-200.0, -3, -1, 0, 1, 3, 200], requires_grad=True)
    reference(x).sum().backward()
    split = client.load(eddy.onnx.load(model)).split(wrt=["x"])
    _, gradients = split.value_and_grad({"x": x.detach().numpy()}, [np.ones(7, np.float32)])
    np.testing.assert_allclose(gradients["x"], x.grad, rtol=1e-5, atol=1e-6)


def test_dropout_in_training_keeps_its_share_and_scales_it(client):
    model = parse("g (float[n] x, float p, bool on) => (float[n] y, bool[n] kept) { y, kept = Dropout(x, p, on) }")
    loaded, inputs = client.load(eddy.onnx.load(model)), {"x": np.ones(4000, np.float32), "p": 0.75, "key": 0}
    y, kept = loaded.run(inputs | {"on": True})
    assert (y == 4 * kept).all() and abs(kept.mean() - 0.25) < 0.03
    y, kept = loaded.run(inputs | {"on": False})
    assert (y == 1).all() and kept.all()


def test_multinomial_and_bernoulli_follow_their_probabilities(client):
    model = parse("""
    g (float[2, 2] p, float[n] q) => (int32[2, 4000] y, float[n] z) {
        logits = Log(p) y = Multinomial <sample_size = 4000> (logits) z = Bernoulli(q)
    }""")
    y, z = client.load(eddy.onnx.load(model)).run({"p": [[0.9, 0.1], [0.3, 0.7]], "q": [0.2] * 4000, "key": 0})
    np.testing.assert_allclose([*y.mean(1), z.mean()], [0.1, 0.7, 0.2], atol=0.03)
