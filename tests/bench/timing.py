"""Times calls against each other, for the benchmarks that report ratios."""

import time


def timings(calls, runs):
    """The seconds of each call's runs, after one to warm it. The calls take turns, so that noise hits them alike."""
    times = [[] for _ in calls]
    for _ in range(1 + runs):
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    return [own[1:] for own in times]


def verdict(is_met):
    return "ok" if is_met else "MISSED"
