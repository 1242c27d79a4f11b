"""The errors of importing a model."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from eddy._errors import Error, InvalidArgumentError, UnsupportedOpsError
from eddy._tracing.source_location import located_at

# What a rule raises when its node lacks an operand or an attribute, or has one of the wrong kind.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class Unsupported(Exception):
    """A rule does not cover this use of its op. The message is the detail, such as "mode='cubic'"."""


def bad_model(where: object, cause: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"cannot load {where}: {cause}", reason="INVALID_FILE")


@contextlib.contextmanager
def converting(op: str, file: str, line: int) -> Iterator[None]:
    """Surrounds the rule of one node. The ops that it makes, and its errors, name this place."""
    try:
        with located_at(file, line):
            yield
    except Unsupported as detail:
        raise UnsupportedOpsError({f"{op} ({detail})": 1}) from None
    except Error:
        raise
    except RecursionError:
        raise bad_model(file, "its graphs or functions are nested too deeply") from None
    except _MALFORMED as error:
        raise bad_model(f"{file}:{line}", f"this {op} is malformed ({type(error).__name__}: {error})") from error
