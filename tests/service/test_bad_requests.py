"""Each bad request gets a status that names the cause; the server carries on, and nothing leaks."""

import inspect
import random

import grpc
import numpy as np
import pytest
from google.protobuf import text_format
from google.rpc import error_details_pb2
from grpc_status import rpc_status
from tests.harness.waiting import eventually

import eddy
from eddy.v1 import program_pb2, service_pb2, tensor_pb2

Code = grpc.StatusCode
VECTOR = eddy.Spec("f64", [None])
INDEX = eddy.Spec("i64", [])
SUM = "eddy 1 (%x: f64[n], %y: f64[n], %k: i64[]) { %s = add(%x, %y) yield %s, %k }"
X = 'inputs { key: "x" value { tensor { dtype: DTYPE_F64 shape: 2 floats: [1, 2] } } }'
K = 'inputs { key: "k" value { tensor { dtype: DTYPE_I64 ints: 0 } } }'


def refusal(method, request):
    """The code, reason and message of a call that must fail."""
    with pytest.raises(grpc.RpcError) as caught:
        method(request)
    info = error_details_pb2.ErrorInfo()
    assert rpc_status.from_call(caught.value).details[0].Unpack(info)
    assert info.domain == "eddy"
    return caught.value.code(), info.reason, caught.value.details()


