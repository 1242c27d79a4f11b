"""How a client proves who it is, and knows its server."""

from __future__ import annotations

import ipaddress
import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import grpc

_File: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class TLS:
    """How to encrypt a connection. Each file is in PEM form.

    Attributes:
        ca: The authorities that may have signed the server's certificate. By default the usual public ones.
        cert: The client's own certificate and its chain, for a server that asks for one.
        key: That certificate's private key, without a password.
        server_name: The name that the server's certificate must have, if that is not the address's host.
    """

    ca: _File | None = None
    cert: _File | None = None
    key: _File | None = None
    server_name: str | None = None


def _read(path: _File | None) -> bytes | None:
    return None if path is None else Path(path).read_bytes()


def _channel_credentials(tls: TLS) -> grpc.ChannelCredentials:
    if (tls.cert is None) != (tls.key is None):
        raise ValueError("TLS needs cert and key together")
    ca, key, cert = _read(tls.ca), _read(tls.key), _read(tls.cert)
    # gRPC would take any bytes, and report only that it cannot connect.
    checker = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if tls.ca is not None:
            checker.load_verify_locations(tls.ca)
    except ssl.SSLError:
        raise ValueError(f"{tls.ca} holds no certificate in PEM form") from None
    try:
        if tls.cert is not None:
            checker.load_cert_chain(tls.cert, tls.key, password="")
    except ssl.SSLError:
        raise ValueError(f"{tls.cert} and {tls.key} are not a certificate and its key, in PEM form") from None
    return grpc.ssl_channel_credentials(ca, key, cert)


def is_local(address: str) -> bool:
    """Whether what is sent there stays on this machine."""
    host = address.removeprefix("dns:///").rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or address.startswith("unix:")


@dataclass(frozen=True)
class Credentials:
    token: str | None = field(default=None, repr=False)
    channel: grpc.ChannelCredentials | None = None
    server_name: str | None = None

    @classmethod
    def checked(cls, address: str | None, token: str | None, tls: TLS | bool, allow_plaintext: bool) -> Credentials:
        if not isinstance(tls, TLS | bool):
            raise TypeError(f"tls must be True, False or an eddy.TLS, but is {type(tls).__name__}")
        if token is not None and not (token.isascii() and token.isprintable()):
            raise ValueError("a token must be printable ASCII; does it end in a newline?")
        if tls is False:
            if token is not None and address is not None and not is_local(address) and not allow_plaintext:
                raise ValueError(
                    f"the token would travel to {address} in the clear; pass tls=True, or allow_plaintext_token=True"
                )
            return cls(token)
        if address is None:
            raise ValueError("tls needs an address; a private server is reached through a socket of its own")
        settings = TLS() if tls is True else tls
        return cls(token, _channel_credentials(settings), settings.server_name)

    @property
    def metadata(self) -> tuple[tuple[str, str], ...] | None:
        return None if self.token is None else (("authorization", f"Bearer {self.token}"),)

    def open(self, address: str, options: list[tuple[str, int]]) -> grpc.Channel:
        if self.channel is None:
            return grpc.insecure_channel(address, options)
        name = [] if self.server_name is None else [("grpc.ssl_target_name_override", self.server_name)]
        return grpc.secure_channel(address, self.channel, [*options, *name])
