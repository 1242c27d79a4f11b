"""Uses of Paddle's ops, one a line, over the inputs of samples.py. A row's layer, if it has one, comes before " | "."""


def _each(template, names):
    return [template.replace("@", name) for name in names.split()]


def _lines(text):
    return [line.strip() for line in text.strip().splitlines()]


_ELEMENTWISE = [
    "[" + ", ".join(_each("paddle.@(p)", names)) + "]"
    for names in (
        "acos asin asinh atan atanh cos cosh erf exp expm1 log log10 log1p log2",
        "reciprocal rsqrt sin sinh sqrt square tan tanh logit",
    )
] + [
    *_each("paddle.@(z)", "abs ceil floor round trunc sign stanh"),
    *_each("paddle.@(x / (x > 0).astype('float32') * y.ceil()).astype('int32')", "isfinite isinf isnan"),
    *_each("paddle.@(x, v)", "add subtract multiply divide copysign fmax fmin"),
    *_each("paddle.@(z, z.flip(1).abs())", "maximum minimum"),
    *_each("paddle.@(a, b)", "equal not_equal less_than less_equal greater_than greater_equal"),
    *_each("paddle.@(a, b - 5)", "floor_divide remainder bitwise_and bitwise_or bitwise_xor"),
    *_each("paddle.@(m, x > 0)", "logical_and logical_or logical_xor"),
    *_lines("""
        paddle.acosh(p + 1), paddle.atan2(x, y), paddle.logit(p, 0.3)
        paddle.logical_not(m), ~a, a * 3 + 1, small * 2.5, a / b, a ** 2, a ** b
        paddle.remainder(x, p), paddle.round(x * 100, 1), paddle.round(x * 100, -1)
        paddle.divide(x, p, rounding_mode='trunc').detach()
        p ** x, p ** 2.5, x ** 2, x ** 3, 2 ** x, -x, 1 - x, 3 / p
        d * 2 + x, d.astype('float32'), x.astype('int32'), a.astype('bool'), m.astype('float32'), b.astype('uint8')
        x.astype('float16').astype('float32')
        paddle.scale(x, 2, 3, bias_after_scale=False), paddle.scale(x, c.detach(), 1), paddle.scale(a, 2, 3)
        paddle.clip(z, -1, 3), paddle.clip(z, min=0), paddle.clip(a, max=2), paddle.clip(small, min=-2)
        paddle.add_n([x, y, x]), paddle.lerp(x, y, p.detach()), paddle.lerp(x, y, 0.25), paddle.assign(x), x.clone()
        paddle.where(m, x, v), paddle.where(m, x, 2.0), x.masked_fill(m, -inf).exp(), x.masked_fill(m, c.detach())
        paddle.isclose(x, y, 0.5, 0.1), paddle.allclose(x, y), paddle.allclose(x, x)
        paddle.equal_all(a, a + 0), paddle.equal_all(a, b), paddle.equal_all(a[:2], a), paddle.equal_all(a, a[0])
        x.detach() * x
        paddle.full_like(x, c) * x, paddle.full([4], c) * x
        F.maxout(image - image.detach(), 2), paddle.linalg.norm(z.round(), inf, 1) + paddle.linalg.norm(z, -inf, 1)
        paddle.linalg.norm(x - x.detach() + 1, inf, 1)
        paddle.sort(c), paddle.topk(c, 1), paddle.cumsum(c, 0), paddle.cumprod(c, 0)
        paddle.diag_embed(x.detach()), paddle.diag_embed(seq.detach(), -1, 2, 0)
        [paddle.arange(0.1, end / 10, 0.1) * c for end in range(2, 14)], paddle.arange(0.1, 0.4, 0.1, 'float64')
        x[::-1], x[2:-10:-1], x[10:], x[-k], x[:-k], x[k - 1 : k - 1], x[k::-1], x[i - 3], x[i, j - 4]
    """),
]

