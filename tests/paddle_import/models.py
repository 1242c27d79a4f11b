"""Functions and layers as Paddle's users write them. An argument's name says which input of samples.py it is."""

import paddle
import paddle.nn.functional as F
from paddle import nn


def branch(x, y):
    if x.shape[0] > 3:
        return x * y, x.sum()
    return paddle.sin(x[:2]), y.sum()


def constant_in_one_branch(x):
    return paddle.ones_like(x) if x.shape[0] > 3 else x * x


def nested_branches(x, c):
    if x.mean() > c:
        y = x * c if x.max() > 1 else x + c
    elif x.shape[0] > 3:
        y = x / c
    else:
        y = x - c
    return y


def loop_until_large(x, p):
    trips = paddle.zeros([], "int64")
    while (x * x).sum() < 200:
        x = x * (1 + p)
        trips += 1
    return x, trips


def loop_of_no_trips(x):
    while x.sum() > 1000:
        x = x * x
    return x * 2


def accumulator_that_starts_as_a_constant(x):
    total = paddle.zeros([4])
    for row in x:
        total = total + paddle.tanh(row * total + row)
    return total * 2


def accumulator_that_starts_as_a_number(x):
    total = 0
    for row in x:
        total = total + row * row
    return total


def accumulator_that_starts_as_a_float(x):
    total = 0.5
    for row in x:
        total = total * row + 1
    return total * x


def break_and_continue(x):
    y = x[0]
    for i in range(x.shape[0]):
        if i == 1:
            continue
        y = y * x[i] + 1
        if i >= 3:
            break
    return y


def inner_trips_depend_on_data(p):
    total = paddle.zeros([4])
    for row in p:
        while row.sum() < 10:
            row = row * (1.5 + p[0])
        total = total * 0.5 + row
    return total


def state_that_grows(x):
    y = x[:1]
    while y.shape[0] < x.shape[0] * 2:
        y = paddle.concat([y, paddle.tanh(y) + x[1]])
    return y


def list_in_a_loop(p):
    steps = []
    while p.sum() < 100:
        p = p * p + 1
        steps.append(p)
    return paddle.stack(steps), paddle.stack(steps, 1), paddle.concat(steps), paddle.concat(steps, -1)


def list_in_a_branch_in_nested_loops(seq):
    kept = [seq[0, 0]]
    for sequence in seq:
        for item in sequence:
            if item.sum() > 0:
                kept.append(item * kept[-1] + 1)
    return paddle.stack(kept)


def list_of_unequal_elements(x):
    parts = []
    for i in range(x.shape[0]):
        parts.append(x[: i + 1] * 2)
    return paddle.concat(parts)


def list_that_is_edited(x):
    rows = []
    for row in x:
        rows.append(row * row)
    last = rows.pop()
    rows[0] = last
    rows.append(x[0] + 1)
    second = rows.pop(1)
    return paddle.stack(rows[1:]), rows[0], rows[-1], second


def list_made_anew_in_each_trip(x):
    sums = []
    for i in range(x.shape[0]):
        products = []
        for j in range(i + 1):
            products.append(x[j] * x[i])
        sums.append(paddle.stack(products).sum(0))
    return paddle.stack(sums)


def list_as_a_stack(x):
    stack = [x[0]]
    for row in x:
        if row.sum() > 0:
            stack.append(row * stack[-1])
        elif len(stack) > 1:
            stack.pop()
    return paddle.stack(stack)


def loop_over_a_list(x):
    rows = [x[0]]
    if x.shape[0] > 3:
        rows.append(x[1] * x[2])
    total = paddle.ones([4])
    for row in rows:
        total = total * row
    return total


def copy_of_a_list(x):
    rows = paddle.tensor.create_array("float32", [x[0], x[1] * 2])
    copy = paddle.assign(rows) if not paddle.in_dynamic_mode() else list(rows)
    paddle.tensor.array_write(x[2], paddle.zeros([1], "int64"), rows)
    return paddle.concat(copy), paddle.concat(rows)


def arrays_by_hand(x):
    zero = paddle.zeros([1], "int64")
    array = paddle.tensor.array_write(x[0], zero)

    def step(i, array):
        following = paddle.tensor.array_read(array, i) * x[i[0]] + 1
        return i + 1, paddle.tensor.array_write(following, i + 1, array)

    last, array = paddle.static.nn.while_loop(lambda i, _: i < paddle.shape(x)[0], step, [zero, array])
    return paddle.tensor.array_read(array, last)


def switch(x, k):
    return paddle.static.nn.switch_case(k, {1: lambda: x * 2, 3: lambda: x + 1}, lambda: x * x)


def assignments(x, y, i, k):
    z = x * 1
    z[0] = 2
    z[k, 1:] = y[0, :3]
    z[:, ::-3] = y[:, :2]
    z[1:, None, 2:3] = paddle.ones([1, 1, 1])
    z[z > 1] = 0.5
    z[[2, 0]] = y[:2] * x[:2]
    return z * x[i]


def assignments_in_regions(x):
    y = x * 1
    for i in range(1, x.shape[0]):
        y[i] = y[i].clone() * y[i - 1].clone()
        if y[i].sum() > 0:
            y[i, 0] = x[0, 0]
    return y


