"""Who takes part in a run, and what every request to them says."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from hyperderm.run.folder import RunFolder
from hyperderm.run.records import Result
from hyperderm.settings import Recipe, Schedule, Settings
from hyperderm.taxonomy import Taxonomy
from hyperderm_server.aggregation.exchange import Exchange


class Runtime(Protocol):
    """What differs between a simulation and a real federation, as the server sees it."""

    run: RunFolder
    one_machine: bool
    poll_s: float
    """How often its grid is asked for replies."""

    def roster(self) -> Mapping[str, int]:
        """Each site's Flower node. Asked before every exchange, as sites may come and go."""

    def complete(self, result: Result) -> Result:
        """Add what only this runtime can know, once the model is written."""


@dataclass(frozen=True)
class Federation:
    run_name: str
    settings: Settings
    taxonomy: Taxonomy
    exchange: Exchange

    def sites(self) -> list[str]:
        return sorted(self.exchange.link.roster())

    def request_fields(self) -> dict[str, Any]:
        return {
            "run": self.run_name,
            "recipe": self.settings.only(Recipe),
            "schedule": self.settings.only(Schedule),
            "taxonomy": self.taxonomy,
            "sites": max(1, len(self.sites())),
        }

    def model_fields(self, class_counts: Mapping[str, int], round_number: int) -> dict[str, Any]:
        """Of a request that comes with the network's weights."""
        return self.request_fields() | {"class_counts": class_counts, "round": round_number}
