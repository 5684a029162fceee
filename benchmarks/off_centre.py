"""Count referrals with a lesion in the middle of a photo and at its edge.

    python benchmarks/off_centre.py MODEL TABLE

TABLE is the benchmark's. Validation lesions are pasted as discs on mirrored strips of other
patients' skin. Each cell is the count from the frame alone, then with closer looks.
"""

import argparse
import csv
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image, ImageOps

import hyperderm
from hyperderm.prediction import inputs
from hyperderm.prediction.views import views_of

LESIONS, SHORT, DISC = 60, 200, 75
SIZES = {"4:3": (267, 200), "16:9": (356, 200), "9:16": (200, 356), "3:1": (600, 200)}


def pasted(
    lesion: Image.Image, skin: Image.Image, size: tuple[int, int], is_central: bool
) -> Image.Image:
    strip, length = np.asarray(skin.resize((400, 300)).crop((0, 50, 55, 50 + SHORT))), max(size)
    photo = Image.fromarray(np.pad(strip, ((0, 0), (0, length - 55), (0, 0)), "symmetric"))
    radii = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, DISC)] * 2))
    mask = Image.fromarray((255 * ((1 - radii) / 0.12).clip(0, 1)).astype(np.uint8))
    corner = ((length - DISC) // 2 if is_central else 2, (SHORT - DISC) // 2)
    photo.paste(ImageOps.fit(lesion, (DISC, DISC)), corner, mask)
    return photo if photo.size == size else photo.rotate(90, expand=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("table", type=Path)
    given = parser.parse_args()
    model = hyperderm.load(given.model)
    with given.table.open() as file:
        rows = {row["lesion_id"]: row for row in csv.DictReader(file) if row["split"] == "val"}

    def images(count: int, **wanted: str) -> list[Image.Image]:
        found = [row for row in rows.values() if wanted.items() <= row.items()]
        chosen = found[:: max(1, len(found) // count)][:count]
        return [Image.open(given.table.parent / row["image"]).convert("RGB") for row in chosen]

    def referred(photos: list[Image.Image]) -> str:
        with patch.object(inputs, "views_of", lambda *given: views_of(*given)[:1]):
            alone = model.predict(photos)
        both = (alone, model.predict(photos))
        return ", ".join(str(sum(bool(each.refer) for each in answers)) for answers in both)

    skins = images(LESIONS, label="nv", site="vidir_molemax")
    for label in ("mel", "nv"):
        pairs = list(zip(images(LESIONS, label=label), skins, strict=True))
        for shape, size in SIZES.items():
            cells = (referred([pasted(*pair, size, at) for pair in pairs]) for at in (True, False))
            print(f"{label}, {shape}: middle {next(cells)}; edge {next(cells)}; of {len(pairs)}")
        cut = [ImageOps.fit(each, (400, 225)) for each in images(200, label=label)]
        print(f"{label}, its own image cut to 16:9: {referred(cut)}; of {len(cut)}")


if __name__ == "__main__":
    main()
