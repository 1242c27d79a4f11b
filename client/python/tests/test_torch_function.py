"""eddy.torch.RemoteFunction, against the same function in PyTorch."""

import gc
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
import torch.utils.checkpoint
from torch.testing import assert_close

import eddy
from eddy._client.server_info import fetch_info
from eddy.torch import RemoteFunction

VECTOR, SCALAR = eddy.Spec("f64", ["n"]), eddy.Spec("f64", [])


def grow(x, w):
    return eddy.while_loop(lambda v, i: eddy.sum(v * v) < 100.0, lambda v, i: (v * w + eddy.sin(v), i + 1), (x, 0))


def local_grow(x, w):
    trips = 0
    while (x * x).sum() < 100.0:
        x, trips = x * w + x.sin(), trips + 1
    return x, torch.tensor(trips)


def leaf(values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


@pytest.fixture
def remote(client):
    def make(function, wrt=None, sparse=(), parameters=None, **specs):
        loaded = client.load(eddy.trace(function, specs, parameters=parameters))
        return RemoteFunction(loaded.split(wrt or list(specs), sparse=sparse))

    return make


@pytest.fixture
def f(remote):
    return remote(grow, x=VECTOR, w=SCALAR)


@pytest.fixture
def handles(client, f):
    """Counts those that were made since the test began. The server is asked as it is, without first freeing any."""
    gc.collect()
    before = client.info().handle_count
    return lambda: fetch_info(client._connection.transport, None).handle_count - before


def test_gradcheck_passes_through_a_data_dependent_loop(f):
    assert torch.autograd.gradcheck(f, (leaf([0.3, -1.0, 0.7]), leaf(1.5)))


def test_several_forwards_may_precede_one_backward(f):
    def gradients(function):
        x, w = leaf([0.1, 0.2]), leaf(1.5)
        results = [function(x * scale, w) for scale in (1, 10, 1000)]
        sum((y * y).sum() for y, _ in results).backward()
        return results, x.grad, w.grad

    ours, theirs = gradients(f), gradients(local_grow)
    assert_close(ours, theirs)
    assert len({int(trips) for _, trips in ours[0]}) == 3
    assert [(y.requires_grad, trips.requires_grad) for y, trips in ours[0]] == [(True, False)] * 3


def test_an_unused_output_has_no_cotangent(remote):
    x = leaf([0.0, 4.0])
    doubled, _ = remote(lambda x: (2 * x, eddy.sqrt(x)), x=VECTOR)(x)
    doubled.sum().backward()
    # With a cotangent of zeros, the root's infinite slope would give NaN.
    assert x.grad.tolist() == [2, 2]


def test_backward_frees_the_handle_at_once_unless_the_graph_is_retained(f, handles):
    x, w = leaf([1.0, 2.0]), leaf(2.0)
    total = f(x, w)[0].sum()
    total.backward(retain_graph=True)
    assert handles() == 1
    total.backward()
    assert handles() == 0
    assert_close(x.grad, 2 * torch.autograd.grad(local_grow(x, w)[0].sum(), x)[0])


def test_a_second_backward_gives_pytorch_s_own_error(remote):
    y = remote(lambda x: x + 1, x=SCALAR)(leaf(1.0))
    y.backward()
    with pytest.raises(RuntimeError, match="Trying to backward through the graph a second time"):
        y.backward()


def test_a_dropped_graph_frees_its_handle(client, f, handles):
    y, _ = f(leaf([1.0]), leaf(2.0))
    client.info()
    assert handles() == 1
    del y
    client.info()
    assert handles() == 0


def test_a_backward_with_no_cotangent_frees_the_handle(f, handles):
    class Blocked(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.sum())
        backward = staticmethod(lambda ctx, gradient: None)

    x = leaf([1.0])
    total = Blocked.apply(f(x, leaf(2.0))[0])
    total.backward()
    assert (x.grad, handles()) == (None, 0)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, None])
def test_without_a_gradient_no_handle_is_kept(f, handles, mode):
    x, w = leaf([1.0, 2.0]).requires_grad_(mode is not None), leaf(2.0).requires_grad_(mode is not None)
    with (mode or torch.enable_grad)():
        y, trips = f(x, w)
    assert (y.requires_grad, handles()) == (False, 0)
    assert_close((y, trips), local_grow(x, w))


def test_without_a_gradient_nothing_is_taped(client):
    starved = RemoteFunction(client.load(eddy.trace(grow, {"x": VECTOR, "w": SCALAR})).split("w", memory_budget=1))
    x, w = torch.ones(2, dtype=torch.float64), leaf(2.0)
    with pytest.raises(eddy.ResourceExhaustedError):
        starved(x, w)
    with torch.no_grad():
        assert_close(starved(x, w), local_grow(x, w))