_ACTIVATIONS = [
    *_each("nn.@() | layer(z)", "ReLU ReLU6 LeakyReLU ELU CELU SELU GELU Hardshrink Hardsigmoid Hardswish Hardtanh"),
    *_each("nn.@() | layer(z)", "Sigmoid LogSigmoid Silu Swish Mish Softplus Softshrink Softsign Tanhshrink"),
    *_each("nn.@() | layer(z)", "ThresholdedReLU Softmax PReLU RReLU Dropout AlphaDropout"),
    *_lines("""
        F.leaky_relu(z, 0.3), F.elu(z, 2), F.celu(z, 2), F.gelu(z, True), F.hardtanh(z, -3, 0.5)
        F.hardsigmoid(z, 0.25, 0.25), F.softplus(z, 2, 5), F.thresholded_relu(z, 0.5, 2)
        F.softmax(seq, 1), F.log_softmax(seq, 0), F.softmax(c), F.glu(x)
        F.dropout(x, 0.25, training=False, mode='downscale_in_infer')
        nn.PReLU(4) | layer(image)
        nn.PReLU(4, data_format='NLC') | layer(seq)
        nn.Maxout(2) | layer(image)
        F.swiglu(x, y), F.swiglu(x)
    """),
]

_CREATION = _lines("""
    x + paddle.full([4], -inf).exp(), paddle.full([2, 1], 7, 'int32'), paddle.to_tensor([[1.5, inf]])
    paddle.full([paddle.shape(x)[0], 2], 1.5), paddle.full([2], c.detach())
    paddle.ones_like(x), paddle.zeros_like(a, 'bool')
    paddle.to_tensor([True, False]), paddle.to_tensor([2**40, -3]), paddle.to_tensor(np.arange(3, dtype='int32')) + k
    paddle.shape(paddle.empty([k, 2])), paddle.empty_like(a) * 0
    paddle.arange(paddle.shape(x)[0]), paddle.arange(5, k, -1)
    paddle.arange(0, 1, 0.3), paddle.arange(k, dtype='float32')
    paddle.linspace(-1, 2, 5), paddle.linspace(0, 1, (k + 1).astype('int32')), paddle.eye(2, 3), paddle.eye(k)
    paddle.tril(seq), paddle.triu(seq, 1), paddle.tril(a, -1), paddle.meshgrid(v, x[:, 0])
    F.one_hot(ids, 6), F.sequence_mask(lengths), F.sequence_mask(lengths, 5, 'float32')
""")

_SHAPES = _lines("""
    paddle.shape(seq), paddle.numel(seq), paddle.is_empty(seq), paddle.is_empty(seq[:0])
    seq.reshape([0, -1]), seq.reshape([-1, 2, 2]), seq.reshape([paddle.shape(seq)[1], -1]), x.reshape([k, -1])
    seq.transpose([2, 0, 1]), x.T, seq.flatten(), image.flatten(1, 2), image.flatten(-2), c.flatten()
    x.unsqueeze([0, -1]), x.unsqueeze([1, 1]), x.unsqueeze([2, 0])
    x[:, None].squeeze(1), fixed[:1].squeeze(), x.squeeze(1)
    x[k:k + 1].squeeze(0)
    paddle.concat([x, y, x]), paddle.concat([x, y], -1), paddle.stack([x, y], 1), paddle.stack([c, c])
    paddle.split(x, 2, 1), paddle.split(seq, [1, -1], 1), paddle.split(x, [k, 4 - k], -1), x.chunk(4, 1)
    paddle.split(x, 2, 1)[1]
    paddle.unbind(x, 1), paddle.unstack(seq, -1)
    x.tile([2, 1, 3]), x.tile([k]), v.expand([paddle.shape(x)[0], -1]), x.expand([2, -1, -1]), v.expand_as(x)
    paddle.broadcast_tensors([x, v]), seq.flip([0, -1]), seq.roll([1, -2], [0, 2]), x.roll(3)
    x.repeat_interleave(2, 1), x.repeat_interleave(lengths, 0)
    F.pad(x, [1, 2, 0, 3], value=2.0), F.pad(line, [1, 2], data_format='NCL'), F.pad(volume, [1, 0, 2, 1, 0, 1])
    F.pad(image, [1, 2, 3, 0], 'reflect')
    F.pad(image, [1, 2, 3, 0], 'replicate'), F.pad(image, [1, 2, 3, 0], 'circular')
    F.pad(image, [1, 2, 3, 0], 'reflect', data_format='NHWC')
    F.pixel_shuffle(image, 2), F.pixel_unshuffle(fixed, 2), F.channel_shuffle(image, 2)
    F.pixel_shuffle(fixed, 2, 'NHWC'), F.pixel_unshuffle(fixed, 2, 'NHWC'), F.channel_shuffle(fixed, 2, 'NHWC')
""")

