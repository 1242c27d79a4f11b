"""The importers' shared ops against PyTorch: values and gradients, from one program at two sizes and a static one."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import eddy
from eddy._importing.ops import convolution, padding, pooling, sampling, scatter, shapes
from eddy._importing.ops.determinant import det
from eddy._importing.ops.einsum import einsum
from eddy._importing.ops.resize import resize

SIZES = [{"n": 2, "d": 5, "h": 8, "w": 7}, {"n": 1, "d": 6, "h": 7, "w": 12}]
LINE, IMAGE, VOLUME = ("n", 4, "w"), ("n", 4, "h", "w"), ("n", 4, "d", "h", "w")
CASES = {}


def case(name, ours, theirs, *inputs):
    CASES[name] = ours, theirs, inputs


def same_padded(x, window, stride, upper, value=0):
    widths = []
    for size in reversed(x.shape[2:]):
        total = max((-(-size // stride) - 1) * stride + window - size, 0)
        widths += [total // 2, total - total // 2][:: 1 if upper else -1]
    return F.pad(x, widths, value=value)


# fmt: off
for rank, shape in enumerate((LINE, IMAGE, VOLUME), 1):
    conv, transposed, maximum, average, adaptive_average, adaptive_maximum = (
        getattr(F, f"{name}{rank}d")
        for name in ("conv", "conv_transpose", "max_pool", "avg_pool", "adaptive_avg_pool", "adaptive_max_pool")
    )
    window, sizes = (3, 2, 3)[:rank], (3, 9, 1)[:rank]
    case(f"conv{rank}", lambda x, w, b: convolution.conv(x, w, b, strides=2, padding=1, dilations=2, groups=2),
         lambda x, w, b, f=conv: f(x, w, b, 2, 1, 2, 2), shape, (6, 2, *window), (6,))
    case(f"conv{rank} same", lambda x, w: convolution.conv(x, w, strides=2, padding="same_lower"),
         lambda x, w, f=conv: f(same_padded(x, 3, 2, False), w, None, 2), shape, (2, 4, *[3] * rank))
    for stride, width, extra, gap in ((2, 1, 1, 1), (3, 0, 2, 1), (1, 0, 1, 2), (2, 3, 0, 1)):
        case(f"conv_transpose{rank} {stride} {width} {extra} {gap}",
             lambda x, w, b, s=stride, p=width, e=extra, d=gap: convolution.conv_transpose(
                 x, w, b, strides=s, padding=p, output_padding=e, dilations=d, groups=2),
             lambda x, w, b, f=transposed, s=stride, p=width, e=extra, d=gap: f(x, w, b, s, p, e, 2, d),
             shape, (4, 3, *window), (6,))
    settings = {"strides": 3, "padding": 1, "dilations": 2, "ceil_mode": True}
    case(f"max_pool{rank}",
         lambda x, w=window, s=settings: (pooling.max_pool(x, w, **s), pooling.max_pool_indices(x, w, **s)),
         lambda x, w=window, f=maximum: f(x, w, 3, 1, 2, ceil_mode=True, return_indices=True), shape)
    case(f"max_pool{rank} ties",
         lambda x: (pooling.max_pool(eddy.relu(x - 1) + (x - eddy.stop_gradient(x)), 2),
                    pooling.max_pool_indices(eddy.relu(x - 1), 2)),
         lambda x, f=maximum: (f((x - 1).relu() + (x - x.detach()), 2), f((x - 1).relu(), 2, return_indices=True)[1]),
         shape)
    case(f"max_pool{rank} same", lambda x: pooling.max_pool(x, 3, strides=2, padding="same_upper"),
         lambda x, f=maximum: f(same_padded(x, 3, 2, True, -np.inf), 3, 2), shape)
    for counted in (False, True):
        case(f"avg_pool{rank} {counted}",
             lambda x, w=window, c=counted: pooling.avg_pool(
                 x, w, strides=2, padding=1, ceil_mode=True, count_padding=c),
             lambda x, w=window, c=counted, f=average: f(x, w, 2, 1, True, c), shape)
    for target in (sizes, (1,) * rank):
        case(f"adaptive_avg_pool {target}", lambda x, s=target: pooling.adaptive_avg_pool(x, s),
             lambda x, s=target, f=adaptive_average: f(x, s), shape)
        case(f"adaptive_max_pool {target}",
             lambda x, s=target: (pooling.adaptive_max_pool(x, s), pooling.adaptive_max_pool_indices(x, s)),
             lambda x, s=target, f=adaptive_maximum: f(x, s, return_indices=True), shape)
    linear = ("linear", "bilinear", "trilinear")[rank - 1]
    case(f"resize linear{rank}", lambda x, r=rank: resize(x, scales=[1.7, 0.6, 2][:r], mode="linear"),
         lambda x, r=rank, m=linear: F.interpolate(x, scale_factor=[1.7, 0.6, 2][:r], mode=m), shape)

case("integer max_pool", lambda x: pooling.max_pool(eddy.astype(x * 9, "i64"), 3, strides=2, padding=1),
     lambda x: F.max_pool2d((x * 9).trunc(), 3, 2, 1).long(), IMAGE)
case("avg_pool divisor", lambda x: pooling.avg_pool(x, 3, ceil_mode=True, divisor=5),
     lambda x: F.avg_pool2d(x, 3, ceil_mode=True, divisor_override=5), IMAGE)
case("even adaptive pools", lambda x: (pooling.adaptive_avg_pool(x, [2, 1]), pooling.adaptive_max_pool(x, [2, 3])),
     lambda x: (F.adaptive_avg_pool2d(x, [2, 1]), F.adaptive_max_pool2d(x, [2, 3])), ("n", 2, 4, 6))
case("lp_pool", lambda x: pooling.lp_pool(eddy.relu(x), 3, 2), lambda x: F.lp_pool2d(x.relu(), 3, 2), IMAGE)
case("max_unpool", lambda x: pooling.max_unpool(pooling.max_pool(x, 2), pooling.max_pool_indices(x, 2), x.shape[2:]),
     lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=x.shape), IMAGE)
case("im2col", lambda x: convolution.im2col(x, (3, 2), strides=(1, 2), padding=1, dilations=(2, 1)),
     lambda x: F.unfold(x, (3, 2), (2, 1), 1, (1, 2)), IMAGE)
case("col2im", lambda x: convolution.col2im(convolution.im2col(x, 3, padding=1) ** 2, x.shape[2:], 3, padding=1),
     lambda x: F.fold(F.unfold(x, 3, padding=1) ** 2, x.shape[2:], 3, padding=1), IMAGE)

for mode, name in {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}.items():
    case(f"pad {mode}", lambda x, m=mode: padding.pad(x, [(2, -1), (x.shape[3] - 9, x.shape[0])], m),
         lambda x, m=name: F.pad(x, [x.shape[3] - 9, x.shape[0], 2, -1], m), IMAGE)
case("pad value", lambda x, v: padding.pad(x, [(1, 2)], value=v), lambda x, v: F.pad(x - v, [1, 2]) + v, LINE, ())

for name, coordinates in {"nearest": "asymmetric", "nearest-exact": "tf_half_pixel_for_nn"}.items():
    settings = {"coordinates": coordinates, "rounding": "floor", "single_precision": True}
    case(f"resize {name}", lambda x, s=settings: (resize(x, [5, 26], **s), resize(x, scales=[2, 3], **s)),
         lambda x, m=name: (F.interpolate(x, [5, 26], mode=m), F.interpolate(x, scale_factor=[2, 3], mode=m)), IMAGE)
for mode in ("linear", "cubic"):
    for coordinates in ("half_pixel", "align_corners"):
        case(f"resize {mode} {coordinates}",
             lambda x, m=mode, c=coordinates: resize(x, [x.shape[0], 11], mode=m, coordinates=c),
             lambda x, m=mode, c=coordinates: F.interpolate(
                 x, [x.shape[0], 11], mode=f"bi{m}", align_corners=c == "align_corners"), IMAGE)
    case(f"resize {mode} antialias",
         lambda x, m=mode: resize(x, [3, 10], mode=m, antialias=True, exclude_outside=True, cubic_a=-0.5),
         lambda x, m=mode: F.interpolate(x, [3, 10], mode=f"bi{m}", antialias=True), IMAGE)

for corners in (False, True):
    for mode, name in {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}.items():
        for outside in ("zeros", "border", "reflection"):
            case(f"grid_sample {mode} {outside} {corners}",
                 lambda x, g, m=mode, p=outside, c=corners: sampling.grid_sample(
                     x, g * 2, mode=m, padding=p, align_corners=c),
                 lambda x, g, m=name, p=outside, c=corners: F.grid_sample(x, g * 2, m, p, c), IMAGE, ("n", 3, "d", 2))
    case(f"affine_grid {corners}",
         lambda x, t, c=corners: sampling.grid_sample(x, sampling.affine_grid(t, x.shape[2:], align_corners=c)),
         lambda x, t, c=corners: F.grid_sample(x, F.affine_grid(t, x.shape, c), align_corners=False),
         VOLUME, ("n", 3, 4))

for equation, *inputs in [
    ("bij,bjk->bik", ("n", "h", "w"), ("n", "w", 3)),
    ("...ij,...jk", ("n", 1, "h", 2), (3, 2, "w")),
    ("iji->j", ("h", 3, "h")),
    ("i,j,ik,jl->lk", ("h",), ("w",), ("h", 2), ("w", "d")),
    ("ij,ij,j->", ("n", "h"), (2, "h"), (1,)),
    ("b A, c ,", ("h", 2), ("w",), ()),
    ("...a->a", ("n", "h", 2)),
]:
    case(f"einsum {equation}", lambda *xs, e=equation: einsum(e, *xs), lambda *xs, e=equation: torch.einsum(e, *xs),
         *inputs)
case("det", det, torch.linalg.det, ("n", "d", "d"))

for reduction, name in {"add": "sum", "mul": "prod", "max": "amax", "min": "amin", "mean": "mean"}.items():
    for own in (False, True):
        case(f"scatter {reduction} {own}",
             lambda x, i, u, r=reduction, s=own: scatter.scatter_elements(
                 x, eddy.argmax(i, axis=2), eddy.where(u > 1, u - eddy.stop_gradient(u), u) if r == "mul" else u, 1, r,
                 include_self=s),
             lambda x, i, u, r=name, s=own: x.scatter_reduce(
                 1, i.argmax(2), torch.where(u > 1, u - u.detach(), u) if r == "prod" else u, r, include_self=s),
             (3, "d"), ("n", "w", 3), ("n", "w"))
case("gather_elements", lambda x, i: scatter.gather_elements(x, eddy.argmax(i, axis=2), 1),
     lambda x, i: x.gather(1, i.argmax(2)), (3, "d"), ("n", "w", 5))
case("gather_nd", lambda x, i: scatter.gather_nd(x, eddy.argmax(i, axis=3), 1),
     lambda x, i: x[torch.arange(len(x))[:, None], i.argmax(3)[..., 0], i.argmax(3)[..., 1]], IMAGE, ("n", "d", 2, 4))
case("scatter_nd", lambda x, i, u: scatter.scatter_nd(x, eddy.argmax(i, axis=2), u, "add"),
     lambda x, i, u: x.index_put(tuple(i.argmax(2).T), u, accumulate=True), ("d", 3, "h"), ("w", 2, 3), ("w", "h"))
case("one_hot", lambda i: eddy.astype(scatter.one_hot(eddy.argmax(i, axis=1), i.shape[1], 0), "i64"),
     lambda i: F.one_hot(i.argmax(1), i.shape[1]).T, ("h", "w"))
# fmt: on


def compare(split, theirs, values):
    leaves = [torch.tensor(value, requires_grad=True) for value in values.values()]
    expected = theirs(*leaves)
    expected = expected if isinstance(expected, tuple) else (expected,)
    rng = np.random.default_rng(1)
    cotangents = [np.asarray(rng.normal(size=y.shape)) if y.requires_grad else None for y in expected]
    for y, cotangent in zip(expected, cotangents, strict=True):
        if cotangent is not None:
            y.backward(torch.tensor(cotangent), retain_graph=True)
    outputs, gradients = split.value_and_grad(values, cotangents)
    for got, y in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(got, y.detach().numpy(), atol=1e-9, strict=True)
    for name, leaf in zip(values, leaves, strict=True):
        np.testing.assert_allclose(gradients[name], 0 if leaf.grad is None else leaf.grad.numpy(), atol=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_pytorchs(client, name):
    ours, theirs, inputs = CASES[name]
    rng = np.random.default_rng(0)
    feeds = [
        {f"x{i}": np.asarray(rng.normal(size=[sizes.get(s, s) for s in shape])) for i, shape in enumerate(inputs)}
        for sizes in SIZES
    ]
    for declared, fed in ((inputs, feeds), ([x.shape for x in feeds[0].values()], feeds[:1])):
        specs = {f"x{i}": eddy.Spec("f64", shape) for i, shape in enumerate(declared)}
        split = client.load(eddy.trace(lambda **xs: ours(*xs.values()), specs)).split(wrt=list(specs))
        for values in fed:
            compare(split, theirs, values)


@pytest.mark.parametrize("rank", [3, 2])
def test_the_gradient_of_a_singular_determinant_is_its_cofactors(client, rank):
    x = np.array([[0.0, 0, 0, 0], [0, 1, 2, 3], [0, 4, 5, 7], [0, 5, 7, 10 + rank - 2]])
    cofactors = [
        [(-1) ** (i + j) * np.linalg.det(np.delete(np.delete(x, i, 0), j, 1)) for j in range(4)] for i in range(4)
    ]
    split = client.load(eddy.trace(det, {"x": eddy.Spec("f64", [4, 4])})).split(wrt=["x"])
    (value,), gradients = split.value_and_grad({"x": x})
    assert np.linalg.matrix_rank(x) == rank and value == 0
    np.testing.assert_allclose(gradients["x"], cofactors, atol=1e-12)


def test_traced_sizes_may_turn_out_to_be_minus_one_or_zero(client):
    def f(x, a, b):
        return shapes.reshape(x, [a, b], zero_copies=True), shapes.expand(x[:, :1], [2, a + (a == 0) * -1, 5])

    size = eddy.Spec("i64", [])
    loaded = client.load(eddy.trace(f, {"x": eddy.Spec("f64", ["n", 6]), "a": size, "b": size}))
    x = np.arange(12.0).reshape(2, 6)
    for a, b, shape in ((-1, 4, (3, 4)), (0, -1, (2, 6)), (2, 0, (2, 6))):
        reshaped, expanded = loaded.run({"x": x, "a": a, "b": b})
        np.testing.assert_array_equal(reshaped, x.reshape(shape), strict=True)
        np.testing.assert_array_equal(expanded, np.broadcast_to(x[:, :1], (2, 2, 5)), strict=True)
    with pytest.raises(eddy.InvalidArgumentError):
        loaded.run({"x": x, "a": -1, "b": 5})


@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        (lambda x: convolution.conv(x, eddy.asarray(np.ones((2, 4, 3, 3), "f")), padding="same_upper"), "conv"),
        (lambda x: pooling.max_pool(x, 3, strides=2, padding=1, ceil_mode=True), "max_pool"),
        (lambda x: pooling.avg_pool(x, 2), "avg_pool"),
        (lambda x: pooling.adaptive_avg_pool(x, [1, 1]), "mean"),
        (lambda x: resize(x, scales=[2, 2]), "broadcast"),
    ],
)
def test_the_usual_cases_are_one_primitive(function, wanted):
    used = []

    def f(x):
        y = function(x)
        used.extend(
            op.name for op in y._value.region.ops if op.results[0].type.shape and op.name not in ("reshape", "constant")
        )
        return y

    eddy.trace(f, {"x": eddy.Spec("f32", IMAGE)})
    assert used == [wanted]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: einsum("ab->a", x), "do not suit an operand of rank 4"),
        (lambda x: einsum("abcd->e", x), "that no operand has"),
        (lambda x: pooling.max_pool(x, [2, 2, 2]), "each of 2 axes"),
        (lambda x: pooling.avg_pool(x, 2, strides=0), "at least 1"),
        (lambda x: padding.pad(x, [(1, 1)], "symmetric"), "no padding mode"),
        (lambda x: resize(x, scales=[0.0]), "above 0"),
        (lambda x: resize(x, [3], coordinates="centre"), "'centre' is not one of"),
    ],
)
def test_senseless_arguments_are_named(function, message):
    with pytest.raises(ValueError, match=message):
        eddy.trace(function, {"x": eddy.Spec("f32", IMAGE)})
