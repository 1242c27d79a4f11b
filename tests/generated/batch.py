"""Judges a batch of seeds on a private server."""

import eddy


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
