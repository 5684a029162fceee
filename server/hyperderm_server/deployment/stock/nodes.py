"""Which site each of a SuperLink's nodes is. A SuperLink knows only ids, which may not last."""

import time
from collections.abc import Callable

from flwr.serverapp import Grid
from pydantic import ValidationError

from hyperderm.deployment.handshake import IDENTIFY, VERSION, Identity
from hyperderm.errors import InputError
from hyperderm.wire.faults import Fault
from hyperderm.wire.packet import Packet, bundle
from hyperderm_server.aggregation.link import Link

# Each look for replies is an HTTP request, and SuperNodes themselves look every 3 s.
POLL_S = 0.5
# A site imports PyTorch and lists its images before it says who it is.
_IDENTIFY_S = 600


class Nodes:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._known: dict[int, Identity | Fault] = {}
        self.online: dict[int, Identity | Fault] = {}
        """As of the last `refresh`, and from the longest known on."""

    def ids(self) -> set[int]:
        return set(self._grid.get_node_ids())

    def refresh(self) -> None:
        """Ask each node that is new, or is back, who it is."""
        online = self.ids()
        known = {node for node, said in self._known.items() if said is not Fault.OFFLINE}
        if new := {str(node): node for node in online - known}:
            link = Link(self._grid, lambda: new, _IDENTIFY_S, one_machine=False, poll_s=POLL_S)
            asked = link.address({key: {} for key in new}, lambda site: bundle({}), IDENTIFY)
            for key, answer in link.read(link.deliver(asked)):
                self._known[new[key]] = answer if isinstance(answer, Fault) else _identity(answer)
            online &= self.ids()  # A killed node is listed for a minute.
        self.online = {node: said for node, said in self._known.items() if node in online}

    def wait_until(self, condition: Callable[[], object], seconds: float) -> None:
        give_up = time.monotonic() + seconds
        self.refresh()
        while not condition() and time.monotonic() < give_up:
            time.sleep(POLL_S)
            self.refresh()

    def are_simulated(self) -> bool:
        said = self.online.values()
        return bool(said) and all(isinstance(each, Identity) and each.simulated for each in said)

    def sites(self) -> dict[str, int]:
        """Name to node. A newcomer cannot take the name of a node that is still there."""
        return {name: nodes[0] for name, nodes in self._by_name().items()}

    def faults(self) -> dict[int, Fault]:
        return {node: said for node, said in self.online.items() if isinstance(said, Fault)}

    def require_distinct_names(self) -> None:
        if twice := [name for name, nodes in self._by_name().items() if nodes[1:]]:
            raise InputError(
                f"two SuperNodes are named {min(twice)}; give each its own name in --node-config"
            )

    def _by_name(self) -> dict[str, list[int]]:
        named: dict[str, list[int]] = {}
        for node, said in self.online.items():
            if isinstance(said, Identity):
                named.setdefault(said.name, []).append(node)
        return named


def _identity(packet: Packet) -> Identity | Fault:
    try:
        identity = Identity.model_validate(packet.header.get("public"))
    except ValidationError:
        return Fault.MALFORMED
    return identity if identity.version == VERSION else Fault.OTHER_VERSION
