"""Small whole models against eager PyTorch, and how their weights go in and out."""

import collections
import copy
import dataclasses
import warnings

import numpy as np
import pytest
import torch
import transformers
from tests.torch_import.comparison import Forward, Imported
from torch import nn

import eddy


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def imported(client, module, *args, **kwargs):
    return Imported(client, module, eddy.torch.convert(module, args, kwargs))


def op_names(program):
    return collections.Counter(op.name for region in program.proto.regions for op in region.ops)


def gpt2():
    sizes = {"n_layer": 1, "n_embd": 8, "n_head": 2, "vocab_size": 20, "n_positions": 12}
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)).eval()


def test_gpt2_has_its_loss_at_any_batch_and_length_and_its_tied_weight_once(client):
    ids = torch.randint(20, (2, 5))
    model = imported(client, gpt2(), ids, labels=ids, use_cache=False)
    assert (model.inputs, model.program.output_names) == (["input_ids", "labels"], ["loss", "logits"])
    assert list(model.program.parameters) == [name for name, _ in model.module.named_parameters()]
    for shape in ((3, 12), (1, 2)):
        ids = torch.randint(20, shape)
        model.check((ids,), {"labels": ids, "use_cache": False})
    with pytest.raises(eddy.FailedPreconditionError, match="an index is negative"):
        model.run(-1 - ids, labels=ids)


class WithCache(nn.Module):
    def __init__(self):
        super().__init__()
        self.model = gpt2()

    def forward(self, ids, past):
        cache = transformers.DynamicCache()
        cache.update(*past, 0)
        logits = self.model(ids, past_key_values=cache).logits
        return {"logits": logits, "past": (cache.layers[0].keys, cache.layers[0].values)}


def test_gpt2_decodes_with_a_cache_of_any_length(client):
    def arguments(batch, length, past):
        return torch.randint(20, (batch, length)), tuple(torch.randn(2, batch, 2, past, 4))

    model = imported(client, WithCache(), *arguments(2, 5, 3))
    assert (model.inputs, model.program.output_names) == (["ids", "past.0", "past.1"], ["logits", "past.0", "past.1"])
    for sizes in ((3, 4, 0), (1, 1, 7)):
        model.check(arguments(*sizes))


def convolutional():
    layers = nn.Conv2d(1, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)).double()


@pytest.mark.parametrize("is_training", [False, True])
def test_a_convolutional_network_takes_any_image_from_a_batch_of_one(client, is_training):
    model = imported(client, convolutional().train(is_training), torch.randn(1, 1, 16, 16).double())
    statistics = ("1.running_mean", "1.running_var", "1.num_batches_tracked")
    assert (tuple(model.program.state), model.program.frozen) == ((statistics, ()) if is_training else ((), statistics))
    for shape in ((3, 1, 13, 18), (1, 1, 3, 4)):
        model.check((torch.randn(shape).double(),))


@pytest.mark.parametrize(
    ("layer", "loops"),
    [
        (lambda: nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True, proj_size=2), 4),
        (lambda: nn.GRU(3, 4), 1),
        (lambda: nn.RNN(3, 4, bias=False), 1),
        (lambda: nn.RNN(3, 4, nonlinearity="relu"), 1),
    ],
)
def test_a_recurrent_layer_is_a_loop_of_any_length(client, layer, loops):
    model = imported(client, layer().double(), torch.randn(2, 5, 3).double())
    assert op_names(model.program)["while"] == loops
    for shape in ((4, 7, 3), (1, 1, 3)):
        model.check((torch.randn(shape).double(),))


def test_attention_without_a_mask_is_one_op(client):
    layer = nn.TransformerEncoderLayer(8, 2, 8, activation="gelu", batch_first=True).double().eval()
    model = imported(client, layer, torch.randn(2, 5, 8).double())
    assert op_names(model.program)["attention"] == 1
    assert model.program.key_input is None
    for shape in ((3, 7, 8), (1, 1, 8)):
        model.check((torch.randn(shape).double(),))


