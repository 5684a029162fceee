"""The app's socket and address. These need no PyTorch, so the address is known at once."""

import secrets
import socket
from dataclasses import dataclass, field

from hyperderm.errors import InputError

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Listener:
    socket: socket.socket
    key: str = field(default_factory=lambda: secrets.token_urlsafe(16), repr=False)
    """The secret part of the address. A cookie would also go to other accounts' ports."""

    @property
    def address(self) -> str:
        return f"http://{LOOPBACK}:{self.socket.getsockname()[1]}/{self.key}/"


def listen(port: int = 0, host: str = LOOPBACK) -> Listener:
    """Port 0 is any free one. Another `host` is for a container that is published on loopback."""
    try:
        return Listener(socket.create_server((host, port)))
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise InputError(f"cannot listen on port {port}: {cause}; give another --port") from None
