"""FedAvg (McMahan 2017; Hu 2024, Algorithms 1 and 2): the weighted mean of the sites' models."""

from hyperderm.plugins import STRATEGIES
from hyperderm.strategies.base import Strategy


@STRATEGIES.register("fedavg")
class FedAvg(Strategy):
    """Each site sends its delta and the server adds their mean, as `Strategy` does by default."""
