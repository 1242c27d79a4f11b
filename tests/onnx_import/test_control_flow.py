"""Branches, loops, sequences and functions: values against ONNX Runtime, and gradients against finite differences."""

import numpy as np
import pytest

import eddy

from .small_models import assert_close, assert_gradients_match_differences, assert_matches_runtime, normal, parse


def doubles(*shape, seed=0):
    return normal(*shape, dtype=np.float64, seed=seed)


BRANCH = """
g (double[n] x) => (double[?] y) {
    total = ReduceMean <keepdims = 0> (x)
    zero = Constant <value = double {0}> ()
    positive = Greater(total, zero)
    y = If (positive) <
        then_branch = a () => (double[?] r) <double[1] v = {1.5}> { s = Sqrt(total) t = Mul(x, s) r = Mul(t, v) },
        else_branch = b () => (double[?] r) <double[1] v = {0.5}> { t = Concat <axis = 0> (x, v) r = Mul(t, w) }>
}"""
UNTIL_LARGE = """
g (double[n] x, int64 most) => (double[n] last, double[?, n] all) {
    go = Constant <value = bool {1}> ()
    last, all = Loop (most, go, x) <body = b (int64 i, bool c, double[n] v) => (bool more, double[n] u, double[n] s) {
        u = Mul(v, w)
        count = Cast <to = 11> (i)
        s = Mul(u, count)
        size = ReduceSumSquare <keepdims = 0> (u)
        limit = Constant <value = double {50}> ()
        more = Less(size, limit)
    }>
}"""
NESTED = """
g (double[n] x, int64 most) => (double[?] y) {
    y = Loop (most, "", x) <body = outer (int64 i, bool c, double[?] v) => (bool d, double[?] grown) {
        d = Identity(c)
        u = Loop (i, c, v) <body = inner (int64 j, bool e, double[?] a) => (bool f, double[?] b) {
            f = Identity(e)
            same = Constant <value = int64 {1}> ()
            is_second = Equal(j, same)
            b = If (is_second) <then_branch = p () => (double[?] r) { r = Mul(a, w) },
                                else_branch = q () => (double[?] r) { r = Tanh(a) }>
        }>
        grown = Concat <axis = 0> (u, x)
    }>
}"""
SCAN = """
g (double[2] h, double[2, t] xs, double[t, 2] zs) => (double[2] last, double[2, t] ys, double[t, 2] us) {
    last, ys, us = Scan (h, xs, zs) <
        num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [0, 1],
        scan_output_axes = [1, 0], scan_output_directions = [1, 0],
        body = b (double[2] a, double[2] x, double[2] z) => (double[2] next, double[2] y, double[2] u) {
            p = Mul(a, w) q = Add(p, x) next = Tanh(q) y = Mul(next, z) u = Sub(x, z)
        }>
}"""
COLLECTED = """
g (double[n] x, int64 most) => (double[?] y) {
    none = SequenceEmpty <dtype = 11> ()
    parts, last = Loop (most, "", none, x) <body = b (int64 i, bool c, seq(double[]) s, double[?] v)
                                                 => (bool d, seq(double[]) t, double[?] u) {
        d = Identity(c)
        t = SequenceInsert(s, v)
        longer = Concat <axis = 0> (v, w)
        u = Mul(longer, longer)
    }>
    y = ConcatFromSequence <axis = 0> (parts)
}"""
EDITED = """
g (double[n, 2] x, int64[k] lengths, int64 at) => (double[?, 2] y, double[?, 2] z, int64 count, double[2, ?] rows) {
    parts = SplitToSequence(x, lengths)
    z = SequenceAt(parts, at)
    fewer = SequenceErase(parts, at)
    scaled = Mul(x, w)
    more = SequenceInsert(fewer, scaled, at)
    y = ConcatFromSequence <axis = 0> (more)
    count = SequenceLength(fewer)
    each = SplitToSequence <keepdims = 0> (scaled)
    rows = ConcatFromSequence <axis = -1, new_axis = 1> (each)
}"""
MAPPED = """
g (double[n, 2] x, int64 length) => (double[?, 2] y) {
    parts = SplitToSequence(x, length)
    mapped = SequenceMap (parts, w) <body = b (double[?, 2] part, double[1] factor) => (double[?, 2] r) {
        total = ReduceMean(part) p = Mul(part, total) r = Mul(p, factor)
    }>
    y = ConcatFromSequence <axis = 0> (mapped)
}"""
CASES = {
    "if": (BRANCH, [{"x": np.array([1.0, 2.0])}, {"x": np.array([1.0, -2.0, -3.0])}]),
    "loop": (UNTIL_LARGE, [{"x": doubles(3), "most": 100}, {"x": doubles(2), "most": 2}]),
    "nested": (NESTED, [{"x": doubles(2), "most": 4}, {"x": doubles(3), "most": 0}]),
    "scan": (SCAN, [{"h": doubles(2), "xs": doubles(2, t), "zs": doubles(t, 2, seed=1)} for t in (1, 5)]),
    "collected": (COLLECTED, [{"x": doubles(2), "most": 3}, {"x": doubles(1), "most": 1}]),
    "edited": (EDITED, [{"x": doubles(6, 2), "lengths": np.array([1, 3, 2]), "at": at} for at in (0, 2, -2)]),
    "mapped": (MAPPED, [{"x": doubles(n, 2), "length": 2} for n in (5, 4)]),
}
SINCE = {"collected": 13, "mapped": 17}


@pytest.mark.parametrize(
    ("case", "opset"), [(case, opset) for case in CASES for opset in (11, 12, 13, 17) if opset >= SINCE.get(case, 11)]
)
def test_values_match_onnx_runtime(client, case, opset):
    text, calls = CASES[case]
    assert_matches_runtime(client, parse(text, opset, w=[1.3]), *calls)


