"""A release takes its licences from the environment, whatever has become of the installer's package cache."""

import json
import shutil

import pytest
from tools.env.keep_licences import keep_licences
from tools.release.licences import copy_licences


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def prefix(tmp_path):
    """An environment whose package cache has been cleaned."""
    prefix, cache = tmp_path / "env", tmp_path / "pkgs"
    records = {
        "cached": {"extracted_package_dir": str(cache / "cached"), "files": []},
        "linked": {"link": {"source": str(cache / "linked")}, "files": []},
        "installed": {"link": {"source": str(cache / "installed")}, "files": ["share/licenses/installed/COPYING"]},
        "silent": {"link": {"source": str(cache / "silent")}, "files": []},
    }
    for name, record in records.items():
        record["files"].append(f"lib/{name}.so")
        record.update(name=name, version="1", build="0", license="MIT")
        write(prefix / f"conda-meta/{name}.json", json.dumps(record))
        write(prefix / f"lib/{name}.so")
    write(cache / "cached/info/licenses/COPYING", "the terms of cached")
    write(cache / "linked/info/licenses/COPYING", "the terms of linked")
    write(prefix / "share/licenses/installed/COPYING", "the terms of installed")
    keep_licences(prefix)
    shutil.rmtree(cache)
    return prefix


@pytest.mark.parametrize("package", ["cached", "linked", "installed"])
def test_a_licence_outlives_the_package_cache(prefix, tmp_path, package):
    copy_licences([prefix / f"lib/{package}.so"], prefix, tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {package, "README"}
    assert (tmp_path / "out" / package / "COPYING").read_text() == f"the terms of {package}"


def test_a_library_without_its_licence_is_not_shipped(prefix, tmp_path):
    with pytest.raises(FileNotFoundError, match="the licence of silent"):
        copy_licences([prefix / "lib/silent.so"], prefix, tmp_path / "out")
