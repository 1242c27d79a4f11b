"""RNN, GRU and LSTM, with all their inputs and attributes."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import eddy

from .small_models import assert_close, assert_gradients_match_differences, assert_matches_runtime, in_runtime, normal

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
HIDDEN, WIDTH = 3, 2
CASES = [
    *((op, {"direction": direction}) for op in GATES for direction in ("forward", "reverse", "bidirectional")),
    *((op, {"clip": 0.4}) for op in GATES),
    ("GRU", {"linear_before_reset": 1, "direction": "bidirectional"}),
    ("LSTM", {"input_forget": 1}),
    ("RNN", {"activations": ["Relu", "Softsign"], "direction": "bidirectional"}),
    ("GRU", {"activations": ["HardSigmoid", "Elu"], "activation_alpha": [0.3, 0.7], "activation_beta": [0.4]}),
    (
        "LSTM",
        {
            "activations": ["Sigmoid", "ScaledTanh", "LeakyRelu"],
            "activation_alpha": [0.9, 0.2],
            "activation_beta": [0.6],
        },
    ),
]


def recurrent(op, attributes, dtype=np.float32, opset=17, bare=False):
    """A model, and a function from lengths to its inputs."""
    count, rows = 1 + (attributes.get("direction") == "bidirectional"), GATES[op] * HIDDEN
    shapes = {"W": (count, rows, WIDTH), "R": (count, rows, HIDDEN), "B": (count, 2 * rows), "P": (count, 3 * HIDDEN)}
    operands = ["X", "W", "R", "B", "lengths", "h", "c", "P"][: 3 if bare else 8 if op == "LSTM" else 6]
    number = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    ranks = {"X": (number, 3), "lengths": (onnx.TensorProto.INT32, 1), "h": (number, 3), "c": (number, 3)}
    results = ["Y", "Y_h", "Y_c"][: 2 + (op == "LSTM")]
    graph = helper.make_graph(
        [helper.make_node(op, operands, results, hidden_size=HIDDEN, **attributes)],
        op,
        [helper.make_tensor_value_info(n, t, [None] * rank) for n, (t, rank) in ranks.items() if n in operands],
        [helper.make_tensor_value_info(name, number, None) for name in results],
        [numpy_helper.from_array(normal(*s, dtype=dtype) / 2, name) for name, s in shapes.items() if name in operands],
    )

    def inputs(*lengths):
        states = {name: normal(count, len(lengths), HIDDEN, dtype=dtype, seed=i) for i, name in enumerate("hc")}
        every = {"X": normal(max(lengths), len(lengths), WIDTH, dtype=dtype), "lengths": np.int32(lengths), **states}
        return {name: value for name, value in every.items() if name in operands}

    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]), inputs


@pytest.mark.parametrize(("op", "attributes"), CASES, ids=str)
@pytest.mark.parametrize(("opset", "bare"), [(11, True), (17, False)])
def test_values_match_onnx_runtime_at_any_length(client, op, attributes, opset, bare):
    model, inputs = recurrent(op, attributes, opset=opset, bare=bare)
    # ONNX Runtime's RNN leaves the last state of an empty sequence unwritten.
    assert_matches_runtime(client, model, inputs(5, 2, 1 if op == "RNN" else 0, 4), inputs(1))


@pytest.mark.parametrize(("op", "attributes"), CASES, ids=str)
def test_gradients_match_finite_differences(client, op, attributes):
    model, inputs = recurrent(op, attributes, np.float64)
    gradients = assert_gradients_match_differences(client, model, inputs(4, 2, 3))
    assert {"X", "W", "R", "B", "h"} <= gradients.keys()


@pytest.mark.parametrize("op", GATES)
def test_the_batch_may_come_first(client, op):
    model, inputs = recurrent(op, {"direction": "bidirectional"})
    every, *finals = in_runtime(model, inputs(5, 2, 4))
    swapped = {name: x.swapaxes(0, 1) if x.ndim == 3 else x for name, x in inputs(5, 2, 4).items()}
    program = eddy.onnx.load(recurrent(op, {"direction": "bidirectional", "layout": 1})[0])
    assert_close(client.load(program).run(swapped), [every.transpose(2, 0, 1, 3), *(x.swapaxes(0, 1) for x in finals)])


def test_padding_reaches_no_gradient(client):
    model, inputs = recurrent("LSTM", {"direction": "reverse"})
    split, clean, padded = client.load(eddy.onnx.load(model)).split(wrt=["W", "R"]), inputs(3, 1), inputs(3, 1)
    padded["X"][1:, 1] = np.nan
    expected, got = (
        split.value_and_grad(x, [np.ones((3, 1, 2, HIDDEN), np.float32), None, None])[1] for x in (clean, padded)
    )
    assert all((got[name] == expected[name]).all() for name in "WR")


def test_a_length_beyond_the_input_fails_the_run(client):
    model, inputs = recurrent("GRU", {})
    with pytest.raises(eddy.FailedPreconditionError, match="sequence_lens"):
        client.load(eddy.onnx.load(model)).run(inputs(2, 2) | {"lengths": np.int32([2, 3])})
