"""The SuperLink's state: who is connected, and the messages on their way.

It lives in memory. The allow-list and the run's checkpoint are on disk, and a restarted server
needs nothing else.
"""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

from flwr.app import Message
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID
from flwr.server.superlink.linkstate.in_memory_linkstate import InMemoryLinkState
from flwr.supercore.constant import NOOP_FEDERATION_ID, NodeStatus, TaskType
from flwr.supercore.object_store import NoObjectInStoreError
from flwr.supercore.object_store.in_memory_object_store import InMemoryObjectStore
from flwr.superlink.federation import NoOpFederationManager

from hyperderm.flower.identity import Run, send_as_server_app
from hyperderm.flower.message_codec import EncodedMessage, content_ids, decode
from hyperderm_server.deployment.provisioning.kit import AllowList


@dataclass(frozen=True)
class _Connection:
    key: str
    node_id: int
    session: str


class LinkState(InMemoryLinkState):
    def __init__(self) -> None:
        super().__init__(NoOpFederationManager(), InMemoryObjectStore())
        self._connections: dict[str, _Connection] = {}
        self.replaced_sessions: set[str] = set()

    def connect(self, name: str, key: str, session: str) -> int:
        """Give a site a new node id, so that what its last process was asked fails at once."""
        with self.lock:
            if name in self._connections and (earlier := self.disconnect(name).session) != session:
                self.replaced_sessions.add(earlier)
            node_id = self.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key.encode(), 0)
            self._connections[name] = _Connection(key, node_id, session)
        return node_id

    def disconnect_revoked(self, allow_list: AllowList) -> list[str]:
        with self.lock:
            revoked = [
                n for n, each in self._connections.items() if allow_list.sites.get(n) != each.key
            ]
            for name in revoked:
                self.disconnect(name)
        return revoked

    def disconnect(self, name: str) -> _Connection:
        with self.lock:
            connection = self._connections.pop(name)
            del self.nodes[connection.node_id]
            del self.node_public_key_to_node_id[connection.key.encode()]
        return connection

    def online(self) -> dict[str, int]:
        """Name to node id of the sites whose heartbeat is heard."""
        with self.lock:
            heard = {node.node_id for node in self.get_node_info(statuses=[NodeStatus.ONLINE])}
            connections = sorted(self._connections.items())
        return {name: each.node_id for name, each in connections if each.node_id in heard}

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

    def post(self, encoded: EncodedMessage) -> None:
        """Queue a message for its node, unless that node is gone."""
        with self.lock:
            if self.store_message_ins(encoded.envelope):
                run_id = encoded.envelope.metadata.run_id
                missing = self.object_store.preregister(run_id, encoded.tree)
                for object_id in encoded.objects.keys() & missing:
                    self.object_store.put(object_id, encoded.objects[object_id].deflate())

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
        return decode(envelope, tree, objects) if all(objects.values()) else None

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
        send_as_server_app(run_id, run.primary_task_id)
        return run
