"""A SuperNode's calls to the SuperLink, through Flower's own fleet client and authentication.

There is no call for a run's bundle or its config, so no code or path from the server gets here.
"""

import socket
import ssl
from collections.abc import Callable

import httpx
from flwr.app import Message
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.message_pb2 import PushObjectRequest
from flwr.proto.node_pb2 import Node
from flwr.supercore.inflatable.inflatable_protobuf_utils import make_pull_object_fn_protobuf
from flwr.supercore.inflatable.inflatable_utils import ObjectPullError, pull_objects
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from hyperderm.deployment import handshake
from hyperderm.flower.message_codec import content_ids, decode, encode
from hyperderm_client.deployment.kit import SiteKit

_SILENCE_S = handshake.HOLD_S + 10
_CONNECT_S = 10
_SOCKET_OPTIONS = (
    # Linux would retry a dead link for a quarter of an hour. A slow one still acknowledges.
    [(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * _SILENCE_S)]
    if hasattr(socket, "TCP_USER_TIMEOUT")
    else []
)


class Fleet(FleetHttpClient):
    """Every call may raise `httpx.HTTPError`, and every call may be repeated."""

    def __init__(self, kit: SiteKit, session: str = "") -> None:
        key = kit.private_key
        self.name = ""
        self.node = Node()
        self._public_key = public_key_to_bytes(key.public_key())
        # In place of Flower's constructor, whose client follows redirects and proxy variables.
        self._base_url = f"https://{kit.address}"
        self._interceptors = (NodeAuthHttpInterceptor(key, key.public_key()),)
        self._retry_invoker = None
        self._downloaded: dict[str, bytes] = {}
        self._client = httpx.Client(
            transport=httpx.HTTPTransport(
                ssl.create_default_context(cadata=kit.authority), socket_options=_SOCKET_OPTIONS
            ),
            headers={
                handshake.VERSION_HEADER: handshake.VERSION,
                handshake.SESSION_HEADER: session,
            },
            event_hooks={"request": [_allow_for_size], "response": [self._note_name]},
            trust_env=False,
        )

    def _note_name(self, response: httpx.Response) -> None:
        self.name = response.headers.get(handshake.NAME_HEADER, self.name)

    def join(self) -> None:
        request = fleet_pb2.ActivateNodeRequest(
            public_key=self._public_key, heartbeat_interval=HEARTBEAT_MIN_INTERVAL
        )
        self.node = Node(node_id=self.ActivateNode(request).node_id)

    def leave(self) -> None:
        self.DeactivateNode(fleet_pb2.DeactivateNodeRequest(node_id=self.node.node_id))

    def send_heartbeat(self) -> None:
        """Be counted as online for the next 20 seconds."""
        self.SendNodeHeartbeat(
            SendNodeHeartbeatRequest(node=self.node, heartbeat_interval=HEARTBEAT_MIN_INTERVAL)
        )

    def receive(self) -> Message | None:
        """The next request, or None if there is none or it was withdrawn on the way."""
        pulled = self.PullMessages(fleet_pb2.PullMessagesRequest(node=self.node))
        if not pulled.messages_list:
            return None
        envelope, tree = message_from_proto(pulled.messages_list[0]), pulled.message_object_trees[0]
        pull = make_pull_object_fn_protobuf(self.PullObject, self.node, envelope.metadata.run_id)
        try:
            return decode(envelope, tree, self._download(content_ids(tree), pull))
        except ObjectPullError:
            return None
        except ValueError:
            return envelope  # With no content, which the ClientApp refuses as it would any other.

    def _download(self, object_ids: set[str], pull: Callable[[str], bytes]) -> dict[str, bytes]:
        """Objects that arrived before a link broke are not fetched again."""
        held = self._downloaded  # in place, as the threads of a broken attempt may still add to it
        for stale in held.copy().keys() - object_ids:
            del held[stale]
        pull_objects(list(object_ids - held.keys()), lambda i: held.setdefault(i, pull(i)))
        self._downloaded = {}
        return held

    def send(self, reply: Message) -> bool:
        """Upload those parts of a reply that the server lacks. False if it must be sent again."""
        (encoded,) = encode([reply])
        wanted = self.PushMessages(
            fleet_pb2.PushMessagesRequest(
                node=self.node,
                messages_list=[message_to_proto(encoded.envelope)],
                message_object_trees=[encoded.tree],
            )
        )
        return all(
            self.PushObject(
                PushObjectRequest(
                    node=self.node,
                    run_id=reply.metadata.run_id,
                    session_id=wanted.session_id,
                    object_id=object_id,
                    object_content=part.deflate(),
                )
            ).stored
            for object_id, part in encoded.objects.items()
            if object_id in wanted.objects_to_push
        )


def _allow_for_size(request: httpx.Request) -> None:
    """TLS times a whole write, and buffers on the way may hold all of it after that."""
    seconds = _SILENCE_S + len(request.content) / handshake.SLOWEST_BYTES_PER_S
    request.extensions["timeout"] = httpx.Timeout(seconds, connect=_CONNECT_S).as_dict()
