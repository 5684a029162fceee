"""The one exchange: broadcast a request, and add up the vectors that the sites answer with."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from flwr.app import Message, MessageType
from numpy.typing import NDArray
from pydantic import ValidationError

from hyperderm.errors import RunError
from hyperderm.progress import log
from hyperderm.wire.faults import Fault
from hyperderm.wire.fixed_point import Shapes, decode_statistics, statistics_length
from hyperderm.wire.packet import Arrays, Packet, bundle
from hyperderm.wire.requests import AnyRequest, Public
from hyperderm_server.link import Link


@dataclass(frozen=True)
class Question:
    title: str
    """For messages, as in "round 3"."""
    request: AnyRequest
    arrays: Arrays
    sites: Sequence[str]
    statistics: Shapes
    updates: Mapping[str, tuple[np.dtype[Any], int]] = field(default_factory=dict)
    """The type and length of each vector that is due beside the statistics."""
    reserves: Sequence[str] = ()
    """Sites that could have been drawn in place of these."""
    next_sites: Sequence[str] = ()
    """Those who will be asked next, if not everyone, so that masking can get them ready."""

    @property
    def message_type(self) -> str:
        types = {"train": MessageType.TRAIN, "score": MessageType.EVALUATE}
        return types.get(self.request.kind, MessageType.QUERY)


class Total:
    """A running sum: its memory does not grow with the sites."""

    def __init__(self, question: Question) -> None:
        self.question = question
        self.vectors: dict[str, NDArray[Any]] = {
            "statistics": np.zeros(statistics_length(question.statistics), np.int64),
            **{name: np.zeros(length, kind) for name, (kind, length) in question.updates.items()},
        }
        self.public: dict[str, Public] = {}
        """The sites whose vectors are in the sum, with what they said in the clear."""
        self.faults: dict[str, Fault] = {}
        self.bystanders: dict[str, Public] = {}
        """What sites said in the clear, even if masking then kept them out of the sum."""

    def add(self, site: str, answer: Packet | Fault) -> None:
        if isinstance(answer, Fault):
            self.faults[site] = answer
        elif _form(answer.arrays) != _form(self.vectors) or not (public := _public(answer)):
            self.faults[site] = Fault.MALFORMED
        else:
            self.public[site] = public
            for name, vector in answer.arrays.items():
                self.vectors[name] += vector

    def statistics(self) -> dict[str, NDArray[np.float64]]:
        return decode_statistics(self.vectors["statistics"], self.question.statistics)


class Exchange:
    """`open` and `close` are the halves of `sum`, as a Flower strategy needs them."""

    def __init__(self, link: Link, quorum: float) -> None:
        self.link, self._quorum = link, quorum
        self.lost: set[str] = set()
        """Sites to draw last. Only masking names any, as it cannot do with part of a small draw."""

    def sum(self, question: Question) -> Total:
        return self.close(self.link.deliver(self.open(question)))

    def open(self, question: Question) -> list[Message]:
        self._question = question
        header = {"request": question.request.model_dump(mode="json")}
        headers = dict.fromkeys(question.sites, header)
        return self.link.address(headers, bundle(question.arrays), question.message_type)

    def close(self, replies: Iterable[Message]) -> Total:
        total = Total(self._question)
        for site, answer in self.link.read(replies):
            total.add(site, answer)
        self.require_quorum(total)
        return total

    def quorum_of(self, question: Question) -> int:
        return max(1, math.ceil(self._quorum * len(question.sites)))

    def report_faults(self, total: Total) -> None:
        question = total.question
        for site, fault in sorted(total.faults.items()):
            # On one machine, going on would make the result depend on the free space.
            if fault is Fault.DISK_FULL and self.link.one_machine:
                raise RunError("the disk is full; free some space")
            log.warning("Site %s is left out of %s: %s.", site, question.title, fault.explanation)

    def require_quorum(self, total: Total) -> None:
        self.report_faults(total)
        question, needed = total.question, self.quorum_of(total.question)
        if len(total.public) < needed:
            late = Fault.LATE in total.faults.values()
            raise RunError(
                f"{len(total.public)} of {len(question.sites)} sites answered in {question.title}, "
                f"and the quorum is {needed}; put right what the log says of the others"
                + (" (resume takes a longer --set deadline_s=SECONDS)" if late else "")
            )


def _form(vectors: Arrays) -> dict[str, object]:
    return {name: (vector.dtype, vector.shape) for name, vector in vectors.items()}


def _public(answer: Packet) -> Public | None:
    try:
        return Public.model_validate(answer.header.get("public"))
    except ValidationError:
        return None
