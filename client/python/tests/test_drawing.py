"""Drawings, as Graphviz itself reads them."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import nbclient
import nbformat
import numpy as np
import pytest

import eddy
from eddy._drawing import canvas, draw_split
from eddy.v1 import program_pb2

SVG = "image/svg+xml"
X_AND_W = {"x": eddy.Spec("f64", ["n"]), "w": eddy.Spec("f64", [])}


class Layout:
    """What `dot -Tjson` makes of a drawing. A node goes by its first line, and is a dict."""

    def __init__(self, drawing):
        done = subprocess.run(["dot", "-Tjson"], input=drawing.source, capture_output=True, text=True, check=True)
        assert done.stderr == ""
        graph = json.loads(done.stdout)
        objects = graph["objects"]
        for each in objects:
            # The JSON has each backslash that is drawn twice.
            texts = (step["text"] for step in each.get("_ldraw_", []) if "text" in step)
            each["lines"] = [text.replace("\\\\", "\\") for text in texts]
        self.clusters = [each for each in objects if each["name"].startswith("cluster")]
        self.nodes = objects[graph["_subgraph_cnt"] :]
        for node in self.nodes:
            node["path"] = "/".join(each["lines"][0] for each in self.clusters if node["_gvid"] in each["nodes"])
        visible = [edge for edge in graph.get("edges", []) if edge.get("style") != "invis"]
        self.edges = [(objects[edge["tail"]], objects[edge["head"]], edge) for edge in visible]

    def node(self, title, path=None):
        (found,) = (each for each in self.nodes if each["lines"][:1] == [title] and path in (None, each["path"]))
        return found

    def titles(self, path):
        return {node["lines"][0] for node in self.nodes if node["path"] == path}

    def sources(self, title):
        """The style of each edge into a node, by where it is from."""
        node = self.node(title)
        return {tail["lines"][0]: edge.get("style", "solid") for tail, head, edge in self.edges if head is node}

    def maker(self, reader):
        """The other end of the link that leads to a node by way of points."""
        previous, node = None, reader
        while node is reader or node["shape"] == "point":
            ends = [(tail, head) for tail, head, _ in self.edges if head is node or (tail is node and previous)]
            (following,) = (end for pair in ends for end in pair if end is not node and end is not previous)
            previous, node = node, following
        return node


def grow(x, w):
    v, trips = eddy.while_loop(lambda v, i: eddy.sum(v) < 100.0, lambda v, i: (v * w, i + 1), (x, 0))
    return eddy.exp(eddy.sum(v)), trips


def tooltips(svg):
    links = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}a")
    return [link.get("{http://www.w3.org/1999/xlink}title") for link in links]


def test_a_loop_shows_its_regions_carried_values_captures_and_results():
    layout = Layout(eddy.trace(grow, X_AND_W).draw())
    assert layout.titles("while") == {"%0 starts as x", "%1 starts as 0", "%6 = last %0", "%7 = last %1"}
    assert layout.titles("while/condition") == {"%2 = sum(%0)", "%3 = less(%2, 100)", "repeat if %3"}
    assert layout.titles("while/body") == {"%4 = multiply(%0, w)", "%5 = add(%1, 1)", "next %0 = %4", "next %1 = %5"}
    assert layout.titles("") == {"x", "w", "%8 = sum(%6)", "%9 = exp(%8)", "output_0 = %9", "output_1 = %7"}
    assert layout.sources("%0 starts as x") == {"x": "solid"}
    assert layout.sources("%4 = multiply(%0, w)") == {"%0 starts as x": "solid", "w": "dashed"}
    assert layout.sources("%6 = last %0") == {"next %0 = %4": "solid"}
    assert layout.node("x")["lines"] == ["x", "f64[n]", "input"]
    assert layout.node("%2 = sum(%0)")["lines"][1:] == ["axes=[0]", "f64[]"]


def test_branches_nest_and_each_gives_the_result():
    def f(x, w):
        return eddy.cond(w > 0, lambda: eddy.switch(eddy.argmax(x), [lambda: x, lambda: -x]), lambda: eddy.sin(x))

    layout = Layout(eddy.trace(f, X_AND_W).draw())
    paths = {"", "if", "if/then", "if/else", "if/then/switch", "if/then/switch/case 0", "if/then/switch/case 1"}
    assert {node["path"] for node in layout.nodes} == paths
    assert layout.titles("if/then/switch/case 0") == {"yield x"}
    (result,) = (title for title in layout.titles("if") if title.endswith("result 0"))
    assert {layout.node(title)["path"] for title in layout.sources(result)} == {"if/then", "if/else"}


def test_a_custom_rule_is_drawn_but_gives_no_result(client):
    text = """eddy 1 (%x: f64[]) {
        %y = custom_vjp(%x) (%v) { %e = exp(%v)  yield %e, %e } (%kept, %dy) { %g = multiply(%kept, %dy)  yield %g }
        yield %y }"""
    layout = Layout(client.load(text).export().draw())
    assert layout.titles("custom_vjp/rule") == {
        "%2 = argument 0",
        "%3 = argument 1",
        "%4 = multiply(%2, %3)",
        "yield %4",
    }
    assert layout.sources("%5 = result 0") == {"yield %1, %1": "solid"}


def test_only_small_constants_are_folded():
    def f(x, b):
        return (1.5 - x) * np.array([2.0, 3.0]) + np.ones((3, 2)) + b

    layout = Layout(eddy.trace(f, {"x": eddy.Spec("f64", [2])}, parameters={"b": np.zeros(2)}).draw())
    assert {"%0 = subtract(1.5, x)", "%1 = multiply(%0, [2, 3])"} < layout.titles("")
    assert [node["lines"] for node in layout.nodes if "constant" in node["lines"][0]] == [
        ["%2 = constant", "f64[3, 2]"]
    ]
    assert layout.node("b")["lines"][-1] == "parameter"


def test_a_tooltip_quotes_this_process_s_code_and_no_other_file(tmp_path):
    program = eddy.trace(grow, X_AND_W)
    line = grow.__code__.co_firstlineno + 2
    assert f"{__file__}:{line} return eddy.exp(eddy.sum(v)), trips" in [
        " ".join(each.split()) for each in tooltips(program._repr_mimebundle_()[SVG])
    ]
    (tmp_path / "private").write_text("private words\n" * 200)
    program.proto.files[0] = str(tmp_path / "private")
    assert "private words" not in program.draw().source


@pytest.mark.parametrize(
    "text",
    ['a"b', "ends in \\", '\\" \\N \\G \\l \\n', "<html>", "<<b>x</b>>", "a:b:n", "&amp; &lt; &", "]", "{a|b}", "é→"],
)
def test_users_text_stays_text(text):
    def f(**inputs):
        eddy.check(inputs[text] > 0, text)
        eddy.emit(text, inputs[text])
        return {text: inputs[text]}

    program = eddy.trace(f, {text: eddy.Spec("f64", []), "other": eddy.Spec("f64", [text])})
    program.proto.files[0] = text
    layout = Layout(program.draw())
    assert layout.sources(f"{text} = {text}") == {text: "solid"}
    assert layout.node("check(%0)")["lines"][1] == f'message="{text}"'
    assert layout.node(f"emit({text})")["lines"][1] == f'name="{text}"'
    assert layout.node("other")["lines"][1] == f"f64[{text}]"
    svg = program._repr_mimebundle_()[SVG]
    assert text in ElementTree.fromstring(svg).itertext()
    shown = tooltips(svg)
    assert text in shown
    assert f"{text}:{f.__code__.co_firstlineno + 1}" in shown


def test_control_characters_are_spelled_out_and_long_text_is_cut():
    program = eddy.trace(lambda **inputs: 1, {"a\nb\0\x1b[0m": eddy.Spec("f32"), "y" * 100_000: eddy.Spec("f32")})
    assert Layout(program.draw()).titles("") == {"a\\nb\\x00\\x1b[0m", "y" * 36 + "…" + "y" * 35, "output_0 = 1"}
    assert "\x1b" not in program._repr_mimebundle_()["text/plain"]


def test_a_split_links_each_saved_value_from_forward_to_backward(client):
    split = client.load(eddy.trace(grow, X_AND_W)).split(["x", "w"])
    layout = Layout(draw_split(split))
    assert {value.role for value in split.saved_values} == {"input", "output", "middle"}
    for value in split.saved_values:
        reader = layout.node(value.name, "backward")
        maker = layout.maker(reader)
        names = split.forward_program.input_names if value.role == "input" else split.forward_program.output_names
        assert (maker["path"], maker["lines"][0].split(" = ")[0]) == ("forward", names[value.index])
        assert maker["lines"][-1] == reader["lines"][-1] == f"saved {value.role}" + ", sizes only" * value.sizes_only
    marked = [node for node in layout.nodes if any(line.startswith("saved") for line in node["lines"])]
    assert len(marked) == 2 * len(split.saved_values)
    assert layout.node("cotangent_0")["lines"][-1] == "cotangent of output_0"
    assert {"forward/while/body", "backward/while/body"} < {node["path"] for node in layout.nodes}

    boxes = {each["lines"][0]: [float(x) for x in each["bb"].split(",")] for each in layout.clusters}
    assert boxes["forward"][2] < boxes["backward"][0]
    assert boxes["forward"][3] == pytest.approx(boxes["backward"][3], abs=10)


def test_a_loaded_program_and_a_split_show_themselves(client):
    loaded = client.load(eddy.trace(grow, X_AND_W))
    assert "saved middle" in loaded.split("w")._repr_mimebundle_()[SVG]
    assert "repeat if" in loaded._repr_mimebundle_()[SVG]
    loaded.delete()
    assert "Not drawn" in loaded._repr_mimebundle_()["text/plain"]


def test_a_split_names_sparse_results(client):
    program = eddy.trace(lambda t, i: t[i], {"t": eddy.Spec("f32", [9, 2]), "i": eddy.Spec("i64", [3])})
    layout = Layout(draw_split(client.load(program).split("t", sparse="t")))
    assert {"gradient rows", "row indices of t"} < {node["lines"][-1] for node in layout.nodes if node["lines"]}


def nested(depth):
    """Checkpoints within each other. Every one has the same id for its result, as it is not yet visible inside."""
    proto = program_pb2.Program(ir_version=1, input_names=["x"])
    for level in range(depth):
        proto.regions.add(results=[1]).ops.add(name="checkpoint", regions=[level + 1]).results.add(id=1)
    proto.regions.add(results=[0])
    proto.regions[0].arguments.add(id=0)
    return eddy.Program(proto)


def test_ids_may_be_shared_by_values_that_do_not_see_each_other():
    layout = Layout(nested(2).draw())
    assert layout.node("yield %0")["path"] == "checkpoint/recomputed"
    assert layout.sources("output_0 = %1") == {"%1 = result 0": "solid"}


def test_nesting_is_not_bound_by_the_recursion_limit():
    depth = sys.getrecursionlimit() + 100
    assert nested(depth).draw().source.count("subgraph cluster") == 2 * depth


def chain(length):
    def f(x):
        for _ in range(length):
            x = eddy.sin(x)
        return x

    return eddy.trace(f, {"x": eddy.Spec("f32")})


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: chain(5001), "5,001 ops are too many"),
        (lambda: chain(1000), "1,002 nodes are too many"),
        (lambda: chain(1000).draw(), "1,002 nodes are too many"),
        (lambda: nested(50), "nest too deeply"),
    ],
)
def test_what_is_too_large_shows_as_text(make, reason):
    bundle = make()._repr_mimebundle_()
    assert list(bundle) == ["text/plain"]
    assert reason in bundle["text/plain"]


@pytest.mark.parametrize(
    ("script", "reason"),
    [(None, "not on PATH"), ("exec /bin/sleep 600", "takes more than"), ("echo no fonts >&2; exit 1", "no fonts")],
)
def test_without_a_working_dot_a_program_shows_as_text(script, reason, tmp_path, monkeypatch):
    if script:
        (tmp_path / "dot").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "dot").chmod(0o755)
    if "sleep" in (script or ""):
        monkeypatch.setattr(canvas, "_LAYOUT_SECONDS", 0.1)
    monkeypatch.setenv("PATH", str(tmp_path))
    bundle = chain(1)._repr_mimebundle_()
    assert list(bundle) == ["text/plain"]
    assert bundle["text/plain"].startswith("<eddy.Program (x) -> (output_0)>\nNot drawn: ")
    assert reason in bundle["text/plain"]


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda proto: proto.regions[1].ops[0].regions.append(1), "region 1 is missing, or has two owners"),
        (lambda proto: proto.regions[1].ops[0].regions.append(9), "region 9 is missing"),
        (lambda proto: proto.regions[2].results.append(7), "value 7 is used before it is defined"),
        (lambda proto: proto.output_names.extend("ab"), "one name for each output"),
    ],
)
def test_a_malformed_program_is_refused(damage, problem):
    program = nested(2)
    damage(program.proto)
    with pytest.raises(eddy.InvalidArgumentError, match=problem):
        program.draw()
    assert problem in program._repr_mimebundle_()["text/plain"]


def test_a_notebook_shows_a_program_and_only_then_imports_graphviz():
    cells = [
        "import sys, eddy\nassert 'graphviz' not in sys.modules",
        "def f(x):\n    return eddy.tanh(x)\n\n(program := eddy.trace(f, {'x': eddy.Spec('f32')}))",
        "program.draw()",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.execute(notebook, extra_arguments=["--HistoryManager.enabled=False"])
    for cell in notebook.cells[1:]:
        svg = cell.outputs[0].data[SVG]
        assert "%0 = tanh(x)" in svg
        assert any(each.endswith("return eddy.tanh(x)") for each in tooltips(svg))
