"""A client and a server of different versions work together, or say which to upgrade."""

import contextlib
import re

import numpy as np
import pytest
from google.protobuf import text_format
from tests.service.other_version import OtherVersion, add_later_field, to_later_kind

import eddy
from eddy.v1 import program_pb2, service_pb2, tensor_pb2, training_pb2

OLDER, NEWER = "0.0.9", "999.0.0"
LATER = 99
DOUBLE = "eddy 1 (%x: f64[n]) { %y = add(%x, %x)  yield %y }"
EMITS = 'eddy 1 (%x: f64[]) { emit(%x, name="first")  emit(%x, name="second")  yield %x }'
# Each step takes the mean of x from w.
SLOPE = eddy.trace(lambda x, w: eddy.mean(w * x), {"x": eddy.Spec("f64", ["n"])}, parameters={"w": np.float64(0)})


@pytest.fixture
def proxy(server):
    proxy = OtherVersion(server.channel)
    yield proxy
    proxy.stop()


@pytest.fixture
def client(proxy):
    with eddy.connect(proxy.address) as client:
        yield client


def new_job(client, name="job", **settings):
    return client.create_job(name, SLOPE, optimizer=eddy.optim.SGD(1), **settings)


def setter(field, value=LATER):
    return lambda message: setattr(message, field, value)


def failure_of(call):
    with pytest.raises(eddy.Error) as caught:
        call()
    return caught.value


def blames_the_server(error):
    message = str(error)
    return OLDER in message and eddy.__version__ in message and message.count("upgrade the server") == 1


@contextlib.contextmanager
def blames_the_client(what):
    with pytest.raises(
        eddy.UnimplementedError, match=f"{re.escape(eddy.__version__)}.*{what}.*upgrade the client"
    ) as c:
        yield
    assert c.value.reason == "CLIENT_TOO_OLD"


def contribute_in_a_pipeline(job):
    with job.pipeline(timeout=60) as pipeline:
        pipeline.contribute({"x": [1.0]})


@pytest.mark.parametrize("version", [OLDER, NEWER, "", "nightly", "1." + "9" * 5000], ids=lambda each: each[:9])
def test_what_both_know_works_whatever_the_version(proxy, version):
    proxy.version = version
    answers = [service_pb2.ServerInfo, service_pb2.LoadedProgram, service_pb2.Results, training_pb2.Job]

    def extend(answer):
        values = [each.tensor for each in answer.outputs] if isinstance(answer, service_pb2.Results) else []
        types = [each.type for each in answer.inputs] if isinstance(answer, service_pb2.LoadedProgram) else []
        for part in [answer, *values, *types]:
            add_later_field(part)

    proxy.edits = dict.fromkeys(answers, extend)
    with eddy.connect(proxy.address) as client:
        assert client.info().version == version
        assert client.load(DOUBLE).run({"x": [1.0, 2.0]})[0].tolist() == [2, 4]
        job = new_job(client, steps=1)
        job.contribute({"x": [3.0]})
        assert (job.wait().state, job.parameters()["w"]) == ("succeeded", -3)


def test_a_missing_method_of_any_kind_is_named(proxy, client):
    program, value, job = client.load(DOUBLE), client.put(np.ones(100)), new_job(client)
    proxy.version = OLDER
    for method, call in {
        "SaveProgram": lambda: program.save("name"),
        "StreamRun": lambda: program.stream({"x": [1.0]}).outputs,
        "ExportProgram": program.text,
        "Upload": lambda: client.put(np.ones(1 << 19)),
        "Download": value.fetch,
        "WaitJob": job.wait,
        "WatchJob": lambda: next(job.watch()),
        "StreamContribute": lambda: contribute_in_a_pipeline(job),
    }.items():
        proxy.missing = {method}
        error = failure_of(call)
        assert (type(error), error.reason) == (eddy.UnimplementedError, "UNKNOWN_METHOD")
        assert f"no method {method}," in str(error)
        assert blames_the_server(error)


@pytest.mark.parametrize(("version", "is_in_doubt"), [(OLDER, False), (eddy.__version__, True), ("nightly", True)])
def test_a_missing_service_leaves_the_other_usable(proxy, client, version, is_in_doubt):
    proxy.version, proxy.missing = version, {"TrainingService"}
    message = str(failure_of(client.jobs))
    assert re.search(f"{version}.* no method ListJobs.*upgrade the server", message)
    assert ("proxy" in message) == is_in_doubt
    assert client.load(DOUBLE).run({"x": [1.0]})[0] == 2


def test_a_server_that_no_longer_gives_its_version_leaves_errors_as_they_are(proxy, client):
    proxy.missing = {"GetServerInfo", "ListJobs"}
    assert "(version unknown) has no method ListJobs" in str(failure_of(client.jobs))
    assert str(failure_of(lambda: client.load("eddy 1 { novel() yield }"))).endswith("there is no op 'novel'")


