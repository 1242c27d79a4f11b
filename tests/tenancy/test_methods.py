"""Every method that the protos declare, tried by strangers, by each role, and by another tenant."""

import subprocess

import grpc
import numpy as np
import pytest
from google.protobuf import json_format, message_factory
from tests.tenancy.programs import SQUARE, counter
from tests.tenancy.shared_server import ROLES, token_of

from eddy._errors import from_rpc, from_status
from eddy.v1 import service_pb2, training_pb2

Code = grpc.StatusCode
METHODS = {
    method.name: method
    for file in (service_pb2, training_pb2)
    for service in file.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}
WATCH = {
    "GetServerInfo",
    "ListSavedPrograms",
    "GetJob",
    "ListJobs",
    "WaitJob",
    "WatchJob",
    "GetDataset",
    "ListDatasets",
}
ADMIN = {"DeleteSavedProgram", "DeleteJob", "ShareJob", "DeleteDataset"}
OWNERS_ONLY = {"PauseJob", "ResumeJob", "CancelJob", "DeleteJob", "ShareJob"}
THREE = {"tensor": {"dtype": "DTYPE_F64", "floats": [3]}}


def attempt(server, name, fields, header):
    """The code, and the responses."""
    method = METHODS[name]
    request = json_format.ParseDict(fields, message_factory.GetMessageClass(method.input_type)())
    try:
        answer = getattr(server.stub, name)(iter([request]) if method.client_streaming else request, 60, header)
        responses = list(answer) if method.server_streaming else [answer]
    except grpc.RpcError as failure:
        return from_rpc(failure).code, []
    if name == "StreamContribute" and responses[0].HasField("error"):
        return from_status(responses[0].error).code, []
    return Code.OK, responses


@pytest.mark.parametrize(
    "header",
    [
        [],
        [("authorization", "Bearer a token that nobody has")],
        [("authorization", "Bearer ")],
        [("authorization", token_of("ann"))],
        [("authorization", f"Basic {token_of('ann')}")],
        [("authorization", f"Bearer {token_of('ann')}"[:-1])],
        [("authorization", f"Bearer {token_of(tenant)}") for tenant in ("ann", "bob")],
    ],
)
def test_no_method_serves_a_stranger(server, header):
    assert {attempt(server, name, {}, header)[0] for name in METHODS} == {Code.UNAUTHENTICATED}


def test_each_role_may_call_its_own_methods_and_no_others(server):
    refused = {
        role: {
            name
            for name in METHODS
            if attempt(server, name, {}, server.header("ann", role))[0] in (Code.PERMISSION_DENIED, Code.UNIMPLEMENTED)
        }
        for role in ROLES
    }
    assert refused == {"watch": METHODS.keys() - WATCH, "run": ADMIN, "admin": set()}


def test_reflection_needs_a_token_and_the_health_check_does_not(server):
    def services(*flags):
        command = ["grpcurl", "-plaintext", *flags, server.address, "list"]
        return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.split()

    assert services() == []
    assert "eddy.v1.TrainingService" in services("-H", f"authorization: Bearer {token_of('ann', 'watch')}")
    assert server.channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"


class Belongings:
    """One of each thing that a tenant can have."""

    def __init__(self, server, tenant):
        self.client = client = server.connect(tenant)
        self.loaded = client.load(SQUARE)
        self.loaded.save("saved")
        self.split = self.loaded.split(["x"])
        self.saved = self.split.forward({"x": 3.0})[1]
        self.value = client.put(3.0, "f64")
        self.data = client.create_dataset("data", {"x": np.ones(2)})
        self.job = counter(client)
        self.job.contribute({"x": 5.0}, request_id="first")
        self._call = lambda name, fields: attempt(server, name, fields, server.header(tenant))[1][0]
        self.snapshot = self._call("SnapshotJob", {"name": "job"})
        self.handles = [each.handle for each in (self.loaded, self.split, self.saved, self.value, self.snapshot)]

    def check_whole(self):
        assert self.loaded.run({"x": self.value}) == self.client.open_program("saved").run({"x": 3.0}) == (9,)
        assert self.saved.backward([1.0])["x"] == 6
        assert self.client.dataset("data").example_count == 2
        weights = self._call(
            "GetWeights", {"weights": {"snapshot": self.snapshot.handle}, "options": {"numbers": True}}
        )
        assert weights.values[0].tensor.floats == [5]
        assert self.job.status().state == "running"


def on_job(job, own):
    """For each method that can name a job, requests that do."""
    contribution = {"job": job, "batch": {"inputs": {"x": THREE}}}
    with_weights = {"inputs": {"x": THREE}, "weights": {"job": job}}
    named = ["GetJob", "CheckpointJob", "SnapshotJob", "OpenJobProgram", "DeleteJob", "PauseJob", "ResumeJob"]
    return [
        *[(name, {"name": job}) for name in [*named, "CancelJob"]],
        ("WaitJob", {"name": job, "step": 0}),
        ("WatchJob", {"name": job, "no_wait": True}),
        ("ShareJob", {"name": job, "tenant": "cy", "role": "ROLE_RUN"}),
        ("Contribute", contribution),
        ("StreamContribute", contribution | {"accumulate": True}),
        ("StepJob", {"name": job}),
        ("FindContribution", {"job": job}),
        ("GetWeights", {"weights": {"job": job}}),
        ("GetWeights", {"weights": {"job": job}, "optimizer_state": True}),
        *[(prefix + "Run", with_weights | {"program": own[0].handle}) for prefix in ("", "Stream")],
        *[
            (prefix + name, with_weights | {"split": own[1].handle})
            for prefix in ("", "Stream")
            for name in ("Forward", "ValueAndGrad")
        ],
    ]


