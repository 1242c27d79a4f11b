"""Compares a group of two one-thread members with two one-thread servers that each train alone, on the transformer.

    ./dev exec python tests/bench/group_scaling.py

All four have a job that feeds itself batches of the workload's size, with AdamW, and each pair has one core apiece.
Throughput is batches a second. The pairs take turns, the other being paused, once with the group's traffic in shared
memory and once on TCP over loopback.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from contenders.with_eddy import Eddy
from timing import verdict
from workloads import WORKLOADS

import eddy

sys.path.append(str(Path(__file__).parents[2]))
from tests.harness.mpirun import FAULT_TOLERANT, LOOPBACK, SHARED_MEMORY, Launcher

SECONDS, RUNS, TARGET = 3, 7, 0.8
CORES = sorted(os.sched_getaffinity(0))[:2]


def new_job(client, xp):
    workload = WORKLOADS["transformer"]
    inputs, trained = workload.inputs(tiny=False)
    x = inputs.pop("x")
    program = eddy.trace(lambda **w: workload.loss(xp, w), {"x": eddy.Spec(x.dtype, x.shape)}, parameters=inputs)
    examples = np.random.default_rng(1).normal(size=(16 * len(x), *x.shape[1:])).astype(x.dtype)
    settings = {"dataset": client.create_dataset("x", {"x": examples}), "batch_size": len(x), "paused": True}
    frozen = inputs.keys() - set(trained)
    return client.create_job("job", program, optimizer=eddy.optim.AdamW(1e-5), frozen=frozen, **settings)


def throughput(jobs):
    """By the servers' own times for their steps, without the first two."""
    firsts = [job.resume() for job in jobs]
    time.sleep(SECONDS)
    assert [job.pause().skipped_steps for job in jobs] == [0] * len(jobs)
    total = 0
    for job, first in zip(jobs, firsts, strict=True):
        events = job.watch(after=first.cursor, follow=False)
        start, *steps = [event for event in events if isinstance(event, eddy.StepEvent)][2:]
        total += sum(step.contributions for step in steps) / (steps[-1].time - start.time).total_seconds()
    return total


def main():
    with contextlib.ExitStack() as stack:
        xp, launcher = Eddy("cpu"), stack.enter_context(contextlib.closing(Launcher()))
        stack.callback(xp.client.close)
        members = [["taskset", "--cpu-list", str(core), *launcher.member()] for core in CORES]
        alone = []
        for member in members:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            server = stack.enter_context(launcher.popen([*member, "--exit_on_stdin_close"], **pipes))
            alone.append(new_job(stack.enter_context(eddy.connect(server.stdout.readline().split()[-1])), xp))
        for name, transport in [("shared memory", SHARED_MEMORY), ("TCP", LOOPBACK)]:
            with contextlib.closing(launcher.launch(*members, options=[*FAULT_TOLERANT, *transport])) as group:
                together = [new_job(group.connect().leader, xp)]
                runs = [(throughput(together), throughput(alone)) for _ in range(1 + RUNS)][1:]
            ratios = sorted(ours / theirs for ours, theirs in runs)
            ours, theirs, ratio = map(statistics.median, [*zip(*runs, strict=True), ratios])
            print(
                f"{name}: the group {ours:.1f} batches a second, two servers {theirs:.1f}; ratio {ratio:.2f}"
                f" (from {ratios[0]:.2f} to {ratios[-1]:.2f}), at least {TARGET}: {verdict(ratio >= TARGET)}"
            )


if __name__ == "__main__":
    main()
