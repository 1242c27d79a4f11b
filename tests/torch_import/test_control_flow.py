"""Branches, loops, and the blocks that change how PyTorch computes."""

import numpy as np
import pytest
import torch
from tests.torch_import.comparison import Forward, Imported
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan

import eddy


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)), dtype=torch.float64)


def check(client, function, plain, examples):
    """`plain` is the same in ordinary Python, so that the oracle has none of export in it."""
    w = nn.Parameter(torch.tensor([1.5, -1.2, 1.1], dtype=torch.float64))
    model = Imported(client, Forward(plain, w=w), eddy.torch.convert(Forward(function, w=w), (examples[0],)))
    for x in examples:
        model.check((x,))


def test_cond_runs_and_differentiates_only_one_branch(client):
    check(
        client,
        lambda self, x: torch.cond(x.min() > 0, lambda x: x.log() * self.w, lambda x: x.sin(), (x,)),
        lambda self, x: x.log() * self.w if x.min() > 0 else x.sin(),
        [normal(4, 3), normal(2, 3).abs(), torch.zeros(1, 3).double()],
    )


def test_a_while_loop_has_as_many_trips_as_its_data_needs(client):
    def looped(self, x):
        return torch.while_loop(
            lambda v, i: v.square().sum() < 500, lambda v, i: (v * self.w, i + 1), (x, torch.tensor(0))
        )

    def plain(self, x):
        trips = 0
        while x.square().sum() < 500:
            x, trips = x * self.w, trips + 1
        return x, trips

    check(client, looped, plain, [normal(4, 3), normal(7, 3) / 9, normal(2, 3) * 99])


def test_scan_takes_any_number_of_rows(client):
    def scanned(self, x):
        return scan(lambda c, row: (c * self.w + row, c * row), x.new_ones(3), x, reverse=True)

    def plain(self, x):
        c, ys = x.new_ones(3), []
        for row in x.flip(0):
            ys.insert(0, c * row)
            c = c * self.w + row
        return c, torch.stack(ys)

    check(client, scanned, plain, [normal(4, 3), normal(7, 3)])


def test_map_is_applied_to_each_row(client):
    def mapped(self, x):
        return map_rows(lambda row, w: row.sin() * w, x, self.w)

    check(client, mapped, lambda self, x: x.sin() * self.w, [normal(4, 3)])


def test_each_trip_of_a_loop_draws_anew(client):
    def noisy(x):
        return torch.while_loop(
            lambda v, old, i: i < 2,
            lambda v, old, i: (torch.rand_like(v), v.clone(), i + 1),
            (x, x + 1, torch.tensor(0)),
        )

    new, old, _ = client.load(eddy.torch.convert(Forward(noisy), normal(4))).run({"x_0": np.full(4, 9.0), "key": 0})
    assert len({*new, *old} - {9}) == 8


def test_no_gradient_passes_through_no_grad(client):
    def forward(self, x):
        with torch.no_grad():
            scale = (x * self.w).abs().max()
            with torch.enable_grad():
                inner = x.sin() * self.w
        return x * self.w / scale + inner, scale

    with torch.no_grad():
        program = eddy.torch.convert(Forward(forward, w=nn.Parameter(normal(3))), normal(4, 3))
    Imported(client, Forward(forward, w=nn.Parameter(normal(3))), program).check((normal(5, 3),))


def test_no_gradient_passes_where_export_forgets_that(client):
    def forward(self, x):
        with torch.inference_mode():
            inferred = x * self.w
        with torch.autocast("cpu", enabled=False), torch.no_grad():
            within = x + self.w
        return x * self.w * inferred.clone() * within * (x - self.w).detach_()

    check(client, forward, forward, [normal(4, 3)])


def test_a_module_with_no_grad_may_call_its_argument_input(client):
    module = nn.Sequential(Forward(lambda x: x * torch.no_grad()(torch.sin)(x)))
    Imported(client, module, eddy.torch.convert(module, normal(3))).check((normal(4),))


def test_a_buffer_that_changes_under_no_grad_is_state(client):
    def forward(self, x):
        y = x * self.w
        with torch.no_grad():
            self.average.mul_(0.9).add_(y.mean(0), alpha=0.1)
        return y * self.average

    module = Forward(forward, w=nn.Parameter(normal(3)), average=nn.Buffer(torch.ones(3).double()))
    program = eddy.torch.convert(module, normal(4, 3))
    assert program.state == {"average": "next.average"}
    Imported(client, module, program).check((normal(5, 3),))


def test_autocast_gives_pytorchs_dtypes(client):
    def forward(self, x):
        with torch.autocast("cpu", torch.bfloat16):
            y = self.layer(x)
            return y, nn.functional.mse_loss(y, x)

    torch.manual_seed(0)
    module = Forward(forward, layer=nn.Linear(3, 3))
    Imported(client, module, eddy.torch.convert(module, torch.randn(4, 3))).check((torch.randn(5, 3),), tolerance=0.03)


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_a_checkpointed_block_is_converted(client, is_reentrant):
    def forward(self, x):
        return torch.utils.checkpoint.checkpoint(lambda x: (x * self.w).sin(), x, use_reentrant=is_reentrant)

    check(client, forward, lambda self, x: (x * self.w).sin(), [normal(4, 3), normal(2, 3)])


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, dy):
        return -dy


def test_one_error_lists_all_that_is_not_supported():
    def forward(x):
        y = torch.cond(x.sum() > 0, lambda x: x.lgamma(), lambda x: x.digamma(), (x.lgamma(),))
        return Reversal.apply(y).short(), torch.searchsorted(y, y), torch.fft.rfft(x).abs().sum()

    with pytest.raises(eddy.UnsupportedOpsError) as caught:
        eddy.torch.convert(Forward(forward), normal(4, 3))
    assert caught.value.counts == {
        "aten.lgamma.default": 2,
        "aten.digamma.default": 1,
        "aten._fft_r2c.default": 1,
        "aten._to_copy.default (torch.int16)": 1,
        "aten.searchsorted.Tensor (several sorted sequences)": 1,
        "Reversal (a torch.autograd.Function, whose backward torch.export leaves out)": 1,
    }


def test_a_change_that_autograd_does_not_see_is_refused():
    def forward(x):
        y, z = x * 2, torch.zeros(3)
        z[0] = x.sum()
        with torch.no_grad():
            y[0].clamp_(0, 1)
        with torch.autocast("cpu"), torch.no_grad():
            y.neg_()
        z.detach().to(z.dtype)[1:].mul_(2)
        return y, z

    with pytest.raises(eddy.UnsupportedOpsError, match="under no_grad or through detach") as caught:
        eddy.torch.convert(Forward(forward), normal(4, 3))
    assert [name.split(".")[1] for name in caught.value.counts] == ["clamp_", "mul_", "neg_"]


def test_a_change_to_what_has_no_gradient_is_converted(client):
    def forward(self, x):
        y, fresh = x * self.w, torch.zeros_like(x)
        copied, apart = y.detach().to(copy=True).add_(1), y.detach() * 2
        with torch.no_grad():
            fresh += y
            apart.clamp_(0, 1)
        return y * fresh * copied * apart

    check(client, forward, forward, [normal(4, 3)])


def test_a_python_branch_on_data_is_named_as_exports_failure():
    with pytest.raises(eddy.InvalidArgumentError, match=r"Forward: torch.export failed.*data-dependent"):
        eddy.torch.convert(Forward(lambda x: x if x.sum() > 0 else -x), normal(3))
