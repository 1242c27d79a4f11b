"""A private server is told where pip has put NVIDIA's libraries."""

import pytest

import eddy


@pytest.fixture
def search_paths(tmp_path, monkeypatch):
    """Makes these folders, each in a `nvidia` of its own, and gives the two search paths that a server then gets."""

    def search_paths(*folders):
        for index, folder in enumerate(folders):
            (tmp_path / str(index) / "nvidia" / folder).mkdir(parents=True)
            monkeypatch.syspath_prepend(tmp_path / str(index))
        with eddy.connect(device="cpu") as client:
            pid = client._connection.transport.server._process.pid
            with open(f"/proc/{pid}/environ") as file:
                variables = dict(each.partition("=")[::2] for each in file.read().split("\0"))
        return [variables.get(name, "").replace(f"{tmp_path}/", "") for name in ["EDDY_CUDA_PATH", "LD_LIBRARY_PATH"]]

    monkeypatch.delenv("EDDY_CUDA_PATH", raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}/own")
    return search_paths


def test_the_wheels_for_cuda_13_are_found(search_paths):
    folders = "0/nvidia/cu13/lib:1/nvidia/cudnn/lib"
    assert search_paths("cu13/lib", "cudnn/lib") == [folders, f"{folders}:own"]


def test_the_wheels_for_cuda_12_are_not(search_paths):
    assert search_paths("cublas/lib", "cudnn/lib") == ["", "own"]


def test_the_users_own_folders_stand(search_paths, monkeypatch):
    monkeypatch.setenv("EDDY_CUDA_PATH", "chosen")
    assert search_paths("cu13/lib") == ["chosen", "own"]
