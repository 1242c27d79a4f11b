"""Runs an unpacked image as an engine would, with bubblewrap in the engine's place."""

import contextlib
import json
import os
import signal
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path


def tool(name):
    return str(Path(os.environ["EDDY_DEPLOY_TOOLS"], name))


def output_of(*command, **options):
    ended = subprocess.run(command, capture_output=True, text=True, **{"timeout": 900, **options})
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


@dataclass
class Image:
    root: Path
    settings: dict
    # Of all its layers, by name.
    members: dict

    @classmethod
    def unpack(cls, reference, folder):
        """skopeo reads it, and checks each digest."""
        output_of(tool("skopeo"), "--insecure-policy", "copy", reference, f"dir:{folder}/blobs")

        def blob(descriptor):
            return folder / "blobs" / descriptor["digest"].partition(":")[2]

        manifest, members = json.loads((folder / "blobs/manifest.json").read_text()), {}
        for layer in manifest["layers"]:
            with tarfile.open(blob(layer)) as tar:
                tar.extractall(folder / "root", filter="data")
                members |= {member.name: member for member in tar}
        config = json.loads(blob(manifest["config"]).read_text())
        assert (config["os"], config["architecture"]) == ("linux", "amd64")
        return cls(folder / "root", config["config"], members)

    @property
    def environment(self):
        return dict(entry.split("=", 1) for entry in self.settings["Env"])

    def command(self, arguments, environment=(), mounts=(), has_network=False):
        """`mounts` has a folder and whether it may be written, by its place. Nothing else may be."""
        user, group = self.settings["User"].split(":")
        command = [tool("bwrap"), "--unshare-all", *["--share-net"] * has_network, "--die-with-parent", "--as-pid-1"]
        command += ["--uid", user, "--gid", group, "--cap-drop", "ALL", "--ro-bind", self.root, "/"]
        for place in ["/proc", "/dev", *mounts]:
            (self.root / place.lstrip("/")).mkdir(parents=True, exist_ok=True)
        command += ["--proc", "/proc", "--dev", "/dev", "--chdir", self.settings["WorkingDir"], "--clearenv"]
        for place, (folder, is_writable) in dict(mounts).items():
            command += ["--bind" if is_writable else "--ro-bind", folder, place]
        for name, value in (self.environment | dict(environment)).items():
            command += ["--setenv", name, value]
        return [*command, *arguments]

    def run(self, arguments, **options):
        return subprocess.run(self.command(arguments, **options), capture_output=True, text=True, timeout=60)


class Container:
    """A server in an image. It has no network but its own, unless `is_reachable` moves its ports to our loopback."""

    def __init__(self, image, environment, mounts, flags=(), is_reachable=True):
        self._image = image
        environment = image.environment | environment
        listeners = [name for name in environment if name.endswith("_LISTEN")]
        if is_reachable:
            environment |= dict.fromkeys(listeners, "127.0.0.1:0")
        bwrap, *rest = image.command([*image.settings["Entrypoint"], *flags], environment, mounts, is_reachable)
        with tempfile.TemporaryFile() as facts:
            command = [bwrap, "--info-fd", str(facts.fileno()), *rest]
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, pass_fds=[facts.fileno()])
            lines = [self._process.stdout.readline().split() for _ in listeners]
            assert all(lines), self._process.communicate()[1]
            facts.seek(0)
            self._pid = json.load(facts)["child-pid"]
        # By "listening", "health" and "metrics".
        self.addresses = {line[0]: line[-1] for line in lines}

    def is_healthy(self):
        _, *check = self._image.settings["Healthcheck"]["Test"]
        environment = {"EDDY_HEALTH_LISTEN": self.addresses["health"]}
        return self._image.run(check, environment=environment, has_network=True).returncode == 0

    def ask_to_stop(self):
        os.kill(self._pid, getattr(signal, self._image.settings["StopSignal"]))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            self.ask_to_stop()
        try:
            _, log = self._process.communicate(timeout=60)
        finally:
            self._process.kill()
        assert self._process.returncode == 0, log
