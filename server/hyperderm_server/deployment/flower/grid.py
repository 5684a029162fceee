"""The ServerApp's `Grid`, straight onto the SuperLink's state in this process.

Flower's own goes through an HTTP port that has no business being open, and it blocks for hours on
a reply that is half uploaded. This one hands over only replies that are whole.
"""

from collections.abc import Callable, Iterable, Iterator

from flwr.app import Context, Error, Message, RecordDict
from flwr.superlink.grid import InMemoryGrid

from hyperderm.flower.message_codec import encode
from hyperderm.wire.faults import Fault
from hyperderm_server.deployment.flower.superlink import SuperLink

# The address of a site that has not connected. A message to it fails at once.
NO_NODE = 0


class FleetGrid(InMemoryGrid):
    def __init__(self, superlink: SuperLink, may_go_on: Callable[[], None]) -> None:
        """`may_go_on` is called at every push and pull, and may raise to end the run."""
        super().__init__(superlink.state_factory)
        self._state, self._notifier = superlink.state, superlink.notifier
        self._may_go_on = may_go_on
        self._asked: dict[str, Message] = {}
        self.lost_a_site = False
        self.set_run(self._state.begin_run())

    def context(self) -> Context:
        """What Flower's runtime would hand the ServerApp, with no run config."""
        return Context(self.run.run_id, self.node.node_id, {}, RecordDict(), {})

    def close(self) -> None:
        self._state.stop_run(self.run.run_id)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        self._may_go_on()
        encoded = encode(messages)
        # A site that was too late for one request should go straight to the next.
        nodes = {each.envelope.metadata.dst_node_id for each in encoded}
        for message_id, request in list(self._asked.items()):
            if request.metadata.dst_node_id in nodes:
                self._forget(message_id)
        for each in encoded:
            self._asked[each.envelope.metadata.message_id] = each.envelope
            self._state.post(each)
        self._notifier.notify()
        return [each.envelope.metadata.message_id for each in encoded]

    def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
        """One reply at a time, so that the caller can add each to its sum and let it go."""
        self._may_go_on()
        online = set(self._state.online().values())
        for message_id in list(message_ids):
            if reply := self._reply(self._asked[message_id], online):
                self._forget(message_id)
                yield reply

    def _reply(self, request: Message, online: set[int]) -> Message | None:
        try:
            reply = self._state.whole_reply(request.metadata.message_id)
        except ValueError:
            return Message(Error(Fault.MALFORMED), reply_to=request)
        if reply is None and request.metadata.dst_node_id not in online:
            self.lost_a_site |= request.metadata.dst_node_id != NO_NODE
            return Message(Error(Fault.OFFLINE), reply_to=request)
        return reply

    def _forget(self, message_id: str) -> None:
        del self._asked[message_id]
        self._state.forget(message_id)
