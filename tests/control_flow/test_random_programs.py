"""Random programs give the values and gradients that the same Python gives on eager PyTorch.

EDDY_RANDOM_PROGRAMS sets how many seeds are tried. A failure prints its program.
"""

import os

import numpy as np
import pytest

from .program_generator import random_inputs, random_source
from .routes import SIZES, ask_pytorch, assert_every_route_gives


@pytest.mark.parametrize("seed", range(int(os.environ.get("EDDY_RANDOM_PROGRAMS", "300"))))
def test_random_program_agrees_with_pytorch(client, seed):
    source, rng = random_source(seed), np.random.default_rng(seed)
    print(source)
    names = {}
    exec(compile(source, f"<seed {seed}>", "exec"), names)
    program, inputs = names["program"], random_inputs(rng)

    answer = ask_pytorch(program, inputs)
    if seed % 4 == 0:
        answer = ask_pytorch(program, inputs, [None if rng.random() < 0.4 else each for each in answer.cotangents])
    assert_every_route_gives(client, program, answer, list(SIZES)[seed % len(SIZES)])