def test_an_error_at_run_time_names_the_op_and_the_users_line(server):
    def mistakes(x, y, i, which):
        branches = [
            lambda: x[i],
            lambda: eddy.sum(eddy.take(x, eddy.stack([i, i]), axis=0)),
            lambda: eddy.sum(x + y),
            lambda: x @ y,
            lambda: eddy.sum(eddy.reshape(x, (i,))),
            lambda: eddy.sum(eddy.zeros((i * 10**9, i * 10**9), "f64")),
            lambda: eddy.exp(eddy.zeros((i * 10**12,), "f64"))[i],
            lambda: eddy.astype(i // (i - i), "f64"),
            lambda: eddy.TensorArray.unstack(x).read(i),
            lambda: eddy.TensorArray.unstack(x).write(i, x[0]).read(0),
            lambda: eddy.TensorArray("f64", []).pop()[1],
            lambda: eddy.sum(eddy.TensorArray("f64", [None]).append(x).append(y).stack()),
        ]
        return eddy.switch(which, branches)

    expected = [
        ("gather", Code.OUT_OF_RANGE, "index 7 is out of range for axis 0 of size 2"),
        ("gather", Code.OUT_OF_RANGE, "index 7 is out of range for axis 0 of size 2"),
        ("add", Code.INVALID_ARGUMENT, "[2] and [3] do not broadcast"),
        ("matmul", Code.INVALID_ARGUMENT, "cannot multiply"),
        ("reshape", Code.INVALID_ARGUMENT, "cannot reshape [2] to [7]"),
        ("broadcast", Code.INVALID_ARGUMENT, "overflows"),
        ("exp", Code.RESOURCE_EXHAUSTED, "memory limit"),
        ("floor_divide", Code.INVALID_ARGUMENT, "division by zero"),
        ("array_read", Code.OUT_OF_RANGE, "index 7 is out of range for an array of 2"),
        ("array_write", Code.OUT_OF_RANGE, "index 7 is out of range for an array of 2"),
        ("array_pop", Code.OUT_OF_RANGE, "empty array"),
        ("array_stack", Code.INVALID_ARGUMENT, "must have shape [2], but has [3]"),
    ]
    loaded = server.client.load(eddy.trace(mistakes, {"x": VECTOR, "y": VECTOR, "i": INDEX, "which": INDEX}))
    split = loaded.split(wrt=["x"])
    before = server.holdings()
    first_line = inspect.getsourcelines(mistakes)[1] + 2
    for which, (op, code, cause) in enumerate(expected):
        for execute in (loaded.run, split.forward, split.value_and_grad):
            with pytest.raises(eddy.Error) as caught:
                execute({"x": np.ones(2), "y": np.ones(3), "i": 7, "which": which})
            error = caught.value
            assert (error.op, error.code, error.file, error.line) == (op, code, __file__, first_line + which)
            assert cause in str(error)
            assert f"{op} at {__file__}:{first_line + which}" in str(error)
    assert server.holdings() == before


@pytest.mark.parametrize(
    ("y", "reason", "cause"),
    [
        (None, "INVALID_INPUT", "the input 'y' is missing"),
        ("", "INVALID_INPUT", "input 'y': it has no value"),
        ("tensor { dtype: DTYPE_F32 shape: 2 floats: [1, 2] }", "INVALID_INPUT", "must be f64[?], but is f32[2]"),
        ("tensor { dtype: DTYPE_F64 floats: 1 }", "INVALID_INPUT", "must be f64[?], but is f64[]"),
        ("tensor { dtype: DTYPE_F64 shape: 1 floats: 1 }", "SHAPE_MISMATCH", "size 'n' is 2 in input 'x', but 1 in"),
        ("tensor { shape: 2 floats: [1, 2] }", "INVALID_INPUT", "the dtype is not set"),
        ("tensor { dtype: DTYPE_F64 shape: 2 data: 'abc' }", "INVALID_INPUT", "needs 16 bytes, but has 3"),
        ("tensor { dtype: DTYPE_F64 shape: 2 floats: 1 ints: 1 }", "INVALID_INPUT", "only one of"),
        ("tensor { dtype: DTYPE_F64 shape: -2 }", "INVALID_INPUT", "negative size -2"),
        ("tensor { dtype: DTYPE_F64 shape: [4294967296, 4294967296, 0] }", "SIZE_OVERFLOW", "overflows"),
        ("list {}", "INVALID_INPUT", "a list cannot be a tensor"),
        ("remote { handle: 'gone' }", "STALE_HANDLE", "input 'y': there is no value with the handle 'gone'"),
    ],
)
def test_a_bad_input_is_named(server, y, reason, cause):
    request = service_pb2.RunRequest(program=server.load(SUM))
    text_format.Merge(X + K + ("" if y is None else f'inputs {{ key: "y" value {{ {y} }} }}'), request)
    before = server.holdings()
    code, got_reason, message = refusal(server.stub.Run, request)
    assert (code, got_reason) == (Code.NOT_FOUND if reason == "STALE_HANDLE" else Code.INVALID_ARGUMENT, reason)
    assert cause in message
    assert server.holdings() == before


def test_an_unknown_input_is_named_beside_the_known_ones_however_long_it_is(server):
    request = service_pb2.RunRequest(program=server.load(SUM))
    request.inputs["é\n" * 100_000].tensor.dtype = tensor_pb2.DTYPE_F64
    code, _, message = refusal(server.stub.Run, request)
    assert code == Code.INVALID_ARGUMENT
    assert message.startswith("the program has no input 'é\\né\\n")
    assert message.endswith("its inputs are: x, y, k")


@pytest.mark.parametrize(("wrt", "cause"), [("z", "no input 'z'"), ("k", "has no gradient"), ("xx", "twice")])
def test_a_bad_choice_of_gradients_is_refused(server, wrt, cause):
    request = service_pb2.SplitProgramRequest(program=server.load(SUM), wrt=list(wrt))
    assert cause in refusal(server.stub.SplitProgram, request)[2]


def test_a_bad_cotangent_is_refused_and_loses_nothing(server):
    split = server.client.load(SUM).split(wrt=["x"])
    _, saved = split.forward({"x": np.ones(2), "y": np.ones(2), "k": 0})
    good = "cotangents { tensor { dtype: DTYPE_F64 shape: 2 floats: [1, 2] } }"
    for cotangents, cause in [
        (good, "has 2 outputs, but there are 1 cotangents"),
        (good + "cotangents { tensor { dtype: DTYPE_I64 ints: 1 } }", "output 1 is not floating-point"),
        (
            "cotangents { tensor { dtype: DTYPE_F64 shape: 1 floats: 1 } } cotangents {}",
            "must be f64[2], but is f64[1]",
        ),
    ]:
        request = text_format.Parse(cotangents, service_pb2.BackwardRequest(saved=saved.handle))
        assert cause in refusal(server.stub.Backward, request)[2]
    assert saved.backward([[3.0, 4.0], None])["x"].tolist() == [3, 4]
    with pytest.raises(eddy.NotFoundError, match="used up"):
        saved.backward([[3.0, 4.0], None])


def test_an_update_of_an_empty_tensor_is_refused_rather_than_lost(server):
    program = eddy.trace(lambda x, rows: x.at[rows].add(1.0), {"x": VECTOR, "rows": eddy.Spec("i64", [None])})
    with pytest.raises(eddy.OutOfRangeError, match="axis 0 of size 0"):
        server.client.load(program).run({"x": np.zeros(0), "rows": [0]})


def test_a_nested_cotangent_that_is_longer_than_its_output_is_refused(server):
    split = server.client.load("eddy 1 (%a: array<array<f64[]>>) { yield %a }").split(wrt=["a"])
    with pytest.raises(eddy.InvalidArgumentError, match="element 0: it has 2 elements, but the output has 1"):
        split.value_and_grad({"a": [[1.0]]}, [[[1.0, 7.0]]])


BODY = "arguments { id: 1 type { dtype: DTYPE_BOOL } }"


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("", "IR version 0"),
        ("ir_version: 99 regions {}", "upgrade the server"),
        ("ir_version: 1", "no regions"),
        ("ir_version: 1 regions {} regions {}", "region 1 belongs to no op"),
        ("ir_version: 1 regions { results: 5 }", "%5 is not defined"),
        (f"ir_version: 1 regions {{ {BODY} }}", "1 inputs and 0 outputs, but 0 and 0 names"),
        (f"ir_version: 1 regions {{ {BODY} ops {{ name: 'if' operands: 1 regions: [0, 0] }} }}", "0 is used twice"),
        (f"ir_version: 1 regions {{ {BODY} ops {{ name: 'if' operands: 1 regions: [7] }} }}", "no region 7"),
        ("ir_version: 1 regions { ops { name: 'exp' location { file: 3 } } }", "refers to file 3 of 0"),
        ("ir_version: 1 files: 'm.py' regions { ops { name: 'x' location { line: 4 } } }", "m.py:4: there is no op"),
        ("ir_version: 1 files: 'm.py' regions { ops { name: 'exp' location { line: 4 } } }", "exp at m.py:4: takes 1"),
        (
            "ir_version: 1 regions { ops { name: 'constant' attributes { key: 'value' value { int_value: 1 } } } }",
            "the attribute value must be a tensor",
        ),
    ],
)
def test_a_malformed_program_is_refused(server, program, cause):
    request = service_pb2.LoadProgramRequest(program=text_format.Parse(program, program_pb2.Program()))
    request.program.SetInParent()
    code, reason, message = refusal(server.stub.LoadProgram, request)
    assert (code, reason) == (Code.INVALID_ARGUMENT, "INVALID_PROGRAM")
    assert cause in message
    assert server.holdings() == (0, 0)


