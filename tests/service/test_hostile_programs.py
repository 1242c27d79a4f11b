"""No program takes the server far past its memory limit, or past its stack; each refusal names the limit."""

import math
from pathlib import Path

import grpc
import numpy as np
import pytest
from tests.harness.waiting import eventually

import eddy
from eddy.v1 import program_pb2, service_pb2, tensor_pb2

LIMIT = 1_000_000_000
WIDEST, LONGEST_ATTRIBUTE, MOST_NAMES = 250_000, 65_536, 65_536
Export = service_pb2.ExportProgramRequest


def peak_resident(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def assert_sound(server):
    assert server.client.load("eddy 1 (%x: f64[]) { %y = add(%x, %x) yield %y }").run({"x": np.float64(3)}) == (6,)
    eventually(lambda: server.holdings() == (0, 0))


def chain(ops, dims=""):
    body = "".join(f"%{i + 1} = sin(%{i}) " for i in range(ops))
    return f"eddy 1 (%0: f64[{dims}]) {{ {body} yield %{ops} }}"


def run_traced(client, function, x):
    client.load(eddy.trace(function, {"x": eddy.Spec("f32", [None] * x.ndim)})).run({"x": x})


def terabyte_tensor(client):
    run_traced(client, lambda x: eddy.exp(x + eddy.arange(250_000_000_000, dtype="f32")), np.ones(1, np.float32))


def endless_array(client, shape):
    def grow(x):
        empty = eddy.TensorArray("f32", [None] * len(shape))
        return eddy.while_loop(lambda v, _: eddy.sum(v) > 0, lambda v, a: (eddy.sqrt(v), a.append(v)), (x, empty))

    run_traced(client, grow, np.ones(shape, np.float32))


def endless_tape(client):
    def grow(x):
        return eddy.while_loop(lambda v: v[0] > 0, lambda v: (eddy.sqrt(v),), (x,))[0]

    split = client.load(eddy.trace(grow, {"x": eddy.Spec("f32", [None])})).split(wrt=["x"])
    split.forward({"x": np.ones(100, np.float32)})


def ops_that_lower_to_many(client):
    body = "".join(f"%{i + 1} = softmax(%{i}, axis=0) " for i in range(100_000))
    client.load(f"eddy 1 (%0: f64[{', '.join('?' * 32)}]) {{ {body} yield %100000 }}")


def gradients_of_gradients(client):
    body = "%y0 = sin(%x0)"
    for i in range(1, 40):
        body = f"%v{i} = vjp(%x{i}) (%x{i - 1}) {{ {body} yield %y{i - 1} }} %y{i} = pullback(%v{i}, %v{i})"
    client.load(f"eddy 1 (%x39: f64[n]) {{ {body} yield %y39 }}")


def programs_that_are_kept(client):
    text, kept = chain(50_000, "n"), []
    while True:
        kept.append(client.load(text))


GREEDY = {
    "a tensor of 1 TB": terabyte_tensor,
    "an array of tiny tensors": lambda client: endless_array(client, [1]),
    "a chain of the most ops": lambda client: client.load(chain(2_000_000)),
    "an array of large tensors": lambda client: endless_array(client, [1_000_000]),
    "ops that lower to many": ops_that_lower_to_many,
    "a tape": endless_tape,
    "a split of a long chain": lambda client: client.load(chain(400_000, "n")).split(wrt=["0"]),
    "an array of middling tensors": lambda client: endless_array(client, [30_000]),
    "gradients of gradients": gradients_of_gradients,
    "programs that are kept": programs_that_are_kept,
    "an array of large tensors, after programs": lambda client: endless_array(client, [1_000_000]),
}


def refusal(attempt, *arguments):
    """The message alone, since the error would keep the attempt's handles alive."""
    with pytest.raises(eddy.Error) as caught:
        attempt(*arguments)
    return str(caught.value)


@pytest.mark.meters_memory
def test_resident_memory_stays_near_the_limit_whatever_earlier_calls_have_freed(start_server):
    server = start_server(f"--memory_limit={LIMIT}", "--threads=2", "--device=cpu")
    for name, attempt in GREEDY.items():
        message = refusal(attempt, server.client)
        assert f"memory limit of {LIMIT} bytes" in message or "bytes of programs to derive" in message, name
        assert peak_resident(server) < 1.3 * LIMIT, name
        assert_sound(server)


def exported(server, **request):
    chunks = list(server.stub.ExportProgram(Export(**request)))
    return "".join(chunk.text for chunk in chunks) or b"".join(chunk.data for chunk in chunks)


def test_a_chain_of_200_000_ops_loads_prints_splits_runs_and_goes(server):
    ops, value, slope = 200_000, 1.0, 1.0
    for _ in range(ops):
        value, slope = math.sin(value), slope * math.cos(value)
    handle = server.load(chain(ops))
    assert exported(server, program=handle).count("sin(") == ops
    program = program_pb2.Program.FromString(exported(server, program=handle, format=Export.FORMAT_PROTOBUF))
    server.stub.DeleteProgram(service_pb2.DeleteProgramRequest(program=handle))
    (output,), gradients = (
        server.client.load(eddy.Program(program)).split(wrt=["0"]).value_and_grad({"0": np.float64(1)})
    )
    np.testing.assert_allclose([output, gradients["0"]], [value, slope], rtol=1e-8)
    assert_sound(server)


def test_a_large_constant_survives_both_forms(server):
    numbers = np.arange(100_000) % 251 - 125
    text = f"eddy 1 {{ %c = constant(value=i8[{numbers.size}] {numbers.tolist()}) yield %c }}"
    handle = server.load(text)
    message = program_pb2.Program.FromString(exported(server, program=handle, format=Export.FORMAT_PROTOBUF))
    for program in (text, exported(server, program=handle), eddy.Program(message)):
        np.testing.assert_array_equal(server.client.load(program).run({})[0], numbers)


def test_large_constants_that_differ_only_at_their_ends_are_not_merged(server):
    constants = "".join(f"%c{last} = constant(value=i64[20001] {[0] * 20_000 + [last]}) " for last in (1, 2))
    assert server.client.load(f"eddy 1 {{ {constants} %d = subtract(%c2, %c1) %s = sum(%d) yield %s }}").run({}) == (1,)


def message_of(regions=1, **fields):
    """A program whose body has the input 0, a bool[]."""
    program = program_pb2.Program(ir_version=1, input_names=["p"], regions=[{}] * regions, **fields)
    program.regions[0].arguments.add(id=0).type.dtype = tensor_pb2.DTYPE_BOOL
    return program


def nested_message():
    program = message_of(regions=10_001)
    for depth in range(10_000):
        program.regions[depth].ops.add(name="checkpoint", regions=[depth + 1])
    return program


def message_with(**op):
    program = message_of()
    program.regions[0].ops.add(**op)
    return program


def text_with(body):
    return f"eddy 1 (%p: bool[], %i: i64[]) {{ {body} yield }}"


def listed(pattern, count):
    return ", ".join(pattern.format(i) for i in range(count))


EXCESSIVE = {
    "nesting as text": (lambda: text_with("checkpoint() {" * 10_000 + "yield }" * 10_000), 200),
    "nesting as protobuf": (nested_message, 200),
    "rank as text": (lambda: f"eddy 1 (%x: f64[{listed('1', 33)}]) {{ yield }}", 32),
    "rank as protobuf": (
        lambda: message_with(name="constant", attributes={"value": {"tensor_value": {"shape": [1] * 33}}}),
        32,
    ),
    "operands as text": (lambda: text_with(f"%c = concat({listed('%p', WIDEST + 1)})"), WIDEST),
    "operands as protobuf": (lambda: message_with(name="concat", operands=[0] * (WIDEST + 1)), WIDEST),
    "results": (lambda: text_with(f"{listed('%r{}', WIDEST + 1)} = exp(%p)"), WIDEST),
    "branches": (lambda: text_with("switch(%i)" + "{ yield }" * (WIDEST + 1)), WIDEST),
    "inputs": (lambda: f"eddy 1 ({listed('%x{}: f64[]', WIDEST + 1)}) {{ yield }}", WIDEST),
    "a string as text": (lambda: text_with(f'check(%p, message="{"m" * (LONGEST_ATTRIBUTE + 1)}")'), LONGEST_ATTRIBUTE),
    "a string as protobuf": (
        lambda: message_with(name="check", attributes={"message": {"string_value": "m" * (LONGEST_ATTRIBUTE + 1)}}),
        LONGEST_ATTRIBUTE,
    ),
    "a list": (lambda: text_with(f"%s = sum(%i, axes=[{listed('0', LONGEST_ATTRIBUTE + 1)}])"), LONGEST_ATTRIBUTE),
    "a number": (lambda: text_with(f"%c = constant(value=f64[] {'0' * 4097})"), 4096),
    "names of sizes": (lambda: f"eddy 1 ({listed('%x{0}: f64[n{0}]', MOST_NAMES + 1)}) {{ yield }}", MOST_NAMES),
    "files as text": (
        lambda: text_with("".join(f'check(%p, message="") at "{i}":1 ' for i in range(MOST_NAMES + 1))),
        MOST_NAMES,
    ),
    "files as protobuf": (lambda: message_of(files=["f"] * (MOST_NAMES + 1)), MOST_NAMES),
}


@pytest.mark.parametrize(("make", "limit"), EXCESSIVE.values(), ids=EXCESSIVE)
def test_a_program_past_a_limit_is_refused_with_that_limit(server, make, limit):
    program = make()
    request = service_pb2.LoadProgramRequest(**{"text" if isinstance(program, str) else "program": program})
    with pytest.raises(grpc.RpcError) as caught:
        server.stub.LoadProgram(request)
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert f"limit of {limit}" in caught.value.details()
    assert_sound(server)


def test_a_loop_too_long_to_compile_is_interpreted_even_if_the_caller_would_wait(server):
    ops = 30_000
    body = "".join(f"%{i + 1} = add(%{i}, %step) " for i in range(ops))
    loaded = server.client.load(f"""eddy 1 (%start: i64[], %step: i64[], %end: i64[]) {{
        %r = while(%start) (%v) {{ %more = less(%v, %end) yield %more }} (%0) {{ {body} yield %{ops} }} yield %r }}""")
    assert loaded.run({"start": 0, "step": 2, "end": 5 * ops}, tier="compiled", profile=True) == (6 * ops,)
    assert "add" in {row.op for row in server.client.last_profile.rows}
