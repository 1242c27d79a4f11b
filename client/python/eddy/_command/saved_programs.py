"""`eddy programs`."""

from __future__ import annotations

from collections.abc import Sequence

import click

from eddy._command.csv_tables import CsvSettings
from eddy._command.failure import Failure
from eddy._command.inputs import INPUT_HELP, ValueReader, input_arguments
from eddy._command.json_output import show_json
from eddy._command.numerals import DecimalMark
from eddy._command.options import open_client, shared_options, wants_json
from eddy._command.program_files import opened, program_argument
from eddy._command.terminal import say, show_table, time_text, warn
from eddy._errors import AlreadyExistsError


@click.group(invoke_without_command=True)
@shared_options
@click.pass_context
def programs(context: click.Context) -> None:
    """List, save and delete the programs that a server keeps by name.

    Other commands take one as saved:NAME. Alone, this lists them.
    """
    if context.invoked_subcommand is None:
        context.invoke(list_programs)


@programs.command("list")
@shared_options
def list_programs() -> None:
    """List the saved programs."""
    saved = open_client(needs_state=True).saved_programs()
    if wants_json():
        show_json(saved)
    else:
        show_table(["NAME", "SAVED"], [(each.name, time_text(each.save_time)) for each in saved])


@programs.command(epilog=INPUT_HELP)
@click.argument("name")
@program_argument
@click.option("--overwrite", is_flag=True, help="Replace a program of that name.")
@input_arguments
@shared_options
def save(
    name: str, program: str, overwrite: bool, inputs: Sequence[str], decimal: DecimalMark | None, header: bool | None
) -> None:
    """Keep the file PROGRAM under NAME, with its weights and each INPUT bound as parameters."""
    with opened(program, to_save=True) as source:
        loaded = source.loaded
        if inputs and source.file is None:
            raise click.UsageError("a saved program keeps its parameters; to bind others, give its file")
        if values := ValueReader(CsvSettings(decimal, header)).read(inputs, loaded.inputs, optional=loaded.inputs):
            loaded = source.client.load(loaded.export(), source.parameters | values)
        try:
            loaded.save(name, overwrite)
        except AlreadyExistsError:
            raise Failure(f"there is a saved program {name!r} already; pass --overwrite to replace it") from None
        if not source.client.info().durable:
            warn("the server has no state folder, so the program ends with it")
    if wants_json():
        show_json({"name": name, "parameters": loaded.parameter_names})
    else:
        say(f"Saved {name}.")


@programs.command()
@click.argument("name")
@shared_options
def delete(name: str) -> None:
    """Delete a saved program."""
    open_client(needs_state=True).delete_saved_program(name)
    if wants_json():
        show_json({"name": name})
    else:
        say(f"Deleted {name}.")
