"""The generator, and the random ops whose draws depend on the dtype, which a row's oracle is not told."""

import numpy as np
import pytest

import eddy

from . import philox
from .random_rows import KEY
from .single_op import FLOATS, Row, assert_matches, numpy_dtype, random

TESTED = {"random_uniform", "random_normal", "random_categorical"}
SHAPES = [(), (0, 2), (3, 37)]
# The known answers of D. E. Shaw Research's Random123: the counter, the key and the answer.
KNOWN_ANSWERS = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]


def run(client, op, dtype, operands, static=False, /, **attributes):
    row = Row(op, "", operands, None, **attributes)
    inputs = row.inputs(dtype)
    loaded, fed = row.load(client, dtype, inputs, static)
    return loaded.run(fed)[0], inputs


@pytest.mark.parametrize(("counter", "key", "answer"), KNOWN_ANSWERS)
def test_the_oracle_gives_the_published_answers(counter, key, answer):
    assert list(philox.philox4x32(counter, key)) == answer


def test_philox_gives_the_published_answer_whose_counter_it_can_state(client):
    bits, _ = run(client, "philox", "i64", [0, 0])
    assert list(np.frombuffer(bits.astype("<i8").tobytes(), "<u4")) == KNOWN_ANSWERS[0][2][:2]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("static", [False, True])
def test_uniform_and_normal_draws_follow_their_definitions(client, dtype, shape, static):
    draws, _ = run(client, "random_uniform", dtype, [KEY, *shape], static, dtype="$T")
    assert draws.dtype == numpy_dtype(dtype)
    np.testing.assert_array_equal(draws.astype(np.float64), philox.uniform(KEY, shape, dtype), strict=True)
    draws, _ = run(client, "random_normal", dtype, [KEY, *shape], static, dtype="$T")
    assert_matches(draws, philox.normal(KEY, shape, dtype).astype(numpy_dtype(dtype)))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("shape", "axis"), [((5,), 0), ((40, 6), -1), ((3, 4, 9), 1), ((0, 2), 1), ((3, 1), 1)])
def test_categorical_draws_follow_their_definition(client, dtype, shape, axis):
    draws, inputs = run(client, "random_categorical", dtype, [random(*shape), KEY], axis=axis)
    wanted = philox.categorical(KEY, inputs["x0"], axis, dtype)
    assert_matches(draws, wanted)
    draws, _ = run(client, "random_categorical", dtype, [random(*shape), KEY], True, axis=axis, keepdims=True)
    assert_matches(draws, np.expand_dims(wanted, axis))


@pytest.mark.parametrize("static", [False, True])
def test_a_draw_among_no_categories_is_an_error(client, static):
    with pytest.raises(eddy.InvalidArgumentError, match="empty"):
        run(client, "random_categorical", "f32", [random(2, 0), KEY], static, axis=1)