def test_a_keyword_does_not_keep_its_graph_alive(client, f, handles):
    gc.disable()
    try:
        f(x=f(leaf([1.0]), 2.0)[0], w=2.0)
        client.info()
        assert handles() == 0
    finally:
        gc.enable()


def test_a_split_outlasts_its_program(client):
    loaded = client.load(eddy.trace(lambda x: x * x, {"x": SCALAR}))
    square = RemoteFunction(loaded.split("x"))
    loaded.delete()
    gc.collect()
    before = client.info().handle_count
    assert square(3.0).item() == 9
    assert client.info().handle_count == before


def test_only_inputs_that_need_a_gradient_get_one(f):
    x, w = torch.linspace(0.1, 0.2, 100, dtype=torch.float64), leaf(2.0)
    for wanted, inputs in [(w, (x, w)), (y := x.clone().requires_grad_(), (y, w.detach()))]:
        assert_close(*(torch.autograd.grad(function(*inputs)[0].sum(), wanted) for function in (f, local_grow)))


def test_an_input_outside_wrt_must_not_require_a_gradient(remote):
    product = remote(lambda x, w: x * w, ["x"], x=SCALAR, w=SCALAR)
    with pytest.raises(eddy.InvalidArgumentError, match="'w' requires a gradient, but is not in the split's wrt"):
        product(leaf(2.0), leaf(3.0))
    with torch.no_grad():
        assert product(leaf(2.0), leaf(3.0)).item() == 6


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_change_in_place_is_an_error_only_if_backward_reads_the_value(remote, is_remote):
    def function(name):
        return remote(lambda x: getattr(eddy, name)(x), x=VECTOR) if is_remote else getattr(torch, name)

    x = leaf([1.0, 2.0])
    y = function("sin")(middle := x * 1)
    middle.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        function("exp")(x).add_(1).sum().backward()

    y = function("exp")(middle := x * 1)
    middle.add_(1)
    (y + function("sin")(x).mul_(2)).sum().backward()
    assert_close(x.grad, x.exp() + 2 * x.cos())


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_higher_derivatives_and_forward_mode_fail_clearly(remote):
    cube, x = remote(lambda x: x**3, x=SCALAR), leaf(2.0)
    y = cube(x)
    with pytest.raises(NotImplementedError, match="create_graph=True"):
        torch.autograd.grad(y, x, create_graph=True)
    assert torch.autograd.grad(y, x)[0].item() == pytest.approx(12)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        cube(torch.autograd.forward_ad.make_dual(x.detach(), x.detach()))

    remote(lambda x: eddy.grad(lambda v: v**3)(x), x=SCALAR)(x).backward()
    assert x.grad.item() == pytest.approx(6 * 2.0)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 2)])
