"""Federated algorithms, one a file, each with its site half and its server half."""

from hyperderm.strategies import fedadam, fedavg, fedavgm, fednova, fedprox, scaffold  # noqa: F401
from hyperderm.strategies.base import LocalRound, ServerState, SiteUpdate, Strategy, Updates

__all__ = ["LocalRound", "ServerState", "SiteUpdate", "Strategy", "Updates"]
