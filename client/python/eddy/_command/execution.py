"""`eddy run` and `eddy grad`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from eddy._client.host_values import HostValue
from eddy._client.loaded_program import LoadedProgram
from eddy._command.csv_tables import CsvSettings
from eddy._command.destinations import Destination, plan_destinations
from eddy._command.failure import Failure
from eddy._command.inputs import INPUT_HELP, ValueReader, input_arguments
from eddy._command.json_output import to_json
from eddy._command.numerals import DecimalMark
from eddy._command.options import shared_options, together, wants_json
from eddy._command.program_files import PROGRAM_HELP, opened, program_argument
from eddy._command.split_options import make_split, split_options
from eddy._command.terminal import say, show_value
from eddy._errors import DeadlineExceededError

_EPILOG = f"{PROGRAM_HELP}\n\n{INPUT_HELP}"

_call_options = together(
    program_argument,
    click.option(
        "-o",
        "--output",
        "files",
        multiple=True,
        metavar="[NAME=]FILE",
        help="Write the results, or one, to .npz, .safetensors, .json, .npy, .csv or .tsv. May be repeated.",
    ),
    click.option("--check-numerics", is_flag=True, help="Fail at the op that first gives NaN or infinity."),
    click.option("--timeout", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="Stop after so long."),
    input_arguments,
)


@click.command(epilog=_EPILOG)
@_call_options
@shared_options
def run(
    program: str,
    inputs: Sequence[str],
    files: Sequence[str],
    decimal: DecimalMark | None,
    header: bool | None,
    **settings: Any,
) -> None:
    """Run a program, and print its emits and its outputs."""
    with opened(program) as source:
        loaded = source.loaded
        destinations = plan_destinations(files, dict(zip(loaded.output_names, loaded.outputs, strict=True)))
        values = ValueReader(CsvSettings(decimal, header)).read(inputs, loaded.inputs, optional=loaded.parameter_names)
        with _report() as report, loaded.stream(values, **settings) as stream:
            for name, value in stream:
                report.emit(name, value)
            report.results("outputs", "", dict(zip(loaded.output_names, stream.outputs, strict=True)), destinations)


@click.command(epilog=_EPILOG)
@split_options
@click.option(
    "--cotangent",
    "cotangents",
    multiple=True,
    metavar="OUTPUT=VALUE",
    help="The weight of an output, given like an INPUT. May be repeated. By default the first output has 1.",
)
@_call_options
@shared_options
def grad(
    program: str,
    inputs: Sequence[str],
    wrt: Sequence[str],
    memory_budget: int | None,
    cotangents: Sequence[str],
    files: Sequence[str],
    decimal: DecimalMark | None,
    header: bool | None,
    **settings: Any,
) -> None:
    """Run a program, and print its outputs and gradients.

    Without --wrt there is a gradient for every floating-point input. -o writes the gradients, under the inputs' names.
    """
    with opened(program) as source:
        loaded, reader = source.loaded, ValueReader(CsvSettings(decimal, header))
        split = make_split(source, wrt, memory_budget)
        destinations = plan_destinations(files, {name: loaded.inputs[name] for name in split.wrt})
        values = reader.read(inputs, loaded.inputs, optional=loaded.parameter_names)
        weights = _read_cotangents(reader, cotangents, loaded)
        with _report() as report, split.stream_value_and_grad(values, weights, **settings) as stream:
            for name, value in stream:
                report.emit(name, value)
            report.results("outputs", "", dict(zip(loaded.output_names, stream.outputs, strict=True)), [])
            report.results("gradients", "grad ", stream.gradients, destinations)


def _read_cotangents(reader: ValueReader, arguments: Sequence[str], loaded: LoadedProgram) -> list[HostValue] | None:
    if not arguments:
        return None
    specs = dict(zip(loaded.output_names, loaded.outputs, strict=True))
    given = reader.read(arguments, specs, optional=specs, noun="output")
    return [given.get(name) for name in specs]


class _Report:
    """Prints what a call gives, as that arrives. As JSON it is one object, with a line for each emit."""

    def __init__(self) -> None:
        self._as_json = wants_json()
        self._emits = 0
        self._rest: dict[str, Any] = {}

    def emit(self, name: str, value: HostValue) -> None:
        if self._as_json:
            start = "," if self._emits else '{"emits": [\n '
            click.echo(start + to_json({"name": name, "value": value}))
        else:
            show_value(f"emit {name}", value)
        self._emits += 1

    def results(self, key: str, prefix: str, values: Mapping[str, Any], destinations: Sequence[Destination]) -> None:
        """What goes to a file is not printed too."""
        for destination in destinations:
            destination.write(values)
        paths = {name: str(destination.path) for destination in destinations for name in destination.names}
        if self._as_json:
            self._rest[key] = {name: value for name, value in values.items() if name not in paths}
            self._rest |= {"files": paths} if paths else {}
            return
        for name, value in values.items():
            if name in paths:
                say(f"{prefix}{name}: written to {paths[name]}")
            else:
                show_value(prefix + name, value)

    def end(self, has_succeeded: bool) -> None:
        if self._as_json and (has_succeeded or self._emits):
            whole = to_json({"emits": [], **(self._rest if has_succeeded else {})})
            click.echo(whole.removeprefix('{"emits": [') if self._emits else whole)


@contextlib.contextmanager
def _report() -> Iterator[_Report]:
    report = _Report()
    try:
        yield report
    except BaseException as error:
        with contextlib.suppress(OSError):
            report.end(has_succeeded=False)
        if isinstance(error, DeadlineExceededError):
            raise Failure("the call did not end within its --timeout") from None
        raise
    report.end(has_succeeded=True)