def own_program_and_split(client):
    loaded = client.load("eddy 1 (%x: f64[], %w: f64[1]) { %s = sum(%w) %y = multiply(%x, %s) yield %y }")
    return loaded, loaded.split(["x"])


def test_no_method_reaches_what_is_another_tenants(server):
    theirs, bob, header = Belongings(server, "ann"), server.connect("bob"), server.header("bob")
    own, own_job = own_program_and_split(bob), counter(bob, "own")
    own_saved = own[1].forward({"x": 1.0, "w": [1.0]})[1]
    program, split, saved, value, snapshot = theirs.handles
    remote = {"remote": {"handle": value}}
    spec = json_format.MessageToDict(
        server.stub.GetJob(training_pb2.GetJobRequest(name="own", with_definition=True), 60, header).definition.spec
    )
    executions = [
        ("Run", {"program": program, "inputs": {"x": THREE}}),
        ("Run", {"program": own[0].handle, "inputs": {"x": remote}}),
        ("Run", {"program": own[0].handle, "inputs": {"x": THREE}, "weights": {"snapshot": snapshot}}),
        ("Forward", {"split": split, "inputs": {"x": THREE}}),
        ("ValueAndGrad", {"split": split, "inputs": {"x": THREE}}),
        ("Backward", {"saved": saved, "cotangents": [THREE]}),
        ("Backward", {"saved": own_saved.handle, "cotangents": [remote]}),
    ]
    reaching = [
        *[(prefix + name, fields) for name, fields in executions for prefix in ("", "Stream")],
        *[(name, {"program": program}) for name in ["GetProgram", "DeleteProgram", "ExportProgram", "SplitProgram"]],
        ("ExportProgram", {"forward_of": split}),
        ("ExportProgram", {"backward_of": split}),
        ("SaveProgram", {"name": "copy", "program": program}),
        ("LoadProgram", {"text": SQUARE, "parameters": {"x": remote}}),
        ("ListSavedValues", {"split": split}),
        ("Download", {"handle": value}),
        ("GetWeights", {"weights": {"snapshot": snapshot}}),
        *[(name, {"name": "saved"}) for name in ["OpenSavedProgram", "DeleteSavedProgram"]],
        *[(name, {"name": "data"}) for name in ["GetDataset", "DeleteDataset"]],
        ("CreateDataset", {"name": "copy", "columns": {"x": {"values": remote}}}),
        ("CreateJob", {"name": "copy", "spec": spec, "parameters": {"w": remote}}),
        ("CreateJob", {"name": "copy", "spec": spec | {"feed": {"dataset": "data", "batch_size": 1}}}),
        ("Contribute", {"job": own_job.name, "batch": {"inputs": {"x": remote}}}),
        *on_job("job", own),
        *on_job("@ann/job", own),
    ]
    for name, fields in reaching:
        assert attempt(server, name, fields, header)[0] == Code.NOT_FOUND, (name, fields)
    for name, thing in [("GetDataset", "data"), ("DeleteDataset", "data"), ("OpenSavedProgram", "saved")]:
        assert attempt(server, name, {"name": f"@ann/{thing}"}, header)[0] == Code.INVALID_ARGUMENT

    def answer(name, **fields):
        return attempt(server, name, fields, header)[1][0]

    assert [each.handle for each in answer("ListPrograms").programs] == [own[0].handle]
    assert [each.name for each in answer("ListJobs").jobs] == ["own"]
    assert not answer("ListJobs", shared=True).jobs
    assert not answer("ListDatasets").datasets
    assert not answer("ListSavedPrograms").programs
    assert answer("GetServerInfo").handle_count == 3
    assert answer("RenewLeases", handles=theirs.handles).unknown_handles == theirs.handles
    answer("Release", handles=theirs.handles)
    attempt(server, "Upload", {"release": theirs.handles}, header)
    others = {"GetServerInfo", "RenewLeases", "Release", "Upload"} | {name for name in METHODS if "List" in name}
    assert {name for name, _ in reaching} | others == METHODS.keys()
    theirs.check_whole()
    assert theirs.job.parameters()["w"] == 5


@pytest.mark.parametrize("role", ["watch", "run"])
def test_a_shared_job_opens_exactly_the_methods_of_its_role(start, three_tenants, tmp_path, role):
    server = start(three_tenants, f"--state_dir={tmp_path}/state")
    theirs = Belongings(server, "ann")
    theirs.job.share("bob", role)
    own = own_program_and_split(server.connect("bob"))
    for name, fields in on_job("@ann/job", own):
        is_open = name not in OWNERS_ONLY and (role == "run" or name in WATCH)
        code = attempt(server, name, fields, server.header("bob"))[0]
        assert code == (Code.OK if is_open else Code.PERMISSION_DENIED), name
    theirs.check_whole()
    assert theirs.job.parameters()["w"] == (5 + 3 + 3 if role == "run" else 5)


def test_a_request_id_of_one_tenant_means_nothing_to_another(server):
    fields = {"text": SQUARE, "request_id": "the same"}
    first, again, other = (
        attempt(server, "LoadProgram", fields, server.header(tenant))[1][0].handle for tenant in ("ann", "ann", "bob")
    )
    assert first == again != other
