"""Synthetic sets on disk: pictures, and their canonical table."""

import csv
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from hyperderm.data.cache import cache_folder
from hyperderm.data.synthetic.clinics import CLINICS, POPULATION
from hyperderm.data.synthetic.lesions import TYPICAL, Painting, draw_look, paint
from hyperderm.data.synthetic.patients import draw_details
from hyperderm.errors import InputError, RunError

DEMO_IMAGES = 1000
_IMAGES_AT_A_REAL_SITE = 150

Lesions = Iterator[tuple[str, str, Painting]]
"""Each with its class and its site."""


def built_in_set() -> Path:
    """The table of the default set, which is written into the cache when first needed."""
    folder = cache_folder() / "synthetic-v2"
    try:
        if not folder.exists():
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                Path(scratch, "set").mkdir(mode=0o700)
                write_synthetic(Path(scratch, "set"), DEMO_IMAGES, hard=True)
                with suppress(OSError):  # Another command was faster.
                    Path(scratch, "set").rename(folder)
    except OSError as error:
        raise RunError(
            f"Cannot write {folder}: {error.strerror}. Set HYPERDERM_CACHE to another folder."
        ) from error
    return folder / "labels.csv"


def write_synthetic(
    folder: Path, count: int = 400, *, seed: int = 0, side: int = 64, hard: bool = False
) -> Path:
    """Write `count` pictures and their table, and return the table's path.

    In a `hard` set the classes overlap and the sites differ. Any backbone learns the other kind.
    """
    rng, patients = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    table = folder / "labels.csv"
    if table.exists() and b"images/synthetic_" not in table.read_bytes():
        raise InputError(f"{table} exists and is not synthetic; choose an empty folder.")
    (folder / "images").mkdir(parents=True, exist_ok=True)
    with table.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "label", "lesion_id", "site", "age", "sex", "body_site"])
        lesions = (_hard_lesions if hard else _easy_lesions)(count, side, rng)
        for number, (label, site, painting) in enumerate(lesions):
            image = f"images/synthetic_{number:05}.png"
            Image.fromarray(painting.clip(0, 255).astype(np.uint8)).save(folder / image)
            age, sex, body_site, _ = draw_details(label, patients).cells()
            writer.writerow([image, label, f"lesion_{seed}_{number:05}", site, age, sex, body_site])
    return table


def write_synthetic_sites(folder: Path, names: list[str]) -> None:
    """Write a set of its own for each site of a real federation, in `folder`/<name>."""
    for seed, name in enumerate(names):
        write_synthetic(folder / name, _IMAGES_AT_A_REAL_SITE, seed=seed, hard=True)


def _easy_lesions(count: int, side: int, rng: np.random.Generator) -> Lesions:
    sites = rng.permutation(_sites(count))
    for label, site in zip(_in_shares(POPULATION, count), sites, strict=True):
        yield label, site, paint(TYPICAL[label], CLINICS[site].skin, side, rng)


def _hard_lesions(count: int, side: int, rng: np.random.Generator) -> Lesions:
    for site, size in Counter(_sites(count)).items():
        clinic = CLINICS[site]
        for label in _in_shares(clinic.mix, size):
            painting = paint(draw_look(label, rng), clinic.skin, side, rng)
            yield label, site, clinic.camera.photograph(painting)


def _sites(count: int) -> list[str]:
    return _in_shares({name: clinic.share for name, clinic in CLINICS.items()}, count)


def _in_shares(weights: Mapping[str, float], count: int) -> list[str]:
    names = list(weights)
    ends = np.cumsum(np.divide(list(weights.values()), sum(weights.values())))
    return [names[n] for n in np.searchsorted(ends, (np.arange(count) + 0.5) / count)]
