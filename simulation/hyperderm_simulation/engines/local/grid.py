"""A Flower grid over long-lived local processes: no Ray, no ports, no start-up per message."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from queue import LifoQueue
from uuid import uuid4

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid

from hyperderm import plugins
from hyperderm.flower.identity import SUPERLINK_NODE_ID, Run, set_message_id, standalone_run
from hyperderm_simulation.engines.local.joint_progress import JointProgress
from hyperderm_simulation.engines.local.site_process import SiteProcess
from hyperderm_simulation.sites import SimulatedSites

_FIRST_NODE = SUPERLINK_NODE_ID + 1


class LocalGrid(Grid):
    """Each site is a node. Only as many processes work at once as there are cores for."""

    def __init__(self, sites: SimulatedSites) -> None:
        self._run = standalone_run()
        self._nodes = range(_FIRST_NODE, _FIRST_NODE + len(sites.names))
        self._deadline_s = sites.settings.deadline_s
        packed = plugins.pack(sites.settings)
        self._processes = [SiteProcess(sites.run.path, packed) for _ in range(sites.processes)]
        # The last used is the next, as it has the network loaded.
        self._idle: LifoQueue[SiteProcess] = LifoQueue()
        for process in self._processes:
            self._idle.put(process)
        self._turns = ThreadPoolExecutor(sites.working_at_once)
        self._replies: dict[str, Future[Message]] = {}
        sizes = (len(sites.samples[name]) for name in sites.names)
        self._progress = JointProgress(dict(zip(self._nodes, sizes, strict=True)))

    def close(self) -> None:
        for process in self._processes:
            process.stop()
        self._turns.shutdown(cancel_futures=True)
        for process in self._processes:
            process.wait()

    @property
    def run(self) -> Run:
        return self._run

    def set_run(self, run: Run) -> None:
        self._run = run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> Iterable[int]:
        return self._nodes

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        messages = list(messages)
        self._progress.begin(message.metadata.dst_node_id for message in messages)
        # Nodes are numbered from the largest site down, and starting with those ends soonest.
        for message in sorted(messages, key=lambda each: each.metadata.dst_node_id):
            set_message_id(message, message_id := uuid4().hex)
            self._replies[message_id] = self._turns.submit(self._take_turn, message)
        return [message.metadata.message_id for message in messages]

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        done = [each for each in message_ids if self._replies[each].done()]
        return [self._replies.pop(each).result() for each in done]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        message_ids = self.push_messages(messages)
        wait([self._replies[each] for each in message_ids], timeout)
        return self.pull_messages(message_ids)

    def _take_turn(self, message: Message) -> Message:
        process, node = self._idle.get(), message.metadata.dst_node_id
        try:
            return process.answer(message, self._deadline_s, partial(self._progress.note, node))
        finally:
            self._progress.finish(node)
            self._idle.put(process)
