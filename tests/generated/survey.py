"""Judges many seeds, and sums up what came of them."""

import collections
from dataclasses import dataclass

import torch

from eddy._tracing.op_table import OPS

from .batch import failure_of, judge_batch
from .case import random_case
from .checks import Findings, check_case
from .reference import reference_for

MOST_SET_ASIDE, LEAST_CROSSING_TRIPS = 0.1, 0.5


@dataclass
class Verdict:
    """At most one of `set_aside` and `failure` says why the case did not pass."""

    seed: int
    findings: Findings
    crosses_trips: bool = False
    set_aside: str | None = None
    failure: str | None = None


def judge(client, seed):
    case, verdict = random_case(seed), Verdict(seed, Findings())
    try:
        reference = reference_for(case)
        verdict.set_aside, verdict.crosses_trips = reference.set_aside, reference.crosses_trips
        if not verdict.set_aside:
            check_case(client, case, reference, verdict.findings)
    except Exception as error:
        verdict.failure = failure_of(seed, case, error)
    return verdict


def judge_seeds(seeds):
    torch.set_num_threads(1)
    return judge_batch(judge, seeds)


class Survey:
    """Only the cases that passed count towards what was covered, but every share is of all that were generated."""

    def __init__(self, verdicts):
        self.count = len(verdicts)
        self.failed = [verdict for verdict in verdicts if verdict.failure]
        self.set_aside = collections.Counter(verdict.set_aside for verdict in verdicts if verdict.set_aside)
        self.passed = [verdict for verdict in verdicts if not verdict.failure and not verdict.set_aside]
        self.share_set_aside = self.set_aside.total() / self.count
        self.share_crossing_trips = sum(verdict.crosses_trips for verdict in self.passed) / self.count

        submitted = set().union(*(verdict.findings.ops for verdict in self.passed))
        exported = set().union(*(verdict.findings.exported_ops for verdict in self.passed))
        self.only_exported = sorted(exported - submitted)
        self.never_generated = sorted(OPS.keys() - submitted - exported)

    def recomputed(self, order):
        """For each case whose budgets were tried at this order, whether one made it recompute."""
        return [each.findings.recomputed[order] for each in self.passed if order in each.findings.recomputed]

    @property
    def is_sound(self):
        """Whether so few were set aside, and so many had a gradient worth checking, that passing means something."""
        return self.share_set_aside < MOST_SET_ASIDE and self.share_crossing_trips > LEAST_CROSSING_TRIPS

    def __str__(self):
        first, second = self.recomputed(1), self.recomputed(2)
        lines = [
            f"{self.count} programs: {len(self.passed)} passed, {len(self.failed)} failed, "
            f"{self.set_aside.total()} set aside",
            f"Failed seeds: {_listed(verdict.seed for verdict in self.failed)}",
            f"Set aside: {self.share_set_aside:.1%} (must be under {MOST_SET_ASIDE:.0%})",
            *(f"  {count} {reason}" for reason, count in self.set_aside.most_common()),
            f"With a non-zero gradient through two or more trips: {self.share_crossing_trips:.1%} "
            f"(must be over {LEAST_CROSSING_TRIPS:.0%})",
            f"Made to recompute by a budget: {sum(first) / self.count:.1%}; "
            f"at second order, {sum(second)} of the {len(second)} tried",
            f"Ops only in exported halves: {_listed(self.only_exported)}",
            f"Ops never generated: {_listed(self.never_generated)}",
        ]
        return "\n".join(lines)


def _listed(items):
    return ", ".join(map(str, items)) or "none"