def test_regions_nested_ten_thousand_deep_are_refused(server):
    program = text_format.Parse(f"ir_version: 1 input_names: 'p' regions {{ {BODY} }}", program_pb2.Program())
    for depth in range(10_000):
        program.regions[depth].ops.add(name="switch", operands=[1], regions=[depth + 1])
        program.regions.add()
    assert refusal(server.stub.LoadProgram, service_pb2.LoadProgramRequest(program=program))[1] == "LIMIT_EXCEEDED"


def mutate(program, rng):
    ops = [op for region in program.regions for op in region.ops]
    op, other = rng.choice(ops), rng.choice(ops)
    number = rng.choice([-(2**63), -3, -1, 0, 1, 2, 5, 2**31, 2**63 - 1])
    kind = rng.randrange(5)
    if kind == 0:
        op.name = other.name
    elif kind == 1 and op.operands and other.results:
        op.operands[rng.randrange(len(op.operands))] = other.results[0].id
    elif kind == 2 and len(op.operands) > 1:
        op.operands[0], op.operands[-1] = op.operands[-1], op.operands[0]
    elif op.attributes:
        attribute = op.attributes[rng.choice(sorted(op.attributes))]
        if attribute.HasField("int_value"):
            attribute.int_value = number
        elif attribute.ints_value.values:
            attribute.ints_value.values[rng.randrange(len(attribute.ints_value.values))] = number
        elif attribute.tensor_value.dtype == tensor_pb2.DTYPE_I64 and not attribute.tensor_value.shape:
            attribute.tensor_value.CopyFrom(tensor_pb2.Tensor(dtype=tensor_pb2.DTYPE_I64, ints=[number]))


def test_mutated_programs_are_refused_or_run_but_never_harm_the_server(start_server):
    def varied(x, w):
        def step(i, v, kept):
            image = eddy.max_pool2d(eddy.conv2d(eddy.reshape(v, (1, 1, -1, 4)), w, padding=1), 2)
            values, places = eddy.top_k(eddy.reshape(image, (-1,)), 2)
            v = eddy.cond(i % 2 == 0, lambda: v.at[places].add(values[:, None]), lambda: eddy.concat([v[1:], v[:2]]))
            return i + 1, eddy.softmax(v, axis=1) @ eddy.cumulative_prod(v[:4].T, axis=0), kept.append(v[i])

        _, v, kept = eddy.while_loop(lambda i, *_: i < 3, step, (0, x, eddy.TensorArray("f32", [None])))
        return eddy.sum(eddy.pad(v, 1)) + eddy.max(kept.stack())

    original = eddy.trace(varied, {"x": eddy.Spec("f32", [None, 4]), "w": eddy.Spec("f32", [2, 1, 3, 3])}).proto
    for region in original.regions:
        for op in region.ops:
            for result in op.results:
                result.ClearField("type")
    inputs = {"x": np.ones((6, 4), np.float32), "w": np.ones((2, 1, 3, 3), np.float32)}
    server = start_server("--memory_limit=100000000")
    rng, outcomes = random.Random(0), set()
    for _ in range(1500):
        program = program_pb2.Program()
        program.CopyFrom(original)
        for _ in range(rng.randint(1, 2)):
            mutate(program, rng)
        try:
            server.client.load(eddy.Program(program)).split(wrt=["x", "w"]).value_and_grad(inputs, timeout=0.2)
            outcomes.add(Code.OK)
        except eddy.Error as error:
            assert error.code not in (Code.INTERNAL, Code.UNKNOWN, Code.UNAVAILABLE), f"{error}\n{program}"
            outcomes.add(error.code)
    assert outcomes >= {Code.OK, Code.INVALID_ARGUMENT, Code.OUT_OF_RANGE}
    eventually(lambda: server.holdings() == (0, 0))
