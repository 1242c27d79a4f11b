"""Starts groups with the real mpirun, on this machine's loopback."""

import contextlib
import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.harness.waiting import eventually

import eddy

SHARED_MEMORY = ["--mca", "btl", "self,sm"]
LOOPBACK = ["--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo"]
FAULT_TOLERANT = ["--with-ft", "ulfm"]


def _link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


class Launcher:
    """mpirun refuses root. So root runs it as `nobody`, on links to what it needs, since its own home is closed."""

    def __init__(self):
        self._root = Path(tempfile.mkdtemp(prefix="eddy-", dir="/var/tmp"))
        self._user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        self._root.chmod(0o755)
        self._mpi = self.reachable(os.environ["EDDY_OPEN_MPI"])
        self.toolchain = self.reachable(os.environ["EDDY_TOOLCHAIN"])
        self.eddyd = self.reachable(shutil.which("eddyd"))

    def close(self):
        shutil.rmtree(self._root)

    def reachable(self, path):
        """The file or folder, where the members can read it."""
        if self._user is None:
            return Path(path)
        target = self.folder() / Path(path).name
        if Path(path).is_dir():
            shutil.copytree(path, target, symlinks=True, copy_function=_link_or_copy)
        else:
            shutil.copy2(path, target)
        return target

    def folder(self):
        """A new one, which the members can write in."""
        made = Path(tempfile.mkdtemp(dir=self._root))
        if self._user is not None:
            os.chown(made, self._user.pw_uid, self._user.pw_gid)
        return made

    def popen(self, command, environment=None, **options):
        """Runs a command as the members' user, with mpirun and eddyd on its PATH."""
        scratch = str(self.folder())
        variables = {"HOME": scratch, "TMPDIR": scratch, "PATH": f"{self._mpi}/bin:{self.eddyd.parent}:{os.defpath}"}
        variables |= {"EDDY_DEVICE": "cpu", "EDDY_TOOLCHAIN": str(self.toolchain)}
        if self._user is not None:
            variables |= dict.fromkeys(["OPAL_PREFIX", "PRTE_PREFIX", "PMIX_PREFIX"], str(self._mpi))
            variables["LD_LIBRARY_PATH"] = f"{self.toolchain}/lib"
            options |= {"user": self._user.pw_uid, "group": self._user.pw_gid, "extra_groups": []}
        return subprocess.Popen(command, env=variables | (environment or {}), cwd=scratch, text=True, **options)

    def launch(self, *members, options=(*FAULT_TOLERANT, *SHARED_MEMORY), environment=None):
        """Each member is a command."""
        command = ["mpirun", "--oversubscribe", "--bind-to", "none", "--mca", "pml", "ob1", *options]
        for member in members:
            command += ["-n", "1", *map(str, member), ":"]
        return Group(self, command[:-1], len(members), environment)

    def member(self, *flags):
        return [self.eddyd, "--listen=127.0.0.1:0", "--threads=1", "--log_calls=none", *flags]

    def start(self, size, *flags, **options):
        return self.launch(*[self.member(*flags)] * size, **options).connect()


class Group:
    """One run of mpirun, with a client for each member."""

    def __init__(self, launcher, command, size, environment=None):
        self._log, self._size, self.clients = launcher.folder() / "log", size, []
        with self._log.open("w") as log:
            self.process = launcher.popen(
                command, environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
            )

    def connect(self, **options):
        self.addresses = []
        while len(self.addresses) < self._size:
            line = self.process.stdout.readline()
            assert line, self.log()
            self.addresses += re.findall(r"listening on (\S+)", line)
        self.clients = [eddy.connect(address, **options) for address in self.addresses]
        self.leader = self.clients[0]
        return self

    def _members(self):
        """The process ids of mpirun's children, by rank."""
        found = {}
        for children in Path(f"/proc/{self.process.pid}/task").glob("*/children"):
            with contextlib.suppress(OSError):
                for child in children.read_text().split():
                    if rank := re.search(rb"OMPI_COMM_WORLD_RANK=(\d+)", Path(f"/proc/{child}/environ").read_bytes()):
                        found[int(rank[1])] = int(child)
        return found

    def signal(self, rank, number):
        os.kill(self._members()[rank], number)

    def log(self):
        return self._log.read_text()

    def await_log(self, text):
        eventually(lambda: text in self.log())

    def wait(self):
        """Returns mpirun's status."""
        self.process.communicate(timeout=60)
        return self.process.returncode

    def stop(self, rank=0):
        self.signal(rank, signal.SIGTERM)
        assert self.wait() == 0, self.log()
        assert "eddyd: " not in self.log()

    def close(self):
        if self.process.poll() is None:
            for member in self._members().values():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(member, signal.SIGKILL)
            self.process.terminate()
            self.wait()
        for client in self.clients:
            client.close()
