"""Other people's servers, on loopback, and the secrets that a shared eddyd needs."""

import contextlib
import socket
import subprocess

from tests.harness.certificates import write_certificate
from tests.tenancy.shared_server import roster, tenant_entry


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextlib.contextmanager
def running(log, *command):
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            yield process
        finally:
            process.kill()


def write_secrets(folder, tenant):
    folder.mkdir()
    (folder / "tenants.txtpb").write_text(roster(tenant_entry(tenant)))
    write_certificate(folder / "tls.crt", folder / "tls.key", "eddy", "IP:127.0.0.1")
    return folder
