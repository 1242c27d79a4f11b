"""The arguments that give values: NAME=LITERAL, NAME=FILE, NAME=FILE:PART and FILE."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import click

from eddy._client.arguments import listing
from eddy._client.host_values import HostValue
from eddy._command.csv_tables import CsvSettings
from eddy._command.failure import Failure
from eddy._command.nested_lists import convert_nested, read_literal
from eddy._command.numerals import quoted, read_number
from eddy._command.options import together
from eddy._command.tensor_sources import FORMATS, Source, open_source, parse_reference
from eddy._command.terminal import printable, type_text, warn
from eddy._specs import ArraySpec, Spec

input_arguments = together(
    click.argument("inputs", nargs=-1, metavar="[INPUT]..."),
    click.option("--decimal", type=click.Choice(["point", "comma"]), help="The decimal mark of CSV files."),
    click.option("--header/--no-header", default=None, help="Whether CSV files start with a header."),
)

INPUT_HELP = f"""\b
A FILE is {FORMATS}. An INPUT is one of:
  NAME=1.5  NAME=1,2,3  NAME=[[1,2],[3,4]]
  NAME=FILE
  NAME=FILE:PART   one tensor, or some columns, as in data.csv:age,height
  FILE             each tensor or column that has an input's name"""


class ValueReader:
    """Opens each file once, however many values come from it."""

    def __init__(self, settings: CsvSettings) -> None:
        self._settings = settings
        self._sources: dict[Path, Source] = {}

    def read(
        self,
        arguments: Sequence[str],
        specs: Mapping[str, Spec | ArraySpec],
        *,
        optional: Collection[str] = (),
        noun: str = "input",
    ) -> dict[str, HostValue]:
        """A value for each of `specs` that is not optional. One that is named overrides that of a bare file."""
        named, files = _sorted_out(arguments, specs, noun)
        offered: dict[str, Path] = {}
        for path in files:
            for name in self._offers(path, specs, noun):
                if name not in named and offered.setdefault(name, path) != path:
                    raise Failure(f"both {offered[name]} and {path} have {name!r}; choose one as {name}=FILE")
        if missing := [name for name in specs if name not in {*named, *offered, *optional}]:
            needed = ", ".join(f"{name} ({type_text(specs[name])})" for name in missing)
            raise click.UsageError(printable(f"no value is given for {needed}; add {missing[0]}=VALUE"))
        values = {}
        for name, spec in specs.items():
            what = f"the {noun} {name!r}"
            if name in named:
                values[name] = self._named(name, named[name], spec, what)
            elif name in offered:
                values[name] = self._source(offered[name]).value(name, name, spec, what)
        return values

    def _source(self, path: Path) -> Source:
        if path not in self._sources:
            self._sources[path] = open_source(path, self._settings)
        return self._sources[path]

    def _offers(self, path: Path, specs: Collection[str], noun: str) -> list[str]:
        names = self._source(path).names
        if not (used := [name for name in names if name in specs]):
            holds = f"has {_some(names)}" if names else "gives no names"
            raise Failure(f"{path} {holds}, and the {noun}s are {_some(list(specs))}; write NAME={path}")
        if unused := [name for name in names if name not in specs]:
            warn(f"{path}: no {noun} takes {_some(unused)}")
        return used

    def _named(self, name: str, text: str, spec: Spec | ArraySpec, what: str) -> HostValue:
        if reference := parse_reference(text):
            return self._source(reference[0]).value(name, reference[1], spec, what)
        source = quoted(f"{name}={text}")
        literal = read_literal(text, spec, source)
        if isinstance(literal, str) and read_number(literal) is None:
            raise Failure(f"{source}: this is neither a number nor a file whose name ends in {FORMATS}")
        return convert_nested(literal, spec, source, what)


def split_assignment(argument: str, names: Collection[str]) -> tuple[str, str] | None:
    """The parts of NAME=VALUE, if it starts with one of the names. Both parts may have equals signs of their own."""
    name = max((name for name in names if argument.startswith(f"{name}=")), key=len, default=None)
    return None if name is None else (name, argument[len(name) + 1 :])


def _sorted_out(arguments: Sequence[str], names: Collection[str], noun: str) -> tuple[dict[str, str], list[Path]]:
    named: dict[str, str] = {}
    files = []
    for argument in arguments:
        reference = parse_reference(argument)
        if assignment := split_assignment(argument, names):
            if assignment[0] in named:
                raise click.UsageError(f"the {noun} {assignment[0]!r} is given twice")
            named[assignment[0]] = assignment[1]
        elif reference and reference[1] is None and ("=" not in argument or reference[0].exists()):
            files.append(reference[0])
        elif "=" in argument:
            name = argument.partition("=")[0]
            raise click.UsageError(f"there is no {noun} {name!r}; the {noun}s are {_some(list(names))}")
        else:
            raise click.UsageError(f"{quoted(argument)} is neither NAME=VALUE nor a file whose name ends in {FORMATS}")
    return named, files


def _some(names: Sequence[str]) -> str:
    return listing(names[:20]) + (f" and {len(names) - 20} more" if len(names) > 20 else "")
