"""Every rule against eager PyTorch, in values and gradients, at two sizes from one import."""

import functools
import math

import numpy as np
import pytest
import torch
from tests.torch_import import rows
from tests.torch_import.comparison import TOLERANCES, Forward, as_tensor, error
from torch.utils import _pytree as pytree

import eddy
from eddy.torch._import import interpreter
from eddy.torch._import.rules import RULES
from eddy.torch._tensors import to_numpy

aten = torch.ops.aten
NAMES = {"torch": torch, "aten": aten, "F": torch.nn.functional, "math": math}
NAMES["attention"] = torch.nn.functional.scaled_dot_product_attention
REACHED = set()


def evaluate(row, tensors):
    return [y for y in pytree.tree_leaves(eval(row, NAMES | tensors)) if y is not None]


def convert(expressions, tensors, others):
    """One program for many rows, since an export takes much longer than a row."""

    def noting(target, *arguments):
        REACHED.add(target)
        return RULES[target](*arguments)

    module = Forward(lambda given: {f"row{i}": evaluate(row, given) for i, row in enumerate(expressions)})
    shapes = {
        name: {axis: torch.export.Dim.DYNAMIC for axis in range(x.ndim) if x.shape[axis] != others[name].shape[axis]}
        for name, x in tensors.items()
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(interpreter, "RULES", {target: functools.partial(noting, target) for target in RULES})
        return eddy.torch.convert(module, (tensors,), dynamic_shapes=((shapes,),))


def used(group, tensors):
    words = {word for row in rows.GROUPS[group] for word in "".join(c if c.isalpha() else " " for c in row).split()}
    return {name: x for name, x in tensors.items() if name in words}


@pytest.fixture(scope="module")
def imported(client):
    @functools.cache
    def of_group(group):
        tensors = used(group, rows.inputs(3, 5, seed=0))
        program = convert(rows.GROUPS[group], tensors, rows.inputs(6, 8, seed=0))
        return program, client.load(program).split(
            [f"x_0.{name}" for name, x in tensors.items() if x.is_floating_point()]
        )

    return of_group


@pytest.mark.parametrize(("group", "row"), [(group, row) for group, each in rows.GROUPS.items() for row in each])
def test_a_row_matches_pytorch(imported, group, row):
    program, split = imported(group)
    own = [i for i, name in enumerate(program.output_names) if name.startswith(f"row{rows.GROUPS[group].index(row)}.")]
    for n, m in ((3, 5), (6, 8)):
        tensors = used(group, rows.inputs(n, m, seed=n))
        floats = {name: x.requires_grad_() for name, x in tensors.items() if x.is_floating_point()}
        expected, cotangents, total = (
            list(map(as_tensor, evaluate(row, tensors))),
            {},
            torch.zeros((), requires_grad=True),
        )
        for i, y in zip(own, expected, strict=True):
            if y.is_floating_point():
                weights = torch.randn(y.shape, generator=torch.Generator().manual_seed(i)).to(y.dtype)
                cotangents[i], total = to_numpy(weights), total + (y * weights).sum()
        wanted = torch.autograd.grad(total, list(floats.values()), allow_unused=True, materialize_grads=True)

        feed = {f"x_0.{name}": to_numpy(x) for name, x in tensors.items()}
        outputs, found = split.value_and_grad(feed, [cotangents.get(i) for i in range(len(program.output_names))])
        for i, y in zip(own, expected, strict=True):
            assert error(outputs[i], y) <= TOLERANCES.get(y.dtype, 0), program.output_names[i]
        for name, gradient in zip(floats, wanted, strict=True):
            # PyTorch has some of its constants in f32.
            assert error(found[f"x_0.{name}"], gradient, floor=1e-3) <= 1e-7, name


@pytest.fixture(scope="module")
def draws(client):
    program = convert(list(rows.DRAWS), {"x": torch.full([5], 0.25)}, {"x": torch.empty(8000)})
    loaded = client.load(program)
    return [loaded.run({"x_0.x": np.full(8000, 0.25, np.float32), program.key_input: key}) for key in (1, 1, 2)]


@pytest.mark.parametrize("row", rows.DRAWS)
def test_draws_have_their_distribution_and_follow_the_key(draws, row):
    first, again, other = (each[list(rows.DRAWS).index(row)] for each in draws)
    mean, deviation = rows.DRAWS[row]
    assert first.dtype == to_numpy(evaluate(row, {"x": torch.full([5], 0.25)})[0]).dtype
    assert first.mean() == pytest.approx(mean, abs=0.05 * deviation)
    assert first.std() == pytest.approx(deviation, rel=0.06)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_two_draws_in_one_program_are_independent(draws):
    a, b = (draws[0][list(rows.DRAWS).index(row)] for row in ("torch.rand(x.shape)", "torch.rand_like(x)"))
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.05


# Export folds these away wherever it can, so each is in a graph of its own, after an input like X.
X = torch.arange(1.0, 7).view(2, 3)
FOLDED = {
    aten.sym_stride.int: lambda x: (x, 0),
    aten.sym_storage_offset.default: lambda x: (x,),
    aten.sym_numel.default: lambda x: (x,),
    aten.resize.default: lambda x: (x, [2, 2]),
    aten.lift_fresh_copy.default: lambda x: (x,),
}
ASSERTIONS = {
    aten._assert_async.default: (False,),
    aten._assert_async.msg: (False, "the model fails"),
    aten.sym_constrain_range.default: (5, 0, 4),
    aten.sym_constrain_range_for_size.default: (-1,),
}


def run_alone(client, target, arguments, expected):
    graph = torch.fx.Graph()
    x = graph.placeholder("x")
    node = graph.call_function(target, arguments(x))
    x.meta["val"], node.meta["val"] = X, expected
    graph.output([x if expected is None else node])
    module = torch.fx.GraphModule(torch.nn.Module(), graph)
    program = eddy.trace(lambda x: interpreter.Interpreter(None).run(module, [x]), {"x": eddy.Spec("f32", ["n", "m"])})
    return client.load(program).run({"x": X.numpy()})[0]


@pytest.mark.parametrize("target", FOLDED, ids=str)
def test_an_operator_that_export_folds_matches_pytorch(client, target):
    expected = target(*FOLDED[target](X))
    assert error(run_alone(client, target, FOLDED[target], expected), as_tensor(expected)) == 0


@pytest.mark.parametrize("target", ASSERTIONS, ids=str)
def test_an_assertion_fails_the_run(client, target):
    with pytest.raises(eddy.FailedPreconditionError, match="the model"):
        run_alone(client, target, lambda x: ASSERTIONS[target], None)


def test_the_rows_reach_every_rule(imported, draws):
    for group in rows.GROUPS:
        imported(group)
    # Only a program that was exported elsewhere has these, as test_exported.py shows.
    elsewhere = {getattr(aten, kind).input for kind in ("lstm", "gru", "rnn_tanh", "rnn_relu")}
    assert not " ".join(map(str, RULES.keys() - {*REACHED, *FOLDED, *ASSERTIONS, *elsewhere}))


def test_every_core_operator_has_a_rule():
    names = (
        name.removeprefix("aten::").partition(".")
        for name in torch._C._dispatch_get_all_op_names()
        if name.startswith("aten::")
    )
    operators = (getattr(getattr(torch.ops.aten, packet), overload or "default") for packet, _, overload in names)
    missing = {str(op) for op in operators if torch.Tag.core in op.tags and op not in RULES}
    # The first has complex results. Export replaces the next three by forms without mutation, and the last by a bool.
    assert missing == {
        "aten._fft_r2c.default",
        "aten._native_batch_norm_legit.default",
        "aten.resize_.default",
        "aten.atan2.out",
        "aten.sym_is_contiguous.default",
    }
