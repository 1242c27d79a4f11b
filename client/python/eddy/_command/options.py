"""The options that every command has. They may stand before or after its name."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import click

from eddy._client.client import Client, connect
from eddy._client.environment import Endpoint
from eddy._command.failure import Failure

_F = TypeVar("_F", bound=Callable[..., Any])
Decorator: TypeAlias = Callable[[Any], Any]

_DATABASE = "eddy.sqlite"


def together(*decorators: Decorator) -> Callable[[_F], _F]:
    def decorate(function: _F) -> _F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _note_server(context: click.Context, option: click.Parameter, value: object) -> None:
    if value == "":
        raise click.BadParameter("it is empty")
    if value:
        context.meta.setdefault("eddy.server", {})[option.name] = value


def _note_json(context: click.Context, _: click.Parameter, value: bool) -> None:
    if value:
        context.meta["eddy.json"] = True


def _server_option(name: str, text: str, metavar: str | None = None) -> Decorator:
    return click.option(
        name, is_flag=metavar is None, metavar=metavar, help=text, expose_value=False, callback=_note_server
    )


shared_options = together(
    click.option("--json", is_flag=True, expose_value=False, callback=_note_json, help="Print JSON."),
    _server_option("--address", "The server. [env: EDDY_ADDRESS]", "HOST:PORT"),
    _server_option("--token-file", "Holds the token, in place of EDDY_TOKEN. [env: EDDY_TOKEN_FILE]", "FILE"),
    _server_option("--tls", "Use TLS, as the next three do. [env: EDDY_CLIENT_TLS]"),
    _server_option("--tls-ca", "Who has signed the server's certificate. [env: EDDY_CLIENT_TLS_CA]", "FILE"),
    _server_option("--tls-cert", "The client's certificate. [env: EDDY_CLIENT_TLS_CERT]", "FILE"),
    _server_option("--tls-key", "The key of that certificate. [env: EDDY_CLIENT_TLS_KEY]", "FILE"),
    _server_option("--state-dir", "Start a private server on this state folder. Its running jobs go on.", "FOLDER"),
)


def wants_json() -> bool:
    return "eddy.json" in click.get_current_context().meta


def open_client(*, needs_state: bool = False, may_create_state: bool = False) -> Client:
    """Connects until the command ends. What `needs_state` would find nothing on a new private server."""
    context = click.get_current_context()
    given: dict[str, Any] = dict(context.meta.get("eddy.server", {}))
    folder = given.pop("state_dir", None)
    flags = ", ".join(f"--{name.replace('_', '-')}" for name in given)
    if folder is not None:
        if given:
            raise click.UsageError(f"--state-dir starts a private server, so it does not go with {flags}")
        if not (may_create_state or Path(folder, _DATABASE).exists()):
            raise Failure(f"{folder} is not a state folder: there is no {Path(folder, _DATABASE)}")
        return context.with_resource(connect(state_dir=folder))
    try:
        endpoint = _overridden(Endpoint.from_environment(), given)
        if endpoint.address is None and given:
            raise click.UsageError(f"give --address or set EDDY_ADDRESS; a private server has no use for {flags}")
        if endpoint.address is None and needs_state:
            raise click.UsageError("say where to look, with --address, EDDY_ADDRESS or --state-dir")
        return context.with_resource(endpoint.connect())
    except ValueError as error:
        raise Failure(str(error)) from None


def _overridden(endpoint: Endpoint, given: dict[str, Any]) -> Endpoint:
    if "token_file" in given:
        endpoint = dataclasses.replace(endpoint, token=None)
    if any(name.startswith("tls") for name in given):
        endpoint = dataclasses.replace(endpoint, tls=True)
    return dataclasses.replace(endpoint, **given)
