"""`eddy check`, `eddy show` and `eddy split`."""

from pathlib import Path

import pytest

import eddy


def test_check_prints_the_signature(command):
    assert command.json("check", "product.eddy") == {
        "inputs": {"x": "f64[n]", "w": "f64[n]"},
        "parameters": [],
        "outputs": {"total": "f64[]", "y": "f64[n]"},
        "ops": 2,
    }
    assert ["output", "total", "f64[]"] in map(str.split, command("check", "product.eddy").stdout.splitlines())


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("a.eddy", b"eddy 1\n(%x: f64[]) {\n%y = foo(%x) yield %y }", "a.eddy, line 3: there is no op 'foo'"),
        ("a.eddy", b"eddy 1\n(%x: f64[], %i: i64[]) {\n%y = add(%x, %i) yield %y }", "add at a.eddy:3: the operand"),
        ("a.eddy", b"eddy 1\n# caf\xe9", "a.eddy, line 2: this is neither protobuf nor text in UTF-8"),
        ("a.eddy", b"", "a.eddy, line 1: expected 'eddy'"),
        ("a.pb", b"\x08\x01\x12\xff", "a.pb: the bytes are not an eddy.v1.Program"),
    ],
)
def test_check_names_the_fault(command, file, content, message):
    Path(file).write_bytes(content)
    assert message in command.error("check", file, "--json")


def test_what_show_prints_or_converts_runs(command):
    Path("shown.eddy").write_text(command("show", "grow.eddy").stdout)
    command("show", "grow.eddy", "-o", "grow.pb")
    assert eddy.Program.from_bytes(Path("grow.pb").read_bytes()).input_names == ["x", "w"]
    for file in ("shown.eddy", "grow.pb"):
        assert command.json("run", file, "x=1,2", "w=2")["outputs"] == {"total": 24, "trips": 3}


def test_show_prints_both_halves(command):
    halves = command.json("show", "product.eddy", "--wrt=x")
    assert "%cotangent_0" in halves["backward"]
    expected = f"# forward\n{halves['forward']}# backward\n{halves['backward']}"
    assert command("show", "product.eddy", "--wrt=x").stdout == expected


@pytest.mark.parametrize(("suffix", "start"), [("svg", b"<?xml"), ("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_show_draws(command, suffix, start):
    command("show", "product.eddy", "-o", f"picture.{suffix}")
    assert Path(f"picture.{suffix}").read_bytes().startswith(start)


def test_only_dot_files_can_be_drawn_without_graphviz(command, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    command("show", "grow.eddy", "--wrt=w", "-o", "split.dot")
    assert "backward" in Path("split.dot").read_text().lower()
    assert "needs Graphviz's `dot` on PATH" in command.error("show", "grow.eddy", "-o", "a.svg")
    assert not Path("a.svg").exists()


def test_split_lists_what_is_saved(command):
    # The gradient of x * w by x needs w.
    saved = command.json("split", "product.eddy", "--wrt=x")["saved_values"]
    assert [(row["name"], row["role"], row["index"]) for row in saved if not row["sizes_only"]] == [("w", "input", 1)]
    rows = [line.split() for line in command("split", "grow.eddy").stdout.splitlines()]
    assert [row[-1] for row in rows if "array<f64[n]>" in row] == ["grow.eddy:7"]


def test_the_halves_that_split_writes_give_the_gradient(command):
    command("split", "grow.eddy", "--wrt=x,w", "--forward=forward.pb", "--backward=backward.eddy")
    command("run", "forward.pb", "x=1,2", "w=2", "-o", "kept.json")
    gradients = command.json("run", "backward.eddy", "kept.json", "w=2", "cotangent_0=1")["outputs"]
    assert list(gradients.values()) == [[8, 8], 36]
