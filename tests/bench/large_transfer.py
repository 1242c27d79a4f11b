"""Sends a 2.5 GB tensor to a private server, through a program, and back. It needs 11 GB of memory.

./dev exec python tests/bench/large_transfer.py
"""

import time

import numpy as np

import eddy


def main():
    sent = np.random.default_rng(0).integers(-(2**31), 2**31, 625_000_000, dtype=np.int32)
    with eddy.connect() as client:
        start = time.perf_counter()
        remote = client.put(sent)
        middle = time.perf_counter()
        received = np.asarray(remote)
        end = time.perf_counter()
        assert np.array_equal(received, sent)
        print(f"{sent.nbytes / 1e9} GB intact: up in {middle - start:.1f} s, down in {end - middle:.1f} s")

        del received
        (flipped,) = client.load(eddy.trace(lambda x: x[::-1], {"x": eddy.Spec("i32", ["n"])})).run({"x": remote})
        assert np.array_equal(flipped, sent[::-1])
        print("reversed by a program, and intact")


if __name__ == "__main__":
    main()
