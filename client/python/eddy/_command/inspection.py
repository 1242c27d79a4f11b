"""`eddy check`, `eddy show` and `eddy split`, which run nothing."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from eddy._client.split import SavedValue
from eddy._command.destinations import plan_destinations
from eddy._command.failure import Failure
from eddy._command.json_output import show_json
from eddy._command.options import shared_options, wants_json
from eddy._command.program_files import (
    PROGRAM_HELP,
    PROTOBUF_SUFFIXES,
    OpenProgram,
    opened,
    program_argument,
    write_program,
)
from eddy._command.split_options import make_split, split_options
from eddy._command.terminal import counted, printable, say, show_table, type_text, warn
from eddy._replacement import replacing, require_writable

_DRAWINGS = (".svg", ".png", ".pdf", ".dot")
_PROGRAMS = (".eddy", ".txt", *PROTOBUF_SUFFIXES)
_FILE = click.Path(path_type=Path, readable=False)


@click.command(epilog=PROGRAM_HELP)
@program_argument
@shared_options
def check(program: str) -> None:
    """Verify a program, and print its signature."""
    with opened(program) as source:
        loaded = source.loaded
    inputs, outputs = loaded.inputs, dict(zip(loaded.output_names, loaded.outputs, strict=True))
    if wants_json():
        show_json({"inputs": inputs, "parameters": loaded.parameter_names, "outputs": outputs, "ops": loaded.op_count})
        return
    rows = [("parameter" if name in loaded.parameter_names else "input", name, spec) for name, spec in inputs.items()]
    rows += [("output", name, spec) for name, spec in outputs.items()]
    say(f"{source.file or program} is valid, and has {counted(loaded.op_count, 'op')}.")
    show_table(["KIND", "NAME", "TYPE"], [(kind, name, type_text(spec)) for kind, name, spec in rows])


@click.command(epilog=PROGRAM_HELP)
@program_argument
@click.option("-o", "--output", type=_FILE, help="Draw as .svg, .png, .pdf or .dot; or convert to .eddy or .pb.")
@click.option("--weights", metavar="FILE", help="Write an imported model's weights, to .safetensors or .npz.")
@split_options
@shared_options
def show(program: str, output: Path | None, weights: str | None, wrt: Sequence[str], memory_budget: int | None) -> None:
    """Print a program's text form, or draw it. With --wrt, its forward and backward halves."""
    if memory_budget is not None and not wrt:
        raise click.UsageError("--memory-budget needs --wrt")
    if output is not None:
        if wrt and output.suffix.lower() in _PROGRAMS:
            raise click.UsageError(
                "a split is two programs; write them with `eddy split --forward FILE --backward FILE`"
            )
        _require_format(output, _DRAWINGS + _PROGRAMS)
    with opened(program) as source:
        halves = make_split(source, wrt, memory_budget) if wrt else None
        if weights is not None:
            _write_weights(source, weights)
        if output is None:
            if halves is None:
                _show_texts({"text": source.loaded.text()})
            else:
                _show_texts({"forward": halves.forward_program.text, "backward": halves.backward_program.text})
            return
        if output.suffix.lower() in _PROGRAMS:
            write_program(source.loaded.export(), output)
            if source.parameters and weights is None:
                warn(f"{output} does not hold the model's weights; --weights FILE writes those")
        else:
            from eddy._drawing import draw_program, draw_split

            _write_drawing(draw_program(source.loaded.export()) if halves is None else draw_split(halves), output)
    if wants_json():
        show_json({"file": str(output)})


def _write_weights(source: OpenProgram, file: str) -> None:
    if not source.parameters:
        raise Failure("--weights needs the file of a model that has weights")
    for destination in plan_destinations([file], {name: source.loaded.inputs[name] for name in source.parameters}):
        destination.write(source.parameters)


def _require_format(path: Path, suffixes: Sequence[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise click.UsageError(printable(f"cannot write {path}: its name must end in one of {', '.join(suffixes)}"))
    require_writable(path)


def _show_texts(texts: dict[str, Any]) -> None:
    if wants_json():
        show_json(texts)
        return
    for title, text in texts.items():
        say(*([f"# {title}"] if len(texts) > 1 else []), *text.removesuffix("\n").split("\n"))


def _write_drawing(graph: Any, path: Path) -> None:
    import graphviz

    form = path.suffix.lower().removeprefix(".")
    try:
        data = graph.source.encode() if form == "dot" else graph.pipe(format=form, quiet=True)
    except graphviz.ExecutableNotFound:
        raise Failure(
            f"drawing {path} needs Graphviz's `dot` on PATH; install Graphviz, or write a .dot file"
        ) from None
    except graphviz.CalledProcessError as error:
        raise Failure(f"Graphviz could not draw {path}: {error.stderr.decode(errors='replace').strip()}") from None
    with replacing(path) as file:
        file.write(data)


@click.command(epilog=PROGRAM_HELP)
@program_argument
@split_options
@click.option("--sparse", multiple=True, metavar="NAMES", help="Those of --wrt whose gradients have only some rows.")
@click.option("--forward", type=_FILE, help="Write the forward half, as .eddy or .pb.")
@click.option("--backward", type=_FILE, help="Write the backward half.")
@shared_options
def split(
    program: str,
    wrt: Sequence[str],
    memory_budget: int | None,
    sparse: Sequence[str],
    forward: Path | None,
    backward: Path | None,
) -> None:
    """Split a program, and list what forward saves for backward.

    Without --wrt there is a gradient for every floating-point input.
    """
    if forward is not None and forward == backward:
        raise click.UsageError("--forward and --backward need a file each")
    for path in filter(None, [forward, backward]):
        _require_format(path, _PROGRAMS)
    with opened(program) as source:
        halves = make_split(source, wrt, memory_budget, sparse)
        saved = [dataclasses.replace(each, file=source.source_file(each.file)) for each in halves.saved_values]
        if forward is not None:
            write_program(halves.forward_program, forward)
        if backward is not None:
            write_program(halves.backward_program, backward)
    pairs = zip(source.loaded.output_names, halves.cotangent_names, strict=True)
    cotangents = {output: name for output, name in pairs if name is not None}
    if wants_json():
        show_json({"wrt": halves.wrt, "sparse": halves.sparse, "saved_values": saved, "cotangents": cotangents})
        return
    say(f"For the gradients of {', '.join(halves.wrt)}, forward saves {counted(len(saved), 'value')}.")
    if saved:
        show_table(["NAME", "TYPE", "ROLE", "IN FORWARD", "SOURCE"], map(_row, saved))
    say(*(f"Backward takes the cotangent of {output} as {name}." for output, name in cotangents.items()))


def _row(value: SavedValue) -> list[str]:
    return [
        value.name,
        type_text(value.type),
        f"{value.role}, sizes only" if value.sizes_only else value.role,
        f"{'input' if value.role == 'input' else 'output'} {value.index}",
        f"{value.file}:{value.line}" if value.file else "",
    ]
