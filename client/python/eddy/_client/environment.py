"""The server that the environment names."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

from eddy._client.client import Client, connect
from eddy._client.credentials import TLS, is_local

_SWITCH = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """Where a server is, and how to be let in. Without an address it is a private one, and the rest does not apply."""

    address: str | None = None
    token: str | None = field(default=None, repr=False)
    token_file: str | None = None
    tls: bool | None = None
    tls_ca: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    allow_plaintext_token: bool = False

    @classmethod
    def from_environment(cls) -> Endpoint:
        """A variable that is empty counts as unset. `EDDY_TLS_*` are not read, since they are the server's."""
        return cls(
            address=_text("EDDY_ADDRESS"),
            token=_text("EDDY_TOKEN"),
            token_file=_text("EDDY_TOKEN_FILE"),
            tls=_switch("EDDY_CLIENT_TLS"),
            tls_ca=_text("EDDY_CLIENT_TLS_CA"),
            tls_cert=_text("EDDY_CLIENT_TLS_CERT"),
            tls_key=_text("EDDY_CLIENT_TLS_KEY"),
            allow_plaintext_token=bool(_switch("EDDY_ALLOW_PLAINTEXT_TOKEN")),
        )

    def connect(self) -> Client:
        """Raises ValueError for settings that contradict each other, and OSError for a file that cannot be read."""
        if self.address is None:
            return connect()
        token, tls = self._token(), self._tls()
        if token is not None and not (tls or is_local(self.address) or self.allow_plaintext_token):
            raise ValueError(
                f"the token would travel to {self.address} in the clear; "
                "set EDDY_CLIENT_TLS=1, or EDDY_ALLOW_PLAINTEXT_TOKEN=1"
            )
        return connect(self.address, token=token, tls=tls, allow_plaintext_token=self.allow_plaintext_token)

    def _token(self) -> str | None:
        if self.token_file is None:
            return self.token
        if self.token is not None:
            raise ValueError("EDDY_TOKEN and EDDY_TOKEN_FILE are both set; unset one")
        token = Path(self.token_file).read_text(encoding="utf-8-sig", errors="replace").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise ValueError(f"{self.token_file} must hold a token and nothing else, as one line of ASCII")
        return token

    def _tls(self) -> TLS | bool:
        if not (self.tls_ca or self.tls_cert or self.tls_key):
            return bool(self.tls)
        if self.tls is False:
            raise ValueError("EDDY_CLIENT_TLS turns TLS off, but a certificate or a key is given")
        return TLS(ca=self.tls_ca, cert=self.tls_cert, key=self.tls_key)


def _text(variable: str) -> str | None:
    return os.environ.get(variable, "").strip() or None


def _switch(variable: str) -> bool | None:
    if (text := _text(variable)) is None:
        return None
    if text.lower() not in _SWITCH:
        raise ValueError(f"{variable} must be 1 or 0, but is {text!r}")
    return _SWITCH[text.lower()]
