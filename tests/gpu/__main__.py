"""Tests Eddy on this machine's GPU, times it beside PyTorch and JAX, and prints one table.

The exit status is 1 if anything fails or disagrees, and 2 if nothing could be run. A target that is missed, a peer that
is missing and a check that finds no time are only reported. $CUDA_VISIBLE_DEVICES chooses among several GPUs.
"""

import argparse
import contextlib
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .machine import Unfit, examine
from .table import Table
from .workers import Tally, Worker, adopt_orphans, end_descendants, run_checks

ROOT = Path(__file__).resolve().parents[2]
SUITES = ["ops", "control_flow", *(f"jobs/test_{name}.py" for name in ["optimizers", "parameter_roles", "datasets"])]
# Each phase's share of the time. What one leaves goes to those after it, and at the end to checks that found none.
SHARES = {"conformance": 0.36, "programs": 0.14, "timing": 0.5}
# Of the device's memory: for a worker of the checks, and for all the contenders on a workload.
WORKER_BYTES, WORKLOAD_BYTES = 2 << 30, 12 << 30
CORES_A_WORKLOAD = 3
# For a worker to write down its last results, after its own deadline.
GRACE_SECONDS = 3
# In less, workers would do little but start.
LEAST_SECONDS_TO_RESUME = 20


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def make_parser():
    parser = argparse.ArgumentParser("run.py", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses the run (default: cuda)")
    add("--seconds", type=positive, default=450, help="for the whole run (default: %(default)s)")
    add("--logs", type=Path, metavar="FOLDER", help="default: a new one in the current folder")
    add("--phase", action="append", choices=SHARES, help="only this phase; may be repeated")
    add("--tests", metavar="EXPRESSION", default="", help="only the tests that pytest's -k selects")
    add("--programs", type=positive, default=200, metavar="COUNT", help="to generate (default: %(default)s)")
    add("--workload", action="append", metavar="NAME", help="only this workload; may be repeated")
    add("--tiny", action="store_true", help="workloads of sizes that only show that everything works")
    add("--jobs", type=positive, help="workers of the checks (default: one a core, as memory allows)")
    add("--patience", type=positive, default=100, help="seconds until a check has hung (default: %(default)s)")
    return parser


def check(phase, options, machine, deadline, tally):
    suites = [str(ROOT / "tests" / suite) for suite in SUITES]
    arguments = [*suites, "-k", options.tests] if phase == "conformance" else [str(options.programs)]
    jobs = options.jobs or max(1, min(machine.cores, machine.memory // WORKER_BYTES))
    environment = {"OMP_NUM_THREADS": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    command = ["-m", f"{__package__}.{phase}", *arguments]
    run_checks(tally, command, options.logs / phase, jobs, deadline, options.patience, environment)


def time_workloads(names, options, machine, deadline):
    """In waves, each of as many workloads as can compile at once. Returns the cells of each."""
    cells, logs = {}, options.logs / "timing"
    logs.mkdir(exist_ok=True)
    at_once = max(1, min(machine.cores // CORES_A_WORKLOAD, machine.memory // WORKLOAD_BYTES))
    waves = math.ceil(len(names) / at_once)
    flags = [f"--device={options.device}", f"--peers-device={'cuda' if machine.is_gpu else 'cpu'}"]
    flags += ["--tiny"] * options.tiny
    for wave in range(waves):
        seconds, own = (deadline - time.monotonic()) / (waves - wave), names[wave::waves]
        command = ["-m", f"{__package__}.races", *flags, f"--deadline={time.monotonic() + seconds - GRACE_SECONDS}"]
        # Otherwise each torch.compile starts a process for every core.
        worker = Worker([*command, *own], logs / f"wave-{wave}", {"TORCHINDUCTOR_COMPILE_THREADS": "1"})
        with contextlib.suppress(subprocess.TimeoutExpired):
            worker.process.wait(seconds)
        end_descendants()
        lost = {"state": "FAILED", "detail": f"No result; see {worker.log.name}, which ends: {worker.last_words()}"}
        cells |= {name: {"Eddy": lost} for name in own} | {each["workload"]: each["cells"] for each in worker.entries()}
    return {name: cells[name] for name in names}


def heading(machine, options):
    lines = [f"Eddy on {machine.device}, with {machine.cores} cores. {machine.software}."]
    if not machine.is_gpu:
        lines.append("REHEARSAL: this is not a GPU's table. No GPU ran anything, and the peers ran on the CPU.")
    if options.tiny:
        lines.append("The workloads are tiny, so their times and targets mean nothing.")
    if options.phase or options.tests or options.workload:
        lines.append(f"Only a part was asked for: {' '.join(sys.argv[1:])}")
    return "\n".join(lines)


def save(table, logs):
    (logs / "table.txt").write_text(f"{table}\n")
    (logs / "failures.txt").write_text("".join(f"==== {name}\n{text}\n\n" for name, text in table.failures.items()))
    (logs / "not-run.txt").write_text("".join(f"{name}\n" for name in table.not_run))


def run(parser, options, deadline):
    machine = examine(options.device)
    # This needs the packages that have only now been found.
    from ..bench.workloads import WORKLOADS

    if unknown := [name for name in options.workload or [] if name not in WORKLOADS]:
        parser.error(f"there is no workload {unknown[0]!r}; there are {', '.join(WORKLOADS)}")
    tallies, races = {}, {}

    def tabulate():
        table = Table(heading(machine, options), not machine.is_gpu)
        for phase, tally in tallies.items():
            table.add_checks(phase, tally)
        for name, cells in races.items():
            table.add_race(name, WORKLOADS[name].loop is not None, cells)
        save(table, options.logs)
        return table

    def run_phase(phase, share):
        seconds = max(0, deadline - time.monotonic()) * share
        print(f"{phase}: at most {seconds:.0f} s", file=sys.stderr)
        if phase == "timing":
            names = list(dict.fromkeys(options.workload or WORKLOADS))
            races.update(time_workloads(names, options, machine, time.monotonic() + seconds))
        else:
            check(phase, options, machine, time.monotonic() + seconds, tallies.setdefault(phase, Tally()))
        end_descendants()
        tabulate()

    try:
        options.logs.mkdir(parents=True, exist_ok=True)
        tabulate()
    except OSError as error:
        parser.error(f"cannot write the logs: {error}")
    phases = [phase for phase in SHARES if phase in (options.phase or SHARES)]
    for done, phase in enumerate(phases):
        run_phase(phase, SHARES[phase] / sum(SHARES[each] for each in phases[done:]))
    for phase, tally in tallies.items():
        if tally.not_run and deadline - time.monotonic() >= LEAST_SECONDS_TO_RESUME:
            run_phase(phase, 1)
    return tabulate()


def main():
    start, parser = time.monotonic(), make_parser()
    options = parser.parse_args()
    options.logs = (options.logs or Path(time.strftime("eddy-gpu-%Y%m%d-%H%M%S"))).absolute()
    folders = [str(ROOT), str(ROOT / "tests/bench"), os.environ.get("PYTHONPATH")]
    os.environ.update(EDDY_DEVICE=options.device, PYTHONPATH=os.pathsep.join(filter(None, folders)))
    adopt_orphans()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        # Workers that are killed leave their files behind.
        os.environ["TMPDIR"] = scratch
        # PyTorch would name this folder after the user, who in a container may have no name.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{scratch}/inductor"
        os.environ.setdefault("EDDY_KERNEL_CACHE", f"{scratch}/kernels")
        try:
            table = run(parser, options, start + options.seconds)
        except Unfit as error:
            parser.exit(2, f"{error}\n")
        except KeyboardInterrupt:
            parser.exit(130, f"Interrupted. What was done is in {options.logs}.\n")
        finally:
            end_descendants()
    print(f"{table}\nIt took {time.monotonic() - start:.0f} s. The logs are in {options.logs}.")
    return 1 if table.failures else 0


if __name__ == "__main__":
    sys.exit(main())