@pytest.mark.parametrize("case", CASES)
def test_gradients_match_finite_differences(client, case):
    text, calls = CASES[case]
    found = [assert_gradients_match_differences(client, parse(text, w=[1.3]), inputs) for inputs in calls]
    assert any(gradients["w"] != 0 for gradients in found)


def test_initializers_of_subgraphs_are_parameters_even_if_they_share_a_name():
    parameters = eddy.onnx.load(parse(BRANCH, w=[1.3])).parameters
    assert {name: x.item() for name, x in parameters.items() if name == "w"} == {"w": 1.3}
    assert sorted(parameters) == ["v", "v_2", "w"]
    assert sorted(x.item() for x in parameters.values()) == [0.5, 1.3, 1.5]


def test_a_body_may_end_a_loop_that_has_only_a_count(client):
    model = parse(UNTIL_LARGE.replace("(most, go, x)", '(most, "", x)'), w=[1.3])
    assert_matches_runtime(client, model, {"x": doubles(3), "most": 100})


def test_a_loop_without_trips_keeps_the_sizes_of_its_scan_outputs(client):
    last, every = client.load(eddy.onnx.load(parse(UNTIL_LARGE, w=[1.3]))).run({"x": np.ones(3), "most": 0})
    assert (last.tolist(), every.shape) == ([1, 1, 1], (0, 3))


def test_a_condition_on_static_sizes_picks_its_branch_at_import(client):
    model = parse("""
    g (float[n, 1] x) => (float[] y) <int64 one = {1}, int64[1] axes = {1}> {
        shape = Shape(x) width = Gather(shape, one) is_thin = Equal(width, one)
        y = If (is_thin) <then_branch = a () => (float[] r) { r = Squeeze(x, axes) },
                          else_branch = b () => (float[] r) { r = Neg(x) }>
    }""")
    assert client.load(eddy.onnx.load(model)).run({"x": [[1], [2]]})[0].tolist() == [1, 2]
    with pytest.raises(eddy.UnsupportedOpsError, match=r"If \(branches whose results differ in rank\)"):
        eddy.onnx.load(model, inputs={"x": eddy.Spec("f32", [None, None])})


def test_an_empty_sequence_takes_its_rank_from_the_other_branch(client):
    model = parse("""
    g (bool c, float[2] x, float[3] z) => (seq(float[]) y) {
        s = If (c) <then_branch = a () => (seq(float[]) r) { r = SequenceEmpty() },
                    else_branch = b () => (seq(float[]) r) { r = SequenceConstruct(x) }>
        y = SequenceInsert(s, z)
    }""")
    assert_matches_runtime(client, model, *({"c": c, "x": normal(2), "z": normal(3)} for c in (True, False)))


def test_an_optional_is_a_list_of_one_item_or_none(client):
    model = parse("""
    g (float[2] x, optional(float[2]) bias) => (float[2] y) {
        is_there = OptionalHasElement(bias)
        y = If (is_there) <then_branch = a () => (float[2] r) { b = OptionalGetElement(bias) r = Add(x, b) },
                           else_branch = b () => (float[2] r) { r = Identity(x) }>
    }""")
    x = np.float32([1, 2])
    loaded = client.load(eddy.onnx.load(model))
    assert [loaded.run({"x": x, "bias": bias})[0].tolist() for bias in ([], [x])] == [[1, 2], [2, 4]]
    assert client.load(eddy.onnx.load(model, constants={"bias": None})).run({"x": x})[0].tolist() == [1, 2]


def test_functions_take_attributes_defaults_overloads_and_absent_inputs(client):
    model = parse("""
    g (float[n] x) => (float[n] a, float[n] b, float[n] c) <float top = {0.5}> {
        a = local.Outer <slope = 0.25> (x, top)
        b = local.Outer (x)
        c = local.Outer:negated (x)
    }
    <domain: "local", opset_import: ["": 17, "local": 1]>
    Outer <slope: float = 0.5> (x, top) => (y) { z = local.Inner <alpha: float = @slope> (x) y = Clip(z, "", top) }
    <domain: "local", overload: "negated", opset_import: ["": 17, "local": 1]>
    Outer (x) => (y) { z = local.Inner(x) y = Neg(z) }
    <domain: "local", opset_import: ["": 17]>
    Inner <alpha> (x) => (y) { y = LeakyRelu <alpha: float = @alpha> (x) }
    """)
    outputs = client.load(eddy.onnx.load(model)).run({"x": [-4, 2]})
    assert_close(outputs, list(np.float32([[-1, 0.5], [-2, 2], [0.04, -2]])))


def test_each_trip_and_each_node_draws_its_own_numbers(client):
    program = eddy.onnx.load(
        parse("""
    g (int64 n) => (float[?, 500] a, float[?, 500] b) {
        a, b = Loop (n, "") <body = b (int64 i, bool c) => (bool d, float[500] u, float[500] v) {
            d = Identity(c)
            u = RandomUniform <shape = [500], low = 2.0, high = 4.0> ()
            v = RandomNormalLike <mean = 3.0, scale = 2.0> (u)
        }>
    }""")
    )
    loaded = client.load(program)
    (a, b), (again, _), (other, _) = (loaded.run({"n": 4, program.key_input: key}) for key in (1, 1, 2))
    assert (a == again).all() and (a != other).any() and (a[0] != a[1]).any()
    assert a.min() >= 2 and a.max() <= 4
    np.testing.assert_allclose([a.mean(), b.mean(), b.std()], [3, 3, 2], atol=0.15)
