"""Makes models from ONNX's text form, and compares them with ONNX Runtime and with finite differences."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import eddy


def parse(text, opset=17, **initializers):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1, "com.example": 1]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), name) for name, x in initializers.items())
    return model


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def in_runtime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {name: x if isinstance(x, list) else np.asarray(x) for name, x in inputs.items()})


def assert_close(got, expected):
    if isinstance(expected, list):
        for pair in zip(got, expected, strict=True):
            assert_close(*pair)
    else:
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5, strict=True)


def assert_matches_runtime(client, model, *calls):
    """One import serves all the calls."""
    loaded = client.load(eddy.onnx.load(model))
    for inputs in calls:
        assert_close(loaded.run(inputs), in_runtime(model, inputs))


def assert_gradients_match_differences(client, model, inputs):
    """For every f64 input and parameter, along a random direction, with a random cotangent for each output."""
    program = eddy.onnx.load(model)
    loaded, random = client.load(program), np.random.default_rng(0)
    point = {name: np.asarray(x) for name, x in (program.parameters | inputs).items()}
    wrt = [name for name, x in point.items() if x.dtype == np.float64]
    cotangents = [random.standard_normal(y.shape) if y.dtype == np.float64 else None for y in loaded.run(point)]
    _, gradients = loaded.split(wrt=wrt).value_and_grad(point, cotangents)

    def total(name, shift):
        outputs = loaded.run(point | {name: np.asarray(point[name] + shift)})
        return sum(np.vdot(y, c) for y, c in zip(outputs, cotangents, strict=True) if c is not None)

    for name in wrt:
        direction = random.standard_normal(point[name].shape)
        slope = (total(name, 1e-6 * direction) - total(name, -1e-6 * direction)) / 2e-6
        np.testing.assert_allclose(np.vdot(gradients[name], direction), slope, rtol=1e-6, atol=1e-7, err_msg=name)
    return gradients
