"""Writes the wheel with the server, the wheel without it, and the server's archive. See docs/install.md."""

import argparse
import gzip
import os
import subprocess
import sys
from pathlib import Path

from .archives import MODIFIED, publish, publish_unpacked, scratch_in, write_tar
from .inputs import ROOT, VERSION, Inputs
from .server import copy_server


def _build_wheel(server: str, folder: Path) -> None:
    command = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}"]
    environment = {**os.environ, "EDDY_WHEEL_SERVER": server}
    ended = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    if ended.returncode != 0:
        raise OSError(f"the wheel did not build:\n{ended.stderr}")


def main() -> None:
    parser = argparse.ArgumentParser("./dev package", description=__doc__)
    parser.add_argument("--output", type=Path, default=ROOT / "dist", help="the folder to write to (default: dist)")
    parser.add_argument("--unpacked", action="store_true", help="write only the server, as the new folder server/")
    options, inputs = parser.parse_args(), Inputs.from_dev()
    with scratch_in(options.output) as scratch:
        server, products = scratch / "server", scratch / "products"
        copy_server(inputs, server)
        if options.unpacked:
            publish_unpacked(server, options.output)
            return
        _build_wheel(str(server), products)
        _build_wheel("none", products)
        name = f"eddyd-{VERSION}-linux-x86_64"
        with gzip.GzipFile(products / f"{name}.tar.gz", "wb", compresslevel=6, mtime=MODIFIED) as archive:
            write_tar(archive, server, under=name)
        for product in sorted(products.iterdir()):
            publish(product, options.output)


if __name__ == "__main__":
    main()
