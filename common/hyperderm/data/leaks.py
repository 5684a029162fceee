"""Which images must stay together, and which of them a supplied split has parted."""

from collections.abc import Hashable, Iterable, Sequence

from hyperderm.data.sample import SPLITS, Sample, Split


def join_groups(ties: Iterable[Iterable[Hashable]], digests: Sequence[str]) -> list[str]:
    """A group name for each image. Images that share a tie, even through others, share a group.

    The name comes from the group's least digest, so neither row order nor paths change it.
    """
    parents = list(range(len(digests)))

    def root(image: int) -> int:
        while parents[image] != image:
            parents[image] = parents[parents[image]]
            image = parents[image]
        return image

    first_with: dict[Hashable, int] = {}
    for image, its_ties in enumerate(ties):
        for tie in its_ties:
            roots = root(image), root(first_with.setdefault(tie, image))
            least, other = sorted(roots, key=digests.__getitem__)
            parents[other] = least
    return [f"g{digests[root(image)][:16]}" for image in range(len(digests))]


def last_splits(samples: Iterable[Sample]) -> dict[str, Split]:
    """The split that each group belongs in: test before validation, validation before training."""
    last: dict[str, Split] = {}
    for sample in samples:
        last[sample.group] = max(sample.split, last.get(sample.group, "train"), key=SPLITS.index)
    return last
