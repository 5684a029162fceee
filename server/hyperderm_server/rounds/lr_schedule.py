"""Learning rates by round. The server decides, so that all sites agree."""

import math

from hyperderm.run.records import RoundRecord
from hyperderm.settings import Settings
from hyperderm.settings.schema import Checked

_SMALLEST_FACTOR = 1e-6


class Plateau(Checked):
    """What the `plateau` schedule remembers."""

    drops: int = 0
    lowest_loss: float | None = None
    sites: tuple[str, ...] = ()
    stale_rounds: int = 0

    def after(self, record: RoundRecord, patience: int) -> "Plateau":
        loss, sites = record.val.loss, tuple(sorted(record.val_sites))
        comparable = sites == self.sites
        if loss is None or self.lowest_loss is None or not comparable or loss < self.lowest_loss:
            return Plateau(drops=self.drops, lowest_loss=loss, sites=sites)
        if self.stale_rounds + 1 < patience:
            return self.changed(stale_rounds=self.stale_rounds + 1)
        return self.changed(drops=self.drops + 1, stale_rounds=0)


def lr_factor(settings: Settings, round_number: int, plateau: Plateau) -> float:
    """What the learning rates are multiplied by; rounds count from 1."""
    done = round_number - 1
    factor = {
        "constant": 1.0,
        "cosine": (1 + math.cos(math.pi * done / settings.rounds)) / 2,
        "step": settings.decay_factor ** (done // settings.decay_rounds),
        "plateau": settings.decay_factor**plateau.drops,
    }[settings.schedule]
    return max(factor, _SMALLEST_FACTOR)
