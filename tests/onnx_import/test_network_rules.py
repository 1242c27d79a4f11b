"""What ONNX's node tests leave out for the ops of networks: dynamic sizes, older opsets, gradients and refusals."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import eddy

SIZES = [{"n": 2, "h": 8, "w": 6, "t": 3}, {"n": 1, "h": 10, "w": 14, "t": 5}]
IMAGE, CHANNELS, STEPS, HEADS = ("n", 4, "h", "w"), (4,), ("n", "h", 8), ("n", 2, "t", 2)
NONE = np.zeros(0, np.float32)
BOXES = np.array([[1, 2, 9.5, 13], [-5, 3, 30, 4], [4, 4, 4, 4]], np.float32)
LABELS = np.array([[0, 3, -1], [2, -1, 2]])


def floats(*values):
    return np.array(values, np.float32)


def ints(*values):
    return np.array(values, np.int64)


def node(op, version, *inputs, outputs=1, **attributes):
    """An input is a shape, a constant array, or None."""
    return op, version, inputs, outputs, attributes


def model_of(op, version, inputs, outputs, attributes, dtype=onnx.TensorProto.FLOAT):
    named = {f"x{i}": each for i, each in enumerate(inputs)}
    if op not in ("Resize", "Upsample"):
        wide = helper.tensor_dtype_to_np_dtype(dtype)
        named |= {name: x.astype(wide) for name, x in named.items() if isinstance(x, np.ndarray) and x.dtype == "f4"}
    results = [f"y{i}" for i in range(outputs)]
    operands = ["" if each is None else name for name, each in named.items()]
    graph = helper.make_graph(
        [helper.make_node(op, operands, results, **attributes)],
        op,
        [helper.make_tensor_value_info(name, dtype, each) for name, each in named.items() if isinstance(each, tuple)],
        [onnx.ValueInfoProto(name=name) for name in results],
        [numpy_helper.from_array(each, name) for name, each in named.items() if isinstance(each, np.ndarray)],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", version)], ir_version=10)


def feeds(inputs, sizes, dtype=np.float32):
    rng = np.random.default_rng(0)
    shapes = {f"x{i}": each for i, each in enumerate(inputs) if isinstance(each, tuple)}
    return {name: rng.normal(size=[sizes.get(s, s) for s in shape]).astype(dtype) for name, shape in shapes.items()}


# fmt: off
CASES = [
    *(node("Conv", 11, IMAGE, (6, 2, 3, 2), (6,), group=2, strides=[3, 2], auto_pad=mode)
      for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")),
    *(node("ConvTranspose", 11, IMAGE, (4, 3, 3, 4), strides=[2, 3], group=2, auto_pad=mode)
      for mode in ("SAME_UPPER", "SAME_LOWER")),
    node("ConvTranspose", 11, IMAGE, (4, 1, 3, 3), (1,), strides=[2, 2], pads=[1, 0, 0, 2], output_padding=[1, 1]),
    node("ConvTranspose", 11, ("n", 4, 5), (4, 2, 4), strides=[2], output_shape=[9]),
    node("DeformConv", 19, ("n", 4, 4, 5), (6, 2, 2, 3), ("n", 24, 2, 5), (6,), ("n", 12, 2, 5), group=2,
         offset_group=2, strides=[2, 1], pads=[0, 1, 1, 1]),
    node("Col2Im", 18, ("n", 12, 9), ints(5, 4), ints(2, 2), strides=[2, 1], pads=[1, 0, 0, 0]),
    *(node("MaxPool", 12, IMAGE, outputs=2, kernel_shape=[3, 2], strides=[2, 3], pads=[1, 0, 2, 1], ceil_mode=1,
           storage_order=order) for order in (0, 1)),
    node("MaxPool", 11, IMAGE, outputs=2, kernel_shape=[3, 4], strides=[2, 3], auto_pad="SAME_LOWER"),
    *(node("AveragePool", version, IMAGE, kernel_shape=[3, 4], strides=[2, 3], count_include_pad=counted, **more)
      for counted in (0, 1)
      for version, more in ((11, {"auto_pad": "SAME_UPPER"}), (19, {"pads": [1, 2, 0, 1], "ceil_mode": 1}))),
    *(node("RoiAlign", version, IMAGE, BOXES, ints(0, 0, 0), output_height=2, output_width=3, spatial_scale=0.5,
           mode=mode, sampling_ratio=ratio)
      for version, mode, ratio in ((11, "avg", 0), (16, "avg", 2), (16, "max", 0))),
    node("MaxRoiPool", 11, IMAGE, np.pad(BOXES, [(0, 0), (1, 0)]), pooled_shape=[2, 3], spatial_scale=0.5),
    node("LpPool", 18, IMAGE, kernel_shape=[3, 2], p=3, strides=[2, 2], pads=[1, 1, 0, 0]),
    node("GlobalLpPool", 11, IMAGE, p=1), node("GlobalMaxPool", 11, IMAGE), node("GlobalAveragePool", 11, STEPS),
    *(node("Upsample", 9, IMAGE, floats(1, 1, 2, 1.5), mode=mode) for mode in ("nearest", "linear")),
    node("Resize", 11, IMAGE, NONE, floats(1, 1, 0.7, 2.5), coordinate_transformation_mode="asymmetric",
         nearest_mode="floor"),
    node("Resize", 11, IMAGE, NONE, floats(1, 1, 2, 0.5), coordinate_transformation_mode="tf_half_pixel_for_nn"),
    node("Resize", 13, IMAGE, None, floats(1, 1, 2, 3), mode="linear", coordinate_transformation_mode="align_corners"),
    node("Resize", 18, IMAGE, None, None, ints(1, 9), axes=[2, 3], mode="cubic",
         coordinate_transformation_mode="pytorch_half_pixel"),
    node("Resize", 19, IMAGE, None, None, ints(5, 5), axes=[3, 2], keep_aspect_ratio_policy="not_larger"),
    node("GridSample", 16, IMAGE, ("n", "t", 3, 2), mode="bilinear", padding_mode="reflection"),
    node("AffineGrid", 20, (2, 2, 3), ints(2, 1, 4, 5)),
    *(node("Pad", 19, IMAGE, ints(2, -1, 3, 4), None, ints(-1, 2), mode=mode) for mode in ("reflect", "edge")),
    node("Pad", 11, STEPS, ints(0, -2, 1, 0, 1, -3), np.array(1.5, np.float32)),
    node("CenterCropPad", 18, IMAGE, ints(9, 9), axes=[-2, -1]),
    *(node("DepthToSpace", 11, IMAGE, blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
    node("SpaceToDepth", 13, IMAGE, blocksize=2),
    node("BatchNormalization", 11, IMAGE, CHANNELS, CHANNELS, floats(0, 1, 2, 3), floats(1, 2, 3, 4)),
    node("BatchNormalization", 15, IMAGE, *[CHANNELS] * 4, outputs=3, training_mode=1, momentum=0.75),
    node("InstanceNormalization", 11, IMAGE, CHANNELS, CHANNELS),
    node("GroupNormalization", 21, IMAGE, CHANNELS, CHANNELS, num_groups=2),
    node("LayerNormalization", 17, STEPS, ("h", 8), outputs=3, axis=1),
    node("RMSNormalization", 23, STEPS, (8,)),
    *(node("LpNormalization", 11, STEPS, axis=1, p=p) for p in (1, 2)),
    node("MeanVarianceNormalization", 13, IMAGE), node("LRN", 13, IMAGE, size=3, alpha=0.5),
    node("Attention", 23, STEPS, ("n", "t", 4), ("n", "t", 6), ("h", "t"), q_num_heads=4, kv_num_heads=2),
    node("Attention", 23, STEPS, STEPS, STEPS, q_num_heads=2, kv_num_heads=2, is_causal=1, scale=0.25),
    node("Attention", 23, STEPS, *[("n", "h", 4)] * 2, None, HEADS, HEADS, outputs=3, q_num_heads=4, kv_num_heads=2,
         is_causal=1),
    node("Attention", 23, HEADS, HEADS, HEADS, softcap=1.5),
    *(node("RotaryEmbedding", 23, STEPS, *[("n", "h", 2)] * 2, num_heads=1, rotary_embedding_dim=4, interleaved=mixed)
      for mixed in (0, 1)),
    node("SoftmaxCrossEntropyLoss", 13, (2, "h", 3), LABELS, outputs=2, ignore_index=-1),
    node("NegativeLogLikelihoodLoss", 13, (2, "h", 3), LABELS, ("h",), ignore_index=-1, reduction="sum"),
    node("TensorScatter", 24, (2, 2, "h", 3), (2, 2, "t", 3), ints(1, 5)),
    node("GatherElements", 11, STEPS, ints([[0, -1], [3, 2]]), axis=2),
    node("ScatterND", 16, ("h", "w"), ints([1], [-1], [3]), (3, "w"), reduction="mul"),
    node("Einsum", 12, STEPS, ("n", "w", 8), equation="bid, bjd -> bij"), node("Det", 11, ("n", "t", "t")),
]
# fmt: on
IDS = [f"{case[0]}-{i}" for i, case in enumerate(CASES)]


def oracle(model):
    if model.graph.node[0].op_type in ("DeformConv", "TensorScatter"):
        return ReferenceEvaluator(model)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


@pytest.mark.parametrize("case", CASES, ids=IDS)
def test_one_program_agrees_with_onnxruntime_at_two_sizes(client, case):
    model = model_of(*case)
    loaded, session = client.load(eddy.onnx.load(model)), oracle(model)
    for sizes in SIZES:
        values = feeds(case[2], sizes)
        for got, expected in zip(loaded.run(values), session.run(None, values), strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-4, atol=2e-5, strict=True)


@pytest.mark.parametrize("case", CASES, ids=IDS)
def test_the_gradient_predicts_a_small_step(client, case):
    values, rng = feeds(case[2], SIZES[0], np.float64), np.random.default_rng(1)
    loaded = client.load(eddy.onnx.load(model_of(*case, dtype=onnx.TensorProto.DOUBLE)))
    steps = {name: 1e-6 * rng.normal(size=x.shape) for name, x in values.items()}
    after, before = (loaded.run({name: x + sign * steps[name] for name, x in values.items()})[0] for sign in (1, -1))
    cotangent = np.asarray(rng.normal(size=after.shape))
    _, gradients = loaded.split(wrt=list(values)).value_and_grad(values, [cotangent, *[None] * (case[3] - 1)])
    predicted = sum(np.sum(gradients[name] * step) for name, step in steps.items())
    np.testing.assert_allclose(predicted, np.sum((after - before) / 2 * cotangent), rtol=1e-5)


@pytest.mark.parametrize(
    "case",
    [
        node("LpNormalization", 11, STEPS),
        node("LpPool", 18, IMAGE, kernel_shape=[2, 2], p=3),
        node("GlobalLpPool", 11, IMAGE),
        node("MeanVarianceNormalization", 13, IMAGE),
        node("Attention", 23, HEADS, HEADS, HEADS, np.zeros((1, 1), bool)),
        node("Attention", 23, HEADS, HEADS, HEADS, np.zeros((1, 1), bool), softcap=2.0),
    ],
    ids=lambda case: case[0],
)
def test_zeros_and_hidden_keys_give_no_nan(client, case):
    values = {name: 0 * x for name, x in feeds(case[2], SIZES[0]).items()}
    loaded = client.load(eddy.onnx.load(model_of(*case)))
    (y,) = loaded.run(values)
    _, gradients = loaded.split(wrt=list(values)).value_and_grad(values, [np.ones_like(y)])
    assert not y.any() and all(np.isfinite(each).all() for each in gradients.values())


def test_a_softcap_does_not_reveal_hidden_keys(client):
    """ONNX's reference and onnxruntime do reveal them, against the words of the specification."""
    case = node("Attention", 23, HEADS, HEADS, HEADS, is_causal=1, softcap=1.5)
    values = feeds(case[2], SIZES[0])
    (y,) = client.load(eddy.onnx.load(model_of(*case))).run(values)
    np.testing.assert_allclose(y[:, :, 0], values["x2"][:, :, 0], rtol=1e-6)


