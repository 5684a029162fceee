"""The one exchange: broadcast a request, and add up the vectors that the sites answer with."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from flwr.app import Message, MessageType
from numpy.typing import NDArray
from pydantic import ValidationError

from hyperderm.errors import RunError
from hyperderm.progress import log
from hyperderm.wire.faults import Fault
from hyperderm.wire.packet import Arrays, Packet
from hyperderm.wire.requests import AnyRequest, ClearMetadata
from hyperderm.wire.schema import Schema
from hyperderm_server.aggregation.fixed_weights import FixedWeights
from hyperderm_server.aggregation.link import Link


@dataclass(frozen=True)
class Broadcast:
    title: str
    """For messages, as in "round 3"."""
    request: AnyRequest
    arrays: Arrays
    sites: Sequence[str]
    schema: Schema
    reserves: Sequence[str] = ()
    """Sites that could have been drawn in place of these."""
    next_sites: Sequence[str] = ()
    """Those who will be asked next, if not everyone, so that masking can get them ready."""
    keep_answers: bool = False
    """Keep each site's own answer beside the sum."""

    def header(self, fixed: FixedWeights) -> dict[str, Any]:
        digests = {"schema_digest": self.schema.digest, "fixed": fixed.digests}
        return {"request": self.request.model_copy(update=digests).model_dump(mode="json")}

    @property
    def message_type(self) -> str:
        types = {"train": MessageType.TRAIN, "score": MessageType.EVALUATE}
        return types.get(self.request.kind, MessageType.QUERY)


class Aggregate:
    """A running sum: its memory does not grow with the sites."""

    def __init__(self, broadcast: Broadcast) -> None:
        self.broadcast = broadcast
        self.vectors = broadcast.schema.zeros()
        self.answers: dict[str, Arrays] = {}
        """Empty unless the broadcast keeps them."""
        self.contributors: dict[str, ClearMetadata] = {}
        """The sites whose vectors are in the sum, with what they said in the clear."""
        self.faults: dict[str, Fault] = {}
        self.bystanders: dict[str, ClearMetadata] = {}
        """What sites said in the clear, even if masking then kept them out of the sum."""

    def add(self, site: str, answer: Packet | Fault) -> None:
        if isinstance(answer, Fault):
            self.faults[site] = answer
        elif _form(answer.arrays) != _form(self.vectors) or not (said := _metadata(answer)):
            self.faults[site] = Fault.MALFORMED
        else:
            self.contributors[site] = said
            for name, vector in answer.arrays.items():
                self.vectors[name] += vector
            if self.broadcast.keep_answers:
                self.answers[site] = answer.arrays

    def statistics(self) -> dict[str, NDArray[np.float64]]:
        return self.broadcast.schema.unpack(self.vectors)


class Exchange:
    """`open` and `close` are the halves of `sum`, as a Flower strategy needs them."""

    def __init__(self, link: Link, quorum: float) -> None:
        self.link, self._quorum = link, quorum
        self.fixed = FixedWeights()
        self.lost: set[str] = set()
        """Sites to draw last. Only masking names any, as it cannot do with part of a small draw."""

    def sum(self, broadcast: Broadcast) -> Aggregate:
        return self.close(self.link.deliver(self.open(broadcast)))

    def open(self, broadcast: Broadcast) -> list[Message]:
        self._broadcast = broadcast
        headers = dict.fromkeys(broadcast.sites, broadcast.header(self.fixed))
        return self.link.address(
            headers, self.fixed.beside(broadcast.arrays), broadcast.message_type
        )

    def close(self, replies: Iterable[Message]) -> Aggregate:
        aggregate = Aggregate(self._broadcast)
        for site, answer in self.link.read(replies):
            aggregate.add(site, answer)
        self.fixed.note_answers(aggregate.contributors, aggregate.faults)
        self.require_quorum(aggregate)
        return aggregate

    def quorum_of(self, broadcast: Broadcast) -> int:
        return max(1, math.ceil(self._quorum * len(broadcast.sites)))

    def report_faults(self, aggregate: Aggregate) -> None:
        broadcast = aggregate.broadcast
        for site, fault in sorted(aggregate.faults.items()):
            # On one machine, going on would make the result depend on the free space.
            if fault is Fault.DISK_FULL and self.link.one_machine:
                raise RunError("the disk is full; free some space")
            log.warning("Site %s is left out of %s: %s.", site, broadcast.title, fault.explanation)

    def require_quorum(self, aggregate: Aggregate) -> None:
        self.report_faults(aggregate)
        broadcast, needed = aggregate.broadcast, self.quorum_of(aggregate.broadcast)
        if len(aggregate.contributors) < needed:
            late = Fault.LATE in aggregate.faults.values()
            raise RunError(
                f"{len(aggregate.contributors)} of {len(broadcast.sites)} sites answered in "
                f"{broadcast.title}, and the quorum is {needed}; "
                "put right what the log says of the others"
                + (" (resume takes a longer --set deadline_s=SECONDS)" if late else "")
            )


def _form(vectors: Arrays) -> dict[str, object]:
    return {name: (vector.dtype, vector.shape) for name, vector in vectors.items()}


def _metadata(answer: Packet) -> ClearMetadata | None:
    try:
        return ClearMetadata.model_validate(answer.header.get("public"))
    except ValidationError:
        return None
