"""The options that say how to split a program."""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import click

from eddy._client.arguments import matching
from eddy._client.loaded_program import LoadedProgram
from eddy._client.split import Split
from eddy._command.failure import Failure
from eddy._command.options import together
from eddy._command.program_files import OpenProgram
from eddy._dtypes import Kind
from eddy._errors import InvalidArgumentError


class _Bytes(click.ParamType):  # type: ignore[type-arg]
    name = "bytes"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", str(value).lower())
        if match is None:
            self.fail(f"{value!r} is not a size such as 4096, 500MB or 2GiB", param, ctx)
        power = " kmgt".index(match[2] or " ")
        return int(Decimal(match[1]) * (1024 if match[3] else 1000) ** power)


split_options = together(
    click.option(
        "--wrt",
        multiple=True,
        metavar="NAMES",
        help="The inputs to differentiate by: names or glob patterns, with commas between them.",
    ),
    click.option("--memory-budget", type=_Bytes(), help="The most to keep for backward, such as 500MB."),
)


def make_split(source: OpenProgram, wrt: Sequence[str], budget: int | None, sparse: Sequence[str] = ()) -> Split:
    """Without `wrt`, by every floating-point input but a model's buffers."""
    loaded, untrained = source.loaded, source.untrained
    floats = [name for name, spec in loaded.inputs.items() if spec.dtype._kind == Kind.FLOAT and name not in untrained]
    if not (wrt or floats):
        raise Failure("the program has no floating-point input, and so no gradient")
    return loaded.split(_chosen(wrt, loaded, "--wrt") or floats, budget, sparse=_chosen(sparse, loaded, "--sparse"))


def _chosen(arguments: Sequence[str], loaded: LoadedProgram, option: str) -> list[str]:
    """In the order given."""
    names: list[str] = []
    for argument in arguments:
        for pattern in [argument] if argument in loaded.inputs else map(str.strip, argument.split(",")):
            try:
                names += matching(pattern, loaded.inputs, option)
            except InvalidArgumentError as error:
                raise click.UsageError(str(error).replace("none of the parameters", "none of the inputs")) from None
    return list(dict.fromkeys(names))