def test_no_regions_give_an_empty_result(client):
    case = node("RoiAlign", 16, ("n", "t", "h", "w"), (0, 4), ints(), output_height=2)
    (y,) = client.load(eddy.onnx.load(model_of(*case))).run(feeds(case[2], SIZES[0]))
    assert y.shape == (0, 3, 2, 1)


def test_an_ignored_label_hides_an_impossible_class(client):
    loaded = client.load(
        eddy.onnx.load(model_of(*node("SoftmaxCrossEntropyLoss", 13, (2, 2), ints(7, 1), ignore_index=7)))
    )
    (loss,), gradients = loaded.split(wrt=["x0"]).value_and_grad({"x0": floats([-np.inf, 0], [0, 0])})
    np.testing.assert_allclose(loss, np.log(2), rtol=1e-6)
    np.testing.assert_allclose(gradients["x0"], [[0, 0], [0.5, -0.5]], atol=1e-7)


def test_a_negative_label_does_not_count_from_the_end(client):
    loaded = client.load(eddy.onnx.load(model_of(*node("NegativeLogLikelihoodLoss", 13, (2, 4, 3), LABELS))))
    with pytest.raises(eddy.FailedPreconditionError, match="a label is negative"):
        loaded.run({"x0": np.zeros((2, 4, 3), np.float32)})