def test_a_server_without_get_server_info_is_not_eddy(proxy):
    proxy.missing = {"EddyService"}
    with pytest.raises(eddy.UnimplementedError, match=f"{proxy.address} is not an Eddy server"):
        eddy.connect(proxy.address)


def with_op(op):
    return eddy.Program(text_format.Parse(f"ir_version: 1 regions {{ ops {{ {op} }} }}", program_pb2.Program()))


@pytest.mark.parametrize(
    "program",
    [
        "eddy 99 { yield }",
        "eddy 1 { novel() yield }",
        "eddy 1 (%x: f8[]) { yield %x }",
        "eddy 1 (%x: f64[]) { %y = exp(%x, novel=1)  yield %y }",
        "eddy 1 (%x: f64[]) { %y = bitwise_and(%x, %x)  yield %y }",
        with_op("name: 'novel'"),
        with_op("name: 'exp' attributes { key: 'novel' value { int_value: 1 } }"),
        with_op("name: 'constant' attributes { key: 'value' value {} }"),
        with_op("name: 'cast' attributes { key: 'dtype' value { dtype_value: 99 } }"),
    ],
)
def test_a_program_that_is_too_new_gets_a_hint_only_from_an_older_server(server, proxy, client, program):
    with pytest.raises(eddy.InvalidArgumentError) as plain:
        server.client.load(program)
    assert "older" not in str(plain.value)
    for proxy.version in (eddy.__version__, f"{eddy.__version__}-rc1", NEWER, "0.10.0", "", "0badc0de"):
        assert str(failure_of(lambda: client.load(program))) == str(plain.value)
    proxy.version = OLDER
    error = failure_of(lambda: client.load(program))
    assert blames_the_server(error)
    assert (type(error), vars(error)) == (type(plain.value), vars(plain.value))
    assert str(error).startswith(str(plain.value).removesuffix("; upgrade the server"))


def test_a_request_that_is_too_new_names_both_versions(proxy, client):
    program, job = client.load(DOUBLE), new_job(client)
    proxy.version = OLDER
    for kind, edit, call in [
        (service_pb2.RunRequest, add_later_field, lambda: program.run({"x": [1.0]})),
        (service_pb2.CallOptions, setter("tier"), lambda: program.stream({"x": [1.0]}, tier="interpreted").outputs),
        (service_pb2.ExportProgramRequest, setter("format"), program.text),
        (tensor_pb2.Tensor, setter("dtype"), lambda: client.put(1.0)),
        (training_pb2.ShareJobRequest, setter("role"), lambda: job.share("guest")),
        (training_pb2.ContributeRequest.Batch, add_later_field, lambda: contribute_in_a_pipeline(job)),
    ]:
        proxy.edits = {kind: edit}
        assert blames_the_server(failure_of(call))


def test_other_errors_of_an_older_server_get_no_hint(proxy, client):
    proxy.version = OLDER
    for call in [
        lambda: client.load("eddy 1 { yield %x }"),
        lambda: client.load("eddy 1 (%x: []) { yield %x }"),
        lambda: client.load(DOUBLE).run(),
        lambda: client.load(DOUBLE).run({"x": [[1.0]]}),
        lambda: client.job("there is no op "),
    ]:
        assert "upgrade" not in str(failure_of(call))


@pytest.mark.parametrize(
    ("kind", "edit", "what"),
    [
        (tensor_pb2.Tensor, setter("dtype"), "the dtype 99"),
        (tensor_pb2.Tensor, lambda tensor: to_later_kind(tensor, "data"), "the encoding"),
        (tensor_pb2.Value, to_later_kind, "the kind of a value"),
    ],
)
def test_a_result_that_is_too_new_is_refused(proxy, client, kind, edit, what):
    def in_array():
        return eddy.TensorArray("f32", []).append(1.0)

    programs = [client.load(eddy.trace(function, {})) for function in (lambda: eddy.ones((2,)), in_array)]
    # The array itself stays readable, so that its element is reached.
    proxy.edits[kind] = lambda part: (kind is tensor_pb2.Value and part.HasField("list")) or edit(part)
    for program in programs:
        with blames_the_client(what):
            program.run()
        with blames_the_client(what):
            _ = program.stream().outputs


def test_the_handles_beside_a_result_that_is_too_new_are_freed(proxy, client):
    program = client.load(eddy.trace(lambda: (eddy.ones((2,)), eddy.ones((1 << 21,))), {}))
    proxy.edits[tensor_pb2.Tensor] = setter("dtype")
    with blames_the_client("the dtype 99"):
        program.run()
    assert client.info().handle_count == 1


def test_a_download_that_is_too_new_is_refused(proxy, client):
    value = client.put(np.ones(100))
    for kind, edit, what in [(tensor_pb2.Tensor, setter("dtype"), "dtype"), (tensor_pb2.Piece, to_later_kind, "kind")]:
        proxy.edits = {kind: edit}
        with blames_the_client(what):
            value.fetch()