def test_each_float_dtype_travels_exactly(remote, dtype, shape):
    x = torch.randint(-9, 9, shape, generator=torch.manual_seed(0)).to(getattr(torch, dtype)).requires_grad_()
    y = remote(lambda x: x * x, x=eddy.Spec(dtype, shape))(x)
    assert_close(y, x * x, rtol=0, atol=0)
    y.mul_(0.5).sum().backward()
    assert_close(x.grad, x, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
@pytest.mark.parametrize("rows", [3, 1 << 19])
def test_strides_do_not_matter(remote, dtype, rows):
    product = remote(lambda a, b: a * b, a=eddy.Spec(dtype, [2, None]), b=eddy.Spec(dtype, [2, None]))

    def gradient(function):
        x = (torch.arange(4 * rows) % 7).to(getattr(torch, dtype)).reshape(rows, 4).requires_grad_()
        y = function(x[:, ::2].T, x[:, 1].expand(2, rows))
        y.T.sum().backward()
        return y, x.grad

    assert_close(gradient(product), gradient(torch.mul), rtol=0, atol=0)


def test_tensors_of_another_device_go_through_the_cpu(remote):
    # The one other device that every build of PyTorch has.
    from torch._lazy import ts_backend

    ts_backend.init()
    x, w = torch.tensor([1.0, 2.0]).to("lazy").requires_grad_(), torch.tensor(3.0, requires_grad=True)
    y = remote(lambda w, x: x * w, w=eddy.Spec("f32"), x=eddy.Spec("f32", [2]))(w, x)
    y.sum().backward()
    assert (y.device.type, x.grad.device.type, w.grad.device.type) == ("lazy", "lazy", "cpu")
    assert (y.cpu().tolist(), x.grad.cpu().tolist(), w.grad.item()) == ([3, 6], [3, 3], 3)


def test_sparse_rows_come_as_an_embedding_s_gradient_does(remote):
    specs = {"table": eddy.Spec("f64", [6, 2]), "ids": eddy.Spec("i64", ["n"])}
    lookup = remote(lambda table, ids: table[ids], ["table"], "table", **specs)

    def gradient(function):
        table = torch.arange(12.0, dtype=torch.float64).reshape(6, 2).requires_grad_()
        (function(table, torch.tensor([4, 1, 4])) ** 2).sum().backward()
        return table.grad.coalesce()

    assert_close(gradient(lookup), gradient(lambda table, ids: torch.nn.functional.embedding(ids, table, sparse=True)))


def test_a_sparse_cotangent_is_accepted(remote):
    x = leaf([[1.0], [2.0]])
    table = remote(lambda x: 3 * x, x=eddy.Spec("f64", [2, 1]))(x)
    torch.nn.functional.embedding(torch.tensor([1, 1]), table, sparse=True).sum().backward()
    assert x.grad.tolist() == [[0], [6]]


def test_arrays_are_lists_of_tensors(remote):
    def roots(xs):
        ys = eddy.TensorArray("f64", [None]).append(eddy.sqrt(xs.read(0))).append(eddy.sqrt(xs.read(1)))
        return ys, xs.size()

    xs = [leaf([0.0]), leaf([4.0, 16.0]), leaf([1.0])]
    ys, count = remote(roots, xs=eddy.ArraySpec("f64", [None]))(xs)
    assert ([y.tolist() for y in ys], count.item()) == ([[0], [2, 4]], 3)
    ys[1].sum().backward()
    assert [x.grad.tolist() for x in xs] == [[0], [0.25, 0.125], [0]]


def test_inputs_go_by_position_or_by_name_and_need_not_be_tensors(client, remote):
    def line(x, self, layer):
        return x * layer["w"] + self

    function = remote(line, ["x", "layer.w"], parameters={"layer": {"w": np.float64(5)}}, x=SCALAR, self=SCALAR)
    assert function(2.0, self=np.float64(1)).item() == 11
    assert function.apply(self=client.put(1.0, "f64"), x=leaf(2.0)).item() == 11
    function(2.0, 1.0, layer={"w": (w := leaf(7.0))}).backward()
    assert w.grad.item() == 2


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda f, x: f(x, 2.0, 3.0), "3 inputs by position, but takes 'x', 'w'"),
        (lambda f, x: f(x, x=x), "'x' both by position and by name"),
        (lambda f, x: f(x, v=2.0), "'v' is unknown"),
        (lambda f, x: f(x), "['\"]w['\"]"),
        (lambda f, x: f(x.float(), 2.0), r"convert it with \.to\(torch.float64\)"),
        (lambda f, x: f(x.to_sparse(), 2.0), "must be a dense tensor"),
        (lambda f, x: f(x.to("meta"), 2.0), "meta device"),
        (lambda f, x: f(list(x), 2.0), "holds several; use torch.stack"),
    ],
)
def test_a_bad_call_names_its_cause(f, call, problem):
    with pytest.raises(eddy.InvalidArgumentError, match=problem):
        call(f, leaf([1.0, 2.0]))


@pytest.mark.parametrize("reentrant", [False, True])
def test_it_may_be_inside_a_checkpoint(f, reentrant):
    x, w = leaf([1.0, 2.0]), leaf(2.0)
    torch.utils.checkpoint.checkpoint(lambda x, w: f(x, w)[0].cos(), x, w, use_reentrant=reentrant).sum().backward()
    assert_close((x.grad, w.grad), torch.autograd.grad(local_grow(x, w)[0].cos().sum(), (x, w)))


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_compiled_function_may_call_it(f):
    x, w = leaf([1.0, 2.0]), leaf(2.0)
    # The compiler looks at the gradient of what enters a graph, and hides the warning only if that is no error.
    warnings.filterwarnings("ignore", "The .grad attribute")
    torch.compile(lambda x, w: f(x.sin(), w)[0].sum(), backend="eager")(x, w).backward()
    assert_close((x.grad, w.grad), torch.autograd.grad(local_grow(x.sin(), w)[0].sum(), (x, w)))


def test_without_pytorch_the_error_says_what_to_install():
    code = "import sys, eddy; assert 'torch' not in sys.modules; sys.modules['torch'] = None; eddy.torch"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert error.splitlines()[-1] == "ModuleNotFoundError: eddy.torch needs PyTorch: pip install 'eddy-ml[torch]'"