_INDEXING = _lines("""
    x[0], x[-1], x[1:], x[:, -3:-1], x[1, 2], x[:100], x[2:1], seq[..., None, 1]
    x[k], x[-k], x[k:], x[:k, k], x[k - 3:k + 5]
    x[::2], x[::-1], x[:, 3:0:-2], x[-1::-2, 1], x[k::2], x[:, :-3:-1]
    x[i], x[:, j], x[i, j], seq[i, 1:], seq[i, :, j], x[[0, 2]], x[m], seq[i > 0]
    paddle.gather(x, i), paddle.gather(x, j[:, None], 1), paddle.gather(x, k), paddle.index_select(seq, j, -1)
    paddle.gather_nd(seq, paddle.stack([i, i], 1)), paddle.index_sample(x, b), paddle.take_along_axis(x, b[:, :2], 1)
    paddle.masked_select(x, m), paddle.nonzero(m)
    paddle.searchsorted(v.sort(), x), paddle.bucketize(a, a[0].sort(), True, True)
    nn.Embedding(6, 3) | layer(ids)
    nn.Embedding(6, 3, padding_idx=-2) | layer(ids)
    paddle.scatter(x, paddle.to_tensor([2, 0]), y[:2]), paddle.scatter(x, i, y, overwrite=False)
    paddle.scatter_nd_add(x, i[:, None], y), paddle.index_add(x, i, 0, y)
    paddle.index_put(x, (i, j), y[:, 0], True), paddle.index_put(x, (m,), c.detach())
    paddle.put_along_axis(x, j[:, None], y[:, :1], 1), paddle.put_along_axis(x, b, y, 1, 'add')
    [paddle.put_along_axis(a, b, a + 1, 1, how, keep) for how in ('mul', 'amax', 'amin') for keep in (True, False)]
    paddle.static.setitem(x + 0, 1, 2.0), paddle.static.setitem(x + 0, (slice(None), slice(None, None, -2)), y[:, :2])
    F.gather_tree(paddle.stack([a, a + 1, b]), paddle.stack([b, a % 4, 3 - b]))
    paddle.diagonal(seq, 1, 1, 2), paddle.trace(x, -1), paddle.diag(x), paddle.diag(v, 1), paddle.diag(v, -1, 2)
""")

