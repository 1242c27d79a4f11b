"""Programs that were exported elsewhere: an ExportedProgram, and a .pt2 file, which may be damaged or hostile."""

import io
import json
import pickle
import zipfile

import pytest
import torch
from tests.torch_import.comparison import Forward, Imported
from torch import nn
from torch.export import Dim

import eddy

MODEL, CONFIG = "models/model.json", "data/weights/model_weights_config.json"


class Varied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.second = nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 3)
        self.second.weight = self.first.weight
        self.first.bias.requires_grad = False
        self.constant = torch.arange(6.0)[3:]

    def forward(self, x, *, extra, factor):
        y = self.second(self.norm(self.first(x))) * self.constant
        with torch.no_grad():
            scale = y.abs().max()
        y = torch.cond(extra["z"].sum() > 0, lambda y: y.sin(), lambda y: y.clamp(max=torch.inf) * 2, (y,))
        return {"y": y.split(2, 1)[0] / scale * factor, "best": extra["z"].max(0)[0] * (x.shape[0] // 2)}


def arguments(rows, sign=1):
    torch.manual_seed(rows)
    return (torch.randn(rows, 3),), {"extra": {"z": sign * torch.rand(2 * rows + 1)}, "factor": 2}


@pytest.fixture(scope="module")
def varied():
    rows, examples = Dim("rows", max=9), arguments(4)
    module, shapes = Varied(), {"x": {0: rows}, "extra": {"z": {0: 2 * rows + 1}}, "factor": None}
    return module, torch.export.export(module, *examples, dynamic_shapes=shapes)


def saved(exported, folder):
    torch.export.save(exported, folder / "model.pt2")
    return folder / "model.pt2"


ROUTES = {
    "memory": lambda exported, folder: eddy.torch.convert(exported),
    "file": lambda exported, folder: eddy.torch.load(saved(exported, folder)),
    "decomposed file": lambda exported, folder: eddy.torch.load(saved(exported.run_decompositions({}), folder)),
}


@pytest.mark.parametrize("route", ["memory", "file"])
def test_an_exported_program_keeps_its_names_weights_and_limits(client, varied, tmp_path, route):
    module, exported = varied
    program = ROUTES[route](exported, tmp_path)
    model = Imported(client, module, program)
    assert (model.inputs, program.output_names[:2]) == (["x", "extra.z"], ["y", "best"])
    assert program.inputs["x"].shape == ("rows" if route == "memory" else "x_0", 3)
    assert (program.frozen, len(program.state)) == (("first.bias",), 3)
    assert model.trained == ["first.weight", "norm.weight", "norm.bias", "second.bias"]
    model.check(*arguments(9), tolerance=1e-4)
    model.check(*arguments(3, sign=-1), tolerance=1e-4)
    args, kwargs = arguments(10)
    with pytest.raises(eddy.FailedPreconditionError, match="<= 9"):
        model.run(*args, **kwargs)
    with pytest.raises(eddy.FailedPreconditionError, match=r"extra.z_0 == .*2"):
        model.run(torch.randn(4, 3), **arguments(5)[1])


@pytest.mark.parametrize("route", ROUTES)
def test_the_guards_of_an_exported_program_are_checked(client, tmp_path, route):
    module = Forward(lambda self, x: self.norm(x) if x.shape[0] % 2 else x, norm=nn.BatchNorm1d(2).double())
    exported = torch.export.export(module, (torch.ones(5, 2).double(),), dynamic_shapes=(({0: Dim.AUTO},),))
    model = Imported(client, module, ROUTES[route](exported, tmp_path))
    model.check((torch.arange(14.0).view(7, 2).sin().double(),))
    with pytest.raises(eddy.FailedPreconditionError, match="x_0_0 % 2"):
        model.run(torch.ones(4, 2).double())


@pytest.mark.parametrize("route", ["memory", "file"])
def test_recurrent_layers_are_loops_here_too(client, tmp_path, route):
    torch.manual_seed(0)
    layers = nn.ModuleList([nn.LSTM(2, 2), nn.GRU(2, 2), nn.RNN(2, 2), nn.RNN(2, 2, nonlinearity="relu")]).double()
    module, x = (
        Forward(lambda self, x: [layer(x) for layer in self.layers], layers=layers),
        torch.randn(2, 1, 2).double(),
    )
    program = ROUTES[route](torch.export.export(module, (x,)), tmp_path)
    assert sum(op.name == "while" for op in program.proto.regions[0].ops) == 4
    Imported(client, module, program).check((x,))


def test_a_file_has_its_loops_and_its_autocast(client, tmp_path):
    def forward(self, x):
        (x,) = torch.while_loop(lambda v: v.sum() < 50, lambda v: (v * 2,), (x.detach(),))
        with torch.autocast("cpu", torch.bfloat16):
            return self.layer(x)

    torch.manual_seed(0)
    module, x = Forward(forward, layer=nn.Linear(2, 2)), torch.ones(3, 2)
    program = eddy.torch.load(saved(torch.export.export(module, (x,)), tmp_path))
    Imported(client, module, program).check((x,), tolerance=0.03, gradients=False)


@pytest.mark.parametrize("route", ["memory", "file"])
def test_a_size_may_be_a_multiple_of_one_that_no_input_has(client, tmp_path, route):
    module = Forward(lambda x: x.view(-1, 4).sum(1) if x.shape[0] < 99 else x)
    exported = torch.export.export(module, (torch.ones(12),), dynamic_shapes=(({0: 4 * Dim("n", max=9)},),))
    model = Imported(client, module, ROUTES[route](exported, tmp_path))
    model.check((torch.arange(36.0),))
    for size in (14, 100):
        with pytest.raises(eddy.FailedPreconditionError, match=r"exported only for sizes with.*x_0_0"):
            model.run(torch.ones(size))


@pytest.mark.parametrize("route", ROUTES)
def test_an_argument_that_changes_is_an_output(client, tmp_path, route):
    module = Forward(lambda cache, x: cache.add_(x) * torch.tensor([2.0]))
    program = ROUTES[route](torch.export.export(module, (torch.ones(2), torch.ones(2))), tmp_path)
    assert program.output_names == ["output_0", "next.x_0"]
    assert [y.tolist() for y in client.load(program).run({"x_0": [1, 2], "x_1": [10, 20]})] == [[22, 44], [11, 22]]


@pytest.mark.parametrize("route", ["memory", "file"])
def test_one_error_lists_all_that_is_not_supported(tmp_path, route):
    def forward(x):
        y = torch.fft.rfft(x).abs().lgamma().lgamma()
        with torch.no_grad():
            y.clamp_(0, 1)
        return torch.searchsorted(y, y), *y.mode()

    with pytest.raises(eddy.UnsupportedOpsError) as caught:
        ROUTES[route](torch.export.export(Forward(forward), (torch.ones(2, 4),)), tmp_path)
    assert caught.value.counts == {
        "aten.lgamma.default": 2,
        "aten.mode.default": 1,
        "aten._fft_r2c.default": 1,
        "aten.searchsorted.Tensor (several sorted sequences)": 1,
        "aten.clamp_.default (under no_grad or through detach, on a result with a gradient)": 1,
    }


def entries_of(module, x, shapes=None):
    file = io.BytesIO()
    torch.export.save(torch.export.export(module, (x,), dynamic_shapes=shapes), file)
    with zipfile.ZipFile(file) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


@pytest.fixture(scope="module")
def entries():
    """Those of a small, sound file."""
    return entries_of(nn.Linear(2, 3), torch.ones(4, 2), ({0: Dim("n")},))


def written(folder, entries, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(folder / "model.pt2", "w", compression) as archive:
        for name, data in entries.items():
            archive.writestr(f"model/{name}", data)
    return folder / "model.pt2"


def edited(entries, name, path, value):
    root = node = json.loads(entries[name])
    *outer, last = (int(key) if key.isdigit() else key for key in path.split())
    for key in outer:
        node = node[key]
    node[last] = value
    return entries | {name: json.dumps(root)}


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


NODE, INPUT = "graph_module graph nodes 0", "graph_module graph tensor_values input sizes 0"


def test_nothing_in_a_file_is_run(entries, tmp_path):
    marker = tmp_path / "marker"
    code = f"open({str(marker)!r}, 'w')"
    hostile = entries | {"data/sample_inputs/model.pt": pickle.dumps(Marker(marker))}
    hostile = edited(hostile, MODEL, f"{NODE} metadata stack_trace", f'File "x", line 1\n"""\n{code}')
    hostile = edited(hostile, MODEL, "graph_module module_call_graph 0 signature forward_arg_names", [f"x={code}"])
    assert eddy.torch.load(written(tmp_path, hostile)).input_names == [f"x={code}", "weight", "bias"]
    for path, value in (
        ("guards_code", [code]),
        (f"{INPUT} as_expr expr_str", code),
        (f"{NODE} target", "builtins.open"),
    ):
        with pytest.raises(eddy.UnsupportedOpsError, match="open"):
            eddy.torch.load(written(tmp_path, edited(entries, MODEL, path, value)))
    assert not marker.exists()


def test_ops_carry_the_line_that_the_file_gives(entries, tmp_path):
    entries = edited(entries, MODEL, f"{NODE} metadata stack_trace", 'File "elsewhere.py", line 77, in forward')
    assert "elsewhere.py" in eddy.torch.load(written(tmp_path, entries)).proto.files


def test_an_input_of_any_declared_size_takes_no_memory(entries, tmp_path):
    program = eddy.torch.load(written(tmp_path, edited(entries, MODEL, INPUT, {"as_int": 2**45})))
    assert program.inputs["input"].shape == (2**45, 2)


def loaded_with(folder, entries, old, new):
    """With one int of the graph replaced."""
    text = entries[MODEL].replace(b'"as_int": %d}' % old, b'"as_int": %d}' % new)
    text = text.replace(b'"as_ints": [%d]' % old, b'"as_ints": [%d]' % new)
    assert text != entries[MODEL]
    return eddy.torch.load(written(folder, entries | {MODEL: text}))


def test_a_constant_is_not_computed_with(tmp_path):
    entries = entries_of(Forward(lambda x: torch.tensor([1.0]).repeat(7) * x), torch.ones(()))
    assert loaded_with(tmp_path, entries, 7, 2**45).output_names == ["output_0"]


@pytest.mark.parametrize(
    ("function", "size", "message"),
    [
        (lambda x: x.unbind()[0], 7, "makes 1099511627776 parts, of which the graph names 7"),
        (lambda x: x.split(2)[0], 7, "makes 549755813888 parts"),
        (lambda x: x.tensor_split(7)[0], 3, "makes 1099511627776 parts"),
    ],
)
def test_a_tensor_is_not_cut_into_more_parts_than_the_file_names(tmp_path, function, size, message):
    with pytest.raises(eddy.InvalidArgumentError, match=message):
        loaded_with(tmp_path, entries_of(Forward(function), torch.ones(size)), 7, 2**40)


def test_a_power_of_a_size_is_bounded(tmp_path):
    entries = entries_of(Forward(lambda x: x * x.shape[0] ** 7), torch.ones(3), (({0: Dim.DYNAMIC},),))
    with pytest.raises(eddy.InvalidArgumentError, match="OverflowError"):
        loaded_with(tmp_path, entries, 7, 2**40)


def test_weights_may_not_repeat_the_same_data_without_end(entries, tmp_path):
    weight = json.loads(entries[CONFIG])["config"]["weight"]
    for i in range(20):
        layout = {"sizes": [{"as_int": 2**20 - i}], "strides": [{"as_int": 0}]}
        entries = edited(entries, CONFIG, f"config w{i}", weight | {"tensor_meta": weight["tensor_meta"] | layout})
    with pytest.raises(eddy.InvalidArgumentError, match="far larger than the file"):
        eddy.torch.load(written(tmp_path, entries))


def test_text_in_a_file_takes_time_in_proportion_to_its_length(entries, tmp_path):
    entries = edited(entries, MODEL, f"{NODE} metadata stack_trace", "\n" * 10**6)
    entries = edited(entries, MODEL, "guards_code", ["(0 < " * 60 + "1" + " < 2)" * 60])
    assert eddy.torch.load(written(tmp_path, entries)).output_names == ["output_0"]


@pytest.mark.parametrize(
    ("name", "path", "value", "message"),
    [
        (CONFIG, "config weight use_pickle", True, "'weight' is stored as a pickle"),
        (CONFIG, "config weight path_name", "../../model.pt2", "it lacks"),
        (CONFIG, "config bias tensor_meta sizes 0 as_int", 2**40, "'bias' has the shape .* only 3 elements"),
        (CONFIG, "config bias tensor_meta sizes 0 as_int", 2, r"do not match.*'bias' as .*\[3\], but .*\[2\]"),
        (CONFIG, "config bias tensor_meta storage_offset as_int", -1, "not a dense tensor"),
        (CONFIG, "config", {}, "the weight 'weight', which the file lacks"),
        (MODEL, "schema_version major", 9, "version 9"),
        (MODEL, f"{NODE} inputs", [], "malformed"),
        (MODEL, f"{NODE} inputs 0 arg as_tensor name", "absent", "malformed.*absent"),
        (MODEL, "graph_module", 3, "malformed"),
        (MODEL, "guards_code", ["9**9**9 > 0"], "malformed"),
        (MODEL, "guards_code", ["round(1, -10**18) > 0"], "round with ndigits"),
        (MODEL, f"{NODE} target", "torch.ops.aten.mul.left_t", "does not support: aten.mul.left_t x1"),
        (MODEL, f"{NODE} target", "torch.ops.aten.from_file.default", "does not support: aten.from_file.default x1"),
    ],
)
def test_a_malformed_file_is_refused_with_the_cause(entries, tmp_path, name, path, value, message):
    with pytest.raises((eddy.InvalidArgumentError, eddy.UnsupportedOpsError), match=message):
        eddy.torch.load(written(tmp_path, edited(entries, name, path, value)))


def test_other_files_are_told_apart(entries, tmp_path):
    def refuses(path, message):
        with pytest.raises(eddy.InvalidArgumentError, match=message):
            eddy.torch.load(path)

    refuses(tmp_path / "absent.pt2", "No such file")
    for is_zip in (True, False):
        torch.save({"w": torch.ones(2)}, tmp_path / "model.bin", _use_new_zipfile_serialization=is_zip)
        refuses(tmp_path / "model.bin", "a checkpoint.*eddy.torch.convert")
    refuses(written(tmp_path, entries, zipfile.ZIP_DEFLATED), "compressed")
    refuses(written(tmp_path, entries | {MODEL: "[" * 100_000}), "nested too deeply")
    path = written(tmp_path, entries)
    for data, message in (
        (path.read_bytes()[:-300], "truncated"),
        (path.read_bytes().replace(b"graph_module", b"graph_nodule"), "damaged"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (b"text", "not a file of torch.export.save"),
    ):
        path.write_bytes(data)
        refuses(path, message)
