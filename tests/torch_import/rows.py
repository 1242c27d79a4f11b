"""Expressions that between them reach every rule, and the inputs that they use."""

# ruff: noqa: E501

import torch

KINKS = [-800, -3, -1, -0.5, 0, 0, 1, 2.5, 3, 6, 800]


def inputs(n, m, seed):
    """Sizes that do not follow from n and m stay the same."""
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(shape, generator=generator, dtype=torch.float64)

    def integers(low, high, *shape):
        return torch.randint(low, high, shape, generator=generator)

    return {
        "x": normal(n, m),
        "y": normal(n, m),
        "p": normal(n, m).sigmoid(),
        "v": normal(m),
        "kinks": torch.tensor([KINKS] * n, dtype=torch.float64),
        "ties": integers(0, 3, n, m).double(),
        "i": integers(-9, 9, n, m),
        "j": integers(1, 4, n, m),
        "labels": integers(0, 3, n),
        "b": normal(n, m) > 0,
        "c": normal(4),
        "table": normal(4, 4),
        "line": normal(n, 4, m),
        "image": normal(n, 4, m + 2, m + 3),
        "volume": normal(n, 4, m, m + 1, m + 2),
        "w": normal(4, 2, 2, 3, 2),
        "fixed": normal(2, 4, 5, 6),
    }


def _lines(text):
    return [row for line in text.strip().splitlines() for row in line.strip().split(" ; ")]


_UNARY = "abs acos asin asinh atan atanh ceil cos cosh erf exp exp2 expm1 floor log log10 log1p log2 neg reciprocal"
_ACTIVATIONS = (
    "relu relu6 gelu leaky_relu silu elu selu celu softplus mish logsigmoid hardtanh hardsigmoid hardswish softsign"
)
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")

