"""Checks that many unruly clients get right answers, and leave nothing behind.

    ./dev exec python -m tests.tenancy.soak

Each client is a process. It runs loops, takes gradients, moves tensors, abandons forwards, cancels streams and lets
deadlines pass, and one client is killed every half second. Every answer is held to arithmetic.
"""

import argparse
import multiprocessing
import random
import sys
import tempfile
import time
import traceback
from pathlib import Path

import grpc
import numpy as np
from tests.harness.waiting import eventually
from tests.tenancy.programs import CHATTER, ENDLESS
from tests.tenancy.shared_server import SharedServer, roster, tenant_entry, token_of

import eddy
from eddy.v1 import service_pb2, service_pb2_grpc

TENANTS = [f"tenant-{i}" for i in range(8)]
MOST_GROWTH = 1.1


def _power(x, w, n):
    return eddy.sum(eddy.fori_loop(0, n, lambda i, v: v * w, x))


POWER = eddy.trace(_power, {"x": eddy.Spec("f64", [None]), "w": eddy.Spec("f64", []), "n": eddy.Spec("i64", [])})


class Visitor:
    def __init__(self, address, tenant, seed):
        self.random, self.header = np.random.default_rng(seed), SharedServer.header(tenant, "run")
        self.client = eddy.connect(address, token=token_of(tenant, "run"), timeout=300)
        self.stub = service_pb2_grpc.EddyServiceStub(grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]))
        self.power, self.endless, self.chatter = map(self.client.load, (POWER, ENDLESS, CHATTER))
        self.split = self.power.split(["x", "w"])

    def _case(self):
        x, w = self.random.uniform(1, 2, self.random.integers(1, 500)), self.random.uniform(0.99, 1.01)
        return x, w, int(self.random.integers(1, 100))

    def run(self):
        x, w, n = self._case()
        np.testing.assert_allclose(self.power.run({"x": x, "w": w, "n": n})[0], x.sum() * w**n, rtol=1e-12)

    def forward_and_backward(self):
        x, w, n = self._case()
        gradients = self.split.forward({"x": x, "w": w, "n": n})[1].backward([1.0])
        np.testing.assert_allclose(gradients["x"], np.full(x.shape, w**n), rtol=1e-12)
        np.testing.assert_allclose(gradients["w"], x.sum() * n * w ** (n - 1), rtol=1e-12)

    def abandoned_forward(self):
        """Nothing renews or frees its handle."""
        x, w, n = self._case()
        inputs = {
            "x": {"tensor": {"dtype": "DTYPE_F64", "shape": x.shape, "floats": x}},
            "w": {"tensor": {"dtype": "DTYPE_F64", "floats": [w]}},
            "n": {"tensor": {"dtype": "DTYPE_I64", "ints": [n]}},
        }
        request = service_pb2.ForwardRequest(split=self.split.handle, inputs=inputs, options={"numbers": True})
        (total,) = self.stub.Forward(request, metadata=self.header).outputs[0].tensor.floats
        np.testing.assert_allclose(total, x.sum() * w**n, rtol=1e-12)

    def cancelled_stream(self):
        with self.chatter.stream({"n": 1000}) as stream:
            for i in range(self.random.integers(1, 4)):
                np.testing.assert_array_equal(next(stream)[1], np.full(1000, i))

    def passed_deadline(self):
        try:
            self.endless.run({"n": 100}, timeout=0.02)
        except eddy.DeadlineExceededError:
            return
        raise AssertionError("an endless loop has ended")

    def round_trip(self):
        tensor = self.random.integers(0, 256, self.random.integers(1, 1 << 20), np.uint8)
        np.testing.assert_array_equal(np.asarray(self.client.put(tensor)), tensor)


ACTIONS = {
    Visitor.run: 10,
    Visitor.forward_and_backward: 4,
    Visitor.abandoned_forward: 2,
    Visitor.cancelled_stream: 2,
    Visitor.passed_deadline: 1,
    Visitor.round_trip: 1,
}


def visit(address, place, seed, pause, end, counts):
    """Counts its actions in its own row, whose last cell is for failures. No lock could survive its death."""
    chooser, row = random.Random(seed), place * (len(ACTIONS) + 1)
    try:
        visitor = Visitor(address, TENANTS[place % len(TENANTS)], seed)
        while time.time() < end:
            (chosen,) = chooser.choices(range(len(ACTIONS)), list(ACTIONS.values()))
            list(ACTIONS)[chosen](visitor)
            counts[row + chosen] += 1
            time.sleep(chooser.expovariate(1 / pause))
    except Exception:
        counts[row + len(ACTIONS)] += 1
        traceback.print_exc()


def load(server, args):
    """Returns the counts by action, how many clients were killed, and the resident bytes after each minute."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.tenancy.programs", "tests.tenancy.shared_server"])
    counts, chooser = context.RawArray("q", args.clients * (len(ACTIONS) + 1)), random.Random(0)
    start = time.time()
    end = start + 60 * args.minutes

    def new_client(place):
        process = context.Process(
            target=visit,
            args=(server.address, place, chooser.getrandbits(32), args.pause, end + 60, counts),
            daemon=True,
        )
        process.start()
        return process

    clients, killed, resident = [new_client(place) for place in range(args.clients)], 0, []
    while time.time() < end:
        time.sleep(0.5)
        place = chooser.randrange(args.clients)
        clients[place].kill()
        clients[place].join()
        clients[place] = new_client(place)
        killed += 1
        while time.time() - start >= 60 * (len(resident) + 1):
            resident.append(server.metrics()["process_resident_memory_bytes"])
    for client in clients:
        client.kill()
        client.join()
    return np.reshape(counts, (args.clients, -1)).sum(axis=0), killed, resident


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clients", type=int, default=256, help="at a time (default: %(default)s)")
    parser.add_argument("--minutes", type=int, default=15, help="of load (default: %(default)s)")
    parser.add_argument("--pause", type=float, default=0.5, help="mean seconds between actions (default: %(default)s)")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        server = SharedServer(Path(folder), roster(*map(tenant_entry, TENANTS)), "--lease=20s", "--log_calls=none")
        try:
            (*done, failures), killed, resident = load(server, args)

            def total(metric):
                return sum(value for name, value in server.metrics().items() if name.startswith(metric + "{"))

            eventually(lambda: total("eddy_handles") == total("eddy_calls_in_progress") == 0)
            calls, accounted = total("eddy_calls_total"), total("eddy_memory_used_bytes")
            time.sleep(12)  # Until the server has given back its caches.
            afterwards = server.metrics()["process_resident_memory_bytes"]
        finally:
            server.stop()

    for action, count in zip(ACTIONS, done, strict=True):
        print(f"{action.__name__.replace('_', ' '):22} {count:9}")
    print(f"{calls:.0f} calls, {killed} clients killed, {failures} wrong answers or errors")
    print("resident MB after each minute:", *(f"{each / 1e6:.0f}" for each in resident))
    print(f"afterwards: {accounted:.0f} bytes accounted, {afterwards / 1e6:.0f} MB resident, ", end="")
    print(f"{afterwards / resident[0]:.2f} times that after the first minute")
    sys.exit(bool(failures or accounted or not all(done) or afterwards > MOST_GROWTH * resident[0]))


if __name__ == "__main__":
    main()
