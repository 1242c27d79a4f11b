"""Holds a GPU to the CPU within rounding, and its two tiers, without CUDA graphs and with them, to the same bits."""

import collections
import contextlib
import os
from dataclasses import dataclass

import numpy as np
import torch

import eddy

from .batch import failure_of
from .case import random_case
from .comparison import assert_close, assert_identical_but_for_nans
from .reference import reference_for
from .survey import MOST_SET_ASIDE
from .tiers import SECOND_ORDER_EVERY, TIMEOUT, TierVerdict, check_tiers

# One seed in so many also has its tiers compared in f32, with this share of NaN and infinity among its inputs.
F32_EVERY, NON_FINITE_SHARE = 5, 0.03


@dataclass
class DeviceVerdict:
    """Of a program that is set aside, rounding might decide the results, so only the tiers are compared."""

    seed: int
    set_aside: str | None = None
    failure: str | None = None


def connect_to_gpu():
    """The one that $EDDY_DEVICE names, or else the first."""
    named = os.environ.get("EDDY_DEVICE", "")
    return eddy.connect(threads=1, device=named if named.startswith("cuda") else "cuda")


def _results(client, program, case, cotangents, tiers):
    split, results = client.load(program).split(case.wrt), []
    for tier in tiers:
        stream = split.stream_value_and_grad(case.inputs, cotangents, tier=tier, timeout=TIMEOUT)
        results.append({"emits": list(stream), "outputs": stream.outputs, "gradients": [*stream.gradients.values()]})
    return results


def check_devices(cpu, gpu, case, reference):
    order, derivative = (2, reference.second) if case.seed % SECOND_ORDER_EVERY == 0 else (1, reference.first)
    program = case.trace(order)
    (wanted,) = _results(cpu, program, case, derivative.cotangents, ["interpreted"])
    interpreted, compiled = _results(gpu, program, case, derivative.cotangents, ["interpreted", "compiled"])
    for what in wanted:
        assert_close(interpreted[what], wanted[what], f"the GPU's {what} against the CPU's")
        assert_identical_but_for_nans(compiled[what], interpreted[what], f"the GPU's compiled {what}")


def judge(cpu, gpu, seed):
    case, verdict, stage = random_case(seed), DeviceVerdict(seed), ""
    try:
        reference = reference_for(case)
        verdict.set_aside = reference.set_aside
        if verdict.set_aside:
            check_tiers(gpu, case, TierVerdict(seed))
        else:
            check_devices(cpu, gpu, case, reference)
        if seed % F32_EVERY == F32_EVERY - 1:
            stage = " in f32"
            check_tiers(gpu, random_case(seed, np.float32, NON_FINITE_SHARE), TierVerdict(seed))
    except Exception as error:
        verdict.failure = failure_of(seed, case, error, stage)
    return verdict


def each_verdict(seeds, connect=connect_to_gpu):
    """The servers are replaced after a failure, so that a crash is blamed on one seed alone."""
    torch.set_num_threads(1)
    with contextlib.ExitStack() as stack:
        servers = []
        for seed in seeds:
            if not servers:
                servers += [stack.enter_context(eddy.connect(threads=1, device="cpu")), stack.enter_context(connect())]
            yield (verdict := judge(*servers, seed))
            if verdict.failure:
                stack.close()
                servers.clear()


def judge_seeds(seeds):
    return list(each_verdict(seeds))


class Survey:
    def __init__(self, verdicts):
        self.count = len(verdicts)
        self.failed = [verdict for verdict in verdicts if verdict.failure]
        self.set_aside = collections.Counter(each.set_aside for each in verdicts if each.set_aside and not each.failure)
        self.share_set_aside = self.set_aside.total() / self.count

    @property
    def is_sound(self):
        """Whether so few were set aside that passing means something."""
        return self.share_set_aside < MOST_SET_ASIDE

    def __str__(self):
        agreed = self.count - len(self.failed) - self.set_aside.total()
        lines = [
            f"{self.count} programs: the devices agree on {agreed}, {len(self.failed)} failed, "
            f"{self.set_aside.total()} set aside",
            f"Failed seeds: {', '.join(str(verdict.seed) for verdict in self.failed) or 'none'}",
            f"Set aside, so that only the tiers were compared: {self.share_set_aside:.1%} "
            f"(must be under {MOST_SET_ASIDE:.0%})",
            *(f"  {count} {reason}" for reason, count in self.set_aside.most_common()),
        ]
        return "\n".join(lines)
