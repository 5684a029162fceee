"""Show which twins are found in a data set, which kinds of copy are found, and what that costs.

    python benchmarks/twins.py TABLE

TABLE is a CSV file with the columns `image`, `lesion_id` and `split`. The copies are made of 200 of
its images, and are looked for among all the others. The cache starts empty.
"""

import csv
import os
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageEnhance

from hyperderm.data import Frame
from hyperderm.data.decoding import examine
from hyperderm.data.twins import Twins, find_twins

ORIGINALS = 200
Change = Callable[[Image.Image], Image.Image]


def cropped(left: float, top: float, right: float, bottom: float) -> Change:
    return lambda i: i.crop((i.width * left, i.height * top, i.width * right, i.height * bottom))


COPIES: dict[str, tuple[Change, int]] = {  # Each with the JPEG quality that it is saved in.
    "JPEG of quality 75": (lambda i: i, 75),
    "JPEG of quality 30": (lambda i: i, 30),
    "JPEG of quality 10": (lambda i: i, 10),
    "Half size": (lambda i: i.reduce(2), 75),
    "Quarter size": (lambda i: i.reduce(4), 75),
    "Squashed to 224 x 224": (lambda i: i.resize((224, 224)), 75),
    "Flipped or turned by quarters": (lambda i: i.transpose(random.randrange(7)), 75),
    "Turned by any angle": (lambda i: i.rotate(random.uniform(5, 355), Image.BILINEAR), 75),
    "The same, on a larger canvas": (lambda i: i.rotate(random.uniform(5, 355), expand=True), 75),
    "Cropped to the middle 80%": (cropped(0.1, 0.1, 0.9, 0.9), 75),
    "Cropped by 15% on two sides": (cropped(0.15, 0.15, 1, 1), 75),
    "Cropped to the middle square": (cropped(0.125, 0, 0.875, 1), 75),
    "20% brighter": (lambda i: ImageEnhance.Brightness(i).enhance(1.2), 75),
    "30% darker": (lambda i: ImageEnhance.Brightness(i).enhance(0.7), 75),
}


def digests_of(paths: list[Path]) -> list[str]:
    contents = examine(paths, Frame(32, 32), None)
    return [contents[path].digest for path in paths]


def timed(what: str, digests: list[str]) -> list[Twins]:
    began = time.process_time()
    twins = find_twins(digests)
    print(f"CPU seconds {what}: {time.process_time() - began:.2f}", flush=True)
    return twins


def report_pairs(twins: list[Twins], rows: dict[str, dict[str, str]]) -> None:
    def differ(pair: Twins, column: str) -> bool:
        return rows[pair.first][column] != rows[pair.second][column]

    lesions = Counter(row["lesion_id"] for row in rows.values())
    declared = sum(count * (count - 1) // 2 for count in lesions.values())
    new = [pair for pair in twins if differ(pair, "lesion_id")]
    print(f"Pairs found: {len(twins):,}, of which {sum(p.is_copy for p in twins):,} are copies")
    print(f"With one lesion id: {len(twins) - len(new):,}, of the table's {declared:,} such pairs")
    print(f"With two lesion ids: {len(new):,}, of which {sum(p.is_copy for p in new):,} are copies")
    print(f"Of those, across the split: {sum(differ(pair, 'split') for pair in new):,}")


def report_copies(paths: dict[str, Path], scratch: Path) -> None:
    """One kind at a time, so that no copy is found by way of another."""
    random.seed(0)
    originals = random.sample(sorted(paths), min(ORIGINALS, len(paths)))
    print("\n| Copy | Found as a twin | Known to be a copy |\n|---|---|---|")
    for kind, (change, quality) in COPIES.items():
        files = [scratch / f"{digest}.jpg" for digest in originals]
        for digest, file in zip(originals, files, strict=True):
            change(Image.open(paths[digest]).convert("RGB")).save(file, quality=quality)
        copies = digests_of(files)
        found = {frozenset(pair[:2]): pair.is_copy for pair in find_twins([*paths, *copies])}
        made = [frozenset(pair) for pair in zip(originals, copies, strict=True)]
        hits = [found[pair] for pair in made if pair in found]
        print(f"| {kind} | {len(hits) / len(made):.1%} | {sum(hits) / len(made):.1%} |", flush=True)


def main(table: Path) -> None:
    with table.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    paths = [table.parent / row["image"] for row in rows]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HYPERDERM_CACHE"] = str(Path(scratch, "cache"))
        began = time.process_time()
        digests = digests_of(paths)
        print(f"CPU seconds to decode {len(paths):,} images: {time.process_time() - began:.1f}")
        twins = timed("to find twins", digests)
        timed("to find them again", digests)
        timed("after 20 images are taken away", digests[20:])
        report_pairs(twins, dict(zip(digests, rows, strict=True)))
        report_copies(dict(zip(digests, paths, strict=True)), Path(scratch))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
