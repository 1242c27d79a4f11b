"""Real server processes, reached through the client and through bare gRPC stubs."""

import gc
import subprocess

import grpc
import pytest

import eddy
from eddy.v1 import service_pb2, service_pb2_grpc


class Server:
    def __init__(self, *flags):
        self.process = subprocess.Popen(
            ["eddyd", "--listen=127.0.0.1:0", "--exit_on_stdin_close", *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        greeting = self.process.stdout.readline()
        assert greeting.startswith("listening on 127.0.0.1:")
        self.address = greeting.split()[-1]
        self.channel = grpc.insecure_channel(self.address)
        self.stub = service_pb2_grpc.EddyServiceStub(self.channel)
        self.client = eddy.connect(self.address)

    def info(self):
        return self.stub.GetServerInfo(service_pb2.GetServerInfoRequest())

    def load(self, text):
        """The handle of a program that no client renews or frees."""
        return self.stub.LoadProgram(service_pb2.LoadProgramRequest(text=text)).handle

    def holdings(self):
        """The bytes and handles that are held, once the client has freed what was dropped."""
        gc.collect()
        info = self.client.info()
        return info.memory_used, info.handle_count

    def stop(self):
        self.client.close()
        self.channel.close()
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0


@pytest.fixture
def start_server():
    """Starts servers with the given flags. Each must still be sound at the end of the test, and exit cleanly."""
    servers = []

    def start(*flags):
        servers.append(Server(*flags))
        return servers[-1]

    yield start
    for started in servers:
        started.stop()


@pytest.fixture
def server(start_server):
    return start_server("--threads=2")


@pytest.fixture
def endless():
    """A program that emits once, and then loops for ever on a tensor of `n` elements."""

    def spin(n):
        x = eddy.exp(eddy.zeros((n,), "f32"))
        eddy.emit("started", n)
        return eddy.while_loop(lambda x: x[0] > 0, lambda x: (eddy.sqrt(x),), (x,))[0]

    return eddy.trace(spin, {"n": eddy.Spec("i64", [])})
