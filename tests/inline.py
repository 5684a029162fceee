"""The real ServerApp and ClientApp in one process, where a test can see and change messages."""

from uuid import uuid4

import numpy as np
from flwr.app import Error, Message

from hyperderm.flower.identity import set_message_id, standalone_run
from hyperderm.run.folder import RunFolder
from hyperderm.wire.packet import bundle, from_content, to_content
from hyperderm_server.app import open_federation
from hyperderm_server.coordinator import Coordinator
from hyperderm_server.rounds.checkpoint import Checkpoint
from hyperderm_simulation.engines.local.grid import LocalGrid
from hyperderm_simulation.preparation import prepare
from hyperderm_simulation.runtime import OneMachine, client_app, context_for
from support import tiny


class InlineGrid(LocalGrid):
    """`tamper(site, request, answer)` returns the packet, fault or None that arrives instead."""

    def __init__(self, nodes, context=None, tamper=lambda site, request, answer: answer):
        standalone_run()
        self._nodes, self._context, self._tamper = range(2, 2 + nodes), context, tamper
        self._asked, self.traffic = {}, []

    def push_messages(self, messages):
        for message in messages:
            set_message_id(message, uuid4().hex)
        self._asked |= {message.metadata.message_id: message for message in messages}
        return [message.metadata.message_id for message in messages]

    def pull_messages(self, message_ids):
        return [self._answer(self._asked.pop(each)) for each in message_ids]

    def _answer(self, message):
        reply, asked = client_app(message, self._context), from_content(message.content)
        if reply.has_error():
            return reply
        site, request = asked.header["site"], asked.header.get("request", {})
        answer = self._tamper(site, request, from_content(reply.content))
        self.traffic.append((site, request, asked.arrays, answer))
        if isinstance(answer, int):
            return Message(Error(answer), reply_to=message)
        return Message(to_content(answer.header, bundle(answer.arrays)), reply_to=message)


class InlineRun:
    """A run up to its last round, without the test and the report."""

    def __init__(self, folder, table, *, centralized=False, data=None, tamper=None, **changes):
        self.folder = RunFolder(folder)
        settings = tiny(**{"data": table, "warm_start_steps": 20, "cores": 1} | changes)
        prepare(self.folder, settings, "local", centralized=centralized, data=data)
        self.grid = InlineGrid(4, context_for(folder), *filter(None, [tamper]))
        self.federation = open_federation(self.grid, OneMachine(self.folder, self.grid))
        self.coordinator = Coordinator(self.folder, self.federation)
        self.start = self.weights

    def train(self):
        self.coordinator.train(on_round=lambda record: None)
        return self

    @property
    def checkpoint(self):
        return Checkpoint.read(self.folder.checkpoint)

    @property
    def weights(self):
        return self.checkpoint.weights

    @property
    def distance_moved(self):
        return np.linalg.norm(self.weights - self.start)

    def traffic(self, kind):
        return [entry for entry in self.grid.traffic if entry[1].get("kind") == kind]
