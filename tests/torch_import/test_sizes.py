"""Which sizes stay dynamic, what they are called, and the checks that keep export's assumptions true."""

import pytest
import torch
from tests.torch_import.comparison import Forward, Imported
from torch import nn
from torch.export import Dim

import eddy


def ramp(*shape):
    return torch.arange(1.0, 1 + torch.Size(shape).numel()).reshape(shape)


class Two(nn.Module):
    def forward(self, x, y):
        return x + y[: x.shape[0], :1]


def shapes(program):
    return [list(spec.shape) for name, spec in program.inputs.items() if name not in program.parameters]


def test_sizes_are_dynamic_where_the_module_allows_and_equal_ones_share_a_name():
    module = Forward(lambda self, x, y: self.layer(x) + y, layer=nn.Linear(3, 2))
    assert shapes(eddy.torch.convert(module, (ramp(4, 3), ramp(4, 2)))) == [["x_0_0", 3], ["x_0_0", 2]]


def test_dynamic_shapes_names_bounds_and_fixes_sizes(client):
    declared = {"x": {0: Dim("rows", max=6)}, "y": [Dim("spare"), Dim.STATIC]}
    program = eddy.torch.convert(Two(), (ramp(4, 3), ramp(7, 2)), dynamic_shapes=declared)
    assert shapes(program) == [["rows", 3], ["spare", 2]]
    model = Imported(client, Two(), program)
    model.check((ramp(6, 3), ramp(6, 2)))
    with pytest.raises(eddy.FailedPreconditionError, match="only for sizes with rows <= 6"):
        model.run(ramp(7, 3), ramp(9, 2))
    assert shapes(eddy.torch.convert(Two(), (ramp(4, 3), ramp(7, 2)), dynamic_shapes={})) == [[4, 3], [7, 2]]


def test_an_int_argument_may_be_dynamic(client):
    program = eddy.torch.convert(
        Forward(lambda x, n: x.repeat(n) * n), (ramp(2), 3), dynamic_shapes=((None, Dim.DYNAMIC),)
    )
    assert client.load(program).run({"x_0": [1, 2], "x_1": 2})[0].tolist() == [2, 4, 2, 4]


@pytest.mark.parametrize(
    ("function", "right", "refused", "message"),
    [
        (lambda x: x if len(x.shape) and x.shape[0] > 3 else -x, [4, 9], [3], "x_0_0 > 3"),
        (lambda x: x if x.shape[0] % 2 else -x, [1, 7], [4], "% 2"),
        (lambda x: x[:4].sum() / x[:4].shape[0], [4, 9], [3], "x_0_0 >= 4"),
        (lambda x: -x if x.shape[0] == 1 else x, [0, 2], [1], "x_0_0 != 1"),
        (lambda x: x.sum() + (1 if x.shape[0] else 7), [1, 2], [0], "x_0_0 != 0"),
        (lambda x: x.squeeze(), [0, 2], [1], "x_0_0 != 1"),
        (lambda x: x.chunk(2)[1], [7, 8], [1], "exported only"),
        (lambda x: (x[1:] * x[:-1]).sum() + x[:2].sum() + x[x > 2].sum(), [1, 2, 3], [], None),
        (lambda x: x * 2 if x.shape[0] > 1 else x + x, [0, 1, 2], [], None),
    ],
)
def test_a_size_gives_pytorchs_result_or_is_refused(client, function, right, refused, message):
    model = Imported(client, Forward(function), eddy.torch.convert(Forward(function), ramp(5)))
    for size in right:
        model.check((ramp(size),))
    for size in refused:
        with pytest.raises(eddy.FailedPreconditionError, match=message):
            model.run(ramp(size))


def test_a_batch_of_one_stays_fixed_where_the_module_depends_on_that(client):
    for function in (lambda x: x.squeeze(0), lambda x: x.view(3), lambda x: x * 2 if x.shape[0] == 1 else x):
        program = eddy.torch.convert(Forward(function), ramp(1, 3))
        assert shapes(program)[0][0] == 1
        Imported(client, Forward(function), program).check((ramp(1, 3),))


def test_sizes_are_fixed_with_a_warning_if_export_can_do_no_better(client):
    module = Forward(lambda x: x * {3: 2.0}[x.shape[0]])
    with pytest.warns(UserWarning, match="all sizes are fixed"):
        program = eddy.torch.convert(module, ramp(3))
    assert shapes(program) == [[3]]
    Imported(client, module, program).check((ramp(3),))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.sin, (ramp(2),)), "expected a torch.nn.Module or an ExportedProgram"),
        ((nn.ReLU(), {"input": ramp(2)}), "a dict goes in example_kwargs"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(TypeError, match=message):
        eddy.torch.convert(*arguments)
