"""Nested parameters: their dotted names, their tracing, and their files."""

import io
import os
import resource
import sys

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch

import eddy
from eddy import ArraySpec, Spec, nn

WHOLE = safetensors.numpy.save({"w": np.ones(100)})


def test_nested_parameters_and_dotted_names_convert_both_ways():
    nested = {"scale": 1, "blocks": [{"a": {"w": 2}}, {}, {"w": 3}], "grid": [[{"w": 4}]], "list": {"0": 5, "1": 6}}
    flat = {"scale": 1, "blocks.0.a.w": 2, "blocks.2.w": 3, "grid.0.0.w": 4, "list.0": 5, "list.1": 6}
    assert nn.flatten(nested) == flat
    assert nn.unflatten(flat) == nested


def test_a_flat_dict_passes_unchanged():
    flat = {"w": 1, "w.mean": [1.0, 2.0], "a/b:0": [[1], None], ".": ()}
    assert nn.flatten(flat) == flat


@pytest.mark.parametrize("name", ["a.007.w", "a.123456789012.w", "a.².w", "a..w", "0.w"])
def test_odd_names_survive_nesting(name):
    assert nn.flatten(nn.unflatten({name: 1})) == {name: 1}


def test_clashing_names_are_errors():
    with pytest.raises(ValueError, match=r"two parameters have the name 'a\.b'"):
        nn.flatten({"a": {"b": 1}, "a.b": 2})
    for flat in ({"a": 1, "a.b": 2}, {"a.b": 2, "a": 1}):
        with pytest.raises(ValueError, match=r"'a' is a parameter, so it cannot also hold 'a\.b'"):
            nn.unflatten(flat)
    with pytest.raises(eddy.TraceError, match="'a' names both an input and a group"):
        eddy.trace(lambda a: a, {"a": Spec("f32")}, parameters={"a": {"b": 1.0}})


def test_the_function_gets_the_containers_and_the_program_their_dotted_names(client):
    def f(x, layers):
        assert layers[1]["bias"] is None
        return x * eddy.sum(layers[0]["w"]) + layers[1]["w"]

    parameters = {"layers": [{"w": [1.0, 2.0]}, {"w": 5.0, "bias": None}]}
    program = eddy.trace(f, {"x": Spec("f32"), "layers.0.w": Spec("f32", ["n"])}, parameters=parameters)
    assert program.inputs == {"x": Spec("f32"), "layers.0.w": Spec("f32", ["n"]), "layers.1.w": Spec("f32")}
    loaded = client.load(program)
    assert loaded.run({"x": 10}) == (35,)
    assert loaded.run({"x": 10, "layers.0.w": [4]}) == (45,)


def test_a_flat_dotted_name_stays_a_keyword_and_a_list_stays_one_value(client):
    parameters = {"a.b": [np.ones(2), np.ones(3)]}
    program = eddy.trace(lambda **p: p["a.b"].size(), {"a.b": ArraySpec("f64", [None])}, parameters=parameters)
    assert client.load(program).run({}) == (2,)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights.safetensors"


def test_pytorch_reads_what_is_saved_in_any_layout(client, path):
    x = np.arange(6.0).reshape(2, 3)
    layouts = {"transposed": x.T, "strided": x[:, ::-2], "broadcast": np.broadcast_to(x[0], (2, 3)), "empty": x[:0]}
    arrays = layouts | {"scalar": x[1, 1], "big-endian": x.astype(">f4"), "bf16": x.astype(ml_dtypes.bfloat16).T}
    nn.save(path, {"a": [arrays], "remote": client.put(x), "number": 0.5})
    tensors = safetensors.torch.load_file(path)
    for name, array in arrays.items():
        assert tensors[f"a.0.{name}"].tolist() == array.tolist(), name
    assert tensors["a.0.bf16"].dtype == torch.bfloat16
    assert (tensors["remote"].tolist(), tensors["number"].dtype) == (x.tolist(), torch.float32)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
)
def test_every_dtype_that_pytorch_saved_is_loaded(path, dtype):
    safetensors.torch.save_file({"layers.0.w": torch.tensor([[0, 1, 1]], dtype=getattr(torch, dtype))}, path)
    array = nn.load(path)["layers"][0]["w"]
    assert (array.dtype.name, array.tolist(), array.flags.writeable) == (dtype, [[0, 1, 1]], True)


def test_a_prefix_selects_and_is_stripped(path):
    safetensors.numpy.save_file({"parameter/a.w": np.ones(()), "optimizer/a.w": np.zeros((), np.uint16)}, path)
    assert nn.load(path, prefix="parameter/") == {"a": {"w": 1}}
    assert nn.load(path, prefix="parameter/", flat=True) == {"a.w": 1}
    with pytest.raises(eddy.InvalidArgumentError, match=r"no name starts with 'model/'; it holds 'optimizer/a\.w'"):
        nn.load(path, prefix="model/")


def pickled():
    torch.save({"w": torch.ones(3)}, file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "it is empty"),
        (WHOLE[:5], "truncated"),
        (WHOLE[:20], "truncated"),
        (WHOLE[:-1], "truncated"),
        (pickled(), "not a safetensors file"),
        (b"<!DOCTYPE html><title>Not found</title>", "not a safetensors file"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS pointer"),
        (safetensors.numpy.save({"w": np.ones(2, np.uint16)}), "'w' has the dtype U16, which Eddy lacks"),
        (safetensors.torch.save({"w": torch.ones(2).to(torch.float8_e5m2)}), "dtype F8_E5M2"),
        (safetensors.numpy.save({"w": np.ones(2), "w.mean": np.ones(2)}), r"hold 'w\.mean'; pass flat=True"),
    ],
    ids=["empty", "cut length", "cut header", "cut data", "pickle", "html", "lfs", "u16", "f8", "clash"],
)
def test_an_unusable_file_is_named_with_the_cause(path, data, message):
    path.write_bytes(data)
    with pytest.raises(eddy.InvalidArgumentError, match=message) as caught:
        nn.load(path)
    assert str(path) in str(caught.value)


def test_a_missing_file_or_folder_is_named(path):
    with pytest.raises(FileNotFoundError, match=path.name):
        nn.load(path)
    with pytest.raises(FileNotFoundError, match=f"{path.name}/inner"):
        nn.save(path / "inner", {"w": 1.0})


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path):
    path.write_bytes(WHOLE)
    with pytest.raises(eddy.InvalidArgumentError, match=r"cannot save 'a\.w'.*complex"):
        nn.save(path, {"a": {"w": np.ones(2, complex)}})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match=path.name):
            nn.save(path, {"w": np.ones(1 << 18)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [WHOLE]


def test_saving_keeps_a_files_permissions_and_links(path, tmp_path):
    path.touch()
    path.chmod(0o640)
    (link := tmp_path / "latest").symlink_to(path)
    nn.save(link, {"w": 1.0})
    assert (nn.load(path), path.stat().st_mode & 0o777, link.is_symlink()) == ({"w": 1}, 0o640, True)


def test_a_missing_package_is_named(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors.numpy", None)
    with pytest.raises(ImportError, match="pip install safetensors"):
        nn.load(path)


def test_saving_does_not_replace_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        nn.save(pipe, {"w": np.ones(2)})
    assert pipe.is_fifo()