def test_a_resident_value_of_a_later_type_can_be_passed_on(proxy, client):
    program = client.load(DOUBLE)
    proxy.edits = {tensor_pb2.Type: setter("dtype"), tensor_pb2.Size: to_later_kind}
    value = client.put(np.ones(1))
    assert repr(value) == "<eddy.RemoteTensor of an unknown type>"
    assert program.run({"x": value})[0] == 2
    with blames_the_client("the dtype 99"):
        _ = value.dtype
    with blames_the_client("the kind of a size"):
        _ = value.shape


def test_what_has_a_later_dtype_can_be_listed_and_deleted(server, proxy, client):
    server.load(DOUBLE)
    client.create_dataset("data", {"x": np.ones(2)})
    new_job(client)
    proxy.edits[tensor_pb2.Type] = setter("dtype")
    (program,), (dataset,), job = client.programs(), client.datasets(), client.job("job")
    assert "(x)" in repr(program)
    assert "(x)" in repr(dataset)
    for call in (program.run, lambda: program.outputs, lambda: dataset.columns, lambda: job.contribute({"x": [1.0]})):
        with blames_the_client("the dtype 99"):
            call()
    assert job.cancel().state == "cancelled"
    for each in (program, dataset, job):
        each.delete()


def test_a_stream_passes_over_later_kinds_of_events(proxy, client):
    program = client.load(EMITS)
    proxy.edits[service_pb2.Event] = lambda event: event.emit.name == "first" and to_later_kind(event)
    stream = program.stream({"x": 3.0})
    assert (list(stream), stream.outputs) == ([("second", 3)], (3,))
    proxy.edits[service_pb2.Event] = to_later_kind
    with blames_the_client("the event with which a stream ended"):
        list(program.stream({"x": 3.0}))


def test_a_watch_goes_on_past_later_kinds_of_events(proxy, client):
    job = new_job(client, steps=2)
    job.contribute({"x": [1.0]})
    job.contribute({"x": [1.0]})
    cursors = [event.cursor for event in job.watch()]
    proxy.edits[training_pb2.JobEvent] = to_later_kind
    watch = job.watch(timeout=60)
    assert [(type(event), event.cursor) for event in watch] == [(eddy.JobEvent, cursor) for cursor in cursors]
    assert watch.cursor == cursors[-1]


def test_a_later_job_state_is_listed_but_not_taken_for_an_end(proxy, client):
    new_job(client, "known")
    job = new_job(client, "later", steps=1)
    job.contribute({"x": [1.0]})
    job.wait()
    proxy.edits[training_pb2.Job] = lambda job: job.name == "later" and setter("state")(job)
    proxy.edits[training_pb2.JobEvent.StateChange] = setter("state")
    assert [each.status().state for each in client.jobs()] == ["running", "unknown"]
    assert {event.state for event in job.watch() if isinstance(event, eddy.StateEvent)} == {"unknown"}
    assert job.wait(1).step == 1
    for call in (job.wait, lambda: job.wait(2, progress=True), lambda: job.status().has_ended):
        with blames_the_client("the state of the job 'later'"):
            call()


def test_later_roles_are_unknown(proxy, client):
    proxy.edits = dict.fromkeys([service_pb2.ServerInfo, service_pb2.SavedValue], setter("role"))
    proxy.edits[training_pb2.Job] = lambda job: job.shared_with.update(guest=LATER)
    assert client.info().role == "unknown"
    assert new_job(client).status().shared_with == {"guest": "unknown"}
    assert {value.role for value in client.load(SLOPE).split("w").saved_values} == {"unknown"}


def test_a_later_kind_of_answer_ends_a_pipeline(proxy, client):
    proxy.edits[training_pb2.ContributeResponse] = lambda response: to_later_kind(response, "outcome")
    with blames_the_client("the outcome of a contribution"):
        contribute_in_a_pipeline(new_job(client))


def test_a_later_program_is_passed_on_unless_it_cannot_be_read(proxy, client):
    def export(edit):
        def to_later_version(chunk):
            if chunk.HasField("data"):
                program = program_pb2.Program.FromString(chunk.data)
                program.ir_version = LATER
                edit(program)
                chunk.data = program.SerializeToString()

        proxy.edits[service_pb2.ExportProgramResponse] = to_later_version
        return loaded.export()

    def read_as_a_later_server(request):
        assert request.program.ir_version == LATER
        assert request.program.SerializeToString().endswith(b"\x98\x06\x01")
        request.program.ir_version = 1
        request.program.DiscardUnknownFields()

    loaded = client.load(DOUBLE)
    proxy.edits[service_pb2.LoadProgramRequest] = read_as_a_later_server
    assert client.load(export(add_later_field)).run({"x": [1.0]})[0] == 2
    with blames_the_client("IR version 99"):
        export(lambda program: to_later_kind(program, "regions"))
    with blames_the_client("the dtype 99"):
        _ = export(lambda program: setter("dtype")(program.regions[0].arguments[0].type)).inputs
    proxy.edits[service_pb2.ExportProgramResponse] = lambda chunk: to_later_kind(chunk, "chunk")
    with blames_the_client("the form of an exported program"):
        loaded.text()
