"""Small programs that would take the server out of all proportion are refused, or stay in proportion."""

import grpc
import numpy as np
import pytest
from google.protobuf import text_format

import eddy
from eddy.v1 import service_pb2


def test_a_name_that_is_too_long_is_refused(server):
    name = "n" * 1025
    for program in (
        f"eddy 1 (%x: f64[{name}]) {{ yield }}",
        f"eddy 1 (%{name}: f64[]) {{ yield }}",
        f'eddy 1 (%x: f64[]) {{ %y = exp(%x) at "{name}":1 yield }}',
        eddy.trace(lambda x: x, {"x": eddy.Spec("f64", [name])}),
        eddy.trace(lambda x: {name: x}, {"x": eddy.Spec("f64", [])}),
    ):
        with pytest.raises(eddy.InvalidArgumentError, match="longer than the limit of 1024"):
            server.client.load(program)


def test_a_signature_too_long_for_a_response_is_refused_and_leaves_nothing(server):
    with pytest.raises(eddy.InvalidArgumentError, match="response would pass the limit"):
        server.client.load(f"eddy 1 (%x: f64[{'n' * 1000}]) {{ yield {', '.join(['%x'] * 5000)} }}")
    assert server.holdings() == (0, 0)


def test_a_size_change_that_creeps_through_a_wide_loop_is_refused(server):
    state = [f"%a{i}" for i in range(6000)]
    names, shifted = ", ".join(state), ", ".join(["%y", *state[:-1]])
    with pytest.raises(eddy.InvalidArgumentError, match="too many passes"):
        server.client.load(f"""eddy 1 (%x: f64[2], %y: f64[3], %p: bool[]) {{
            {names} = while({", ".join(["%x"] * len(state))}) ({names}) {{ yield %p }} ({names}) {{ yield {shifted} }}
            yield }}""")


def test_a_switch_whose_gradient_grows_with_the_square_of_its_branches_is_refused(server):
    values = "%v0 = sin(%x) " + "".join(f"%v{i + 1} = sin(%v{i}) " for i in range(2999))
    branches = "".join(f"{{ yield %v{i} }}" for i in range(3000))
    loaded = server.client.load(f"eddy 1 (%x: f64[], %i: i64[]) {{ {values} %r = switch(%i) {branches} yield %r }}")
    with pytest.raises(eddy.InvalidArgumentError, match=r"switch at .*too many branches"):
        loaded.split(wrt=["x"])


def test_the_tape_keeps_what_an_inner_loop_reads_and_not_the_buffer_that_it_reads_from(server):
    def fill(x):
        def step(buffer, i):
            product, _ = eddy.while_loop(lambda v, j: j < 3, lambda v, j: (v * buffer[i - j], j + 1), (x[i], 1))
            return buffer.at[i].set(product), i + 1

        return eddy.sum(eddy.while_loop(lambda buffer, i: i < x.shape[0], step, (x, 2))[0])

    split = server.client.load(eddy.trace(fill, {"x": eddy.Spec("f64", ["n"])})).split(wrt=["x"])
    short, long = (split.forward({"x": np.ones(n)})[1].nbytes for n in (500, 2000))
    assert long < 5 * short


def test_a_field_from_a_later_version_is_refused_rather_than_ignored(server):
    program = server.load("eddy 1 (%x: f64[]) { yield %x }")
    field_99 = b"\x98\x06\x01"
    split = service_pb2.SplitProgramRequest(program=program)
    split.MergeFromString(field_99)
    run = service_pb2.RunRequest(program=program)
    run.inputs["x"].MergeFromString(field_99)
    for method, request in ((server.stub.SplitProgram, split), (server.stub.Run, run)):
        with pytest.raises(grpc.RpcError) as caught:
            method(request)
        assert caught.value.code() == grpc.StatusCode.UNIMPLEMENTED
        assert "does not know field 99" in caught.value.details()


@pytest.mark.parametrize(
    "part",
    [
        lambda request: request.program,
        lambda request: request.program.regions[0],
        lambda request: request.program.regions[0].arguments[0],
        lambda request: request.program.regions[0].arguments[0].type,
        lambda request: request.program.regions[0].arguments[0].type.sizes[0],
        lambda request: request.program.regions[0].ops[0],
        lambda request: request.program.regions[0].ops[0].attributes["value"],
        lambda request: request.program.regions[0].ops[0].attributes["value"].tensor_value,
        lambda request: request.parameters["x"].tensor,
        lambda request: request.parameters["x"].list,
    ],
)
def test_so_is_one_deep_within_a_program_or_a_value(server, part):
    request = text_format.Parse(
        """
        program {
          ir_version: 1 input_names: "x"
          regions {
            arguments { id: 1 type { dtype: DTYPE_F64 sizes { fixed: 1 } } }
            ops {
              name: "constant" results { id: 2 }
              attributes { key: "value" value { tensor_value { dtype: DTYPE_F64 floats: 2 } } }
            }
            results: 2
          }
        }
        parameters { key: "x" value { tensor { dtype: DTYPE_F64 shape: 1 floats: 3 } } }
        """,
        service_pb2.LoadProgramRequest(),
    )
    server.stub.LoadProgram(request)
    part(request).MergeFromString(b"\x98\x06\x01")
    with pytest.raises(grpc.RpcError, match=r"does not know field 99 of eddy\.v1\.[\w.]+; upgrade the server"):
        server.stub.LoadProgram(request)
