"""Holds the compiled tier to the interpreted one. This needs no oracle, so no program is set aside."""

from dataclasses import dataclass

import numpy as np

import eddy

from .batch import failure_of, judge_batch
from .case import random_case
from .comparison import assert_identical_but_for_nans, has_non_finite

TIMEOUT = 120
# One seed in so many gets each of these. They share no factor with each other, nor with the two dtypes and the three
# ways to declare sizes, so every combination comes up.
BUDGET_EVERY, SECOND_ORDER_EVERY = 7, 11
NON_FINITE_SHARES = [0, 0, 0, 0.03, 0.2]


@dataclass
class TierVerdict:
    """What came of one seed.

    Attributes:
        non_finite: A result had a NaN or an infinity.
        compiled_loop: The compiled tier ran fewer ops one at a time, so a loop ran as native code.
        error: Both tiers failed, in the same way.
    """

    seed: int
    non_finite: bool = False
    compiled_loop: bool = False
    error: bool = False
    failure: str | None = None


def _attempt(split, case, cotangents, tier):
    """The emits and the results, the error if there was one, and how many ops ran one at a time."""
    emits = []
    try:
        stream = split.stream_value_and_grad(case.inputs, cotangents, tier=tier, profile=True, timeout=TIMEOUT)
        emits.extend(stream)
    except (eddy.InternalError, eddy.UnavailableError, eddy.DeadlineExceededError):
        raise
    except eddy.Error as error:
        return [emits], (type(error), error.reason, error.op, error.file, error.line, str(error)), 0
    return [emits, stream.outputs, list(stream.gradients.values())], None, sum(r.calls for r in stream.profile.rows)


def check_tiers(client, case, verdict):
    program = case.trace(order=2 if case.seed % SECOND_ORDER_EVERY == 0 else 1)
    loaded = client.load(program)
    # The shapes of the cotangents are known only from a run.
    outputs, saved = (split := loaded.split(case.wrt)).forward(case.inputs, tier="interpreted", timeout=TIMEOUT)
    cotangents = case.cotangents(outputs)
    if case.seed % BUDGET_EVERY == 0 and case.seed % SECOND_ORDER_EVERY != 0:
        # Some programs cannot fit, and must then say the same in both tiers.
        split = loaded.split(case.wrt, saved.nbytes * 3 // 4)
    wanted, wanted_error, interpreted_calls = _attempt(split, case, cotangents, "interpreted")
    got, error, compiled_calls = _attempt(split, case, cotangents, "compiled")
    assert error == wanted_error, f"compiled, the error is {error}; interpreted, {wanted_error}"
    for what, a, b in zip(["emits", "outputs", "gradients"], got, wanted, strict=False):
        assert_identical_but_for_nans(a, b, f"compiled {what}")
    verdict.non_finite, verdict.error = has_non_finite(wanted), error is not None
    verdict.compiled_loop = compiled_calls < interpreted_calls


def judge(client, seed):
    dtype, share = [np.float32, np.float64][seed % 2], NON_FINITE_SHARES[seed % len(NON_FINITE_SHARES)]
    case, verdict = random_case(seed, dtype, share), TierVerdict(seed)
    try:
        check_tiers(client, case, verdict)
    except Exception as error:
        verdict.failure = failure_of(seed, case, error)
    return verdict


def judge_seeds(seeds):
    return judge_batch(judge, seeds)


class Survey:
    """Every share is of all the programs that were generated."""

    LEAST_NON_FINITE, LEAST_COMPILED_LOOPS, MOST_ERRORS = 0.15, 0.5, 0.15

    def __init__(self, verdicts):
        self.count = len(verdicts)
        self.failed = [verdict for verdict in verdicts if verdict.failure]
        self.share_non_finite = sum(verdict.non_finite for verdict in verdicts) / self.count
        self.share_compiled_loops = sum(verdict.compiled_loop for verdict in verdicts) / self.count
        self.share_errors = sum(verdict.error for verdict in verdicts) / self.count

    @property
    def is_sound(self):
        """Whether enough was compiled, and enough was not finite, that passing means something."""
        return (
            self.share_non_finite > self.LEAST_NON_FINITE
            and self.share_compiled_loops > self.LEAST_COMPILED_LOOPS
            and self.share_errors < self.MOST_ERRORS
        )

    def __str__(self):
        lines = [
            f"{self.count} programs: the tiers agree on {self.count - len(self.failed)}, {len(self.failed)} failed",
            f"Failed seeds: {', '.join(str(verdict.seed) for verdict in self.failed) or 'none'}",
            f"With a NaN or an infinite result: {self.share_non_finite:.1%} (must be over {self.LEAST_NON_FINITE:.0%})",
            f"With a compiled loop: {self.share_compiled_loops:.1%} (must be over {self.LEAST_COMPILED_LOOPS:.0%})",
            f"With the same error in both: {self.share_errors:.1%} (must be under {self.MOST_ERRORS:.0%})",
        ]
        return "\n".join(lines)
