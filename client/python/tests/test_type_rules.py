"""Holds the types that tracing infers to those that the server infers."""

import pytest

import eddy
from eddy import ArraySpec, Spec, TensorArray
from eddy._specs import read_spec, shape_and_depth
from eddy._tracing.op_table import OPS
from eddy._tracing.type_rules import RULES

# Only autodiff and lowering write ops with these rules.
SERVER_ONLY = {
    "sum_to",
    "conv_weight_grad",
    "pool_scatter",
    "pool_gather",
    "pool_grad",
    "accumulate",
    "array_get",
    "array_dense",
    "custom_gradient",
    "tape_append",
}
SHAPES = {
    "static": ([2, 4, 6, 8], [6, 2, 3, 3]),
    "named": (["n", 4, "h", "w"], ["o", 2, 3, 3]),
    "all named": (["n", "c", "h", "w"], ["o", "g", "kh", "kw"]),
}


@eddy.custom_vjp
def with_rule(x, rows):
    raise AssertionError("fwd takes its place")


with_rule.defvjp(lambda x, rows: ((x[:, 1:], x, rows, eddy.argmax(x)), x * x), lambda square, g: (square, g[2]))


def every_rule(x, w):
    rows = TensorArray.unstack(x)
    index = eddy.argmax(x, axis=1)
    eddy.emit("x", x)
    return (
        eddy.asarray([[1, 2]], "u8"),
        eddy.arange(x.shape[0]),
        rows.size(),
        x[:, :1] < x,
        eddy.astype(x, "bf16") + eddy.ones((1, 1, 1, 1, 1), "bf16"),
        eddy.argsort(x),
        eddy.stop_gradient(rows),
        eddy.sum(x, axis=(0, 2)),
        eddy.mean(x, axis=-1, keepdims=True),
        index,
        *eddy.top_k(x, 2, axis=1),
        eddy.take_along_axis(x, index[:, None], axis=1),
        x @ x.mT,
        x[0, 0, 0] @ x.mT,
        x @ x[0, 0, 0],
        eddy.reshape(x, (x.shape[0], -1)),
        eddy.reshape(x, (-1, *x.shape[1:])),
        eddy.broadcast_to(x, (5, *x.shape)),
        x[1:, ::-1, 1:5:2],
        x.at[:, 1:3].set(0),
        eddy.concat([x, x], axis=1),
        eddy.concat([x, eddy.zeros((0, *x.shape[1:]))]),
        eddy.pad(x, [(0, 0), (0, 0), (1, 2), (0, 1)]),
        x[:, index],
        x.at[0, index].add(1),
        eddy.conv2d(x, w, padding=1, groups=2),
        eddy.conv2d(x, w, stride=(2, 1), dilation=2, groups=2),
        eddy.conv_transpose2d(eddy.conv2d(x, w, groups=2), w, stride=2, output_padding=1, groups=2),
        eddy.max_pool2d(x, 2),
        eddy.avg_pool2d(x, 3, stride=1, padding=1),
        eddy.attention(x, x[:, :1, 1:], x[:, :, 1:, :2], causal=True),
        TensorArray("i32", [x.shape[0], None, 3], depth=2),
        rows.append(x[0]).write(0, x[1]),
        rows.read(0),
        *rows.pop(),
        rows.stack(),
        *eddy.value_and_grad(lambda v: eddy.sum(v * v))(x),
        eddy.grad(lambda a: eddy.sum(a.read(0)))(rows),
        *with_rule(x, rows),
        *eddy.checkpoint(lambda: (-x, eddy.concat([x, x]), rows.append(x[0])))(),
        eddy.random.split(0, x.shape[0]),
        eddy.random.fold_in(0, index),
        eddy.random.uniform(0, x.shape, "bf16"),
        eddy.random.normal(0),
        eddy.random.integers(0, (x.shape[0], 2), 0, 5),
        eddy.random.categorical(0, x, axis=1),
        eddy.random.permutation(0, x.shape[0]),
        eddy.dropout(0, x, 0.5),
        eddy.segment_ids([0, 1, 2], x.shape[0]),
        eddy.segment_sum(x, [0, 1, 2]),
        eddy.segment_max(x, index[:, 0, 0]),
        x.at[index].max(0),
        *eddy.scan(lambda total, row: (total + row, row), x[0], x, reverse=True),
        eddy.cond(index[0, 0, 0] > 0, lambda: x, lambda: x[:, :1]),
        eddy.switch(index[0, 0, 0], [lambda: x, lambda: -x], default=lambda: x[:1]),
        *eddy.while_loop(lambda v, a: v.shape[0] < 9, lambda v, a: (eddy.concat([v, v]), a.append(v[0])), (x, rows)),
    )


def traced(shapes):
    return eddy.trace(every_rule, {"x": Spec("f32", shapes[0]), "w": Spec("f32", shapes[1])})


def test_every_kind_of_rule_is_exercised():
    used = {OPS[op.name].rule for region in traced(SHAPES["static"]).proto.regions for op in region.ops}
    assert used == set(RULES) | {"branch", "loop", "vjp", "pullback", "custom_vjp", "checkpoint"}
    assert {info.rule for info in OPS.values()} == used | SERVER_ONLY


def known(spec: Spec | ArraySpec):
    return spec.dtype, *shape_and_depth(spec)


@pytest.mark.parametrize("sizes", SHAPES)
def test_the_server_infers_the_same_types(client, sizes):
    program = traced(SHAPES[sizes])
    body = program.proto.regions[0]
    declared = {result.id: read_spec(result.type) for op in body.ops for result in op.results}
    for region in program.proto.regions:
        for op in region.ops:
            for result in op.results:
                result.ClearField("type")
    assert [known(spec) for spec in client.load(program).outputs] == [known(declared[i]) for i in body.results]
