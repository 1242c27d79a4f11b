"""Imported rows and models give eager Paddle's outputs and gradients."""

import shutil

import numpy as np
import pytest

import eddy
from eddy.paddle._graph import read_graph
from eddy.paddle._rules import RULES

from .cases import CASES, MODELS, ONLY_SAVED
from .comparison import assert_matches_paddle
from .files import edited
from .rows import RANDOM_ROWS, ROWS


@pytest.mark.parametrize("row", ROWS)
def test_an_op_matches_paddle(client, saved, row):
    assert_matches_paddle(client, saved(row))


@pytest.mark.parametrize("model", MODELS)
def test_a_model_matches_paddle(client, saved, model):
    assert_matches_paddle(client, saved(model))


def _renamed(name):
    return lambda op: op.update({"#": name})


def _as_slice(op):
    """Makes a builtin.split, of whose parts only the second is used, into a builtin.slice."""
    op.update({"#": "0.slice", "O": op["O"][1:], "A": [{"N": "index", "AT": {"#": "0.a_i32", "D": 1}}]})


# Other versions of Paddle, and its builds for GPUs, write these in place of what this one does.
SPELLINGS = {
    "shape": ("loop_over_a_list", "1.shape64", _renamed("1.shape")),
    "sync_batch_norm_": ("Vision", "1.batch_norm_", _renamed("1.sync_batch_norm_")),
    "rnn_": ("Recognizer", "1.rnn", _renamed("1.rnn_")),
    "relu_": ("Vision", "1.relu", _renamed("1.relu_")),
    "builtin.slice": ("paddle.split(x, 2, 1)[1]", "0.split", _as_slice),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_another_spelling_of_an_op_matches_paddle(client, saved, tmp_path, spelling):
    case, name, edit = SPELLINGS[spelling]
    for answer in saved(case).glob("*.npz"):
        shutil.copy(answer, tmp_path)
    assert_matches_paddle(client, edited(saved(case), tmp_path, name, edit))


@pytest.mark.parametrize("row", RANDOM_ROWS)
def test_draws_follow_their_distribution_and_the_key(client, saved, row):
    program = eddy.paddle.load(saved(row))
    assert program.key_input == "key"
    loaded = client.load(program)
    first, again, other = (loaded.run({"k": 2, "key": key})[0] for key in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    mean, variance = RANDOM_ROWS[row]
    assert abs(first.mean() - mean) < 5 * np.sqrt(variance / first.size)
    assert first.var() == pytest.approx(variance, rel=10 / np.sqrt(first.size))


def test_every_rule_is_tested(saved):
    files = [saved(name) / "model.json" for name in (*CASES, *ONLY_SAVED)]
    tested = {op.name for file in files for op in read_graph(file).walk()} | SPELLINGS.keys()
    assert {name.removesuffix("_") for name in RULES} - {name.removesuffix("_") for name in tested} == set()
