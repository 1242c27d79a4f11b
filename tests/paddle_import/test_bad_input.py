"""What cannot be imported gets an error that names the cause."""

import json
import pickle
import random
import struct

import pytest

import eddy

from .files import attribute, copied, edited
from .rows import REFUSED_ROWS

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 134\n"


def assert_refused(path, cause):
    with pytest.raises(eddy.InvalidArgumentError, match=cause):
        eddy.paddle.load(path)


def unsupported(path):
    with pytest.raises(eddy.UnsupportedOpsError) as caught:
        eddy.paddle.load(path)
    return caught.value.counts


@pytest.fixture
def folder(saved, tmp_path):
    """A model of one's own, with linear_0.b_0 [3] and linear_0.w_0 [4, 3]."""
    return copied(saved("SavedUnderNoGrad"), tmp_path)


def test_one_error_counts_the_unknown_ops_at_every_depth(saved):
    assert unsupported(saved("unknown_ops")) == {"lgamma": 2, "digamma": 1}


def test_one_error_also_counts_the_modes_that_rules_refuse(saved):
    assert unsupported(saved("refused_modes")) == {
        "sum (axis known only at run time)": 2,
        "searchsorted (several sequences)": 1,
        "lgamma": 1,
        "cast (dtype i16)": 1,
    }


def test_an_input_of_an_unsupported_dtype_is_counted(saved, tmp_path):
    edited(saved("unknown_ops"), tmp_path, "1.data", lambda op: op["O"][0]["TT"]["D"][0].update({"#": "0.t_c64"}))
    assert unsupported(tmp_path) == {"lgamma": 2, "digamma": 1, "data (dtype c64)": 1}


@pytest.mark.parametrize("row", REFUSED_ROWS)
def test_an_unsupported_use_of_an_op_is_named(saved, row):
    assert unsupported(saved(row)) == {REFUSED_ROWS[row]: 1}


def test_a_list_of_mixed_ranks_is_refused(saved):
    assert unsupported(saved("mixed_list")) == {"array_write_ (elements that differ in dtype or rank)": 1}


def test_an_unknown_attribute_is_refused(folder, saved):
    edited(
        saved("SavedUnderNoGrad"),
        folder,
        "1.tanh",
        lambda op: op["A"].append({"N": "gain", "AT": {"#": "0.a_f32", "D": 2}}),
    )
    assert unsupported(folder) == {"tanh (attribute 'gain')": 1}


def test_an_unknown_mode_is_refused(saved, tmp_path):
    edited(saved("Recognizer"), tmp_path, "1.rnn", lambda op: attribute(op, "mode").update(D="QRNN"))
    assert unsupported(tmp_path) == {"rnn (mode='QRNN')": 1}


def test_a_custom_op_is_named_with_its_dialect(saved, tmp_path):
    edited(saved("SavedUnderNoGrad"), tmp_path, "1.tanh", lambda op: op.update({"#": "3.tanh"}))
    assert unsupported(tmp_path) == {"custom_op.tanh": 1}


def test_a_result_that_is_not_computed_is_refused(saved, tmp_path):
    edited(
        saved("nn.LayerNorm(4) | layer(seq)"),
        tmp_path,
        "1.fetch",
        lambda op: op["I"][0].update({"%": op["I"][0]["%"] + 1}),
    )
    assert unsupported(tmp_path) == {"layer_norm (result 1)": 1}


def test_missing_weights_name_the_option(folder):
    (folder / "model.pdiparams").unlink()
    assert_refused(folder, r"model\.pdiparams: it is missing, and the graph has 2 parameters; pass weights=False")


@pytest.mark.parametrize("name", ["model.json", "model.pdiparams"])
@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (LFS_POINTER, "Git LFS pointer"), (pickle.dumps({"w": 1}), "pickle")]
)
def test_a_stand_in_for_a_file_is_named(folder, name, content, cause):
    (folder / name).write_bytes(content)
    assert_refused(folder, f"{name}: it is .*{cause}")


@pytest.mark.parametrize("name", ["model.json", "model.pdiparams"])
def test_a_file_is_refused_wherever_it_is_cut(folder, name):
    whole = (folder / name).read_bytes()
    for length in range(1, len(whole.rstrip(b"\n")), max(len(whole) // 100, 1)):
        (folder / name).write_bytes(whole[:length])
        assert_refused(folder, f"{name}: it is cut short")


def test_weights_of_another_model_are_refused(folder, saved):
    (folder / "model.pdiparams").write_bytes((saved("nn.LayerNorm(4) | layer(seq)") / "model.pdiparams").read_bytes())
    assert_refused(folder, r"does not match the graph: 'linear_0.b_0' is f32\[3\] there, but f32\[4\] here")


def test_surplus_weights_are_refused(folder):
    (folder / "model.pdiparams").write_bytes((folder / "model.pdiparams").read_bytes() * 2)
    assert_refused(folder, "bytes follow the last of its 2 parameters")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PK\x03\x04" + bytes(99), "not a Paddle weights file"),
        (struct.pack("<IQII", 0, 0, 0, 2) + b"\xff\xff", "damaged at 'linear_0.b_0'"),
        (struct.pack("<IQQ", 0, 2**60, 2**60), "cut short"),
        (struct.pack("<IQII", 0, 0, 0, 2**31), "cut short"),
    ],
)
def test_damaged_weights_are_refused(folder, content, cause):
    (folder / "model.pdiparams").write_bytes(content)
    assert_refused(folder, cause)