GROUPS = {
    "elementwise": [
        *(f"p.{name}()" for name in f"{_UNARY} rsqrt sigmoid sin sinh sqrt tan tanh".split()),
        *(f"ties {sign} j, i {sign} 0.5" for sign in _COMPARISONS),
        *(
            f"torch.bitwise_{name}(i, j), torch.bitwise_{name}(i, 6), b.logical_{name}(ties)"
            for name in ("and", "or", "xor")
        ),
        *(f"torch.{name}(x, y)" for name in ("atan2", "hypot", "logaddexp", "copysign", "fmod", "remainder")),
        *(f"torch.{name}(ties, j)" for name in ("maximum", "minimum", "fmax", "fmin")),
        *_lines("""
        ties.xlogy(p), torch.xlogy(2, p), ties.xlogy(3), ties.detach().xlogy(ties.detach()) ; torch.special.xlog1py(ties, p) ; ties.sinc()
        (p + 1).acosh() ; kinks.round(), kinks.trunc(), x.round(decimals=1) ; kinks.abs(), kinks.sign(), i.signbit()
        x.log().detach().sign() ; (ties / ties).isnan(), (1 / ties).isinf() ; x.copysign(-1) ; ~i, ~b, x.logical_not()
        i << j, i << 2, i >> j, i >> 1 ; i.bitwise_left_shift(j), i.bitwise_left_shift(2)
        i.bitwise_right_shift(j), i.bitwise_right_shift(2) ; x.add(v, alpha=2), x.sub(v, alpha=3), 2 - x
        aten.add.Scalar(x, 2), aten.sub.Scalar(x, 2), aten.mul.Scalar(x, 2), aten.div.Scalar(x, 2) ; b + b, b * b
        x / p, i / j ; i // j, i.div(j, rounding_mode='trunc'), i.div(-j, rounding_mode='trunc')
        x.div(p, rounding_mode='trunc'), aten.div.Scalar_mode(x, 0.3, rounding_mode='floor')
        i % j, i % -2, i.fmod(-j), i.fmod(4), torch.remainder(7, j) ; p**y, 2**x, p**1.5, i**2, j**i.clamp(max=3)
        [p**e for e in (1, 2, 3, 0.5, -0.5, -1, -2)] ; kinks.clamp(-1, 3), x.clamp(-p, p), i.clamp(max=0.5)
        torch.where(b, x, i), x.masked_fill(b, -torch.inf) ; x * x.detach() ; (x * 9).int(), (x * 99).to(torch.uint8)
        """),
    ],
    "promotion": _lines("""
        x.detach().float() * x[0, 0].detach() ; i.int() + i[0, 0], i.to(torch.uint8) + 200, i.to(torch.int8) * 100
        i * 0.5, i.sin(), b + 1, b.sum(), i.int().cumsum(0) ; (i + 2**40) > 2.0**40, i.int() == i[0, 0]
        x.detach().half() * 1e-8 * 1e8, x.detach().bfloat16() + y.detach().half() ; x * x.shape[1] ** -0.5
        i / x.shape[0], i < x.shape[0] / 2, x.detach().float() + x.shape[0] * 0.1 ; F.gelu(x.detach().bfloat16())
    """),
    "activations": [
        *(f"F.{name}(kinks)" for name in _ACTIVATIONS.split()),
        *_lines("""
        F.gelu(kinks, approximate='tanh') ; F.softplus(kinks, 2, 3) ; x.softmax(0), x.log_softmax(-1), x[0, 0].softmax(0)
        F.celu(x, -2.0), F.elu(x, 0.5) ; F.prelu(line, c) ; F.glu(line, 1) ; F.hardshrink(kinks), F.threshold(kinks, 1, 5) ; F.softshrink(kinks)
        """),
    ],
    "creation": _lines("""
        torch.full(x.shape, 1.5), torch.full_like(i, 2.5), x.new_zeros(3), aten.fill.Scalar(x, 2)
        torch.empty(x.shape).fill_(1), torch.empty_like(x).copy_(v), torch.empty_strided(x.shape, [1, x.shape[0]]).zero_()
        torch.empty_permuted(x.shape, [1, 0]).zero_() ; torch.scalar_tensor(x.shape[0]), torch.tensor([1, 2]) + 1
        torch.arange(x.shape[1]), torch.arange(0.5, x.shape[1], 0.7), torch.arange(x.shape[0], 0, -2)
        torch.eye(x.shape[0]), torch.linspace(0, 1, 5) ; x * p.sum().item(), x[:, : j[0, 0].item()], x.numel()
        aten.sym_numel(x[b]), aten.sym_constrain_range(j[0, 0].item(), min=1, max=3)
        aten.sym_constrain_range_for_size(j[0, 1].item()), x.to(torch.float64) + 1
        torch._assert_async(p.min() > 0), torch._assert_async(p.max() < 1, 'a message'), x + 1
        -x.shape[0] // 2, x.shape[0] % 2, x.shape[0] ** 2, torch.sym_max(x.shape[0], 4), torch.sym_min(x.shape[0], 4)
        math.ceil(x.shape[0] / 2), math.floor(x.shape[1] / 2), torch.sym_int(x.shape[0] * 0.7), round(x.shape[0] / 2)
        torch.sym_sqrt(x.shape[0]), torch.sym_ite(x.shape[0] > 3, x.shape[1], x.shape[0]), torch.sym_not(x.shape[0] > 3)
    """),
    "reductions": _lines("""
        x.sum(), x.sum(0, keepdim=True), x[0, 0].sum(0) ; x.mean(), x.mean((0, 1)) ; ties.prod(), ties.prod(1)
        ties.max(), ties.amax(1), ties.min(), ties.amin() ; ties.max(1), ties.min(0, keepdim=True) ; kinks.logsumexp(1)
        b.any(), b.any(0), b.any((0, 1)), b.any(()), ties.all(), ties.all(0), ties.all((0, 1))
        ties.argmax(), ties.argmin(1) ; x.var(), aten.var.dim(x, [1], False), torch.var_mean(x, 0) ; kinks.std(0), x.std(), torch.std_mean(kinks, 0)
        x.cumsum(1), ties.cumprod(0) ; ties.cummax(1), ties.cummin(0) ; x.kthvalue(2, 1), x.median(0), ties.median()
        [torch.linalg.vector_norm(x, e, 1) for e in (0, 1, 2, 3, -2, torch.inf, -torch.inf)] ; kinks.norm(dim=0)
        F.normalize(kinks, dim=0) ; torch.cdist(x, y), aten._cdist_forward(x, x, 1.0, None) ; torch.pdist(table), x.dist(v)
        x.sort(0), ties.sort(stable=True, descending=True) ; x.topk(2), x.topk(x.shape[0] - 1, 0, largest=False)
        torch.searchsorted(v.sort()[0], x), torch.searchsorted(v.sort()[0], 0.1), torch.bucketize(i, j[0].sort()[0], right=True)
        i.unique(return_inverse=True, return_counts=True) ; ties.nonzero()
    """),
    "shapes": _lines("""
        line.view(-1, 2), line.mT.reshape(line.shape[0], -1), aten._unsafe_view(x, [-1]), aten.alias(x), x.clone()
        v.expand(x.shape[0], -1) ; line.permute(2, 0, 1), x.T ; x[:, None].squeeze(), aten.squeeze.dim(x[None], 0)
        x[1:, ::2], x[:, -3:-1], x[:, : x.shape[1] - 1], x[-1], x[x.shape[0] - 2]
        x.slice_scatter(y[:, 1:], 1, 1), x.select_scatter(v, 0, -1) ; x.split([1, x.shape[1] - 1], 1), line.chunk(2, 1)
        torch.cat([x, i, x.new_zeros(0)]), torch.stack([x, y], -1), line.unbind(1) ; x.flip(0, 1), x.roll(-2, 1), x.roll(1)
        x.repeat(2, 1, 2), x.repeat_interleave(2, 1), v.repeat_interleave(j[0]) ; x.tril(), x.triu(1)
        x.diagonal(1), table.diagonal_scatter(c[1:], -1), torch.diag_embed(c) ; x.unfold(1, 3, 2) ; x.diff()
        x.as_strided([2, 2], [aten.sym_stride(x, 0), 2], aten.sym_storage_offset(x) + 1)
        table.T.as_strided([3], [2]), table.detach().as_strided_scatter(c, [4], [3], 1) ; table.detach().clone().resize_(3, 2)
    """),
    "indexing": _lines("""
        x[-labels], line[:, j[0], 1], line[labels, :, labels], x[b] ; x.masked_select(b) ; x.masked_scatter(b, y)
        x.index_put((b,), v[0]), x.index_put((labels,), y, accumulate=True), x.index_put((b,), y[b])
        x.index_select(1, labels), x.gather(1, j[1:]), x.index_add(0, labels, y), x.index_fill(1, labels, 2)
        x.scatter(1, j[:, :1], y[:, :1]), x.scatter(1, j, 2), x.scatter_add(1, j, y)
        i.scatter(1, j, i, reduce='add'), i.scatter(1, j, 2, reduce='multiply')
        [x.scatter_reduce(1, j, y, how, include_self=False) for how in ('sum', 'prod', 'mean', 'amax', 'amin')]
        F.embedding(j, table), F.embedding(j, table, padding_idx=2), F.embedding(j, table, scale_grad_by_freq=True)
        aten.embedding_dense_backward(x.detach(), labels, 4, 1, True) ; F.one_hot(labels, 4)
        [F.embedding_bag(j[0], table, torch.tensor([0, 0, 3]), mode=how, padding_idx=1) for how in ('sum', 'mean', 'max')]
        aten._embedding_bag(table, j[0], torch.tensor([0, 2]), False, 0, False, v)[0]
        aten._embedding_bag_forward_only(table.detach(), j[0], torch.tensor([0, 2]), False, 0, False, v.detach())[0]
    """),
    "layers": _lines("""
        x @ v, x.mm(y.T), line.bmm(line.mT), line @ x.T ; F.linear(x, y, x[:, 0]) ; torch.einsum('abc,ac->ba', line, x)
        c.addmm(table, table, beta=2, alpha=3), c.addmv(table, c), c.baddbmm(line, line.mT), c.addbmm(line, line.mT)
        attention(line, line, line), attention(line, line, line, is_causal=True, scale=0.3)
        attention(line, line, line, table > 0.5), attention(line, line, line, table)
        attention(image, image[:, :2], image[:, 2:], enable_gqa=True)
        F.cross_entropy(line, j, c.detach().abs(), ignore_index=2, label_smoothing=0.1), F.bilinear(table, table.T, table * c[:, None, None], c)
        F.cross_entropy(line, line.sigmoid(), c.detach(), label_smoothing=0.2)
        aten.cross_entropy_loss(table, table.T.sigmoid(), c.detach(), 1, -100, 0.2)
        F.binary_cross_entropy(p, y.sigmoid()), F.binary_cross_entropy(kinks.detach().sigmoid(), kinks.detach() * 0)
        F.binary_cross_entropy_with_logits(kinks, kinks.detach().sigmoid()) ; F.nll_loss(x, labels), F.huber_loss(x, y)
    """),
    "unreduced": ["F.cross_entropy(x, labels, reduction='none') * y[:, 0]"],
    "norms": _lines("""
        F.layer_norm(line.mT, [4], c, c), aten.native_layer_norm(table, [4], c, None, 1e-3) ; F.rms_norm(line.mT, [4], c)
        F.group_norm(line, 2, c, c) ; F.instance_norm(line, weight=c) ; F.batch_norm(line, None, None, c, training=True)
        F.batch_norm(line, c.detach(), c.detach().abs(), c, c)
        F.batch_norm(line, mean := c.detach() + 0, var := c.detach().abs(), c, training=True), mean, var
        aten.native_layer_norm_backward(t := table.detach(), t.T, [4], t[:, :1] + 0, t[:, 1:2] + 0, t[0], t[1], [True] * 3)
        aten.native_group_norm_backward(t := fixed.detach(), t * t, s := t[:, :2, 0, 0].clone(), s * s, c.detach(), 2, 4, 30, 2, [True] * 3)
    """),
    "convolution": _lines("""
        F.conv1d(line, w[..., 0, 0], c, 2, 1, groups=2) ; F.conv2d(image, w[..., 0], None, (2, 1), 1, (1, 2), 2)
        F.conv3d(volume, w, c, groups=2) ; F.conv_transpose2d(image, w[..., 0], c[:2], 2, 1, 1)
        aten.convolution_backward(fixed[..., 1:, 2:], fixed, w[..., 0], [4], [1, 1], [0, 0], [1, 1], False, [0, 0], 2, [True] * 3)
        F.unfold(fixed, 2, padding=1), F.fold(fixed.flatten(2), (6, 7), 2)
        [F.pad(image, (1, 2, -1, 1), how) for how in ('constant', 'reflect', 'replicate')], F.pad(line, (2, 1), 'circular')
        aten.constant_pad_nd(x, [x.shape[0], 0], 2) ; aten.reflection_pad1d(line, [1, 2]), aten.replication_pad1d(line, [1, 2])
        aten.reflection_pad2d(image, [1] * 4), aten.replication_pad2d(image, [1] * 4)
        aten.reflection_pad3d(volume, [1] * 6), aten.replication_pad3d(volume, [1] * 6)
    """),
    "pooling": _lines("""
        F.max_pool1d(line, 2, return_indices=True), F.max_pool2d(image, 3, 2, 1), F.max_pool2d(fixed[0], 2, ceil_mode=True)
        F.max_pool3d(volume, 2, return_indices=True) ; F.avg_pool1d(line, 2), F.avg_pool3d(volume, 2, divisor_override=3)
        F.avg_pool2d(image, 3, 2, 1, count_include_pad=False) ; F.adaptive_avg_pool1d(line, 3), F.adaptive_avg_pool2d(image, 1)
        F.adaptive_avg_pool3d(volume, 2), aten._adaptive_avg_pool2d(image, [3, 2]), aten._adaptive_avg_pool3d(volume, [2, 1, 2])
        F.adaptive_max_pool2d(image, 3, return_indices=True), F.adaptive_max_pool3d(volume, 2)
        aten.avg_pool2d_backward(fixed[..., :2, :3], fixed.detach(), [2, 2], [2, 2], [0, 0], False, True, None)
        aten._adaptive_avg_pool2d_backward(fixed[..., :2, :4], fixed.detach())
        aten.max_pool2d_with_indices_backward(fixed[..., :2, :3], t := fixed.detach(), [2], [2], [0], [1], False, F.max_pool2d(t, 2, return_indices=True)[1])
    """),
    "resampling": _lines("""
        [F.interpolate(t, scale_factor=1.5, mode=how) for t in (line, image, volume) for how in ('nearest', 'nearest-exact')]
        F.interpolate(line, 9, mode='linear'), F.interpolate(volume, 3, mode='trilinear', align_corners=True)
        [F.interpolate(image, (4, 9), mode=how, antialias=aa) for how in ('bilinear', 'bicubic') for aa in (False, True)]
        F.interpolate(image, scale_factor=1.7, mode='bilinear'), [F.interpolate(t, scale_factor=1.18, mode='linear') for t in (line, fixed[0].mT)]
        F.grid_sample(image, image[..., :2], align_corners=False), aten.grid_sampler_2d(image, image[..., :2], 2, 1, True)
        aten.grid_sampler_3d(volume, volume[..., :3], 0, 2, False) ; F.affine_grid(fixed[:, :2, :3, 0], [2, 1, 3, 4], False)
    """),
    "recurrent": _lines("""
        torch.lstm(line.mT, [line[None, :, 0, :1]] * 2, [table, table[:, :1]], False, 1, 0.0, False, False, True)
    """),
}

