"""The real ClientApp behind a grid in this process, where any message can be lost or changed."""

from collections import namedtuple
from itertools import count

import numpy as np
from flwr.app import Error, Message

from hyperderm.calibration import Calibration
from hyperderm.flower.identity import set_message_id, standalone_run
from hyperderm.settings import Recipe
from hyperderm.taxonomy import dermoscopy
from hyperderm.training.seeds import derive_seed
from hyperderm.wire.faults import Fault
from hyperderm.wire.packet import Packet, bundle, from_content, to_content
from hyperderm.wire.requests import Score, Survey, Train
from hyperderm.wire.schema import Schema
from hyperderm_client.app import build_client_app
from hyperderm_client.policy import Policy
from hyperderm_client.site import Site
from hyperderm_server.aggregation.exchange import Broadcast
from hyperderm_server.aggregation.link import Link
from hyperderm_server.aggregation.secure.exchange import SecureExchange

Sent = namedtuple("Sent", "site step request asked answer")


class Killed(BaseException):
    """Ends the server where it stands."""


class Wires:
    """`offline` sites get nothing. `tamper(sent)` may give a packet or fault to arrive instead."""

    def __init__(self, names, open_site):
        standalone_run()
        self.names, self.offline, self.tamper = list(names), set(), lambda sent: None
        self.sent, self.trips = [], []
        self._app = build_client_app(lambda name, context: open_site(name))
        self._ids, self._waiting = count(), {}

    def roster(self):
        return {name: node for node, name in enumerate(self.names, 2)}

    def push_messages(self, messages):
        for message in messages:
            set_message_id(message, message_id := str(next(self._ids)))
            self._waiting[message_id] = message
        headers = [from_content(message.content).header for message in messages]
        reached = [header for header in headers if header["site"] not in self.offline]
        self.trips += [header.get("masking", {}).get("kind") for header in reached[:1]]
        return [message.metadata.message_id for message in messages]

    def pull_messages(self, message_ids):
        return (self._deliver(self._waiting.pop(each)) for each in sorted(message_ids, key=int))

    def lose(self, sites, step, when=lambda request: True, *, for_good=False):
        """The sites take this step once, and their replies never arrive."""
        sites = set(sites)

        def tamper(sent):
            if sent.site not in sites or sent.step != step or not when(sent.request):
                return None
            sites.remove(sent.site)
            self.offline |= {sent.site} if for_good else set()
            return Fault.LATE

        self.tamper = tamper

    def last(self, site, step):
        return next(s for s in reversed(self.sent) if (s.site, s.step) == (site, step))

    def _deliver(self, message):
        asked = from_content(message.content)
        site, step = asked.header["site"], asked.header.get("masking", {}).get("kind")
        if site in self.offline:
            return Message(Error(Fault.OFFLINE), reply_to=message)
        reply = self._app(message, None)
        if reply.has_error():
            return reply
        request = asked.header.get("request") or self._last_request()
        self.sent.append(Sent(site, step, request, asked, from_content(reply.content)))
        answer = self.tamper(self.sent[-1])
        if isinstance(answer, Fault):
            return Message(Error(answer), reply_to=message)
        if answer is None:
            return reply
        return Message(to_content(answer.header, bundle(answer.arrays)), reply_to=message)

    def _last_request(self):
        return self.sent[-1].request if self.sent else {}


LENGTH = 40_000  # more than one piece of the stream
KINDS = {"statistics": np.int64, "delta": np.int16, "normalized_delta": np.int32}


def vectors_of(site):
    """Small numbers, which are far from uniform, and extremes, whose sum wraps."""
    random = np.random.default_rng(derive_seed(0, site))
    vectors = {name: random.integers(-9, 10, LENGTH, kind) for name, kind in KINDS.items()}
    for vector in vectors.values():
        vector[0] = np.iinfo(vector.dtype).max
    return vectors


def assert_sum_over(total, sites):
    assert sorted(total.contributors) == sorted(sites)
    assert total.vectors.keys() == KINDS.keys()
    for name, kind in KINDS.items():
        expected = np.sum([vectors_of(site)[name] for site in sites], axis=0, dtype=kind)
        np.testing.assert_array_equal(total.vectors[name], expected, strict=True)


class ToySite(Site):
    def answer(self, request, arrays):
        return Packet({"public": {"size": 7}}, vectors_of(self.name))


class Toys(Wires):
    """Sites with fixed answers. Each message meets a new `Site`, as after a restart."""

    def __init__(self, folder, names="abcd", **policies):
        super().__init__(names, self.site)
        self.folder, self.policies, self._weights = folder, policies, count()
        self.restart_server()

    def site(self, name):
        policy = self.policies.get(name, Policy())
        return ToySite(name, None, self.folder / name, None, policy=policy)

    def restart_server(self, quorum=0.5):
        self.link = Link(self, self.roster, 60, one_machine=False)
        self.exchange = SecureExchange(self.link, quorum, {"survey": self.folder / "survey"})

    def new_run(self):
        (self.folder / "survey").unlink(missing_ok=True)
        self.restart_server()

    def broadcast(self, kind="score", weights=None, sites=None, fields=None, **options):
        """About new weights, unless it names earlier ones."""
        common = {"run": "0" * 16, "recipe": Recipe(), "taxonomy": dermoscopy(), "sites": 9}
        model = common | {"class_counts": {"mel": 1}, "round": 1}
        make, given = {
            "survey": (Survey, common),
            "score": (Score, model | {"split": "val", "calibration": Calibration(offsets=[0])}),
            "train": (Train, model | {"lr_factor": 1, "scales": {}, "last_counted": {}}),
        }[kind]
        value = 1000 + next(self._weights) if weights is None else weights
        return Broadcast(
            f"the {kind}",
            make(**given | (fields or {})),
            {"weights": np.full(3, value, np.float32)},
            list(sites or self.names),
            Schema(
                {"numbers": (LENGTH,)},
                {name: (np.dtype(KINDS[name]), LENGTH) for name in ("delta", "normalized_delta")},
            ),
            **options,
        )

    def sum(self, *arguments, **options):
        return self.exchange.sum(self.broadcast(*arguments, **options))
