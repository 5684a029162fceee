"""Earlier runs' images, whose copies are found by thumbnails that a new or cleared cache lacks."""

from collections.abc import Mapping
from pathlib import Path

from hyperderm.data.decoding import examine
from hyperderm.data.sample import Frame, Sample
from hyperderm.data.splits.history import History
from hyperderm.data.thumbnails import open_thumbnails
from hyperderm.data.twins import Twins
from hyperderm.progress import log


def look_again(history: History, frame: Frame, cores: int | None) -> None:
    """Read their files again, if they still lie where they did."""
    if history.records and (lacking := _without_thumbnail(history)):
        examine(sorted({sample.path for sample in history.samples_of(lacking)}), frame, cores)
        if gone := len(_without_thumbnail(history)):
            log.warning(
                "%s",
                f"{gone:,} images of earlier runs are not on this machine, so copies of them that "
                "were saved again, resized or turned are known only by their paths and ids.",
            )


def lost_images(history: History) -> list[Sample]:
    """Those that nothing can be compared with, even after `look_again`."""
    lacking = _without_thumbnail(history)
    return history.samples_of(lacking) if lacking else []


def overwritten(history: History, digests: Mapping[Path, str]) -> list[Twins]:
    """A new file at a lost image's path is taken for its copy, which is the safe mistake."""
    return [
        Twins(lost.digest, digest, True)
        for lost in lost_images(history)
        if (digest := digests.get(lost.path)) and digest not in history.records
    ]


def _without_thumbnail(history: History) -> set[str]:
    with open_thumbnails() as thumbnails:
        return history.records.keys() - thumbnails.known(history.records)
