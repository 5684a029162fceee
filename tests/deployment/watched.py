"""`watched.py STEM ARGUMENTS...` is `hyperderm ARGUMENTS...` with its traffic on record."""

import sys
import time
from pathlib import Path

from hyperderm_cli.main import main

stem = sys.argv.pop(1)


def note(suffix, content):
    with Path(f"{stem}.{suffix}").open("ab") as file:
        file.write(content)


def note_contact(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        note("contacts", "{}:{}\n".format(*arguments[1]).encode())
    elif event == "socket.getaddrinfo":
        note("contacts", "{}:{}\n".format(*arguments).encode())


def tap_the_server():
    from hyperderm_server.deployment.flower.middleware import RouteFilter

    enter = RouteFilter.__call__

    async def tapped(self, scope, receive, send):
        async def receive_noted():
            message = await receive()
            note("received", message.get("body", b""))
            return message

        note("received", repr(scope["headers"]).encode())
        await enter(self, scope, receive_noted, send)

    RouteFilter.__call__ = tapped


def hold_round_two():
    """Lets a test strike in the middle of a round, however fast or slow the machine."""
    from hyperderm_client import site

    train = site.train_round

    def held(request, *arguments):
        while request.round == 2 and Path(f"{stem}.hold").exists():
            time.sleep(0.05)
        return train(request, *arguments)

    site.train_round = held


sys.addaudithook(note_contact)
if sys.argv[1] == "server":
    tap_the_server()
elif Path(f"{stem}.hold").exists():
    hold_round_two()
main()
