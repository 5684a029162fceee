"""The SuperLink's state: who is connected, and the messages on their way.

It lives in memory. The register and the run's checkpoint are on disk, and a restarted server
needs nothing else. Flower does not export these classes, hence the pin on its minor version.
"""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

from flwr.app import Message
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID, SUPERLINK_NODE_ID
from flwr.server.superlink.linkstate.in_memory_linkstate import InMemoryLinkState
from flwr.supercore.constant import NOOP_FEDERATION_ID, NodeStatus, TaskType
from flwr.supercore.object_store import NoObjectInStoreError
from flwr.supercore.object_store.in_memory_object_store import InMemoryObjectStore
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.federation import NoOpFederationManager

from hyperderm.deployment.parcels import Parcel, content_ids, unpack
from hyperderm_server.deployment.kit import Register


@dataclass(frozen=True)
class _Seat:
    key: str
    node_id: int
    session: str


class Switchboard(InMemoryLinkState):
    def __init__(self) -> None:
        super().__init__(NoOpFederationManager(), InMemoryObjectStore())
        self._seats: dict[str, _Seat] = {}
        self.replaced_sessions: set[str] = set()

    def seat(self, name: str, key: str, session: str) -> None:
        """Give a site a new node id, so that what its last process was asked fails at once."""
        with self.lock:
            if name in self._seats and (earlier := self._unseat(name).session) != session:
                self.replaced_sessions.add(earlier)
            node_id = self.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key.encode(), 0)
            self._seats[name] = _Seat(key, node_id, session)

    def unseat_revoked(self, register: Register) -> list[str]:
        with self.lock:
            revoked = [n for n, seat in self._seats.items() if register.sites.get(n) != seat.key]
            for name in revoked:
                self._unseat(name)
        return revoked

    def _unseat(self, name: str) -> _Seat:
        seat = self._seats.pop(name)
        del self.nodes[seat.node_id], self.node_public_key_to_node_id[seat.key.encode()]
        return seat

    def online(self) -> dict[str, int]:
        """Name to node id of the sites whose heartbeat is heard."""
        with self.lock:
            heard = {node.node_id for node in self.get_node_info(statuses=[NodeStatus.ONLINE])}
            seats = sorted(self._seats.items())
        return {name: seat.node_id for name, seat in seats if seat.node_id in heard}

    def get_message_ins(
        self, node_id: int, limit: int | None, *, run_id: int | None = None
    ) -> list[Message]:
        """What a node has yet to answer, even if it was handed out before.

        A site asks only when it is idle, so an earlier copy was lost on the way. Flower hands a
        message out once, and the round would wait for its deadline.
        """
        with self.lock:
            return [
                message
                for message_id, message in self.message_ins_store.items()
                if message.metadata.dst_node_id == node_id
                and message.metadata.created_at + message.metadata.ttl > time.time()
                and message_id not in self.message_ins_id_to_message_res_id
            ][:limit]

    def store_object(
        self, run_id: int, session_id: str, object_id: str, object_content: bytes
    ) -> bool:
        """An upload lasts until its request is forgotten. Flower allows each piece 180 s."""
        with self.lock:
            if upload := self._object_push_sessions.get(session_id):
                upload.expires_at = datetime.max.replace(tzinfo=UTC)
            return super().store_object(run_id, session_id, object_id, object_content)

    def post(self, parcel: Parcel) -> None:
        """Queue a message for its node, unless that node is gone."""
        with self.lock:
            if self.store_message_ins(parcel.envelope):
                run_id = parcel.envelope.metadata.run_id
                missing = self.object_store.preregister(run_id, parcel.tree)
                for object_id in parcel.objects.keys() & missing:
                    self.object_store.put(object_id, parcel.objects[object_id].deflate())

    def whole_reply(self, message_id: str) -> Message | None:
        """The reply to a message, once all of it is here. Raises ValueError if it is malformed."""
        with self.lock:
            if (envelope := self._reply_envelope(message_id)) is None:
                return None
            try:
                tree = self.object_store.get_object_tree(envelope.metadata.message_id)
            except NoObjectInStoreError as error:
                raise ValueError("the reply has no objects") from error
            objects = {each: self.object_store.get(each) or b"" for each in content_ids(tree)}
        return unpack(envelope, tree, objects) if all(objects.values()) else None

    def _reply_envelope(self, message_id: str) -> Message | None:
        reply_id = self.message_ins_id_to_message_res_id.get(message_id)
        return self.message_res_store[reply_id] if reply_id else None

    def forget(self, message_id: str) -> None:
        """Free a message and any reply to it."""
        with self.lock:
            if reply := self._reply_envelope(message_id):
                reply_id = reply.metadata.message_id
                self.object_store.delete(reply_id)
                if upload := self._object_push_session_by_root.get(reply_id):
                    self._cleanup_push_session(upload, cleanup_messages=False)
            self.delete_messages({message_id})
            self.object_store.delete(message_id)

    def begin_run(self) -> Run:
        """Start a Flower run that has no bundle, with this process as its ServerApp."""
        run_id = self.create_run(
            None, None, None, {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
        )
        (run,) = self.get_run_info(run_ids=[run_id])
        assert run.primary_task_id is not None
        self.claim_task(run.primary_task_id)
        self.activate_task(run.primary_task_id)
        # Without a token the task needs no heartbeat: it cannot outlive the SuperLink's process.
        del self.task_token_store[run.primary_task_id]
        TaskIdentity.run_id, TaskIdentity.task_id = run_id, run.primary_task_id
        TaskIdentity.node_id = SUPERLINK_NODE_ID
        return run