def test_a_job_trains_as_pytorch_does_and_its_weights_load_back(client, free_names):
    def loss(self, x):
        return self.second(self.norm(self.first(x)) * self.scale * self.shift).square().mean()

    parts = {"first": nn.Linear(3, 3), "norm": nn.BatchNorm1d(3), "second": nn.Linear(3, 3)}
    module = Forward(loss, **parts, scale=nn.Parameter(torch.rand(3), requires_grad=False)).double()
    module.second.weight = module.first.weight
    module.register_buffer("shift", torch.rand(3).double(), persistent=False)
    reference, batches = copy.deepcopy(module), [torch.randn(n, 3).double() for n in (4, 6)]
    program = eddy.torch.convert(module, (batches[0],))
    assert set(program.frozen) == {"scale", "shift"}
    assert "second.weight" not in program.parameters

    job = client.create_job("tied", program, optimizer=eddy.optim.SGD(0.1))
    optimizer = torch.optim.SGD(reference.parameters(), 0.1)
    for x in batches:
        job.wait(step=job.contribute({"x_0": x.numpy()}))
        optimizer.zero_grad()
        reference(x).backward()
        optimizer.step()
    module.load_state_dict(eddy.torch.state_dict(module, job.parameters()), strict=True)
    torch.testing.assert_close(module.state_dict(), reference.state_dict(), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("holder", [nn.Buffer, torch.detach])
def test_a_detached_alias_follows_its_weight_and_has_no_gradient(client, holder):
    w = nn.Parameter(torch.tensor([2.0]))
    program = eddy.torch.convert(
        Forward(lambda self, x: self.w * self.alias * x, w=w, alias=holder(w.data)), w.data + 0
    )
    (y,), gradients = client.load(program).split(["w"]).value_and_grad({"x_0": [5], "w": [3]}, [[1]])
    assert (list(program.parameters), y, gradients["w"]) == (["w"], [45], [15])


def test_a_tie_through_a_transposed_view_is_lost_with_a_warning():
    def converted(first, second):
        module = Forward(lambda self, x: x @ self.a @ self.b, a=nn.Parameter(first), b=nn.Parameter(second))
        return eddy.torch.convert(module, torch.ones(2), dynamic_shapes={})

    whole = torch.rand(2, 4)
    with pytest.warns(UserWarning, match=r"\['a', 'b'\] share memory"):
        converted(whole, whole.T)
    with warnings.catch_warnings(record=True) as caught:
        converted(*whole.chunk(2, 1))
    assert not [each for each in caught if "share memory" in str(each.message)]


def test_a_state_dict_refuses_the_weights_of_another_module():
    with pytest.raises(eddy.InvalidArgumentError, match="none of these weights, such as 'w'"):
        eddy.torch.state_dict(nn.Linear(2, 3), {"w": np.zeros(3)})
    with pytest.raises(eddy.InvalidArgumentError, match=r"'bias' has the shape \[2\], but the module's has \[3\]"):
        eddy.torch.state_dict(nn.Linear(2, 3), {"bias": np.zeros(2)})


def test_importing_leaves_the_module_and_the_random_state_alone():
    module, x = nn.Sequential(nn.BatchNorm1d(2), nn.Dropout()), torch.randn(4, 2, 3)
    before = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    program = eddy.torch.convert(module, x)
    torch.testing.assert_close((module.state_dict(), torch.get_rng_state()), before, rtol=0, atol=0)
    module[0].weight.data += 1
    assert program.parameters["0.weight"].tolist() == [1, 1]


def test_dropout_has_one_mask_forward_and_backward(client):
    program = eddy.torch.convert(nn.Dropout(0.5), torch.ones(4))
    x = np.ones(100, np.float32)
    (y,), gradients = client.load(program).split(["input"]).value_and_grad({"input": x, "key": 3}, [x])
    assert program.key_input == "key"
    assert set(y) == {0, 2}
    assert np.array_equal(gradients["input"], y)


@dataclasses.dataclass
class Result:
    total: torch.Tensor
    absent: None


torch.export.register_dataclass(Result)
Pair = collections.namedtuple("Pair", "left right")


class Clashing(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(()))

    def forward(self, weight, pair, *, key, factor):
        pair.left.add_(1)
        return Result(weight * self.weight * factor + pair.right + key["a"] + torch.rand(()) * 0, None)


def test_inputs_and_outputs_have_the_names_of_forward(client):
    x = torch.ones(2)
    program = eddy.torch.convert(Clashing(), (x, Pair(x, x)), {"factor": 3, "key": {"a": x}})
    assert program.input_names == ["weight_", "pair.left", "pair.right", "key.a", "key", "weight"]
    assert program.output_names == ["total", "next.pair.left"]
    feed = {"weight_": [1], "pair.left": [2], "pair.right": [10], "key.a": [100], "key": 0}
    assert [y.tolist() for y in client.load(program).run(feed)] == [[113], [3]]


@pytest.mark.parametrize("block", [lambda: torch.autocast("cpu", torch.bfloat16), torch.no_grad])
def test_ops_carry_the_line_of_the_model(client, block):
    def forward(self, x):
        with block():
            return self.table(x)

    model = imported(client, Forward(forward, table=nn.Embedding(3, 2)), torch.tensor([0, 1]))
    with pytest.raises(eddy.OutOfRangeError) as caught:
        model.run(torch.tensor([3]))
    assert (caught.value.file, caught.value.line) == (__file__, forward.__code__.co_firstlineno + 2)
