"""Which round's model is the best, when not every round was scored by the same sites."""

from collections.abc import Mapping

from hyperderm.metrics.scores import Scores
from hyperderm.run.records import RoundRecord
from hyperderm.settings import Settings


def ties_go_to_newer(settings: Settings) -> bool:
    """A head on frozen features gains a little in each round, which validation is too small to see.

    To choose among its rounds would be to choose by luck. Early stopping asks for just that.
    """
    return not settings.backbone_lr and not settings.early_stop_rounds


def is_better(
    new: RoundRecord,
    best: RoundRecord | None,
    sizes: Mapping[str, int],
    newer_wins_ties: bool = False,
) -> bool:
    """By the scores on validation. With nothing to go on, the newer wins.

    A pooled score over other sites is not comparable, and scoring the old model again without a
    site would reveal that site. So such rounds meet on the scores that sites give in the clear.
    """
    if best is None:
        return True
    if best.val_sites and not new.val_sites:  # masking had to forgo this round's validation
        return False
    if new.val_sites.keys() == best.val_sites.keys():
        return not new.val.n or _beats(new.val, best.val, newer_wins_ties)
    gains = [
        sizes[site] * (now - before)
        for site, now in new.val_sites.items()
        if now is not None and (before := best.val_sites.get(site)) is not None
    ]
    return sum(gains) >= 0


def _beats(new: Scores, best: Scores, newer_wins_ties: bool) -> bool:
    """Balanced accuracy swings with single images of rare classes, so only a clear gap counts."""
    gain = (new.balanced_accuracy or 0) - (best.balanced_accuracy or 0)
    if gain**2 * (new.n or 0) > 1:
        return gain > 0
    return newer_wins_ties or _steadier_merit(new) > _steadier_merit(best)


def _steadier_merit(scores: Scores) -> tuple[float, float]:
    return round(scores.macro_auc or 0, 4), -round(scores.loss or 0, 4)
