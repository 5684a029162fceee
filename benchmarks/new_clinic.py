"""Adapt a run of the benchmark to 300 images of MILK10k, and score it on the others.

    python benchmarks/new_clinic.py RUN MILK10K/metadata.csv [--draws 5]

Only the classes that the model knows count, and no image with a twin anywhere in the run's data.
"""

import argparse
import csv
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import hyperderm
from hyperderm.data import Frame, Sample, load_dataset
from hyperderm.data.splits.history import History, Record, history_of
from hyperderm.data.splits.lots import lot_of
from hyperderm.metrics.evaluation import evaluate_file
from hyperderm.settings import Settings
from hyperderm.storage.model_file import read_card
from hyperderm.storage.text_files import write_spreadsheet

FIGURES = (
    *("balanced_accuracy", "accuracy", "macro_auc", "calibration_error"),
    *("sensitivity", "specificity"),
)


def unseen_images(run: Path, table: Path, scratch: Path) -> list[Sample]:
    card, history = read_card(run / "model.safetensors"), history_of([run])
    with table.open(encoding="utf-8-sig", newline="") as file:
        rows = [r for r in csv.DictReader(file) if r["challenge_class"] in card.taxonomy.classes]
    files = {path.stem: path for path in table.resolve().parent.iterdir()}
    columns = ["lesion_id", "age_approx", "sex", "anatom_site_general"]
    listed = ([str(files[r["isic_id"]]), r["challenge_class"], *map(r.get, columns)] for r in rows)
    write_spreadsheet(scratch / "shared.csv", ["image", "label", *columns], listed)
    all_seen = history.then(History(dict.fromkeys(history.records, Record("train"))))
    samples = load_dataset(
        Settings(data=scratch / "shared.csv"),
        Frame.of(card.architecture),
        taxonomy=card.taxonomy,
        history=all_seen,
        purpose="scoring",
    ).samples
    print(f"{len(samples):,} of the {len(rows):,} images of shared classes have no such twin.")
    return samples


def table_of(samples: Sequence[Sample], path: Path) -> Path:
    rows = ([str(s.path), s.label, s.lesion, *s.details.cells()[:3]] for s in samples)
    write_spreadsheet(path, ["image", "label", "lesion_id", "age", "sex", "body_site"], rows)
    return path


def one_draw(
    run: Path, samples: Sequence[Sample], images: int, draw: int, scratch: Path
) -> dict[str, list[float]]:
    drawn = sorted(samples, key=lambda sample: lot_of(sample.group, f"draw {draw}"))
    clinic = table_of(drawn[:images], scratch / "clinic.csv")
    adapted = hyperderm.adapt(run, clinic, scratch / "clinic.safetensors")
    rest = Settings(data=table_of(drawn[images:], scratch / "rest.csv"))
    found = {
        "As given": evaluate_file(run, rest),
        "Adapted": evaluate_file(adapted.path, rest),
        "As `adapt` itself measured it": adapted.own,
    }
    return {
        name: np.array([each.figures().get(key) for key in FIGURES], float).tolist()
        for name, each in found.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("table", type=Path)
    parser.add_argument("--images", type=int, default=300)
    parser.add_argument("--draws", type=int, default=5)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        samples = unseen_images(given.run, given.table, scratch := Path(name))
        draws = [one_draw(given.run, samples, given.images, n, scratch) for n in range(given.draws)]
    print(f"Mean and range over {given.draws} draws of {given.images} images:\n")
    print(f"| Model | {' | '.join(FIGURES)} |\n|{'---|' * (len(FIGURES) + 1)}")
    for model in draws[0]:
        columns = np.array([draw[model] for draw in draws]).T
        cells = (f"{each.mean():.3f} ({each.min():.3f} to {each.max():.3f})" for each in columns)
        print(f"| {model} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