_REDUCTIONS = [
    *_each("paddle.@(seq), paddle.@(seq, 1), paddle.@(seq, [0, -1], keepdim=True)", "sum mean max min prod logsumexp"),
    *_each("paddle.@(seq.round(), 1), paddle.@(a)", "amax amin argmax argmin"),
    *_each("paddle.@(m), paddle.@(m, 1, keepdim=True)", "all any"),
    *_each("paddle.@(seq), paddle.@(seq, 1, unbiased=False)", "var std"),
    *_each("paddle.linalg.vector_norm(x, @, 1), paddle.dist(x, y, @)", "1 2 3 inf -inf"),
    *_lines("""
        m.sum(), small.sum(0), x.sum(dtype='float64'), c.sum(), small.prod(1), x.argmax(0, keepdim=True, dtype='int32')
        x.cumsum(), x.cumsum(-1), small.cumsum(0), x.cumprod(1)
        x.topk(2), x.topk(k, 0, largest=False), x.sort(0), x.argsort(descending=True), a.argsort(stable=True)
        paddle.linalg.norm(seq), paddle.linalg.norm(seq, 'fro', [1, 2], True), F.normalize(x), F.cosine_similarity(x, y)
        paddle.linalg.vector_norm(F.relu(x), 0, 1).detach(), paddle.linalg.vector_norm(p, -1.5, 1)
        x @ y.T, x @ v, seq @ x.T, paddle.matmul(x, y, True), paddle.matmul(v, x, False, True), paddle.mv(x, v)
        paddle.bmm(seq, line), paddle.dot(x, y), paddle.addmm(v, x.T, y, 2, 3), paddle.outer(v, v)
        paddle.baddbmm(seq @ line, seq, line, 0.5, 2)
        paddle.einsum('bti,bsi->bts', seq, memory), paddle.einsum('...i,i', seq, v)
        nn.Bilinear(4, 4, 3) | layer(x, y)
    """),
]

