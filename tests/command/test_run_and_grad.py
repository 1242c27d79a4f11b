"""`eddy run` and `eddy grad`, and the files that they write."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from tests.command.programs import GROW, SPIN

import eddy


def test_run_prints_the_emits_and_then_the_outputs(command):
    assert command("run", "grow.eddy", "x=2,4", "w=2").stdout.splitlines() == [
        "emit v: f64[2] = [4.0, 8.0]",
        "emit v: f64[2] = [8.0, 16.0]",
        "total: f64[] = 24.0",
        "trips: i64[] = 2",
    ]


def test_json_is_one_document_with_or_without_emits(command):
    emits = [{"name": "v", "value": [4, 8]}, {"name": "v", "value": [8, 16]}]
    assert command.json("run", "grow.eddy", "x=2,4", "w=2") == {"emits": emits, "outputs": {"total": 24, "trips": 2}}
    assert command.json("run", "grow.eddy", "x=20", "w=2") == {"emits": [], "outputs": {"total": 20, "trips": 0}}


def test_json_stays_whole_when_the_run_fails_after_an_emit(command):
    text = 'eddy 1 (%ok: bool[]) { emit(%ok, name="ok")  check(%ok, message="not so")  yield %ok }'
    result = command("--json", "run", "-", "ok=false", stdin=text, status=1)
    assert command.parse(result.stdout) == {"emits": [{"name": "ok", "value": False}]}
    assert "not so" in result.stderr


def test_a_timeout_ends_an_endless_run(command):
    result = command("run", "-", "more=true", "--timeout=0.1", stdin=SPIN, status=1)
    assert result.stderr == "eddy: the call did not end within its --timeout\n"


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64"])
def test_json_has_strings_for_what_is_not_finite(command, dtype):
    assert command.read(f"{dtype}[4]", "nan,inf,-inf,0.5") == ["NaN", "Infinity", "-Infinity", 0.5]


def test_floats_have_no_more_digits_than_their_dtype(command):
    assert command.read("f32[]", "0.1") == 0.1
    assert command(*command.passing("f32[]"), "x=0.1").stdout == "y: f32[] = 0.1\n"


def test_a_program_may_be_protobuf_or_standard_input_or_text_from_windows(command):
    program = eddy.trace(lambda x: {"y": x * x}, {"x": eddy.Spec("f64", [])})
    Path("square").write_bytes(program.to_bytes())
    assert command("run", "square", "x=3").stdout == "y: f64[] = 9.0\n"
    assert command("run", "-", "x=3", stdin=program.to_bytes()).stdout == "y: f64[] = 9.0\n"
    Path("windows.eddy").write_text(GROW, encoding="utf-8-sig", newline="\r\n")
    assert command.json("run", "windows.eddy", "x=1,2", "w=2")["outputs"]["total"] == 24


def test_an_error_at_run_time_names_the_file_and_the_line(command):
    Path("divide.eddy").write_text("eddy 1\n(%a: i64[]) {\n  %q = floor_divide(%a, %a)\n  yield %q\n}")
    assert "floor_divide at divide.eddy:3" in command.error("run", "divide.eddy", "a=0")


@pytest.mark.parametrize("verb", ["run", "grad"])
def test_check_numerics_names_the_op(command, verb):
    Path("log.eddy").write_text("eddy 1\n(%x: f64[]) {\n  %y = log(%x)\n  yield %y as y\n}")
    assert command.json(verb, "log.eddy", "x=-1")["outputs"] == {"y": "NaN"}
    assert "log.eddy:3" in command.error(verb, "log.eddy", "x=-1", "--check-numerics")


def test_names_cannot_steer_the_terminal(command):
    Path("sly.eddy").write_text(r'eddy 1 (%x: f64[]) { emit(%x, name="\033[2J\n") yield %x as "[red]\033]0;a" }')
    assert command("run", "sly.eddy", "x=1").stdout == "emit \\x1b[2J\\n: f64[] = 1.0\n[red]\\x1b]0;a: f64[] = 1.0\n"
    assert "[red]\\x1b]0;a" in command("check", "sly.eddy").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["x=1"], "no value is given for w (f64[])"),
        (["x=1", "w=1", "q=1"], "there is no input 'q'; the inputs are 'x', 'w'"),
        (["x=1", "x=2", "w=1"], "the input 'x' is given twice"),
        (["1"], "neither NAME=VALUE nor a file"),
        (["x=1", "w=2", "-o", "out.npy"], "holds one tensor, but there are 'total', 'trips'"),
        (["x=1", "w=2", "-o", "out.xlsx"], "its name must end in"),
        (["x=1", "w=2", "-o", "sum=out.npy"], "there is no result 'sum'"),
    ],
)
def test_mistakes_in_the_arguments_have_the_status_2(command, arguments, message):
    assert message in command.error("run", "grow.eddy", *arguments, status=2)


def test_a_missing_folder_is_found_before_the_run(command):
    assert "nowhere: there is no such folder" in command.error("run", "grow.eddy", "x=1", "w=2", "-o", "nowhere/a.npz")


def test_grad_is_by_every_float_unless_some_are_chosen(command):
    # The total is (x0 + x1) * w^3.
    assert command.json("grad", "grow.eddy", "x=1,2", "w=2")["gradients"] == {"x": [8, 8], "w": 36}
    chosen = command("grad", "grow.eddy", "x=1,2", "w=2", "--wrt", "w", "--memory-budget", "1MiB")
    assert chosen.stdout.endswith("trips: i64[] = 3\ngrad w: f64[] = 36.0\n")
    assert "matches none of the inputs: 'x', 'w'" in command.error("grad", "grow.eddy", "--wrt=x,q", status=2)


def test_cotangents_weigh_the_outputs(command):
    call = "grad", "product.eddy", "x=1,2", "w=3,4", "--wrt=x", "--cotangent", "y=10,100"
    assert command.json(*call)["gradients"] == {"x": [30, 400]}
    assert command.json(*call, "--cotangent", "total=1")["gradients"] == {"x": [33, 404]}


@pytest.mark.parametrize(
    ("file", "load"),
    [
        ("g.npz", np.load),
        ("g.safetensors", safetensors.numpy.load_file),
        ("g.json", lambda path: json.loads(Path(path).read_text())),
    ],
)
def test_one_file_takes_all_gradients(command, file, load):
    printed = command.json("grad", "product.eddy", "x=1,2", "w=3,4", "-o", file)
    assert (printed["gradients"], printed["files"]) == ({}, {"x": file, "w": file})
    assert {name: list(value) for name, value in load(file).items()} == {"x": [3, 4], "w": [1, 2]}


def test_each_result_may_have_its_own_file(command):
    command("run", "product.eddy", "x=1,2", "w=0.5,4", "-o", "y=y.csv", "-o", "total=total.npy")
    assert np.loadtxt("y.csv").tolist() == [0.5, 8]
    assert np.load("total.npy") == 8.5


@pytest.mark.parametrize("suffix", ["npy", "npz", "safetensors", "json", "csv", "tsv"])
@pytest.mark.parametrize("dtype", ["bool", "i64", "bf16", "f32"])
def test_what_is_written_reads_back_with_the_same_bits(command, suffix, dtype):
    numpy_dtype = {"bool": bool, "i64": np.int64, "bf16": ml_dtypes.bfloat16, "f32": np.float32}[dtype]
    values = np.random.default_rng(0).normal(size=(4, 3))
    if dtype == "i64":
        values = (values * 2**60).astype(np.int64) + 1
    elif dtype == "bool":
        values = values > 0
    else:
        values[0] = [np.inf, -0.0, 7.038531e-26]
    values = values.astype(numpy_dtype)
    safetensors.numpy.save_file({"x": values}, "in.safetensors")
    run = command.passing(f"{dtype}[4, 3]")
    command(*run, "x=in.safetensors", "-o", f"between.{suffix}")
    assert command(*run, f"x=between.{suffix}", "-o", "out.safetensors").stderr == ""
    assert safetensors.numpy.load_file("out.safetensors")["y"].tobytes() == values.tobytes()


def test_arrays_are_lists_and_only_json_holds_them(command):
    run = command.passing("array<f64[?]>")
    assert command(*run, "x=[[1,2],null,[3]]").stdout.splitlines() == [
        "y: array of 3",
        "  0: f64[2] = [1.0, 2.0]",
        "  1: absent",
        "  2: f64[1] = [3.0]",
    ]
    command(*run, "x=[[1,2],null,[3]]", "-o", "y.json")
    assert command.read("array<f64[?]>", "y.json") == [[1, 2], None, [3]]
    assert "only .json holds arrays" in command.error(*run, "x=[]", "-o", "y.npz", status=2)


def test_a_large_tensor_passes_whole_and_without_a_bar(command):
    np.save("x.npy", values := np.arange(2_000_000, dtype=np.float32))
    assert command(*command.passing("f32[n]"), "x=x.npy", "-o", "y.npy").stderr == ""
    assert np.array_equal(np.load("y.npy"), values)
