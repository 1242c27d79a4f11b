"""What tracing records, and what it refuses. None of this needs a server."""

import concurrent.futures
import pickle
import sys
import threading

import numpy as np
import pytest

import eddy
from eddy import ArraySpec, Spec
from eddy._ops import primitives

VECTOR = {"x": Spec("f32", ["n"])}


def ops(program):
    return [op.name for region in program.proto.regions for op in region.ops if op.name not in ("constant", "size")]


def described(function, **specs):
    """The type that tracing gives a function's result, as "f32[n, ?, 3]"."""
    seen = []
    eddy.trace(lambda **inputs: seen.append(repr(function(**inputs))), specs)
    return seen[0].split(" ", 1)[1].removesuffix(">")


def test_every_generated_wrapper_is_public():
    assert set(primitives.__all__) <= set(eddy.__all__)


def test_every_op_carries_the_users_line():
    line = sys._getframe().f_lineno + 1
    program = eddy.trace(lambda x: eddy.std(x[1:] + 1), VECTOR)
    assert list(program.proto.files) == [__file__]
    assert {op.location.line for op in program.proto.regions[0].ops} == {line}


def test_an_error_names_the_op_and_the_users_line():
    line = sys._getframe().f_lineno + 2
    with pytest.raises(eddy.TraceError, match=r"matmul: cannot multiply shapes \[2, 3\] and \[2, 3\]") as caught:
        eddy.trace(lambda x: x @ x, {"x": Spec("f32", [2, 3])})
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, ValueError)
    assert (error.op, error.file, error.line, error.reason) == ("matmul", __file__, line, "SHAPE_MISMATCH")


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("f32", "f64", "f64"),
        ("f16", "bf16", "f32"),
        ("i8", "u8", "i32"),
        ("u8", "i32", "i32"),
        ("i64", "f16", "f16"),
        ("bool", "i8", "i8"),
    ],
)
def test_tensors_promote(a, b, expected):
    assert described(lambda a, b: a * b, a=Spec(a), b=Spec(b)) == f"{expected}[]"
    assert eddy.result_type(b, a) == expected


@pytest.mark.parametrize(
    ("dtype", "function", "expected"),
    [
        ("f16", lambda x: x + 1.5, "f16[]"),
        ("f64", lambda x: 2 * x, "f64[]"),
        ("i8", lambda x: x + 1, "i8[]"),
        ("i64", lambda x: x * 0.5, "f32[]"),
        ("i64", lambda x: x / x, "f32[]"),
        ("i32", eddy.sqrt, "f32[]"),
        ("i32", eddy.floor, "i32[]"),
        ("u8", eddy.sum, "i64[]"),
        ("bool", lambda x: x + 1, "i64[]"),
        ("f32", lambda x: x / np.sqrt(2), "f32[]"),
        ("f32", lambda x: np.ones(2) + x, "f64[2]"),
        ("f64", lambda x: x + [0.1, 0.2], "f64[2]"),  # noqa: RUF005
        ("f64", lambda x: eddy.asarray([[x, 1], [2, x]]), "f64[2, 2]"),
        ("f64", lambda x: eddy.asarray(1), "i64[]"),
        ("f64", lambda x: eddy.asarray(1.0), "f32[]"),
        ("f64", lambda x: eddy.cond(x > 0, lambda: 0, lambda: x), "f64[]"),
        ("f64", lambda x: eddy.cond(x > 0, lambda: 0, lambda: 0.5), "f32[]"),
        ("f64", lambda x: eddy.while_loop(lambda s: s < 9, lambda s: (s + x,), (0,))[0], "f64[]"),
        ("f64", lambda x: eddy.while_loop(lambda s: s < 9, lambda s: (10,), (x,))[0], "f64[]"),
    ],
)
def test_numbers_take_the_dtype_beside_them(dtype, function, expected):
    assert described(lambda x: function(x), x=Spec(dtype)) == expected