_LAYERS = _lines("""
    nn.Linear(4, 3) | layer(seq)
    nn.Conv1D(4, 3, 3, 2, 1) | layer(line)
    nn.Conv2D(4, 6, (3, 2), (2, 1), [1, 0, 2, 1], (1, 2), 2) | layer(image)
    nn.Conv2D(4, 8, 3, padding=1, groups=4) | layer(image)
    nn.Conv2D(4, 3, 4, 3, 'SAME') | layer(image)
    nn.Conv2D(4, 3, 3, padding='SAME', dilation=2) | layer(image)
    nn.Conv2D(4, 3, 3, padding='VALID', data_format='NHWC') | layer(image.transpose([0, 2, 3, 1]))
    nn.Conv2D(4, 3, 3, padding=1, padding_mode='reflect') | layer(image)
    nn.Conv3D(2, 3, (2, 3, 3), 2, 1) | layer(volume)
    nn.Conv1DTranspose(4, 3, 3, 2, 1) | layer(line)
    nn.Conv2DTranspose(4, 6, 3, 2, 1, output_padding=1, groups=2) | layer(image)
    nn.Conv2DTranspose(4, 4, 2, 2, groups=4, dilation=2) | layer(image)
    nn.Conv2DTranspose(4, 2, 3, 2, 'SAME') | layer(fixed)
    nn.Conv2DTranspose(4, 2, 3, 2, 'SAME') | layer(image)
    nn.Conv2DTranspose(4, 2, 3, 2) | layer(fixed, output_size=[14, 17])
    nn.Conv3DTranspose(2, 2, 2, 2) | layer(volume)
    F.max_pool1d(line, 3, 2, 1), F.max_pool2d(image, 2)
    F.max_pool2d(image, 3, 2, 1, ceil_mode=True), F.max_pool3d(volume, 2)
    F.max_pool2d(image, 2, 1, 'SAME', ceil_mode=True)
    F.avg_pool2d(image, 3, 2, 'SAME'), F.max_pool2d(fixed, 2, data_format='NHWC')
    F.avg_pool1d(line, 2), F.avg_pool2d(image, 3, 2, 1)
    F.avg_pool2d(image, 3, 2, 1, exclusive=False), F.avg_pool3d(volume, 2)
    F.avg_pool2d(image, 3, 2, 1, ceil_mode=True)
    F.avg_pool2d(image, 2, 2, ceil_mode=True), F.avg_pool2d(image, 2, divisor_override=3)
    F.avg_pool2d(image, 3, 2, 1, ceil_mode=True, exclusive=False)
    F.adaptive_avg_pool2d(image, 1), F.adaptive_avg_pool2d(image, (3, 5))
    F.adaptive_avg_pool1d(line, 3), F.adaptive_avg_pool3d(volume, 2)
    F.adaptive_max_pool2d(image, (3, 2), True), F.adaptive_max_pool3d(volume, 2)
    F.max_pool2d(image, 3, 2, 1, return_mask=True)
    F.lp_pool2d(image, 2, 2), F.lp_pool2d(image.abs(), 3, 3, 2, ceil_mode=True)
    F.max_unpool2d(*F.max_pool2d(fixed, 2, return_mask=True), 2)
    F.max_unpool3d(*F.max_pool3d(fixed[None], 2, return_mask=True), 2)
    F.unfold(image, [2, 3], 2, [1, 0, 2, 1]), F.fold(fixed.reshape([2, 16, 12]), [4, 5], 2)
    nn.BatchNorm1D(4) | layer(x)
    nn.BatchNorm1D(4, data_format='NLC') | layer(seq)
    nn.BatchNorm2D(4) | layer(image)
    nn.BatchNorm2D(4, weight_attr=False, bias_attr=False) | layer(image)
    nn.BatchNorm(4, act='relu') | layer(image)
    nn.BatchNorm1D(4, momentum=0.75, use_global_stats=False) | layer(line)
    nn.BatchNorm3D(2) | layer(volume)
    nn.LayerNorm(4) | layer(seq)
    nn.LayerNorm([6, 8], bias_attr=False) | layer(fixed), F.layer_norm(fixed, [4, 6, 8])
    nn.GroupNorm(2, 4) | layer(image)
    nn.GroupNorm(2, 8, data_format='NHWC') | layer(fixed)
    nn.InstanceNorm2D(4) | layer(image), F.instance_norm(line)
    nn.LocalResponseNorm(3) | layer(fixed)
    nn.SpectralNorm([2, 4, 6, 8], 1, 2) | layer(fixed).detach()
    nn.LSTM(4, 3) | layer(seq)
    nn.LSTM(4, 3, 2, 'bidirect') | layer(seq, sequence_length=lengths)
    nn.GRU(4, 4, 1, time_major=True) | layer(seq.transpose([1, 0, 2]), x[None])
    nn.GRU(4, 3, 2, 'bidirect') | layer(seq, sequence_length=lengths)
    nn.SimpleRNN(4, 3, 2) | layer(seq)
    nn.SimpleRNN(4, 3, direction='bidirect', activation='relu') | layer(seq)
    nn.LSTMCell(4, 3) | layer(x)[1]
    nn.RNN(nn.GRUCell(4, 3)) | layer(seq)
    nn.BiRNN(nn.LSTMCell(4, 3), nn.LSTMCell(4, 3)) | layer(seq, sequence_length=lengths)
    nn.MultiHeadAttention(4, 2) | layer(seq, memory, memory)
    nn.TransformerEncoderLayer(4, 2, 8, activation='gelu', normalize_before=True) | layer(seq)
    F.scaled_dot_product_attention(fixed, fixed * 2, fixed + 1, is_causal=True, training=False)
""")

_RESAMPLING = [
    *(
        f"[F.interpolate(image, mode={mode!r}, {options}, **how) for how in"
        " ({'size': [5, 13]}, {'scale_factor': 2}, {'scale_factor': [0.6, 1.7]}, {'size': [1, 1]})]"
        for mode, options in [
            ("nearest", "align_mode=0"),
            ("bilinear", "align_mode=0"),
            ("bilinear", "align_mode=1"),
            ("bilinear", "align_corners=True"),
            ("bicubic", "align_corners=False"),
            ("bicubic", "align_corners=True"),
        ]
    ),
    *(
        f"[F.grid_sample(image, grid, {mode!r}, {outside!r}, corners) for corners in (False, True)]"
        for mode in ("bilinear", "nearest")
        for outside in ("zeros", "border", "reflection")
    ),
    *_lines("""
        F.interpolate(image, [k + 3, 5]), F.interpolate(image, paddle.shape(seq)[1:], mode='bilinear')
        F.interpolate(image, scale_factor=k.astype('float32').tile([2]), mode='bilinear')
        F.interpolate(line, [5], mode='linear', data_format='NCW'), F.interpolate(fixed, [3, 5], data_format='NHWC')
        F.interpolate(volume, scale_factor=1.5, mode='trilinear', data_format='NCDHW')
        F.interpolate(fixed, [3, 5], mode='area')
        [F.affine_grid(theta, [paddle.shape(theta)[0], 1, 3, 4], corners) for corners in (False, True)]
    """),
]

