"""How often a model keeps its label when a test image is saved again, halved or turned.

python benchmarks/steadiness.py RUN [--every N]
"""

import csv
import io
from collections.abc import Callable
from pathlib import Path

import typer
from PIL import Image

import hyperderm
from hyperderm.system.compute import one_thread


def saved_again(picture: Image.Image) -> Image.Image:
    picture.save(file := io.BytesIO(), "JPEG", quality=75)
    return Image.open(file)


CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "Saved as a JPEG of quality 75": saved_again,
    "Half the size": lambda picture: picture.resize((picture.width // 2, picture.height // 2)),
    "A quarter turn": lambda picture: picture.transpose(Image.Transpose.ROTATE_90),
}


def main(run: Path, every: int = 1) -> None:
    """Each changed picture's label from `predict`, against the run's own for the file."""
    with (run / "predictions.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))[::every]
    model = hyperderm.load(run)
    for name, change in CHANGES.items():
        with one_thread():
            answers = model.predict(change(Image.open(row["image"]).convert("RGB")) for row in rows)
        same = sum(answer.label == row["label"] for answer, row in zip(answers, rows, strict=True))
        print(f"| {name} | {same / len(rows):.3f} | {same} of {len(rows)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
