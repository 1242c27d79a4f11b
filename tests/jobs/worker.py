"""A client in a process of its own. Run as a script, it makes the calls that `Worker` sends it."""

import os
import pickle
import signal
import subprocess
import sys

import eddy


class Worker:
    def __init__(self, address):
        self.process = subprocess.Popen(
            [sys.executable, __file__, address], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def start(self, method, *arguments, **keywords):
        """Starts one of the functions below, or else a method, on the job named "job"."""
        pickle.dump((method, arguments, keywords), self.process.stdin)
        self.process.stdin.flush()

    def result(self):
        answer = pickle.load(self.process.stdout)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def call(self, method, *arguments, **keywords):
        self.start(method, *arguments, **keywords)
        return self.result()

    def stall(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def go_on(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        with self.process:
            self.process.kill()


_opened = {}


def contribute_each(job, batches, weight):
    return [job.contribute(batch, weight) for batch in batches]


def contribute_on_a_pipeline_left_open(job, batch):
    _opened["pipeline"] = job.pipeline()
    return _opened["pipeline"].contribute(batch).result()


def start_watching(job):
    _opened["watch"] = job.watch()
    return next(_opened["watch"])


def finish_watching(job):
    return [(type(event), event.step) for event in _opened["watch"]]


def _serve(client):
    while sys.stdin.buffer.peek(1):
        method, arguments, keywords = pickle.load(sys.stdin.buffer)
        try:
            answer = globals().get(method, getattr(eddy.Job, method, None))(client.job("job"), *arguments, **keywords)
        except Exception as error:
            answer = error
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve(eddy.connect(sys.argv[1]))