# Each draws a tensor like x, which is all 0.25. With it are the mean and the standard deviation of the draws.
DRAWS = {
    "F.dropout(x, 0.2)": (0.25, 0.125),
    "aten.native_dropout(x, 0.2, True)[1]": (0.8, 0.4),
    "F.dropout1d(x[:, None], 0.5)": (0.25, 0.25),
    "torch.rand(x.shape)": (0.5, 12**-0.5),
    "torch.rand_like(x)": (0.5, 12**-0.5),
    "torch.empty_like(x).uniform_(1, 4)": (2.5, 3 * 12**-0.5),
    "torch.randn(x.shape)": (0, 1),
    "torch.randn_like(x)": (0, 1),
    "torch.empty_like(x).normal_(1, 2)": (1, 2),
    "torch.normal(1.0, 2.0, x.shape)": (1, 2),
    "torch.normal(x, 2.0)": (0.25, 2),
    "torch.normal(1.0, x)": (1, 0.25),
    "torch.normal(x, x)": (0.25, 0.25),
    "torch.randint(2, x.shape)": (0.5, 0.5),
    "torch.randint(3, 5, x.shape)": (3.5, 0.5),
    "torch.randint_like(x, 2)": (0.5, 0.5),
    "torch.randint_like(x, 3, 5)": (3.5, 0.5),
    "torch.randperm(x.shape[0]) / x.shape[0]": (0.5, 12**-0.5),
    "torch.bernoulli(x)": (0.25, 0.1875**0.5),
    "torch.bernoulli(x, 0.2)": (0.2, 0.4),
    "torch.empty_like(x).bernoulli_(x)": (0.25, 0.1875**0.5),
    "torch.empty_like(x).exponential_(2)": (0.5, 0.5),
    "torch.stack([4 * x, x], 1).multinomial(1)": (0.2, 0.4),
    "torch.tensor([4.0, 1.0]).multinomial(x.shape[0], True)": (0.2, 0.4),
    "attention(t := x[:, None, None], t, t, dropout_p=0.2)": (0.25, 0.125),
}
