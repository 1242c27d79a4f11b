"""What an imported program is like, beyond its values."""

import json
import subprocess
import sys

import numpy as np
import pytest

import eddy

from .files import copied, ops_of
from .samples import SIZES, sample


def op_names(program):
    return [op.name for region in program.proto.regions for op in region.ops]


def test_a_model_is_found_by_its_prefix_its_files_or_its_folder(saved, tmp_path):
    folder = copied(saved("Vision"), tmp_path)
    (folder / "config.json").write_text("{}")
    paths = [folder / "model", str(folder / "model.json"), folder / "model.pdiparams", folder]
    assert len({eddy.paddle.load(path).to_bytes() for path in paths}) == 1


def test_a_prefix_may_have_dots(saved, tmp_path):
    for file in saved("Vision").glob("model.*"):
        (tmp_path / f"v1.5{file.suffix}").write_bytes(file.read_bytes())
    assert "conv2d_0.w_0" in eddy.paddle.load(tmp_path / "v1.5").parameters


def test_loading_imports_no_paddle(saved):
    code = "import sys, eddy; eddy.paddle.load(sys.argv[1]); assert 'paddle' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, saved("Vision")], check=True)


def test_inputs_keep_their_names_and_dynamic_sizes(saved):
    program = eddy.paddle.load(saved("Vision"))
    assert program.input_names[:2] == ["image", "j"]
    assert program.inputs["image"] == eddy.Spec("f32", [None, 4, None, None])
    assert (program.key_input, program.state) == (None, {})


def test_only_trainable_parameters_are_trained(saved):
    program = eddy.paddle.load(saved("PartlyFrozen"))
    (buffer,) = (name for name in program.parameters if not name.startswith(("linear", "batch_norm")))
    np.testing.assert_array_equal(program.parameters[buffer], [1, 2, 3, 4])
    assert set(program.frozen) == {buffer, "linear_0.w_0", "linear_1.b_0", "batch_norm1d_0.w_1", "batch_norm1d_0.w_2"}


def test_running_statistics_are_frozen_in_a_file_without_flags(saved, tmp_path):
    file = copied(saved("PartlyFrozen"), tmp_path) / "model.json"
    document = json.loads(file.read_text())
    for op in ops_of(document["program"]["regions"][0]):
        del op["OA"]
    file.write_text(json.dumps(document))
    assert eddy.paddle.load(file).frozen == ("batch_norm1d_0.w_1", "batch_norm1d_0.w_2")


def test_without_weights_the_parameters_are_inputs(client, saved, tmp_path):
    (copied(saved("PartlyFrozen"), tmp_path) / "model.pdiparams").unlink()
    program = eddy.paddle.load(tmp_path, weights=False)
    assert (program.parameters, program.frozen) == ({}, ())
    inputs = {"x": sample("x", SIZES[0])} | eddy.paddle.load(saved("PartlyFrozen")).parameters
    expected = np.load(saved("PartlyFrozen") / "answer0.npz")["output 0"]
    np.testing.assert_allclose(client.load(program).run(inputs)[0], expected, rtol=1e-4)


def test_a_job_trains_an_imported_model(client, saved, free_names):
    program = eddy.paddle.load(saved("Vision"))
    batch = {name: sample(name, SIZES[0]) for name in ("image", "j")}
    job = client.create_job("paddle", program, optimizer=eddy.optim.SGD(0.02))
    for step in range(1, 4):
        job.contribute(batch)
        job.wait(step=step)
    trained = job.parameters()
    assert all(np.array_equal(trained[name], program.parameters[name]) for name in program.frozen)
    before, after = (client.load(program, weights).run(batch)[0] for weights in (None, trained))
    assert after < before


def test_a_buffer_that_the_model_changes_is_state(client, saved):
    program = eddy.paddle.load(saved("CountsCalls"))
    ((name, output),) = program.state.items()
    outputs = dict(zip(program.output_names, client.load(program, {name: np.float32([4])}).run({"c": 2}), strict=True))
    assert (outputs["fetch_name_0"], outputs[output]) == ([10], [5])


