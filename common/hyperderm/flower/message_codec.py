"""A Flower message as it travels: an envelope, and any large content as objects named by hash."""

from collections.abc import Iterable
from dataclasses import dataclass

from flwr.app import Message, RecordDict
from flwr.app.message.message import make_message, remove_content_from_message
from flwr.proto.message_pb2 import ObjectTree
from flwr.supercore.inflatable.inflatable_object import (
    InflatableObject,
    get_all_nested_objects,
    get_object_tree,
    iterate_object_tree,
    no_object_id_recompute,
)
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents

from hyperderm.flower.identity import set_message_id
from hyperderm.wire.packet import size_in_bytes

# Each object costs an HTTP request, and the smallest message has six.
LARGEST_ENCLOSED_BYTES = 4 * 2**20


@dataclass(frozen=True)
class EncodedMessage:
    envelope: Message
    tree: ObjectTree
    objects: dict[str, InflatableObject]


def encode(messages: Iterable[Message]) -> list[EncodedMessage]:
    """Take messages apart. Content that they share is hashed once."""
    with no_object_id_recompute():
        return [_encode(message) for message in messages]


def _encode(message: Message) -> EncodedMessage:
    set_message_id(message, message.object_id)
    if message.has_content() and size_in_bytes(message.content) <= LARGEST_ENCLOSED_BYTES:
        return EncodedMessage(message, ObjectTree(object_id=message.object_id), {})
    envelope = remove_content_from_message(message)
    return EncodedMessage(envelope, get_object_tree(message), get_all_nested_objects(message))


def content_ids(tree: ObjectTree) -> set[str]:
    """The objects that `decode` needs."""
    return {part.object_id for child in tree.children for part in iterate_object_tree(child)}


def decode(envelope: Message, tree: ObjectTree, objects: dict[str, bytes]) -> Message:
    """Put a message together, or raise ValueError.

    Sender and addressee are the envelope's, which the SuperLink has checked. The copy of them
    among the objects is only the sender's word.
    """
    if not tree.children:
        return envelope
    try:
        content = inflate_object_from_contents(tree.children[0].object_id, objects)
    except Exception as error:  # The bytes are a peer's, and Flower's decoders raise many kinds.
        raise ValueError("the objects do not make a message") from error
    if not isinstance(content, RecordDict):
        raise ValueError("the objects do not make a message's content")
    return make_message(envelope.metadata, content)
