"""Tokens, retries, leases and cancellation, against a stand-in server that records what it is sent."""

import concurrent.futures
import signal
import threading
import time

import grpc
import pytest

import eddy
from eddy.v1 import service_pb2, service_pb2_grpc, tensor_pb2


class Recorder(service_pb2_grpc.EddyServiceServicer):
    def __init__(self):
        self.metadata = {}
        self.refusals = 0
        self.refusal = grpc.StatusCode.UNAVAILABLE
        self.uploads = []
        self.renewed = concurrent.futures.Future()
        self.run_ended = threading.Event()

    def GetServerInfo(self, request, context):
        self.metadata = dict(context.invocation_metadata())
        return service_pb2.ServerInfo(lease={"nanos": 400_000_000})

    def Upload(self, requests, context):
        self.uploads.append(list(requests))
        if self.refusals:
            self.refusals -= 1
            context.abort(self.refusal, "try again")
        return tensor_pb2.RemoteValue(handle=f"value-{len(self.uploads)}")

    def RenewLeases(self, request, context):
        if not self.renewed.done():
            self.renewed.set_result(list(request.handles))
        return service_pb2.RenewLeasesResponse()

    def Release(self, request, context):
        return service_pb2.ReleaseResponse()

    def LoadProgram(self, request, context):
        return service_pb2.LoadedProgram(handle="program")

    def Run(self, request, context):
        context.add_callback(self.run_ended.set)
        time.sleep(0.5)  # Until the caller is waiting, and no longer starting the call.
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        self.run_ended.wait(20)
        return service_pb2.Results()


@pytest.fixture
def served():
    recorder, server = Recorder(), grpc.server(concurrent.futures.ThreadPoolExecutor(4))
    service_pb2_grpc.add_EddyServiceServicer_to_server(recorder, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with eddy.connect(f"127.0.0.1:{port}", token="sesame") as client:
        yield client, recorder
    server.stop(None).wait()


def test_the_token_is_a_bearer_token(served):
    assert served[1].metadata["authorization"] == "Bearer sesame"


@pytest.mark.parametrize("refusal", [grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED])
def test_a_repeat_is_the_same_request(served, refusal):
    client, recorder = served
    recorder.refusal, recorder.refusals = refusal, 2
    assert client.put([1.0, 2.0]).handle == "value-3"
    assert recorder.uploads[0] == recorder.uploads[1] == recorder.uploads[2]
    assert recorder.uploads[0][0].request_id


def test_repeats_end_at_the_timeout(served):
    client, recorder = served
    recorder.refusals = 100
    with pytest.raises(eddy.UnavailableError, match="try again"):
        client.put(1.0, timeout=0.9)


def test_held_handles_are_renewed(served):
    client, recorder = served
    value = client.put(1.0)
    assert recorder.renewed.result(timeout=10) == [value.handle]


def test_an_interrupt_cancels_the_call_on_the_server(served):
    client, recorder = served
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            client.load("").run()
        assert recorder.run_ended.wait(10)
    finally:
        signal.signal(signal.SIGINT, previous)