_LOSSES = _lines("""
    F.cross_entropy(x, j), F.cross_entropy(x, j, ignore_index=1)
    F.cross_entropy(x, j, v.detach().abs(), reduction='none')
    F.cross_entropy(x, F.softmax(y).detach(), soft_label=True), F.cross_entropy(x, j, label_smoothing=0.1)
    F.cross_entropy(p, j, use_softmax=False), F.cross_entropy(seq, ids % 4, reduction='sum')
    F.softmax_with_cross_entropy(line, j[:, None, None].expand_as(line[:, :1].astype('int64')), axis=1)
    F.nll_loss(x, j), F.nll_loss(x, j, v.detach().abs(), 1)
    F.nll_loss(x, j, reduction='none'), F.nll_loss(x, j, reduction='sum')
    F.binary_cross_entropy(p, q.detach()), F.binary_cross_entropy_with_logits(z + 0.25, (z > 1).astype('float32'))
    F.binary_cross_entropy_with_logits(x, q.detach(), pos_weight=v.detach().abs()), F.sigmoid_focal_loss(x, q.detach())
    F.mse_loss(x, y), F.l1_loss(x, y), F.smooth_l1_loss(x, y, delta=0.5), F.log_loss(p[:, :1], q[:, :1].detach())
    F.kl_div(x, F.relu(y).detach()), F.kl_div(x, y.detach(), 'sum', log_target=True)
    F.label_smooth(p), F.label_smooth(p, v.detach())
    F.margin_ranking_loss(x, y, q.detach()), F.triplet_margin_loss(x, y, p)
    F.ctc_loss(memory.transpose([1, 0, 2]), b[:, :3].astype('int32'), i + 6, lengths, reduction='none')
    F.ctc_loss(memory.transpose([1, 0, 2]), (b - 1).astype('int32'), i + 6, i, blank=3, reduction='sum')
""")

ROWS = [*_ELEMENTWISE, *_ACTIVATIONS, *_CREATION, *_SHAPES, *_INDEXING, *_REDUCTIONS, *_LAYERS, *_RESAMPLING, *_LOSSES]

# The mean and the variance of each one's elements.
RANDOM_ROWS = {
    "paddle.uniform([k, 20000], min=1, max=4)": (2.5, 0.75),
    "paddle.normal(1.0, 2.0, [k, 20000])": (1, 4),
    "paddle.randint(2, 6, [k, 20000])": (3.5, 1.25),
    "paddle.randperm(2000)[:200 + k * 0] / 2000": (0.5, 1 / 12),
    "paddle.bernoulli(paddle.full([k, 20000], 0.2))": (0.2, 0.16),
    "paddle.multinomial(paddle.to_tensor([1.0, 0.0, 3.0]).tile([k, 1]), 20000, True)": (1.5, 0.75),
}

# How the error lists each one.
REFUSED_ROWS = {
    "paddle.sum(x, k - 1)": "sum (axis known only at run time)",
    "paddle.searchsorted(x, y)": "searchsorted (several sequences)",
    "F.interpolate(fixed, [3, 3], mode='bilinear', antialias=True)": "interp_antialias",
    "x.astype('int16')": "cast (dtype i16)",
}
