"""The tree of commands, and how each way of ending is reported."""

from __future__ import annotations

import sys
from typing import Any

import click

from eddy._client.remote import transfer_watcher
from eddy._command import INTERRUPTED, PIPE_CLOSED, execution, inspection, jobs, saved_programs, serve, terminal
from eddy._command.failure import Failure
from eddy._command.options import shared_options
from eddy._command.transfer_bars import transfer_bar
from eddy._errors import Error, UnauthenticatedError, UnavailableError
from eddy._version import __version__


class _Application(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        watching = transfer_watcher.set(transfer_bar if terminal.shows_progress() else None)
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            ctx.exit(PIPE_CLOSED)
        except Exception as error:
            if sys.flags.dev_mode:
                raise
            terminal.complain(*_explanation(error))
            ctx.exit(1)
        finally:
            transfer_watcher.reset(watching)


def _explanation(error: Exception) -> list[str]:
    match error:
        case UnauthenticatedError():
            return [f"{error} (the token comes from EDDY_TOKEN, EDDY_TOKEN_FILE or --token-file)"]
        case UnavailableError():  # It may quote the log of a private server.
            return str(error).splitlines()
        case OSError(strerror=str(cause)):
            return [cause if error.filename is None else f"{error.filename}: {cause}"]
        case Failure() | Error() | OSError() | ImportError():
            return [str(error)]
        case UnicodeEncodeError():
            return [f"{error.object!r} is not valid text in {error.encoding}"]
        case MemoryError():
            return [f"out of memory: {error}" if str(error) else "out of memory"]
    return [f"unexpected {type(error).__name__}: {error} (PYTHONDEVMODE=1 shows where)"]


class _Serve(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Even `--help` and `--` are the server's."""
        ctx.params["flags"] = args
        return []


@click.group(
    "eddy", cls=_Application, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, message="eddy %(version)s")
@shared_options
def application() -> None:
    """Runs and differentiates tensor programs.

    A command uses the server at --address or EDDY_ADDRESS, with the token in EDDY_TOKEN; or else a private one.

    \b
      eddy run model.eddy x=batch.npy w=0.5
      eddy grad model.eddy x=batch.npy w=0.5 --wrt w
      eddy jobs watch fit --address localhost:50151
    """


@application.command("serve", cls=_Serve)
def _serve(flags: list[str]) -> None:
    """Run eddyd, with the flags that follow."""
    if click.get_current_context().meta.keys() & {"eddy.server", "eddy.json"}:
        raise click.UsageError("the flags of the server go after `serve`; see `eddy serve --help`")
    serve(flags)


for _command in (
    execution.run,
    execution.grad,
    inspection.check,
    inspection.show,
    inspection.split,
    saved_programs.programs,
    jobs.jobs,
):
    application.add_command(_command)