def test_a_batch_norm_in_training_moves_its_statistics(client, saved):
    program = eddy.paddle.load(saved("nn.BatchNorm1D(4, momentum=0.75, use_global_stats=False) | layer(line)"))
    line = sample("line", SIZES[0])
    outputs = dict(zip(program.output_names, client.load(program).run({"line": line}), strict=True))
    for name, observed in [("batch_norm1d_0.w_1", line.mean((0, 2))), ("batch_norm1d_0.w_2", line.var((0, 2)))]:
        expected = 0.75 * program.parameters[name] + 0.25 * observed
        np.testing.assert_allclose(outputs[program.state[name]], expected, rtol=1e-5)


def test_each_trip_of_a_loop_draws_anew(client, saved):
    inside, after = client.load(eddy.paddle.load(saved("draws_in_a_loop"))).run({"k": 3, "key": 0})
    assert len({*inside.flat, *after}) == 4 * 3 + 3


def test_an_assertion_is_checked(client, saved):
    loaded = client.load(eddy.paddle.load(saved("asserts")))
    assert loaded.run({"c": 2.0}) == (4,)
    with pytest.raises(eddy.FailedPreconditionError, match="assertion"):
        loaded.run({"c": -0.5})


def test_a_pylayer_warns_that_its_backward_is_lost(client, saved):
    with pytest.warns(UserWarning, match="PyLayer's backward"):
        program = eddy.paddle.load(saved("doubled_gradient"))
    x = sample("x", SIZES[0])
    (y,), gradients = client.load(program).split(wrt=["x"]).value_and_grad({"x": x}, [np.ones_like(x)])
    np.testing.assert_allclose(y, np.tanh(x), rtol=1e-5)
    np.testing.assert_allclose(gradients["x"], 1 - np.tanh(x) ** 2, atol=1e-6)


def test_a_number_that_paddle_drops_from_an_output_is_warned_of(saved):
    with pytest.warns(UserWarning, match="an output is 'x' itself"):
        eddy.paddle.load(saved("input_plus_a_number"))


def test_a_negative_id_is_an_error_as_in_paddle(client, saved):
    with pytest.raises(eddy.OutOfRangeError):
        client.load(eddy.paddle.load(saved("nn.Embedding(6, 3) | layer(ids)"))).run({"ids": [[-1]]})


def test_a_pooling_window_outside_the_input_is_an_error(client, saved):
    loaded = client.load(eddy.paddle.load(saved("pooling_past_the_end")))
    assert loaded.run({"image": np.ones((1, 4, 4, 4), np.float32)})[0].shape == (1, 4, 3, 3)
    with pytest.raises(eddy.FailedPreconditionError, match="wholly outside"):
        loaded.run({"image": np.ones((1, 4, 5, 5), np.float32)})


def test_an_rnn_is_a_loop_for_each_layer_and_direction(saved):
    program = eddy.paddle.load(saved("nn.LSTM(4, 3, 2, 'bidirect') | layer(seq, sequence_length=lengths)"))
    assert op_names(program).count("while") == 4


def test_settings_leave_no_ops(saved):
    assert op_names(eddy.paddle.load(saved("SavedUnderNoGrad"))) == ["matmul", "add", "tanh"]
    assert op_names(eddy.paddle.load(saved("nn.Dropout() | layer(z)"))) == []


@pytest.mark.parametrize("model", ["Translator", "break_and_continue", "list_that_is_edited"])
def test_no_op_is_dead(saved, model):
    regions = eddy.paddle.load(saved(model)).proto.regions
    ops = [op for region in regions for op in region.ops]
    used = {id for op in ops for id in op.operands} | {id for region in regions for id in region.results}
    assert [op.name for op in ops if op.results and not op.regions and used.isdisjoint(r.id for r in op.results)] == []