def stopped_gradients(x, y):
    with paddle.no_grad():
        a = x * y
    b = x + y
    b.stop_gradient = True
    for _ in range(x.shape[0]):
        with paddle.no_grad():
            c = paddle.tanh(y)
        y = y * c
    return a * x + b * y


def stopped_after_a_branch_a_loop_and_an_assignment(x, y):
    a = x * x if x.shape[0] > 3 else x * 3
    a.stop_gradient = True
    b = x
    for _ in range(x.shape[0]):
        b = paddle.tanh(b)
    b.stop_gradient = True
    c = x * 2
    c[0] = y[0]
    c.stop_gradient = True
    return (a + b + c) * x * y


class SavedUnderNoGradWithVectors(nn.Layer):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 4)

    def forward(self, seq):
        a, b = paddle.split(self.lstm(seq)[0], 2, -1)
        total = paddle.zeros_like(a[0])
        for row in a:
            total = total + row
        b = b * 2
        b[0] = total
        return paddle.einsum("bti,btj->bij", F.layer_norm(a, [2]), b)


class SavedUnderNoGrad(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 3)

    def forward(self, x):
        return paddle.tanh(self.linear(x))


class PartlyFrozen(nn.Layer):
    def __init__(self):
        super().__init__()
        # More than ten, since the weights file has linear_10 before linear_2.
        self.layers = nn.Sequential(*(nn.Linear(4, 4) for _ in range(12)), nn.BatchNorm1D(4))
        self.layers[0].weight.stop_gradient = True
        self.layers[1].bias.trainable = False
        self.register_buffer("offset", paddle.to_tensor([1.0, 2.0, 3.0, 4.0]))

    def forward(self, x):
        return self.layers(x) + self.offset


class Vision(nn.Layer):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2D(4, 8, 3, padding=1), nn.BatchNorm2D(8), nn.ReLU(), nn.MaxPool2D(3, 2, 1))
        self.residual = paddle.vision.models.resnet.BasicBlock(8, 8)
        self.mobile = paddle.vision.models.mobilenetv3.InvertedResidual(
            8, 16, 8, 3, 1, True, nn.Hardswish, nn.BatchNorm2D
        )
        self.head = nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Dropout(), nn.Linear(8, 4))

    def forward(self, image, j):
        logits = self.head(self.mobile(self.residual(self.stem(image))))
        return F.cross_entropy(logits, j), logits.argmax(1)


class Translator(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(6, 4)
        self.transformer = nn.Transformer(4, 2, 1, 1, 8)

    def forward(self, memory, ids):
        length = ids.shape[1]
        mask = paddle.triu(paddle.full([length, length], -1e9), 1)
        hidden = self.transformer(memory, self.embedding(ids), tgt_mask=mask)
        return paddle.matmul(hidden, self.embedding.weight, transpose_y=True)


class GreedyDecoder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(6, 4)
        self.cell = nn.GRUCell(4, 4)
        self.head = nn.Linear(4, 6)

    def forward(self, x, i):
        scores, confidence = [], paddle.zeros([])
        while confidence < 4:
            _, x = self.cell(self.embedding(i), x)
            logits = self.head(x)
            i = logits.argmax(1)
            confidence = confidence + F.softmax(logits).max(1).sum()
            scores.append(logits)
        return paddle.stack(scores, 1), i


class Recognizer(nn.Layer):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(
            *(nn.Conv2D(3, 8, 3, (2, 1), 1), nn.BatchNorm2D(8), nn.Swish(), nn.MaxPool2D(2, 1, "SAME", ceil_mode=True)),
            *(nn.Conv2D(8, 8, 3, (2, 1), 1, groups=8), nn.Hardswish(), nn.AvgPool2D((4, 2))),
        )
        self.sequence = nn.LSTM(8, 4, direction="bidirect")
        self.head = nn.Linear(8, 5)

    def forward(self, strip):
        features = self.backbone(strip).squeeze(2).transpose([0, 2, 1])
        return F.softmax(self.head(self.sequence(features)[0]))


def draws_in_a_loop(k):
    draws = []
    for _ in range(k + 1):
        draws.append(paddle.rand([3]))
    return paddle.stack(draws), paddle.rand([3])


def asserts(c):
    if c > -1:
        assert c > 0
        c = c * 2
    return c


class _Doubled(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context, x):
        return paddle.tanh(x)

    @staticmethod
    def backward(context, dy):
        return 2 * dy


def doubled_gradient(x):
    return _Doubled.apply(x)


def unknown_ops(p):
    while p.sum() < 10:
        p = p + paddle.lgamma(p) if p.max() > 1 else paddle.digamma(p)
    return paddle.lgamma(p)


class CountsCalls(nn.Layer):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", paddle.zeros([1]))

    def forward(self, c):
        self.calls[0] = self.calls[0] + 1
        return c * self.calls


def mixed_list(x):
    items = [x]
    for row in x:
        items.append(row)
    return items[-1]


def refused_modes(p, k):
    while p.sum() < 10:
        p = p + paddle.sum(p, k - 1).max() + paddle.lgamma(p)
    places = paddle.searchsorted(p, p)
    return paddle.sum(places, k - 1), places.astype("int16").astype("float32").sum(1)


def input_plus_a_number(x):
    return x + 1


def clone_of_input_plus_a_number(x):
    return (x + 1).clone()


def pooling_past_the_end(image):
    return F.max_pool2d(image, 2, 2, 1, ceil_mode=True)