@pytest.mark.parametrize(
    ("case", "error", "message"),
    [
        (node("Resize", 13, IMAGE, None, floats(1, 1, 2, 2), mode="area"), eddy.UnsupportedOpsError, "mode='area'"),
        (node("LpNormalization", 11, STEPS, p=3), eddy.UnsupportedOpsError, "p=3"),
        (node("BatchNormalization", 11, IMAGE, *[CHANNELS] * 4, outputs=5), eddy.UnsupportedOpsError, "training"),
        (node("Resize", 13, IMAGE), eddy.InvalidArgumentError, "either scales or sizes"),
        (node("Conv", 11, IMAGE, (1, 4, 3, 3), kernel_shape=[2, 2]), eddy.InvalidArgumentError, "kernel_shape"),
        (node("MaxPool", 12, IMAGE, kernel_shape=[2, 2], pads=[1, 1]), eddy.InvalidArgumentError, "pads must be 4"),
        (node("Pad", 11, IMAGE, ints(1, 1)), eddy.InvalidArgumentError, "needs 8 widths"),
    ],
)
def test_what_cannot_be_imported_is_named(case, error, message):
    with pytest.raises(error, match=message):
        eddy.onnx.load(model_of(*case))


@pytest.mark.parametrize(("producer", "span"), [("pytorch", 3), ("other", 3.5)])
def test_aligns_corners_as_the_models_writer_meant(client, producer, span):
    settings = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    model = model_of(*node("Resize", 13, ("n",), None, floats(1.5), **settings))
    model.producer_name = producer
    (y,) = client.load(eddy.onnx.load(model)).run({"x0": [0, 1, 2]})
    np.testing.assert_allclose(y, np.arange(4) * 2 / span, rtol=1e-6)
