"""Each kind of bad input gets an error that names its cause."""

import contextlib
import os
import pickle

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import eddy

from .small_models import normal, parse
from .test_control_flow import CASES
from .test_loading import LINEAR, B, W, linear

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 90\n"


def assert_refused(model, cause, **options):
    with pytest.raises(eddy.InvalidArgumentError, match=cause):
        eddy.onnx.load(model, **options)


def unsupported(model, **options):
    with pytest.raises(eddy.UnsupportedOpsError) as caught:
        eddy.onnx.load(model, **options)
    return caught.value.counts


def test_one_error_counts_all_that_is_unsupported():
    model = parse("""
    g (float[n, 4, 1] x, bool c, int64[1] axes, uint16[1] small) => (float[] y, float[] z) {
        a = ReduceSum(x, axes)
        i = Squeeze(x, axes)
        r = CumSum(x, axes)
        s = CumSum(r, axes)
        b = DFT(x)
        text = Cast <to = 8> (x)
        y = If (c) <then_branch = p () => (float[] t) { t = DFT(b) },
                    else_branch = q () => (float[] t) { t = com.example.Fused(x) }>
        d = local.Twice(x)
        z = local.Twice(d)
    }
    <domain: "local", opset_import: ["": 17, "com.example": 1]>
    Twice (x) => (y) { y = com.example.Fused(x) }
    """)
    assert unsupported(model) == {
        "com.example.Fused": 3,
        "DFT": 2,
        "Cast (dtype STRING)": 1,
        "input (dtype UINT16)": 1,
        "CumSum (axis known only at run time)": 2,
        "ReduceSum (axes known only at run time)": 1,
        "Squeeze (axes known only at run time)": 1,
    }
    assert unsupported(model, outputs=["b"]) == {"DFT": 1}


def test_a_refusal_in_a_loop_that_is_traced_twice_counts_once():
    model = parse("""
    g (float[1] x, int64 n, int64 axis) => (float[?] y) {
        y = Loop (n, "", x) <body = b (int64 i, bool c, float[?] v) => (bool d, float[?] u) {
            d = Identity(c) s = CumSum(v, axis) u = Concat <axis = 0> (s, x)
        }>
    }""")
    assert unsupported(model) == {"CumSum (axis known only at run time)": 1}


def test_opsets_attributes_and_dtypes_that_no_rule_covers_are_refused():
    text = "g (float[2] x) => (float[2] y) { y = Clip <min = 0.0> (x) }"
    assert unsupported(parse(text, 5)) == {"Clip (opset 5; onnx.version_converter can bring it to 7)": 1}
    assert unsupported(parse(text, 13)) == {"Clip (attribute min)": 1}
    assert unsupported(parse(text, 999)) == {"Clip (opset 999, which is newer than the onnx package)": 1}
    assert unsupported(parse(LINEAR, w=W.astype(np.uint32), b=B)) == {"initializer (dtype UINT32)": 1}


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (POINTER, "Git LFS pointer"), (pickle.dumps({}), "pickle"), (b"<html>", "not an ONNX model")],
)
def test_a_file_that_is_no_model(tmp_path, content, cause):
    (tmp_path / "m.onnx").write_bytes(content)
    assert_refused(tmp_path / "m.onnx", rf"m\.onnx: .*{cause}")
    assert_refused(content, cause)


def test_a_missing_file_and_a_wrong_argument(tmp_path):
    assert_refused(tmp_path / "m.onnx", "No such file")
    with pytest.raises(TypeError, match="not GraphProto"):
        eddy.onnx.load(linear().graph)
    with pytest.raises(TypeError, match="a list of names"):
        eddy.onnx.load(linear(), outputs="y")


def test_every_truncation_is_called_that():
    model = linear()
    del model.opset_import[1:]
    data = model.SerializeToString()
    for length in range(1, len(data)):
        assert_refused(data[:length], "truncated")


@pytest.mark.parametrize("case", CASES)
def test_damage_gives_only_eddys_errors(case):
    data, random = parse(CASES[case][0], w=[1.3]).SerializeToString(), np.random.default_rng(0)
    refused = 0
    for _ in range(100):
        damaged = bytearray(data)
        damaged[random.integers(len(data))] ^= 1 << random.integers(8)
        with contextlib.suppress(eddy.InvalidArgumentError, eddy.UnsupportedOpsError):
            eddy.onnx.load(damaged)
            continue
        refused += 1
    assert refused > 0


def test_weights_that_do_not_match_the_graph():
    assert_refused(parse(LINEAR, w=normal(5, 2), b=B), r":1: this MatMul does not suit .*'w': f32\[5, 2\]")
    assert_refused(parse(LINEAR, w=W.astype(np.float64), b=B), "must agree, but are f32 and f64")
    assert_refused(parse(LINEAR, w=W), "uses 'b', which no input, initializer or node gives")
    model = linear()
    model.graph.input.append(helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, [7]))
    assert_refused(model, r"'b' is f32\[2\], but the graph declares f32\[7\]")


def test_a_tensor_is_not_allocated_on_its_word():
    model = linear()
    model.graph.initializer[0].dims[:] = [2**30, 2**30]
    assert_refused(model, "'w' is f32.*but holds 24")
    model.graph.initializer[0].dims[:] = [-3, -2]
    assert_refused(model, "negative size")
    for shape, index, cause in [([2**20, 2**20], 0, "too sparse"), ([3, 2], 6, "index outside")]:
        model = parse(LINEAR, b=B)
        values, places = numpy_helper.from_array(np.float32([5]), "w"), numpy_helper.from_array(np.array([index]))
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, shape))
        assert_refused(model, cause)


