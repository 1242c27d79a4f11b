"""Worker processes that share out a list of checks and write down each outcome at once, so that any may be lost."""

import contextlib
import ctypes
import faulthandler
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


class Journal:
    """A worker's side. Each line that it writes is a JSON object."""

    def __init__(self):
        self._path, self._claims = Path(os.environ["EDDY_JOURNAL"]), Path(os.environ["EDDY_CLAIMS"])
        # pytest takes over the standard error.
        faulthandler.register(signal.SIGUSR1, os.dup(sys.stderr.fileno()))

    def write(self, **entry):
        with self._path.open("a") as file:
            print(json.dumps(entry), file=file)

    def share_of(self, names):
        """Yields the index of each that no other worker has taken. All must be given the same list."""
        self.write(planned=names)
        for index, name in enumerate(names):
            try:
                (self._claims / str(index)).touch(exist_ok=False)
            except FileExistsError:
                continue
            self.write(started=name)
            yield index

    def record(self, name, outcome, detail=""):
        """`outcome` is "passed", "failed" or "set aside"."""
        self.write(name=name, outcome=outcome, detail=detail)


def _descendants(pid):
    children = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            children.setdefault(int(stat.read_bytes().rpartition(b")")[2].split()[1]), []).append(int(stat.parent.name))
    found = [pid]
    for parent in found:
        found += children.get(parent, [])
    return found[1:]


def _kill(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def adopt_orphans():
    """Keeps the server of a worker that died among this process's descendants."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, [1, 0, 0, 0]))


def end_descendants():
    _kill(_descendants(os.getpid()))


class Worker:
    """Runs Python with `arguments`. Its output goes to STEM.log, and its journal to STEM.jsonl."""

    def __init__(self, arguments, stem, environment, claims=""):
        self.log, self._journal = Path(f"{stem}.log"), Path(f"{stem}.jsonl")
        self._journal.write_text("")
        environment = os.environ | environment | {"EDDY_JOURNAL": str(self._journal), "EDDY_CLAIMS": claims}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-X", "faulthandler", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                start_new_session=True,
            )

    def entries(self):
        # What follows the last newline is unfinished.
        return [json.loads(line) for line in self._journal.read_text().split("\n")[:-1]]

    def current(self):
        """The check that it has started and not finished."""
        return next((each.get("started") for each in reversed(self.entries())), None)

    def silence(self):
        return time.time() - self._journal.stat().st_mtime

    def last_words(self):
        return "".join(self.log.read_text(errors="replace").strip().splitlines()[-1:])

    def end(self):
        if self.process.poll() is None:
            _kill([*_descendants(self.process.pid), self.process.pid])
            # A process that is stuck in the driver may not even die.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(0.5)


@dataclass
class Tally:
    """What came of a list of checks.

    Attributes:
        outcomes: By name, the outcome and its detail. A planned check that is not here found no time.
        cut_short: Those of the latter that were running when time ran out.
        workers: How many have been started.
    """

    planned: list = field(default_factory=list)
    outcomes: dict = field(default_factory=dict)
    cut_short: list = field(default_factory=list)
    workers: int = 0
    seconds: float = 0

    def with_outcome(self, wanted):
        return {name: detail for name, (outcome, detail) in sorted(self.outcomes.items()) if outcome == wanted}

    @property
    def not_run(self):
        return sorted(set(self.planned) - self.outcomes.keys())


def run_checks(tally, arguments, logs, jobs, deadline, patience, environment):
    """Runs the checks that have no outcome in `tally` yet, and adds theirs.

    A check that takes over `patience` seconds, or that its worker does not survive, fails; a new worker goes on.
    """
    began, workers = time.monotonic(), []
    logs.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as claims:
        for index, name in enumerate(tally.planned):
            if name in tally.outcomes:
                Path(claims, str(index)).touch()

        def start():
            tally.workers += 1
            workers.append(Worker(arguments, logs / f"worker-{tally.workers}", environment, claims))
            return workers[-1]

        def successors(worker):
            status = worker.process.poll()
            if status is None and (worker.silence() < patience or not worker.current()):
                return [worker]
            name = worker.current()
            if status is None:
                worker.process.send_signal(signal.SIGUSR1)
                time.sleep(0.1)
                worker.end()
            if name or status:
                how = f"No answer within {patience:g} s" if status is None else f"Its worker ended with status {status}"
                detail = f"{how}; see {worker.log.name}, which ends: {worker.last_words()}"
                tally.outcomes[name or f"{logs.name}/{worker.log.stem}"] = ("failed", detail)
            return [start()] if name else []

        running = [start() for _ in range(jobs)]
        while running and time.monotonic() < deadline:
            time.sleep(0.2)
            running = [each for worker in running for each in successors(worker)]
        for worker in running:
            worker.end()
        tally.cut_short = [name for worker in running if (name := worker.current())]
    for entry in (entry for worker in workers for entry in worker.entries()):
        tally.planned = entry.get("planned", tally.planned)
        if "outcome" in entry:
            tally.outcomes[entry["name"]] = (entry["outcome"], entry["detail"])
    tally.seconds += time.monotonic() - began