def test_a_size_that_is_merely_declared_is_not_allocated(saved, tmp_path):
    edited(saved("SavedUnderNoGrad"), tmp_path, "p", lambda op: op["O"]["TT"]["D"].__setitem__(1, [2**49]))
    description = b"\x08\x05\x10" + b"\x80" * 7 + b"\x01"
    (tmp_path / "model.pdiparams").write_bytes(struct.pack("<IQII", 0, 0, 0, len(description)) + description)
    assert_refused(tmp_path, "cut short, in 'linear_0.b_0'")


def test_the_pickle_beside_the_weights_is_not_read(folder):
    (folder / "model.pdiparams.info").write_bytes(b"not even a pickle")
    assert len(eddy.paddle.load(folder).parameters) == 2


@pytest.mark.parametrize("given", ["", "model", "model.pdmodel"])
def test_the_old_format_is_named(tmp_path, given):
    (tmp_path / "model.pdmodel").write_bytes(b"\x0a\x00")
    assert_refused(tmp_path / given, r"a \.pdmodel, the format before Paddle 3")


def test_a_path_without_one_model_is_refused(folder):
    assert_refused(folder / "other", r"there is no .*other\.json")
    assert_refused(folder / "other.json", "No such file")
    assert_refused(folder / "model.pdparams", "pickle without a graph")
    (folder / "empty").mkdir()
    assert_refused(folder / "empty", r"holds no \.json")
    for name in ("second.json", "second.pdiparams"):
        (folder / name).touch()
    assert_refused(folder, r"holds model\.json, second\.json; name one")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\xff\xfe\xfd", "not JSON"),
        (b"[" * 200_000, "nested too deeply"),
        (b'{"hidden_size": 768}', "not a program that Paddle saved"),
        (b'{"base_code": {"magic": "pir", "version": 9}}', "version 9; Eddy reads up to 4"),
        (b'{"base_code": {"magic": "pir", "version": 4}}', "malformed"),
    ],
    ids=range(5),
)
def test_other_content_is_refused(folder, content, cause):
    (folder / "model.json").write_bytes(content)
    assert_refused(folder, cause)


@pytest.mark.parametrize(
    ("name", "edit", "cause"),
    [
        ("1.tanh", lambda op: op.update(I=[{"%": 99}]), "value 99 is used where it is not defined"),
        ("1.tanh", lambda op: op["O"][0].update({"%": 1}), "value 1 is defined twice"),
        ("1.add", lambda op: op["I"].pop(), r"model\.json:5: this add is malformed"),
        ("1.matmul", lambda op: op["I"].reverse(), r"model\.json:5: add: .* do not broadcast"),
        ("p", lambda op: op["A"].__setitem__(3, "w"), "have the name 'w'"),
    ],
)
def test_a_malformed_op_is_named(saved, tmp_path, name, edit, cause):
    edited(saved("SavedUnderNoGrad"), tmp_path, name, edit)
    with pytest.raises(eddy.InvalidArgumentError, match=cause):
        eddy.paddle.load(tmp_path, weights=False)


def test_an_attribute_out_of_range_is_refused(saved, tmp_path):
    model = saved("nn.Conv1D(4, 3, 3, 2, 1) | layer(line)")
    edited(model, tmp_path, "1.conv2d", lambda op: attribute(op, "strides")["D"][1].update(D=2**70))
    assert_refused(tmp_path, "an attribute is malformed")


def test_an_axis_that_is_no_number_is_refused(saved, tmp_path):
    edited(saved("break_and_continue"), tmp_path, "1.stack", lambda op: attribute(op, "axis").update(D={}))
    assert_refused(tmp_path, "stack")


def _places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from _places(node[key])


@pytest.mark.parametrize("model", ["list_that_is_edited", "assignments_in_regions", "Recognizer", "GreedyDecoder"])
def test_a_damaged_graph_loads_or_raises_an_eddy_error(saved, tmp_path, model):
    file = copied(saved(model), tmp_path) / "model.json"
    document, rng, refused = json.loads(file.read_text()), random.Random(0), 0
    places = list(_places(document))
    for node, key in rng.sample(places, 100):
        original = node[key]
        node[key] = rng.choice([None, -1, 0, 3, 2**40, 2**70, 0.5, "", "1.if", "\ud800", [], [[]], {}])
        file.write_text(json.dumps(document))
        node[key] = original
        try:
            eddy.paddle.load(file)
        except eddy.Error:
            refused += 1
    assert refused > 20
