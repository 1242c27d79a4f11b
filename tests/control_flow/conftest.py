"""The fixture through which a test states a function, a point, and what the function gives there."""

import numpy as np
import pytest

from .routes import SIZES, Answer, as_value, ask_pytorch, assert_every_route_gives, map_tensors


def _floats(value):
    return None if value is None else map_tensors(lambda x: x.astype(np.float64), as_value(value))


@pytest.fixture(params=SIZES)
def check(client, request):
    """Checks `function(e, **inputs)` by every route, with static, with named and with unknown sizes.

    `outputs` and `gradients` come from arithmetic, for cotangents that are by default ones. Without them, eager PyTorch
    gives the answer. `as_text=False` is for a long tape, or an absent cotangent that zeros cannot stand in for.
    """

    def check(function, inputs, outputs=None, gradients=None, *, cotangents=None, as_text=True):
        cotangents = cotangents and [_floats(cotangent) for cotangent in cotangents]
        if outputs is None:
            answer = ask_pytorch(function, inputs, cotangents)
        else:
            outputs = [_floats(y) for y in outputs]
            answer = Answer(
                {name: as_value(value) for name, value in inputs.items()},
                outputs,
                cotangents or map_tensors(np.ones_like, outputs),
                {name: _floats(gradient) for name, gradient in gradients.items()},
            )
        assert_every_route_gives(client, function, answer, request.param, as_text)

    return check
