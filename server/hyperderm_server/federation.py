"""Who takes part in a run, and what every request to them says."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from hyperderm.settings import Course, Recipe, Settings
from hyperderm.taxonomy import Taxonomy
from hyperderm_server.exchange import Exchange
from hyperderm_server.records import Result
from hyperderm_server.run_folder import RunFolder


class Venue(Protocol):
    """What differs between a simulation and a real federation, as the server sees it."""

    run: RunFolder
    one_machine: bool

    def roster(self) -> Mapping[str, int]:
        """Each site's Flower node. Asked before every exchange, as sites may come and go."""

    def complete(self, result: Result) -> Result:
        """Add what only this venue can know, once the model is written."""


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
            "course": self.settings.only(Course),
            "taxonomy": self.taxonomy,
            "sites": max(1, len(self.sites())),
        }