@pytest.fixture
def stored(tmp_path):
    """Writes a model whose w is external, in a folder beside which there is a file with the right bytes."""
    folder = tmp_path / "model"
    folder.mkdir()
    (tmp_path / "outside").write_bytes(W.tobytes())

    def write(location, **entries):
        model = linear()
        tensor = model.graph.initializer[0]
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": location, **entries}.items():
            tensor.external_data.add(key=key, value=str(value))
        (folder / "m.onnx").write_bytes(model.SerializeToString())
        return folder / "m.onnx"

    return write


def test_external_data_outside_the_folder(stored, tmp_path):
    (tmp_path / "model/link").symlink_to(tmp_path / "outside")
    (tmp_path / "model/up").symlink_to(tmp_path)
    for location in ("../outside", "..\\outside", tmp_path / "outside", "link", "up/outside"):
        assert_refused(stored(location), "outside the model's folder")


def test_external_data_that_is_not_the_weights(stored, tmp_path):
    folder = tmp_path / "model"
    for name, content in {"short": W.tobytes()[:-1], "pointer": POINTER, "good": W.tobytes()}.items():
        (folder / name).write_bytes(content)
    os.mkfifo(folder / "pipe")
    assert_refused(stored("gone"), "'gone', which is missing")
    assert_refused(stored("pipe"), "not a file")
    assert_refused(stored("short"), "truncated")
    assert_refused(stored("pointer"), "Git LFS pointer")
    assert_refused(stored("good", offset=-1), "needs bytes -1 to 23")
    assert_refused(stored("good", offset="x"), "'w' cannot be read")
    assert_refused(stored("good", length=2**50), "needs 24 bytes")
    assert_refused(stored("good").read_bytes(), "load the model by its path")


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = Add(x)", "cannot have 1 inputs"),
        ("y, z = Neg(x)", "cannot have 2 outputs"),
        ('y = Add(x, "")', "lacks the input B"),
        ("y = Concat(x, x)", "lacks the attribute 'axis'"),
        ("y = Concat <axis = 0.5> (x, x)", "must be of type INT"),
        ("y = Concat <axis = 3> (x, x)", "axis 3 is out of range"),
        ("y = Not(x)", "cannot be f32"),
        ("s = SequenceConstruct(x) y = Neg(s)", "must be a tensor"),
        ("y = Neg(x) y = Abs(x)", "defines 'y' twice"),
        ("y = Add(x, z) z = Neg(y)", "depends on its own result"),
    ],
)
def test_a_malformed_node(nodes, cause):
    assert_refused(parse(f"g (float[2] x) => (float[2] y) {{ {nodes} }}"), cause)


def chain(count, body):
    header = '<domain: "local", opset_import: ["": 17, "local": 1]>'
    functions = "".join(f"{header} F{i} (x) => (y) {{ {body.format(f'local.F{i + 1}')} }}" for i in range(count))
    return parse(
        f"g (float x) => (float y) {{ y = local.F0(x) }} {functions} {header} F{count} (x) => (y) {{ y = Neg(x) }}"
    )


def test_functions_that_would_never_end():
    assert_refused(chain(1, "y = local.F0(x)"), "calls itself")
    assert_refused(chain(2000, "y = {0}(x)"), "nested more than")
    assert_refused(chain(30, "z = {0}(x) y = {0}(z)"), "more than 1000000 nodes")


def test_graphs_that_are_nested_too_deeply():
    model = parse("g (bool c) => (bool y) { }")
    graph = model.graph
    for _ in range(40):
        graph = graph.node.add(op_type="If", input=["c"], output=["y"]).attribute.add(name="then_branch").g
    graph.name = "innermost"
    assert_refused(model, "nested more than")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"inputs": {"z": eddy.Spec("f32")}}, r"`inputs` names 'z', which is not among the inputs \['x'\]"),
        ({"sizes": {"z": 1}}, "`sizes` names 'z'"),
        ({"constants": {"z": 1}}, "`constants` names 'z'"),
        ({"constants": {"x": "text"}}, "the constant for 'x' does not suit it"),
        ({"outputs": ["z"]}, "`outputs` names 'z'"),
        ({"trainable": ["x"]}, "`trainable` names 'x'"),
    ],
)
def test_an_option_that_does_not_suit_the_model(options, cause):
    assert_refused(linear(), cause, **options)


def test_a_size_that_outgrows_i64_is_named():
    model = parse(
        f"g (float[1, 2, 3] x, float[2, {2**62}, 1] w) => (float[] y) {{ y = ConvTranspose <group = 2> (x, w) }}"
    )
    with pytest.raises(eddy.InvalidArgumentError, match="its sizes cannot be"):
        eddy.onnx.load(model)


def test_a_shape_that_declares_billions_of_axes_is_not_built():
    model = parse(f"g (float[2] x, int64[{2**31 - 1}] s) => (float[] y) {{ y = Reshape(x, s) }}")
    assert unsupported(model) == {"Reshape (a list of more than 256 sizes)": 1}


def test_tensors_cannot_multiply_one_external_file_without_limit(tmp_path):
    (tmp_path / "data").write_bytes(bytes(2**20))
    names = [f"w{i}" for i in range(200)]
    model = parse(f"g () => (float[] y) {{ y = Sum({', '.join(names)}) }}")
    for name in names:
        tensor = model.graph.initializer.add(name=name, data_type=1, dims=[2**18], data_location="EXTERNAL")
        tensor.external_data.add(key="location", value="data")
    with pytest.raises(eddy.InvalidArgumentError, match="shares its bytes in 'data' with too many"):
        eddy.onnx.load(model, folder=tmp_path)
