"""A connection to a server that a test can break."""

import contextlib
import socket
import threading


class Relay:
    """Passes TCP connections on to a private server. While `is_mute`, the server's bytes are lost."""

    def __init__(self, address):
        self._target = address.removeprefix("unix:")
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._ends = []
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.is_mute = False
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Breaks the connections that there are. New ones work."""
        ends, self._ends = self._ends, []
        for end in ends:
            _shut(end)
        self.is_mute = False

    def close(self):
        _shut(self._listener)
        self.cut()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                far = socket.socket(socket.AF_UNIX)
                far.connect(self._target)
                self._ends += [near, far]
                for route in [(near, far, False), (far, near, True)]:
                    threading.Thread(target=self._pass_on, args=route, daemon=True).start()

    def _pass_on(self, source, sink, is_answer):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if not (is_answer and self.is_mute):
                    sink.sendall(data)
        _shut(sink)


def _shut(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()
