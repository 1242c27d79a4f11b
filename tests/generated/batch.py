"""Judges a batch of seeds on a private server."""

import traceback

import eddy


def failure_of(seed, case, error, stage=""):
    """For the error that is being handled. One that is neither a check's nor Eddy's comes with its traceback."""
    is_finding = isinstance(error, AssertionError | eddy.Error)
    cause = f"{type(error).__name__}: {error}" + ("" if is_finding else f"\n{traceback.format_exc()}")
    return f"Seed {seed} failed{stage}. {cause}\n{case.listing}"


def judge_batch(judge, seeds):
    """The server is replaced after a failure, so that a crash is blamed on one seed alone."""
    verdicts = []
    while len(verdicts) < len(seeds):
        with eddy.connect(threads=1) as client:
            for seed in seeds[len(verdicts) :]:
                verdicts.append(judge(client, seed))
                if verdicts[-1].failure:
                    break
    return verdicts