def test_a_number_in_loop_state_takes_its_dtype_through_a_branch_and_an_inner_loop():
    def function(x):
        def step(i, total):
            (total,) = eddy.while_loop(
                lambda t: t < 1, lambda t: (eddy.cond(x > 0, lambda: t + x, lambda: t),), (total,)
            )
            return i + 1, total

        return eddy.while_loop(lambda i, total: i < 3, step, (0, 0.0))[1]

    assert described(function, x=Spec("f64")) == "f64[]"


def test_a_carried_size_stays_known_only_if_the_step_preserves_it():
    def function(x):
        return eddy.while_loop(lambda v: v.shape[1] < 9, lambda v: (eddy.concat([v, v], axis=1),), (x,))[0]

    assert described(function, x=Spec("f32", ["n", 2, 3])) == "f32[n, ?, 3]"


def test_branches_keep_the_sizes_that_they_agree_on():
    def function(x):
        return eddy.cond(eddy.any(x > 0), lambda: {"v": x, "none": None}, lambda: {"none": None, "v": x[:, :1]})["v"]

    assert described(function, x=Spec("f32", ["n", 2])) == "f32[n, ?]"


def test_sizes_pass_through_shapes():
    x = Spec("f32", ["n", 6])
    assert described(lambda x: eddy.reshape(x, (-1, 2, 3)), x=x) == "f32[n, 2, 3]"
    assert described(lambda x: eddy.zeros(x.shape, "i8"), x=x) == "i8[n, 6]"
    assert described(lambda x: eddy.arange(x.shape[0]), x=x) == "i64[n]"
    assert described(lambda x: x[::-1, None, 1:100:2], x=x) == "f32[n, 1, 3]"
    assert described(lambda x: eddy.TensorArray("f32", ["n", None]), x=x) == "array<f32[n, ?]>"


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, i: x[:, ...], []),
        (lambda x, i: x[i], ["gather"]),
        (lambda x, i: x[i, -1], ["gather"]),
        (lambda x, i: x[:, 1:, ::2], ["slice"]),
        (lambda x, i: x.at[i, 0].set(x[0, 0]), ["gather", "scatter"]),
        (lambda x, i: x.at[i].add(x[0]), ["gather", "scatter_add"]),
        (lambda x, i: x.at[:, :2, :2].set(x[:, 2:, 3:]), ["slice", "slice_update"]),
    ],
)
def test_an_access_is_one_op(function, expected):
    assert ops(eddy.trace(function, {"x": Spec("f32", ["n", 4, 5]), "i": Spec("i64")})) == expected


def escapes_a_branch(x):
    inner = []
    eddy.cond(x[0] > 0, lambda: inner.append(x + 1), lambda: None)
    return inner[0]


