"""Compares an imported model with what eager Paddle computed."""

import numpy as np

import eddy

from .samples import INPUTS, SIZES, sample


def assert_close(actual, expected, what):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=what)
    else:
        scale = min(np.abs(expected[np.isfinite(expected)]).max(initial=1), 10)
        np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=2e-5 * scale, equal_nan=False, err_msg=what)


def assert_matches_paddle(client, folder):
    """One import gives Paddle's outputs and gradients at both sizes."""
    program = eddy.paddle.load(folder / "model")
    loaded, split = client.load(program), None
    for i, sizes in enumerate(SIZES):
        answer = dict(np.load(folder / f"answer{i}.npz"))
        inputs = {name: sample(name, sizes) for name in program.input_names if name in INPUTS}
        outputs = loaded.run(inputs)
        count = len(outputs) - len(program.state)
        assert count == sum(key.startswith("output ") for key in answer)
        for j, output in enumerate(outputs[:count]):
            assert_close(np.asarray(output), answer[f"output {j}"], f"output {j} at {sizes}")

        expected = {key.removeprefix("gradient "): x for key, x in answer.items() if key.startswith("gradient ")}
        if expected:
            assert expected.keys() - INPUTS.keys() == program.parameters.keys() - {*program.frozen, *program.state}
            split = split or loaded.split(wrt=list(expected))
            _, gradients = split.value_and_grad(inputs, [answer.get(f"cotangent {j}") for j in range(len(outputs))])
            for name, gradient in expected.items():
                actual = np.asarray(gradients[name])
                # Some of Paddle's kernels overflow into NaN. Any number will do there.
                assert_close(actual, np.where(np.isnan(gradient), actual, gradient), f"gradient of {name} at {sizes}")
