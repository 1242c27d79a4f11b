"""Literals, NumPy's files, safetensors and JSON."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

MATRIX = [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("type_text", "literal", "expected"),
    [
        ("f64[]", "-.5e1", -5),
        ("f64[n]", "1, 2.", [1, 2]),
        ("f64[n]", "7", [7]),
        ("f64[n, 3]", "[]", []),
        ("f64[2, 3]", "[[1,2,3],[4,5,6]]", MATRIX),
        ("i64[2]", "9223372036854775807,1e3", [2**63 - 1, 1000]),
        ("bool[3]", "True,false,1", [True, False, True]),
    ],
)
def test_literals(command, type_text, literal, expected):
    assert command.read(type_text, literal) == expected


@pytest.mark.parametrize(
    ("type_text", "literal", "message"),
    [
        ("i32[n]", "1,2.5", "element [1]: 2.5 is not a whole number, but the input 'x' is i32"),
        ("i64[]", "9007199254740992.5", "is not a whole number"),
        ("i64[]", "nan", "nan is not a whole number"),
        ("i64[]", "9223372036854775808", "does not fit"),
        ("i64[]", "1e999999999", "does not fit"),
        ("u8[]", "-1", "u8 goes from 0 to 255"),
        ("bool[]", "2", "bool goes from 0 to 1"),
        ("f16[]", "70000", "70000 is too large for the input 'x', since f16 ends at 65504"),
        ("f64[]", "1e999", "is too large"),
        ("f64[]", "1,5", "has a decimal point, as in 1.5"),
        ("f64[]", "weights.pt", "neither a number nor a file whose name ends in .npy"),
        ("f64[]", "", "expected a number"),
        ("f64[n]", "[1,2", "expected a number"),
        ("f64[n, m]", "[[1,2],[3]]", "element [1]: this has 1, but the first one has a length of 2"),
        ("f64[3, 2]", "[[1,2,3],[4,5,6]]", "has the shape [2, 3], but the input 'x' is f64[3, 2]; is it transposed?"),
    ],
)
def test_a_literal_that_does_not_suit_is_refused(command, type_text, literal, message):
    assert message in command.refusal(type_text, literal)


@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f8", "f2", "g", "i2", ">u8"])
@pytest.mark.parametrize("order", "CF")
def test_any_layout_and_dtype_gives_the_same_values(command, dtype, order):
    np.save("x.npy", np.array(MATRIX, dtype, order=order))
    assert command.read("f32[2, 3]", "x.npy") == MATRIX
    assert command.read("i8[2, 3]", "x.npy") == MATRIX


@pytest.mark.parametrize("shape", [(3, 1), (1, 3)])
def test_a_row_or_a_column_is_a_vector(command, shape):
    np.save("x.npy", np.arange(3.0).reshape(shape))
    assert command.read("f64[n]", "x.npy") == [0, 1, 2]


@pytest.mark.parametrize(
    ("type_text", "values", "message"),
    [
        ("i64[n, m]", np.array([[1, 2], [3.5, 4]], order="F"), "x.npy, element [1, 0]: 3.5 is not a whole number"),
        ("i64[]", np.array(2.0**63), "does not fit"),
        ("i64[n]", np.array([2**63], np.uint64), "9223372036854775808 does not fit"),
        ("i8[n]", np.array([127, 128]), "element [1]: 128 does not fit"),
        ("f32[n]", np.array([np.inf, 1e39]), "element [1]: 1e+39 is too large"),
        ("f16[]", np.array(100_000), "100000 is too large"),
        ("f64[n]", np.array([1j]), "has the dtype complex128"),
        ("f64[n]", np.array(["1"]), "needs real numbers"),
    ],
)
def test_no_conversion_loses_data(command, type_text, values, message):
    np.save("x.npy", values)
    assert message in command.refusal(type_text, "x.npy")


@pytest.mark.parametrize(
    ("values", "warning"),
    [
        ([1e-60, 0, 1e-70], "element [0]: 1e-60 becomes 0 as f32, like 1 other"),
        ([2**24, 2**24 + 1], "element [1]: 16777217 is an integer that f32 has to round"),
    ],
)
def test_rounding_that_may_matter_has_a_warning(command, values, warning):
    np.save("x.npy", values)
    assert warning in command(*command.passing("f32[n]"), "x=x.npy").stderr
    assert warning in command(*command.passing("f32[n]"), f"x={values}").stderr


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_nothing_is_unpickled(command):
    np.save("objects.npy", np.array([Trap()]))
    np.savez("objects.npz", x=np.array([Trap()]), fine=[1.0])
    Path("pickle.npy").write_bytes(pickle.dumps(Trap()))
    assert "objects.npy holds pickled objects" in command.refusal("f64[n]", "objects.npy")
    assert "objects.npz:x holds pickled objects" in command.refusal("f64[n]", "objects.npz")
    assert "not in NumPy's .npy format" in command.refusal("f64[n]", "pickle.npy")
    assert command.read("f64[n]", "objects.npz:fine") == [1]
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("suffix", ["npy", "npz", "safetensors", "json"])
def test_a_file_that_is_missing_or_cut_short_is_named(command, suffix):
    file = Path(f"x.{suffix}")
    assert f"{file}: No such file" in command.refusal("f64[n]", file)
    command(*command.passing("f64[n]"), "x=1,2,3", "-o", file)
    for length in (file.stat().st_size - 5, 0):
        file.write_bytes(file.read_bytes()[:length])
        assert str(file) in command.refusal("f64[n]", file)


def test_a_file_of_names_gives_many_inputs_and_a_named_one_wins(command):
    safetensors.numpy.save_file({"x": np.array([1.0, 2]), "w": np.array([3.0, 4]), "b": np.ones(1)}, "all.safetensors")
    result = command("run", "product.eddy", "all.safetensors")
    assert result.stdout.startswith("total: f64[] = 11.0")
    assert "no input takes 'b'" in result.stderr
    assert command.json("run", "product.eddy", "w=1,1", "all.safetensors")["outputs"]["total"] == 3
    assert command.json("run", "product.eddy", "w=1,1", "x=all.safetensors:w")["outputs"]["total"] == 7


def test_a_choice_between_tensors_is_left_to_the_user(command):
    np.savez("a.npz", x=[1.0], w=[2.0])
    np.savez("b.npz", w=[3.0], v=[4.0])
    assert "both a.npz and b.npz have 'w'" in command.error("run", "product.eddy", "a.npz", "b.npz")
    assert "has no 'x', but 'w', 'v'; choose one as b.npz:NAME" in command.refusal("f64[n]", "b.npz")


def test_json_keeps_every_digit_and_takes_quoted_numbers(command):
    Path("x.json").write_text('[9007199254740993, "2", 3.0]', encoding="utf-8-sig")
    assert command.read("i64[n]", "x.json") == [2**53 + 1, 2, 3]
    Path("x.json").write_text('{"x": [NaN, "-Infinity"], "note": "text"}')
    assert command.read("f32[n]", "x.json") == ["NaN", "-Infinity"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[1,\n2,\noops]", "x.json, line 3, column 1: this is not JSON"),
        ("[1, null]", 'x.json, element [1]: null is not a number; write "NaN"'),
        ('[1, "2,5"]', "'2,5' is not a number; write a decimal point"),
        ("[1, [2]]", "element [1]: expected a number, but found a list"),
        ('{"x": [1], "x": [2]}', "has the key 'x' more than once"),
        pytest.param("[" * 100 + "1" + "]" * 100, "nests too deeply", id="deep"),
    ],
)
def test_json_that_is_no_tensor_is_refused(command, text, message):
    Path("x.json").write_text(text)
    assert message in command.refusal("f64[n]", "x.json")
