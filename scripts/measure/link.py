"""A poor link on loopback: slow, distant, or dropping its connections. It counts the bytes."""

import math
import queue
import socket
import threading
import time
from contextlib import suppress

HOST = "127.0.0.1"
_CHUNK = 16 * 1024


def _start(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


class Link:
    """All connections share `rate`, in bytes a second each way. `delay` is that of a round trip.

    Each connection drops once it has carried `cut_after` bytes.
    """

    def __init__(self, rate=math.inf, delay=0.0, cut_after=math.inf):
        self.rate, self.delay, self.cut_after = rate, delay, cut_after
        self.bytes = self.cuts = 0
        self._free_at, self._lock, self._servers = [0.0, 0.0], threading.Lock(), []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in self._servers:
            with suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)
            server.close()

    def to(self, port, reverse=False):
        """A port that leads to `port`. With `reverse`, it is dialled from the link's other end."""
        self._servers.append(server := socket.create_server((HOST, 0)))
        _start(self._accept, server, port, reverse)
        return server.getsockname()[1]

    def _accept(self, server, port, reverse):
        with suppress(OSError):
            while True:
                _start(self._connect, server.accept()[0], port, reverse)

    def _connect(self, near, port, reverse):
        # TCP's handshake takes a round trip.
        time.sleep(self.delay)
        with near, suppress(OSError), socket.create_connection((HOST, port)) as far:
            left = [self.cut_after]
            _start(self._carry, near, far, int(reverse), left)
            self._carry(far, near, int(not reverse), left)

    def _carry(self, source, sink, direction, left):
        on_the_way = queue.SimpleQueue()
        delivery = threading.Thread(target=_deliver, args=(on_the_way, sink), daemon=True)
        delivery.start()
        with suppress(OSError):
            while left[0] > 0 and (data := source.recv(min(_CHUNK, left[0]))):
                with self._lock:
                    self.bytes += len(data)
                    self.cuts += 0 < left[0] <= len(data)
                    left[0] -= len(data)
                    sent = max(time.monotonic(), self._free_at[direction]) + len(data) / self.rate
                    self._free_at[direction] = sent
                on_the_way.put((sent + self.delay / 2, data))
                # A router's queue holds about 50 ms.
                time.sleep(max(0, sent - 0.05 - time.monotonic()))
        on_the_way.put(None)
        delivery.join()


def _deliver(on_the_way, sink):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for due, data in iter(on_the_way.get, None):
            time.sleep(max(0, due - time.monotonic()))
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
