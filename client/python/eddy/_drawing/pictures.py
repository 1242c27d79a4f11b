"""Whole drawings: of a program, and of a split's two halves."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import graphviz

from eddy._drawing.canvas import Canvas
from eddy._drawing.dataflow import Dataflow, Mark, Style
from eddy._drawing.text import tooltip
from eddy._program import Program

if TYPE_CHECKING:
    from eddy._client.split import SavedValue, Split

# A fill and a line for each role. The role is also written out, so nothing rests on colour.
_COLOURS = {
    "input": ("#bbf7d0", "#15803d"),
    "output": ("#e9d5ff", "#7e22ce"),
    "middle": ("#fed7aa", "#c2410c"),
    "unknown": ("#e5e7eb", "#374151"),
}
_HALF = {"style": "rounded", "color": "#9ca3af"}
_BEND = {"shape": "point", "width": "0.03", "height": "0.03"}


def draw_program(program: Program) -> graphviz.Digraph:
    """Needs neither a server nor `dot`, until the drawing is rendered."""
    canvas = Canvas.blank("program")
    Dataflow(canvas, program).draw({}, {})
    return canvas


def draw_split(split: Split) -> graphviz.Digraph:
    """Forward beside backward, with a link for each saved value."""
    canvas, saved = Canvas.blank("split"), split.saved_values
    forward, backward = Dataflow(canvas, split.forward_program), Dataflow(canvas, split.backward_program)
    positions = {name: i for i, name in enumerate(split.backward_program.input_names)}
    with canvas.cluster("forward", **_HALF):
        forward.draw(
            {value.index: _mark(value) for value in saved if value.role == "input"},
            {value.index: _mark(value) for value in saved if value.role in ("output", "middle")},
        )
    with canvas.cluster("backward", **_HALF):
        names = zip(split.forward_program.output_names, split.cotangent_names, strict=False)
        cotangents = {positions[name]: Mark(f"cotangent of {output}", {}) for output, name in names if name}
        results = ["gradient rows" if name in split.sparse else "gradient" for name in split.wrt]
        results += [f"row indices of {name}" for name in split.sparse]
        backward.draw(
            cotangents | {positions[value.name]: _mark(value) for value in saved},
            {i: Mark(note, {}) for i, note in enumerate(results)},
        )
    known = [value for value in saved if value.role != "unknown"]
    with canvas.cluster("", style="invis", margin="4"):
        tops = [canvas.new_node(**_BEND, **_line(value)) for value in known]
        bottoms = [None if value.role == "input" else canvas.new_node(**_BEND, **_line(value)) for value in known]
        canvas.align(filter(None, bottoms))
    # Each link goes by way of points between the halves, so that it passes through neither.
    for value, top, bottom in zip(known, tops, bottoms, strict=True):
        if bottom is None:
            canvas.edge(top, forward.inputs[value.index], dir="none", **_line(value))
        else:
            canvas.edge(forward.outputs[value.index], bottom, dir="none", **_line(value))
            canvas.edge(top, bottom, dir="none", **_line(value))
        canvas.edge(top, backward.inputs[positions[value.name]], **_line(value))
    _side_by_side(canvas, [forward.inputs, tops, backward.inputs])
    return canvas


def _side_by_side(canvas: Canvas, columns: list[list[str]]) -> None:
    """Graphviz keeps no order among clusters, but it does among the hidden nodes from which these hang."""
    canvas.align([node for column in columns[::2] for node in column])
    hooks = [canvas.new_node(**_BEND, style="invis") for _ in columns]
    canvas.align(hooks)
    for left, right in itertools.pairwise(hooks):
        canvas.edge(left, right, style="invis")
    for hook, column in zip(hooks, columns, strict=True):
        for node in column:
            canvas.edge(hook, node, style="invis")


def _line(value: SavedValue) -> Style:
    place = f"{value.file}:{value.line}" if value.file else ""
    return {"color": _COLOURS[value.role][1], "penwidth": "1.4", "tooltip": tooltip(value.name, place)}


def _mark(value: SavedValue) -> Mark:
    fill, line = _COLOURS[value.role]
    note = f"saved {value.role}{', sizes only' if value.sizes_only else ''}"
    return Mark(note, {"fillcolor": fill, "color": line, "penwidth": "1.6"})