@pytest.mark.parametrize(
    ("function", "kind", "message"),
    [
        (lambda x: x if x[0] > 0 else -x, TypeError, "eddy.cond"),
        (lambda x: range(x.shape[0]), TypeError, "eddy.while_loop"),
        (lambda x: list(x), TypeError, "not static"),
        (lambda x: np.asarray(x), TypeError, "NumPy cannot read it"),
        (lambda x: x.__setitem__(0, 1), TypeError, r"x\.at\[index\]"),
        (escapes_a_branch, ValueError, "inside a branch or a loop"),
        (lambda x: eddy.trace(lambda y: x + y, {"y": Spec("f32")}), ValueError, "another trace"),
        (lambda x: x & x, TypeError, "integer or bool"),
        (lambda x: eddy.astype(x, "u8") + 300, ValueError, "300 does not fit in u8"),
        (lambda x: eddy.astype(x, "f128"), TypeError, "not one of Eddy's dtypes"),
        (lambda x: x[0, 0], IndexError, "too many"),
        (lambda x: x[0.5], IndexError, "an index is"),
        (lambda x: eddy.zeros(3)[3], IndexError, "out of range"),
        (lambda x: eddy.sum(x, axis=1), IndexError, "axis 1"),
        (lambda x: eddy.zeros(-2), ValueError, "negative"),
        (lambda x: x.at[0].set(eddy.asarray(1.0, "f64")), TypeError, "without loss"),
        (lambda x: eddy.cond(x > 0, lambda: x, lambda: x), TypeError, "eddy.all"),
        (lambda x: eddy.cond(True, x, x), TypeError, "function without arguments"),
        (lambda x: eddy.cond(True, lambda: x, lambda: (x, x)), TypeError, "one branch returns"),
        (lambda x: eddy.cond(True, lambda: x, lambda: x[0]), TypeError, "dtype and rank"),
        (lambda x: eddy.while_loop(lambda v: True, lambda v: (v > 0,), (x,)), TypeError, "carried value 0"),
        (lambda x: eddy.while_loop(lambda v: True, lambda v: (v, v), (x,)), TypeError, "the step returns"),
        (lambda x: eddy.while_loop(lambda v: True, lambda v: v, x), TypeError, "must be a tuple"),
        (lambda x: eddy.TensorArray("f32", [2]).append(x[0]), TypeError, "an element"),
        (lambda x: "text", TypeError, "but got str"),
    ],
)
def test_mistakes_are_explained(function, kind, message):
    with pytest.raises(kind, match=message) as caught:
        eddy.trace(function, VECTOR)
    assert isinstance(caught.value, eddy.TraceError)
    assert caught.value.file == __file__


def test_tensor_functions_need_a_trace():
    with pytest.raises(eddy.TraceError, match=r"eddy\.trace"):
        eddy.zeros(3)


def test_a_constant_is_what_the_array_held_when_it_was_used():
    array = np.ones(2, np.float32)

    def function(x):
        result = x + array
        array[:] = 7
        return result

    (constant,) = (op for op in eddy.trace(function, VECTOR).proto.regions[0].ops if op.name == "constant")
    assert constant.attributes["value"].tensor_value.data == np.ones(2, np.float32).tobytes()


def test_traces_on_several_threads_do_not_mix():
    barrier = threading.Barrier(4)

    def traced(count):
        def function(x):
            for i in range(count):
                x = x + 1
                if i < 3:
                    barrier.wait()
            return x

        return ops(eddy.trace(function, VECTOR))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(traced, range(3, 7))) == [["add"] * count for count in range(3, 7)]


def test_a_program_survives_as_bytes():
    specs = {"x": Spec("f64", ["n", None, 2]), "rows": ArraySpec("i32", [None], depth=2)}
    program = eddy.trace(lambda x, rows, w: {"y": x * w, "rows": rows}, specs, parameters={"w": np.ones(2)})
    copy = eddy.Program.from_bytes(program.to_bytes())
    assert copy.inputs == {**specs, "w": Spec("f64", [2])}
    assert copy.output_names == ["y", "rows"]
    with pytest.raises(eddy.InvalidArgumentError):
        eddy.Program.from_bytes(b"\xff not a program")


def test_a_dtype_equals_its_name_and_numpys():
    assert eddy.int8 == "i8"
    assert eddy.int8 == np.int8
    assert np.zeros(1, eddy.int8).dtype == np.int8
    assert eddy.int8 != eddy.uint8
    assert eddy.finfo("f16").max == 65504
    assert eddy.iinfo(eddy.uint8).max == 255
    assert eddy.isdtype(eddy.bfloat16, ("bool", "real floating"))


def test_axes_may_be_any_collection_where_several_are_allowed():
    shapes = []
    eddy.trace(lambda x: shapes.append(eddy.expand_dims(x, np.array([0, 2])).shape), {"x": eddy.Spec("f32", [3])})
    assert shapes == [(1, 3, 1)]
    with pytest.raises(eddy.TraceError, match="stack: the axis must be an int"):
        eddy.trace(lambda x: eddy.stack([x, x], {}), {"x": eddy.Spec("f32", [3])})
