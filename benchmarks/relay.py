"""A relay on loopback that counts every byte that its clients send, TLS and HTTP included."""

import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

Sent = list[tuple[float, int]]
"""Each piece's Unix time and bytes."""


@contextmanager
def counting_relay(port: int) -> Iterator[tuple[int, Sent]]:
    """Gives the port that leads to `port`, and a list that grows."""
    sent: Sent = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
                threading.Thread(target=_pump, args=(server, self.request, []), daemon=True).start()
                _pump(self.request, server, sent)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield relay.server_address[1], sent
        relay.shutdown()


def _pump(source: socket.socket, sink: socket.socket, sent: Sent) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        while piece := source.recv(2**20):
            sent.append((time.time(), len(piece)))
            sink.sendall(piece)
        sink.shutdown(socket.SHUT_WR)
