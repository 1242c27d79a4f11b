"""Says which of a client and a server to upgrade, where one has met what it does not know.

Version numbers only explain a failure, and never cause one.
"""

import re
from collections.abc import Callable

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from eddy._errors import Error, UnimplementedError
from eddy._version import __version__

_UPGRADE = "; upgrade the server"
# To a server these are mistakes like any other, so only their words set them apart. The Go client has the same list.
_NOT_KNOWN = re.compile(
    r"there is no (op|dtype|format) |has no attribute |the attribute \w+: it has no value|expected a dtype .* '[a-z]"
    r"|needs [a-z -]+ elements, but has |can be shared with the role |; upgrade the server$"
)
_RELEASE = re.compile(r"v?([0-9]{1,9})\.([0-9]{1,9})(?:\.([0-9]{1,9}))?")


def client_too_old(what: str) -> UnimplementedError:
    message = f"this client (version {__version__}) does not know {what}; upgrade the client"
    return UnimplementedError(message, reason="CLIENT_TOO_OLD")


def require_known(message: Message, what: str) -> None:
    """For a message that seems empty or makes no sense, which a field from a later version would explain."""
    if len(UnknownFieldSet(message)):
        raise client_too_old(what) from None


def explain_refusal(error: Error, method: str, address: str, server_version: Callable[[], str]) -> None:
    """Rewrites an error of the server's if its age may be the cause. Only then is `server_version` called."""
    if isinstance(error, UnimplementedError) and error.reason is None:
        error.reason = "UNKNOWN_METHOD"
        if method == "GetServerInfo":
            error.args = (f"{address} is not an Eddy server: it has no method {method} ({error})",)
            return
        version = server_version()
        versions = f"(version {version or 'unknown'}) has no method {method}, which this client (version {__version__})"
        doubt = "" if _is_older(version) else ", unless a proxy withholds the method"
        error.args = (f"the server at {address} {versions} needs{_UPGRADE}{doubt}",)
    elif _may_be_for_age(error) and _is_older(version := server_version()):
        ages = f"the server (version {version}) is older than this client (version {__version__}), which may be why"
        error.args = (f"{str(error).removesuffix(_UPGRADE)}; {ages}{_UPGRADE}",)


def _may_be_for_age(error: Error) -> bool:
    if error.reason in ("INVALID_PROGRAM", "INVALID_INPUT"):
        return _NOT_KNOWN.search(str(error)) is not None
    return error.reason == "UNKNOWN_FIELD"


def _is_older(version: str) -> bool:
    theirs, ours = _release(version), _release(__version__)
    return theirs is not None and ours is not None and theirs < ours


def _release(version: str) -> list[int] | None:
    match = _RELEASE.match(version)
    return None if match is None else [int(part) for part in match.groups("0")]
