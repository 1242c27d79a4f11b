"""What older exporters, quantisers and detectors write, against ONNX Runtime."""

import numpy as np
import pytest

import eddy

from .small_models import assert_matches_runtime, in_runtime, normal, parse

CONSTANTS = {
    "w": normal(2, 2, 3, 3),
    "g": np.float32([1, 2]),
    "scales": np.float32([1, 1, 0.6, 1.5]),
    "growth": np.float32([1, 1, 2, 1.5]),
    **{name: np.array([value]) for name, value in {"one": 1, "last": -1, "far": 2**63 - 1, "big": 2**31 - 1}.items()},
}
# Each makes y of x [n, 2, h, 6], in these opsets.
CASES = [
    ("y = Clip <min = -0.5, max = 1.0> (x)", 7, 10),
    ("y = Clip <min = 0.0> (x)", 7),
    ("y = Pad <pads = [0, 0, 1, -1, 0, 0, 2, 0], value = 1.5> (x)", 7, 10),
    ('y = Pad <pads = [0, 0, 0, 1, 0, 0, 0, 2], mode = "reflect"> (x)', 9),
    ("y = Slice <starts = [1, -3], ends = [1000, -1], axes = [2, 3]> (x)", 7, 9),
    ("y = Slice <starts = [0, 1], ends = [1, 2]> (x)", 9),
    ("y = Slice(x, one, far, last)", 10),
    ("y, i = TopK <k = 2> (x)", 7, 9),
    ("y, i = TopK <axis = 1> (x, one)", 10),
    ("y = Upsample <scales = [1.0, 1.0, 2.0, 1.5]> (x)", 7, 8),
    ('y = Upsample <mode = "linear"> (x, growth)', 9),
    ("y = Resize(x, scales)", 10),
    ("m = ReduceMax <keepdims = 0> (x) s = Sign(m) t = Mul(scales, s) y = Resize(x, t)", 10),
    ('y = Resize <mode = "linear"> (x, scales)', 10),
    ("y = BatchNormalization <spatial = 1> (x, g, g, g, g)", 7, 8),
    ("y, mask = Dropout(x)", 7, 10),
    ("y = Conv <pads = [1, 1, 1, 1]> (x, w)", 7),
    ("y = ConvTranspose <strides = [2, 2], pads = [1, 0, 0, 1]> (x, w)", 7),
    ("y = MaxPool <kernel_shape = [2, 2]> (x)", 7, 8, 10),
    ("y = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (x)", 7, 10),
    ("y = Softmax(x)", 7),
    ("a, y = Split <axis = 3, split = [2, 4]> (x)", 7),
    ("s = SpaceToDepth <blocksize = 1> (x) y = DepthToSpace <blocksize = 1> (s)", 7),
    ('y = MaxPool <kernel_shape = [2, 2], strides = [2, 2], auto_pad = "VALID", ceil_mode = 1> (x)', 10, 19),
    ("y = Slice(x, last, far, last, last)", 13),
    ("y = Slice(x, last, big, last, last)", 13),
    ("s = Shape <end = 1> (x) step = Neg(s) y = Slice(x, last, far, last, step)", 15),
    ("s = Shape(x) k = Constant <value = int64[4] {0, 1, 0, 1}> () t = Mul(s, k) y = Reshape(x, t)", 13),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_values_match_onnx_runtime(client, case):
    nodes, *opsets = case
    for opset in opsets:
        model = parse(f"g (float[n, 2, h, 6] x) => (float[] y) {{ {nodes} }}", opset, **CONSTANTS)
        assert_matches_runtime(client, model, {"x": normal(2, 2, 5, 6)}, {"x": normal(1, 2, 4, 6)})


def test_a_squeeze_without_axes_keeps_dynamic_sizes_unless_one_is_1(client):
    model = parse("g (float[n, 1] x) => (float[] y) { y = Squeeze(x) }")
    assert_matches_runtime(client, model, {"x": normal(3, 1)}, {"x": normal(0, 1)})
    with pytest.raises(eddy.FailedPreconditionError, match="load with `sizes`"):
        client.load(eddy.onnx.load(model)).run({"x": normal(1, 1)})
    assert client.load(eddy.onnx.load(model, sizes={"n": 1})).run({"x": [[2]]})[0].shape == ()


def test_a_sum_that_wraps_around_is_divided_towards_zero(client):
    model = parse("""
    g (int32 x) => (int32 y) <int32 zero = {0}, int32 four = {4}> {
        a = Max(x, zero) b = Add(a, a) y = Div(b, four)
    }""")
    assert client.load(eddy.onnx.load(model)).run({"x": 2**31 - 3})[0] == -1


def test_floats_that_decide_a_shape_are_not_trained():
    model = parse("""
    g (float[2, 3] x) => (float[] y) <float[2] factors = {2, 1}> {
        s = Shape(x) f = Cast <to = 1> (s) m = Mul(f, factors) sizes = Cast <to = 7> (m) y = Resize(x, , , sizes)
    }""")
    assert eddy.onnx.load(model).parameters == {}


def test_loops_that_each_change_a_size_cannot_be_nested_without_limit():
    inner = ""
    for i in range(24):
        inner = f"""
        y{i} = Loop (n, "", x) <body = b (int64 i{i}, bool c{i}, float[] v{i}) => (bool d{i}, float[] u{i}) {{
            d{i} = Identity(c{i}) u{i} = Concat <axis = 0> (v{i}, v{i}) {inner} }}>"""
    with pytest.raises(eddy.InvalidArgumentError, match="nested too deeply"):
        eddy.onnx.load(parse(f"g (int64 n, float[1] x) => (float[] y23) {{ {inner} }}"))


@pytest.mark.parametrize(
    "node",
    [
        "q = ConvInteger <pads = [1, 1, 1, 1]> (x, w, zero, zero)",
        "q = QLinearConv <pads = [1, 0, 1, 0]> (x, small, zero, w, each, zeros, large, zero, bias)",
        "q = QLinearMatMul(x, small, zero, m, each, zeros, large, zero)",
    ],
)
def test_quantised_products_match_onnx_runtime(client, node):
    random = np.random.default_rng(0)
    w, m, x = (random.integers(0, 256, shape, np.uint8) for shape in ((3, 2, 3, 3), (6, 3), (2, 2, 5, 6)))
    scales = {"small": np.float32(0.01), "each": np.float32([0.01, 0.02, 0.03]), "large": np.float32(0.07)}
    zeros = {"zero": np.uint8(121), "zeros": np.uint8([127] * 3), "bias": np.int32([500, -900, 0])}
    text = f"g (uint8[n, 2, h, 6] x) => (float[] y) {{ {node} y = Cast <to = 1> (q) }}"
    assert_matches_runtime(client, parse(text, w=w, m=m, **scales, **zeros), {"x": x})


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression_matches_onnx_runtime(client, centred):
    model = parse(f"""
    g (float[b, n, 4] boxes, float[b, c, n] scores, int64[1] most, float[1] overlap, float[1] least) => (int64[] y) {{
        y = NonMaxSuppression <center_point_box = {centred}> (boxes, scores, most, overlap, least)
    }}""")
    given = {"boxes": abs(normal(2, 40, 4)), "scores": normal(2, 3, 40), "overlap": np.float32([0.2])}
    calls = [
        given | {"most": np.array([most]), "least": np.float32([least])}
        for most, least in ((2**63 - 1, 0), (3, -9), (0, 0), (5, 9))
    ]
    assert 6 < len(in_runtime(model, calls[0])[0]) < (given["scores"] > 0).sum()
    assert_matches_runtime(client, model, *calls)


def test_the_if_that_pytorch_writes_for_a_squeeze_is_that_squeeze(client):
    text = """
    g (float[n, t, 3] x) => (float[] y) {
        end = Slice(x, last, far, one) s = Shape(end) size = Gather(s, one) is_1 = Equal(size, one)
        y = If (is_1) <then_branch = a () => (float[] p) { p = Squeeze(end, one) },
                       else_branch = b () => (float[] q) { q = Identity(end) }>
    }"""
    model = parse(text, **CONSTANTS)
    assert_matches_runtime(client, model, {"x": normal(2, 5, 3)}, {"x": normal(1, 1, 3)})
    with pytest.raises(eddy.FailedPreconditionError, match="a squeezed size is not 1"):
        client.load(eddy.onnx.load(model)).run({"x": normal(2, 0, 3)})
