"""Programs and values on the server: listing, ownership, leases, request ids and transfers."""

import time

import grpc
import ml_dtypes
import numpy as np
import pytest
from google.protobuf import text_format
from tests.harness.waiting import eventually

import eddy
from eddy.v1 import service_pb2, tensor_pb2

SQUARE = "eddy 1 (%x: f64[]) { %y = multiply(%x, %x) yield %y as square }"
THREE = tensor_pb2.Value(tensor=tensor_pb2.Tensor(dtype=tensor_pb2.DTYPE_F64, floats=[3]))


def test_programs_are_listed_oldest_first_in_pages_until_they_are_deleted(server):
    handles = [server.load(SQUARE) for _ in range(5)]
    server.stub.DeleteProgram(service_pb2.DeleteProgramRequest(program=handles.pop(1)))
    first = server.stub.ListPrograms(service_pb2.ListProgramsRequest(page_size=3))
    rest = server.stub.ListPrograms(service_pb2.ListProgramsRequest(page_size=3, page_token=first.next_page_token))
    assert [[p.handle for p in page.programs] for page in (first, rest)] == [handles[:3], handles[3:]]
    assert not rest.next_page_token
    described = server.stub.GetProgram(service_pb2.GetProgramRequest(program=handles[0]))
    assert ([i.name for i in described.inputs], [o.name for o in described.outputs]) == (["x"], ["square"])
    assert described.op_count == 1


def test_a_handle_expires_unless_its_client_renews_it(start_server):
    server = start_server("--lease=2s")
    renewed = server.client.load(SQUARE)
    held = server.holdings()
    time.sleep(0.6)  # So that the first handle's first lease ends well before the second's.
    abandoned = server.load(SQUARE)
    eventually(lambda: server.holdings() == held)
    answer = server.stub.RenewLeases(service_pb2.RenewLeasesRequest(handles=[abandoned, renewed.handle]))
    assert answer.unknown_handles == [abandoned]
    assert renewed.run({"x": 3.0}) == (9,)


def test_a_release_rides_along_on_a_later_call(server):
    program, other = server.load(SQUARE), server.load(SQUARE)
    options = service_pb2.CallOptions(release=[other, "never existed"], numbers=True)
    results = server.stub.Run(service_pb2.RunRequest(program=program, inputs={"x": THREE}, options=options))
    assert results.outputs[0].tensor.floats == [9]
    assert server.info().handle_count == 1


def test_a_repeated_request_gets_the_first_answer_and_has_no_second_effect(server):
    def twice(method, request):
        first = method(request)
        assert method(request) == first
        return first

    def options(request_id):
        return service_pb2.CallOptions(request_id=request_id, numbers=True)

    stub = server.stub
    program = twice(stub.LoadProgram, service_pb2.LoadProgramRequest(text=SQUARE, request_id="load")).handle
    split = twice(stub.SplitProgram, service_pb2.SplitProgramRequest(program=program, wrt=["x"], request_id="s")).handle
    forward = twice(stub.Forward, service_pb2.ForwardRequest(split=split, inputs={"x": THREE}, options=options("f")))
    request = service_pb2.BackwardRequest(saved=forward.saved.handle, cotangents=[THREE], options=options("b"))
    assert twice(stub.Backward, request).gradients[0].tensor.floats == [18]
    upload = service_pb2.UploadRequest(pieces=[tensor_pb2.Piece(tensor=THREE.tensor)], request_id="u")
    twice(lambda request: stub.Upload(iter([request])), upload)
    twice(stub.DeleteProgram, service_pb2.DeleteProgramRequest(program=program, request_id="d"))
    assert server.info().handle_count == 2

    with pytest.raises(grpc.RpcError) as caught:
        stub.LoadProgram(service_pb2.LoadProgramRequest(text=SQUARE + " ", request_id="load"))
    assert caught.value.code() == grpc.StatusCode.ALREADY_EXISTS


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.int64, ml_dtypes.bfloat16, np.float32])
@pytest.mark.parametrize("shape", [(), (0, 3), (3, 3_000_001)])
def test_a_tensor_goes_up_and_comes_back_intact(server, dtype, shape):
    sent = np.random.default_rng(0).integers(-100, 100, shape).astype(dtype)
    received = np.asarray(server.client.put(sent))
    assert (received.dtype, received.shape, received.tobytes()) == (sent.dtype, sent.shape, sent.tobytes())


def test_results_that_together_pass_the_message_limit_need_no_channel_option(server):
    program = eddy.trace(lambda x: tuple(x + k for k in range(8)), {"x": eddy.Spec("f64", ["n"])})
    outputs = server.client.load(program).run({"x": np.arange(200_000.0)})
    np.testing.assert_array_equal(outputs, np.arange(200_000.0) + np.arange(8)[:, None])
    assert server.holdings() == (0, 0)


def test_a_long_array_travels_in_pieces_both_ways(server):
    loaded = server.client.load("eddy 1 (%a: array<f32[?]>) { %n = array_size(%a) yield %a, %n }")
    sent = [None if k % 100 == 7 else np.full(k % 900, k, np.float32) for k in range(3000)]
    received, size = loaded.run({"a": sent})
    assert size == len(received) == 3000
    for got, want in zip(received, sent, strict=True):
        np.testing.assert_array_equal(got, want)


F32 = "tensor { dtype: DTYPE_F32 shape: 2 data: 'abcd' }"
LIST = "list { type { dtype: DTYPE_F32 sizes {} array_depth: 1 } length: 2 }"


@pytest.mark.parametrize(
    ("pieces", "cause"),
    [
        ([], "the call has no request"),
        ([F32], "needs 8 bytes, but the upload has 4"),
        ([F32, "data: 'abcde'"], "more bytes"),
        ([F32, "data: 'abcd'", F32], "holds one value"),
        (["tensor { dtype: DTYPE_F32 shape: 1000000000000 data: 'abcd' }"], "memory limit"),
        (["list { length: 1 }"], "needs its type"),
        ([LIST, F32, "data: 'abcd'"], "needs 2 elements, but the upload has 1"),
        ([LIST, "tensor { dtype: DTYPE_I32 shape: 1 data: 'abcd' }"], "must be f32[?], but is i32[1]"),
        ([LIST, LIST], "must be f32[?], but is array<f32[?]>"),
    ],
)
def test_a_broken_upload_is_refused_and_leaves_nothing(server, pieces, cause):
    requests = [service_pb2.UploadRequest(pieces=[text_format.Parse(piece, tensor_pb2.Piece())]) for piece in pieces]
    with pytest.raises(grpc.RpcError) as caught:
        server.stub.Upload(iter(requests))
    assert cause in caught.value.details()
    assert server.holdings() == (0, 0)
