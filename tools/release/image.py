"""Writes a container image as an OCI archive, with no daemon and no privileges. See docs/deploy.md."""

import argparse
import contextlib
import json
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .archives import publish, publish_unpacked, scratch_in, write_tar
from .inputs import ROOT, VERSION, Inputs
from .layers import USER, VOLUME, write_layers
from .server import HOME

_SECOND = 10**9


def settings(has_cuda: bool) -> dict[str, Any]:
    """deploy/Dockerfile says the same, and a test holds the two together."""
    environment = {
        "PATH": f"{HOME}/bin",
        "HOME": VOLUME,
        "EDDY_LISTEN": "0.0.0.0:50151",
        "EDDY_HEALTH_LISTEN": "127.0.0.1:50152",
        "EDDY_STATE_DIR": f"{VOLUME}/state",
        "EDDY_DEVICE": "cuda" if has_cuda else "cpu",
    }
    if has_cuda:
        environment |= {
            "LD_LIBRARY_PATH": "/opt/cuda/lib:/opt/eddy/lib:/usr/local/nvidia/lib64:/usr/lib/x86_64-linux-gnu",
            "NVIDIA_VISIBLE_DEVICES": "all",
            "NVIDIA_DRIVER_CAPABILITIES": "compute",
        }
    return {
        "User": f"{USER}:{USER}",
        "Env": [f"{name}={value}" for name, value in environment.items()],
        "Entrypoint": [f"{HOME}/bin/eddyd"],
        "WorkingDir": VOLUME,
        "Volumes": {VOLUME: {}},
        "ExposedPorts": {"50151/tcp": {}},
        "StopSignal": "SIGTERM",
        "Healthcheck": {
            "Test": ["CMD", f"{HOME}/bin/eddyd", "--probe"],
            "Interval": 10 * _SECOND,
            "Timeout": 10 * _SECOND,
            "StartPeriod": 300 * _SECOND,
        },
        "Labels": {"org.opencontainers.image.title": "Eddy", "org.opencontainers.image.version": VERSION},
    }


def _crane(*arguments: str | Path, text: str = "") -> str:
    ended = subprocess.run(["crane", *arguments], input=text, capture_output=True, text=True)
    if ended.returncode != 0:
        raise OSError(f"crane {arguments[0]} failed: {ended.stderr.strip()}")
    return ended.stdout.strip()


@contextlib.contextmanager
def _registry(folder: Path) -> Iterator[str]:
    """crane can configure only an image that is in a registry. Yields the address of one on loopback."""
    folder.mkdir()
    command = ["crane", "registry", "serve", "--address=127.0.0.1:0", f"--disk={folder}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            # It goes on to log a line a request, which are too few to fill the pipe.
            line = ""
            for line in process.stderr:
                if port := re.search(r"serving on port (\d+)", line):
                    yield f"127.0.0.1:{port[1]}"
                    return
            raise OSError(f"crane's registry did not start: {line.strip()}")
        finally:
            process.kill()


def _pack(folder: Path, under: str = "", owner: int = 0) -> str:
    with folder.with_suffix(".tar").open("wb") as layer:
        write_tar(layer, folder, under, owner)
    return layer.name


def _assemble(layers: list[str], wanted: dict[str, Any], scratch: Path) -> Path:
    """Returns an OCI layout."""
    # The user's own credential helpers have no part in this.
    os.environ["DOCKER_CONFIG"] = str(scratch)
    with _registry(scratch / "registry") as address:
        tag = f"{address}/eddy:building"
        # Anyone on this machine could move the tag, so each step takes the digest that the last one printed.
        bare = _crane("append", "--oci-empty-base", f"--new_tag={tag}", *(f"--new_layer={each}" for each in layers))
        config = json.loads(_crane("config", bare)) | {"os": "linux", "architecture": "amd64", "config": wanted}
        image = _crane("edit", "config", bare, text=json.dumps(config))
        _crane("pull", "--format=oci", image, scratch / "layout")
    return scratch / "layout"


def _name(layout: Path, tag: str) -> None:
    """Tags the image, for those who read OCI's index and for a Docker that reads only its own."""

    def blob(descriptor: dict[str, Any]) -> str:
        return f"blobs/{descriptor['digest'].replace(':', '/')}"

    index = json.loads((layout / "index.json").read_text())
    (entry,) = index["manifests"]
    # containerd finds an image only under a name that has a host. This one can never be pulled from a stranger.
    name = f"localhost/eddy:{tag}"
    entry["annotations"] = {"org.opencontainers.image.ref.name": name, "io.containerd.image.name": name}
    (layout / "index.json").write_text(json.dumps(index))
    image = json.loads((layout / blob(entry)).read_text())
    listing = {"Config": blob(image["config"]), "RepoTags": [name], "Layers": list(map(blob, image["layers"]))}
    (layout / "manifest.json").write_text(json.dumps([listing]))


def main() -> None:
    parser = argparse.ArgumentParser("./dev image", description=__doc__, allow_abbrev=False)
    parser.add_argument("--cuda", action="store_true", help="the image for a GPU, with NVIDIA's libraries")
    parser.add_argument("--output", type=Path, default=ROOT / "dist", help="the folder to write to (default: dist)")
    parser.add_argument("--unpacked", action="store_true", help="write only its layers, as new folders")
    options, inputs = parser.parse_args(), Inputs.from_dev()
    tag = f"{VERSION}-cuda" if options.cuda else VERSION
    with scratch_in(options.output) as scratch:
        folders = write_layers(inputs, scratch, options.cuda)
        (volume := scratch / "volume").mkdir()
        if options.unpacked:
            for folder in [*folders, volume]:
                publish_unpacked(folder, options.output)
            return
        # A new volume takes its owner from the image.
        layers = [*map(_pack, folders), _pack(volume, under=VOLUME.lstrip("/"), owner=USER)]
        layout = _assemble(layers, settings(options.cuda), scratch)
        _name(layout, tag)
        with (archive := scratch / f"eddy-{tag}.oci.tar").open("wb") as stream:
            write_tar(stream, layout)
        publish(archive, options.output)


if __name__ == "__main__":
    main()
