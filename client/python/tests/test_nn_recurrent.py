"""The LSTM and GRU of eddy.nn, against PyTorch's."""

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import eddy
from eddy import Spec, nn

RNG = np.random.default_rng(0)
both = pytest.mark.parametrize("kind", ["lstm", "gru"])


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def state_of(kind, h):
    return (h, h * h) if kind == "lstm" else h


@both
@pytest.mark.parametrize("batch", [(2,), ()])
def test_a_cell_matches_pytorch(assert_like_pytorch, kind, batch):
    cell, module = getattr(nn, f"{kind}_cell"), getattr(torch.nn, f"{kind.upper()}Cell")(3, 4, bias=bool(batch))
    assert_like_pytorch(
        lambda p, x, h: (cell(p, x), cell(p, x, state_of(kind, h))),
        lambda x, h: (module(x), module(x, state_of(kind, h))),
        module,
        x=normal(*batch, 3),
        h=normal(*batch, 4),
    )


@both
def test_a_scan_from_zeros_matches_pytorch(assert_like_pytorch, kind):
    module = getattr(torch.nn, kind.upper())(3, 4)
    assert_like_pytorch(lambda p, x: getattr(nn, kind)(p, x), lambda x: module(x), module, x=normal(5, 2, 3))


@both
def test_layers_directions_and_lengths_match_packed_sequences(assert_like_pytorch, kind):
    module = getattr(torch.nn, kind.upper())(3, 4, num_layers=2, bidirectional=True, batch_first=True)
    x, lengths = normal(3, 5, 3), np.array([2, 5, 1])
    x[np.arange(5) >= lengths[:, None]] = np.nan

    def ours(p, x, h, lengths):
        return getattr(nn, kind)(p, x, state_of(kind, h), lengths=lengths, batch_first=True)

    def theirs(x, h, lengths):
        outputs, last = module(pack_padded_sequence(x, lengths, True, enforce_sorted=False), state_of(kind, h))
        return pad_packed_sequence(outputs, True)[0], last

    assert_like_pytorch(ours, theirs, module, x=x, h=normal(4, 3, 4), lengths=lengths)


@pytest.mark.parametrize("time", [0, 3])
def test_an_empty_sequence_keeps_its_state(evaluate, time):
    layer, h = nn.init_gru(RNG, 3, 4, dtype="f64"), normal(1, 2, 4)
    outputs, last = evaluate(lambda x, h: nn.gru(layer, x, h, lengths=[0, 0]), x=normal(time, 2, 3), h=h)
    np.testing.assert_array_equal(outputs, np.zeros((time, 2, 4)), strict=True)
    np.testing.assert_array_equal(last, h)


@pytest.mark.parametrize("length", [-1, 4])
def test_a_length_outside_the_input_fails_the_run(evaluate, length):
    with pytest.raises(eddy.FailedPreconditionError, match="gru: a length is negative, or exceeds"):
        evaluate(lambda x: nn.gru(nn.init_gru(RNG, 3, 4), x, lengths=[1, length]), x=normal(3, 2, 3))


LSTM = nn.init_lstm(RNG, 3, 4)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: nn.gru(LSTM, x), "not those of 3 gates: 16 and 12"),
        (lambda x: nn.lstm_cell(LSTM, x[0]), "lack 'weight_hh'; they have 'weight_ih_l0'"),
        (lambda x: nn.lstm(LSTM, x[0]), "the input must have rank 3"),
        (lambda x: nn.lstm(LSTM, x, x), "must be a pair"),
        (lambda x: nn.lstm(LSTM, x, [np.zeros((2, 4))] * 2), "the state must have rank 3"),
        (lambda x: nn.lstm(LSTM, x, lengths=[5]), "axis 0 of the lengths .*: 1 and 2"),
        (lambda x: nn.lstm(torch.nn.LSTM(3, 4, proj_size=2).state_dict(), x), "proj_size"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(eddy.TraceError, match=message):
        eddy.trace(mistake, {"x": Spec("f32", [5, 2, 3])})
