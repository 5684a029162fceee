"""Which round's model is the best, when not every round was scored by the same sites."""

from collections.abc import Mapping

from hyperderm_server.records import RoundRecord


def is_better(new: RoundRecord, best: RoundRecord | None, sizes: Mapping[str, int]) -> bool:
    """By balanced accuracy on validation, then loss. With nothing to go on, the newer wins.

    A pooled score over other sites is not comparable, and scoring the old model again without a
    site would reveal that site. So such rounds meet on the scores that sites give in the clear.
    """
    if best is None:
        return True
    if best.val_sites and not new.val_sites:  # masking had to forgo this round's validation
        return False
    if new.val_sites.keys() == best.val_sites.keys():
        return not new.val.n or _merit(new) > _merit(best)
    gains = [
        sizes[site] * (now - before)
        for site, now in new.val_sites.items()
        if now is not None and (before := best.val_sites.get(site)) is not None
    ]
    return sum(gains) >= 0


def _merit(record: RoundRecord) -> tuple[float, float]:
    return record.val.balanced_accuracy or 0, -round(record.val.loss or 0, 4)
