"""A real server with tenants."""

import hashlib
import json
import re
import subprocess
import types
import urllib.request

import grpc
from tests.harness.waiting import eventually

import eddy
from eddy.v1 import service_pb2_grpc, training_pb2_grpc

ROLES = ("watch", "run", "admin")


def token_of(tenant, role="admin"):
    return f"the token of {tenant} to {role}"


def tenant_entry(name, quotas="", roles=ROLES):
    """The lines of a tenant that has a token for each role."""
    digests = {role: hashlib.sha256(token_of(name, role).encode()).hexdigest() for role in roles}
    credentials = [f'credentials {{ role: ROLE_{role.upper()} token_sha256: "{digests[role]}" }}' for role in roles]
    return "\n".join([f'tenants {{ name: "{name}"', *credentials, f"quotas {{ {quotas} }}", "}\n"])


def roster(*entries):
    return "version: 1\n" + "".join(entries)


class SharedServer:
    """Its files are in `folder`. Without a `text` for its tenants file, it asks for no token."""

    def __init__(self, folder, text, *flags, environment=None):
        self.tenants_file, self._log, self._clients = folder / "tenants.txtpb", folder / "log", []
        command = ["eddyd", "--listen=127.0.0.1:0", "--metrics_listen=127.0.0.1:0", "--exit_on_stdin_close", *flags]
        if text is not None:
            self.tenants_file.write_text(text)
            command.append(f"--tenants={self.tenants_file}")
        with self._log.open("w") as log:
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, text=True, env=environment)
        self.address = self.next_address("listening")
        self.metrics_address = self.next_address("metrics")
        self.channel = grpc.insecure_channel(self.address, [("grpc.enable_http_proxy", 0)])
        stubs = [service_pb2_grpc.EddyServiceStub(self.channel), training_pb2_grpc.TrainingServiceStub(self.channel)]
        self.stub = types.SimpleNamespace(**vars(stubs[0]), **vars(stubs[1]))

    def next_address(self, purpose):
        line = self.process.stdout.readline()
        assert line.startswith(f"{purpose} on "), self.log_text()
        return line.split()[-1]

    def connect(self, tenant=None, role="admin", **options):
        token = None if tenant is None else token_of(tenant, role)
        self._clients.append(eddy.connect(self.address, token=token, **options))
        return self._clients[-1]

    @staticmethod
    def header(tenant, role="admin"):
        return [("authorization", f"Bearer {token_of(tenant, role)}")]

    def replace_tenants(self, text):
        """Returns once the server has had its say on the new file."""
        before = self._readings()
        self.tenants_file.write_text(text)
        eventually(lambda: self._readings() > before)

    def _readings(self):
        return len(re.findall("the tenants (?:have been read|stay as)", self.log_text()))

    def log_text(self):
        return self._log.read_text()

    def log(self):
        return [json.loads(line) for line in self.log_text().splitlines()]

    def metrics(self):
        """By the name and the labels, as they are written."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.metrics_address}/metrics") as page:
            lines = [line.rpartition(" ") for line in page.read().decode().splitlines() if not line.startswith("#")]
        return {name: float(value) for name, _, value in lines}

    def of_tenant(self, metric, tenant):
        return self.metrics()[f'{metric}{{tenant="{tenant}"}}']

    def stop(self, status=0):
        for client in self._clients:
            client.close()
        self.channel.close()
        if not self.process.stdin.closed:
            self.process.communicate(timeout=60)
            assert self.process.returncode == status, self.log_text()

    def kill(self):
        self.process.kill()
        self.stop(-9)
