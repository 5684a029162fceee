"""Messages to named sites over any Flower grid, with a deadline of our own."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from flwr.app import ArrayRecord, Message
from flwr.serverapp import Grid

from hyperderm.wire.faults import Fault
from hyperderm.wire.packet import Packet, from_content, size_in_bytes, to_content

POLL_S = 0.02
_GRACE_S = 5  # lets a grid that enforces the deadline itself report first


class Link:
    def __init__(
        self,
        grid: Grid,
        roster: Callable[[], Mapping[str, int]],
        deadline_s: float,
        *,
        one_machine: bool,
        poll_s: float = POLL_S,
    ) -> None:
        """`roster` gives each site's node. On one machine, sites take turns on the cores."""
        self.grid, self.roster, self.one_machine = grid, roster, one_machine
        self._deadline_s, self._poll_s = deadline_s, poll_s
        self._addressed: dict[str, Message] = {}
        self._offline: list[str] = []
        self.bytes_up: dict[str, int] = {}
        """What each site has sent since this was last cleared."""

    def address(
        self,
        headers: Mapping[str, Mapping[str, Any]],
        arrays: Callable[[str], ArrayRecord],
        message_type: str,
    ) -> list[Message]:
        """A message for each site that is there, with its header and its arrays."""
        nodes = self.roster()
        ttl = (self._deadline_s + _GRACE_S) * (len(headers) if self.one_machine else 1)
        self._offline = [site for site in headers if site not in nodes]
        contents = {
            site: to_content({**header, "site": site}, arrays(site))
            for site, header in headers.items()
            if site in nodes
        }
        self._addressed = {
            site: Message(content, nodes[site], message_type, ttl=ttl)
            for site, content in contents.items()
        }
        return list(self._addressed.values())

    def deliver(self, messages: Iterable[Message]) -> Iterator[Message]:
        """Yield replies as they come, so that the server never holds them all."""
        waiting = set(filter(None, self.grid.push_messages(list(messages))))
        started = time.monotonic()
        while waiting and time.monotonic() < started + self._deadline_s + _GRACE_S:
            for reply in self.grid.pull_messages(list(waiting)):
                waiting.discard(reply.metadata.reply_to_message_id)
                if self.one_machine:
                    started = time.monotonic()
                yield reply
            time.sleep(self._poll_s if waiting else 0)

    def read(self, replies: Iterable[Message]) -> Iterator[tuple[str, Packet | Fault]]:
        """Each site last addressed, once, with its answer or the reason why there is none."""
        silent, self._addressed = self._addressed, {}
        yield from ((site, Fault.OFFLINE) for site in self._offline)
        for reply in replies:
            answered = reply.metadata.reply_to_message_id
            site = next((s for s, m in silent.items() if m.metadata.message_id == answered), None)
            if site is not None:
                del silent[site]
                yield site, self._open(site, reply)
        yield from ((site, Fault.LATE) for site in silent)

    def _open(self, site: str, reply: Message) -> Packet | Fault:
        if reply.has_error():
            return _FAULTS.get(reply.error.code, Fault.CRASHED)
        self.bytes_up[site] = self.bytes_up.get(site, 0) + size_in_bytes(reply.content)
        try:
            return from_content(reply.content)
        except ValueError:
            return Fault.MALFORMED


# The numbers in the errors that a SuperLink makes up. Flower has no public names for them.
FLOWER_FAULTS = {3: Fault.LATE, 4: Fault.LATE, 5: Fault.OFFLINE}
_FAULTS = {fault.value: fault for fault in Fault} | FLOWER_FAULTS
