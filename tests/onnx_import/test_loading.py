"""Parameters, sizes, storage, the options of load, and the backend."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import eddy

from .small_models import assert_close, normal, parse

W, B, X = normal(3, 2), normal(2), normal(4, 3)
LINEAR = "g (float[batch, 3] x) => (float[batch, 2] y) { product = MatMul(x, w) y = Add(product, b) }"


def linear():
    return parse(LINEAR, w=W, b=B)


def run(client, program, **inputs):
    return client.load(program).run(inputs)


def result_sizes(program):
    body = program.proto.regions[0]
    (result,) = (each for op in body.ops for each in op.results if each.id == body.results[0])
    return [size.name or size.fixed for size in result.type.sizes]


def test_a_model_is_a_message_or_bytes_or_a_path(client, tmp_path):
    onnx.save(linear(), tmp_path / "m.onnx")
    for source in (linear(), linear().SerializeToString(), tmp_path / "m.onnx", str(tmp_path / "m.onnx")):
        program = eddy.onnx.load(source)
        assert (program.input_names[0], program.output_names, sorted(program.parameters)) == ("x", ["y"], ["b", "w"])
        assert program.inputs["x"] == eddy.Spec("f32", ["batch", 3])
        assert_close(run(client, program, x=X), [X @ W + B])


def test_computed_shapes_leave_no_ops_and_sizes_keep_their_names():
    model = parse(
        """g (float[batch, steps, 4] x) => (float[] y)
        <int64[1] zero = {0}, int64[1] one = {1}, int64[2] heads = {2, 2}> {
        shape = Shape(x) batch = Gather(shape, zero) steps = Gather(shape, one)
        positions = Slice(table, zero, steps) sum = Add(x, positions)
        wanted = Concat <axis = 0> (batch, steps, heads) y = Reshape(sum, wanted)
    }""",
        table=normal(16, 4),
    )
    program = eddy.onnx.load(model)
    assert result_sizes(program) == ["batch", "steps", 2, 2]
    assert not {"concat", "gather", "select"} & {op.name for op in program.proto.regions[0].ops}


def test_weights_are_trained_and_statistics_frozen_and_settings_constant():
    model = parse(
        """g (float[n, 2, 4] x) => (float[] y, float[2] next_mean, float[2] next_var) {
        a, next_mean, next_var = BatchNormalization <training_mode = 1> (x, gain, bias, mean, var)
        scales = Concat <axis = 0> (ones, factor) b = Resize(a, "", scales)
        c = Pow(b, power) d = Add(c, tiny) e = Sqrt(d) f = Clip(e, "", top)
        h = Mul(f, val_7) i = Mul(h, temperature) y = PRelu(i, slope)
    }""",
        **{name: np.ones(2, np.float32) for name in ("gain", "bias", "mean", "var", "ones", "unused")},
        **{name: np.float32(2) for name in ("power", "top", "val_7", "temperature")},
        factor=np.float32([2]),
        slope=np.float32([0.1]),
        tiny=np.float32(1e-5),
    )
    program = eddy.onnx.load(model)
    assert sorted(program.parameters) == ["bias", "gain", "mean", "slope", "temperature", "var"]
    assert program.state == {"mean": "next_mean", "var": "next_var"}
    assert (program.frozen, program.key_input) == ((), None)
    assert sorted(eddy.onnx.load(model, outputs=["y"]).frozen) == ["mean", "var"]
    changed = eddy.onnx.load(model, outputs=["y"], trainable=["power", "mean"], constants={"temperature": 3})
    assert ("power" in changed.parameters, "temperature" in changed.parameters, changed.frozen) == (
        True,
        False,
        ("var",),
    )


def test_weights_that_pytorch_stored_once_are_not_tied():
    model = parse("g (float[2] x) => (float[2] y) { [Identity_0] c = Identity(b) s = Add(x, b) y = Mul(s, c) }", b=B)
    assert sorted(eddy.onnx.load(model).parameters) == ["b"]
    model.producer_name = "pytorch"
    assert sorted(eddy.onnx.load(model).parameters) == ["b", "c"]


def test_a_constant_node_can_be_trained():
    model = parse("g (float[2] x) => (float[2] y) { w = Constant <value = float[2] {1, 2}> () y = Mul(x, w) }")
    assert eddy.onnx.load(model).parameters == {}
    assert eddy.onnx.load(model, trainable=["w"]).parameters["w"].tolist() == [1, 2]


def test_a_job_trains_an_imported_model(client, free_names):
    model = parse("g (float[2] x) => (float loss) { p = Mul(x, b) loss = ReduceSum <keepdims = 0> (p) }", b=B)
    job = client.create_job("onnx", eddy.onnx.load(model), optimizer=eddy.optim.SGD(0.5))
    job.contribute({"x": [2, 4]})
    job.wait(step=1)
    assert_close(job.parameters()["b"], B - np.float32([1, 2]))


def test_options_give_types_and_sizes_and_constants_and_outputs(client):
    model = parse(
        "g (float[] x, int64[1] axes, float[k] z) => (float[] y, float[k] u) { y = ReduceSum(x, axes) u = Neg(z) }"
    )
    types = {"x": eddy.Spec("f32", ["n", 3])}
    with pytest.raises(eddy.InvalidArgumentError, match="the input 'x' has no shape; give its type"):
        eddy.onnx.load(model)
    with pytest.raises(eddy.UnsupportedOpsError, match=r"ReduceSum \(axes known only at run time\)"):
        eddy.onnx.load(model, inputs=types)
    program = eddy.onnx.load(model, inputs=types, constants={"axes": [1]}, outputs=["y"])
    assert program.inputs == types
    assert_close(run(client, program, x=X), [X.sum(1, keepdims=True)])
    assert eddy.onnx.load(model, sizes={"k": 5}, outputs=["u"]).inputs == {"z": eddy.Spec("f32", [5])}
    assert_close(run(client, eddy.onnx.load(linear(), outputs=["product"]), x=X), [X @ W])


def test_names_may_be_any_text(client):
    model = helper.make_model(
        helper.make_graph(
            [helper.make_node("Add", ["input:0", "a.b"], ["/y"]), helper.make_node("Add", ["/y", "a"], ["z 1"])],
            "g",
            [helper.make_tensor_value_info("input:0", onnx.TensorProto.FLOAT, ["past + 1"])],
            [onnx.ValueInfoProto(name=name) for name in ("z 1", "z 1", "a")],
            [numpy_helper.from_array(B, name) for name in ("a", "a.b")],
        )
    )
    assert_close(run(client, eddy.onnx.load(model), **{"input:0": B}), [3 * B, 3 * B, B])


def test_nodes_may_be_out_of_order(client):
    model = linear()
    model.graph.node.reverse()
    assert_close(run(client, eddy.onnx.load(model), x=X), [X @ W + B])


@pytest.mark.parametrize("indices", [[1, 4], [[0, 1], [2, 0]]])
def test_a_sparse_initializer_is_a_dense_parameter(indices):
    model = parse(LINEAR, b=B)
    values, places = numpy_helper.from_array(np.float32([5, 7]), "w"), numpy_helper.from_array(np.array(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [3, 2]))
    assert eddy.onnx.load(model).parameters["w"].tolist() == [[0, 5], [0, 0], [7, 0]]


def test_external_data_is_read_from_beside_the_model(client, tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    onnx.save(linear(), blobs / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    for name in ("m.onnx", "m.data"):
        (snapshot / name).symlink_to(blobs / name)
    data = (blobs / "m.onnx").read_bytes()
    for program in (
        *(eddy.onnx.load(each / "m.onnx") for each in (blobs, snapshot)),
        eddy.onnx.load(data, folder=blobs),
    ):
        assert_close(run(client, program, x=X), [X @ W + B])


def test_an_op_without_a_rule_is_expanded_to_its_function_body(client, monkeypatch):
    for op in ("Softsign", "LayerNormalization"):
        monkeypatch.delitem(eddy.onnx._rules.RULES, op)
    model = parse("g (float[n, 3] x) => (float[n, 3] y) { s = Softsign(x) y = LayerNormalization(s, w) }", w=W[:, 0])
    s = X / (1 + abs(X))
    expected = (s - s.mean(1, keepdims=True)) / np.sqrt(s.var(1, keepdims=True) + 1e-5) * W[:, 0]
    assert_close(run(client, eddy.onnx.load(model), x=X), [expected])


def test_the_backend_imports_again_only_when_axes_or_ranks_change(client, monkeypatch):
    loads = []
    monkeypatch.setattr(client, "load", lambda program, load=client.load: loads.append(program) or load(program))
    model = parse("g (float[] x, int64[1] axes) => (float[] y) { y = ReduceSum <keepdims = 0> (x, axes) }")
    prepared = eddy.onnx.backend.prepare(model, client=client)
    for x, axis, count in [(X, 0, 1), (W, 0, 1), (W, 1, 2), (B, 0, 3)]:
        assert_close(prepared.run([x, np.array([axis])])["y"], x.sum(axis))
        assert len(loads) == count


def test_the_backend_runs_nodes_and_models(client):
    backend = eddy.onnx.backend
    assert_close(backend.run_node(helper.make_node("MatMul", ["a", "b"], ["c"]), [X, W], client=client), [X @ W])
    assert_close(backend.run_model(linear(), X, client=client), [X @ W + B])
    assert_close(backend.run_model(linear(), {"x": X, "b": 2 * B}, client=client), [X @ W + 2 * B])
    assert backend.supports_device("CPU") and not backend.supports_device("TPU")
    with pytest.raises(eddy.InvalidArgumentError, match="does not have the device 'CUDA'"):
        backend.prepare(linear(), "CUDA", client=client)
    with pytest.raises(eddy.InvalidArgumentError, match=r"takes the inputs \['x'\]"):
        backend.run_model(linear(), [X, X], client=client)


def test_the_backend_draws_numbers_only_with_a_key(client):
    model = parse("g () => (float[3] y) { y = RandomNormal <shape = [3]> () }")
    with pytest.raises(eddy.UnsupportedOpsError, match="RandomNormal"):
        eddy.onnx.backend.run_model(model, [], client=client)
    prepared, loaded = eddy.onnx.backend.prepare(model, client=client, key=7), client.load(eddy.onnx.load(model))
    for key in (7, 8):
        assert_close(prepared.run([]), list(loaded.run({"key": key})))


def test_without_onnx_the_error_names_the_extra():
    code = "import sys; sys.modules['onnx'] = None; import eddy.onnx"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'eddy-ml[onnx]'" in result.stderr
