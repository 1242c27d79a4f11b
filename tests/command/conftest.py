"""Runs the command in this process, in an empty folder and against the shared server."""

import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from tests.command.programs import GROW, PRODUCT, identity

from eddy._command.application import application


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


class Command:
    def __call__(self, *arguments, status=0, stdin=None):
        result = CliRunner().invoke(application, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert "eddy: unexpected" not in result.stderr
        return result

    def json(self, *arguments):
        return self.parse(self(*arguments, "--json").stdout)

    def error(self, *arguments, status=1):
        result = self(*arguments, status=status)
        assert result.stdout == ""
        return result.stderr

    @staticmethod
    def parse(text):
        return json.loads(text, parse_constant=_refuse)

    @staticmethod
    def passing(type_text):
        """The arguments that run a program whose output y is its input x."""
        Path("same.eddy").write_text(identity(type_text))
        return "run", "same.eddy"

    def read(self, type_text, value, *options):
        """What an input of this type gets, with no warning."""
        result = self(*self.passing(type_text), f"x={value}", *options, "--json")
        assert result.stderr == ""
        return self.parse(result.stdout)["outputs"]["y"]

    def refusal(self, type_text, value, *options):
        return self.error(*self.passing(type_text), f"x={value}", *options)


@pytest.fixture
def command(client, tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("EDDY_TOKEN", "EDDY_CLIENT_", "EDDY_ALLOW_PLAINTEXT")) or name == "FORCE_COLOR":
            monkeypatch.delenv(name)
    monkeypatch.setenv("EDDY_ADDRESS", client.address)
    monkeypatch.chdir(tmp_path)
    Path("grow.eddy").write_text(GROW)
    Path("product.eddy").write_text(PRODUCT)
    return Command()
