"""Seeded pictures that look a little like lesions, for the demo and for tests."""

import csv
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from hyperderm.data.cache import cache_folder
from hyperderm.data.images import Pixels
from hyperderm.errors import InputError, RunError


class _Look(NamedTuple):
    share: float
    colour: tuple[int, int, int]
    radius: float
    raggedness: float
    mottling: float


_LOOKS = {
    "nv": _Look(0.30, (135, 85, 55), 0.45, 0.02, 0.05),
    "mel": _Look(0.16, (60, 40, 45), 0.62, 0.16, 0.45),
    "bkl": _Look(0.14, (170, 135, 70), 0.60, 0.06, 0.25),
    "bcc": _Look(0.12, (205, 130, 160), 0.50, 0.10, 0.15),
    "akiec": _Look(0.10, (215, 105, 80), 0.58, 0.15, 0.35),
    "df": _Look(0.09, (150, 125, 120), 0.30, 0.03, 0.08),
    "vasc": _Look(0.09, (150, 25, 70), 0.34, 0.05, 0.12),
}
_SITES = {  # Each with its share of the images and its skin colour.
    "north": (0.4, (228, 188, 170)),
    "east": (0.3, (220, 176, 150)),
    "south": (0.2, (208, 166, 140)),
    "west": (0.1, (232, 196, 186)),
}


def built_in_set() -> Path:
    """The table of the default set, which is written into the cache when first needed."""
    folder = cache_folder() / "synthetic-v1"
    try:
        if not folder.exists():
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                Path(scratch, "set").mkdir(mode=0o700)
                write_synthetic(Path(scratch, "set"))
                with suppress(OSError):  # Another command was faster.
                    Path(scratch, "set").rename(folder)
    except OSError as error:
        raise RunError(
            f"Cannot write {folder}: {error.strerror}. Set HYPERDERM_CACHE to another folder."
        ) from error
    return folder / "labels.csv"


def write_synthetic(folder: Path, count: int = 400, *, seed: int = 0, side: int = 64) -> Path:
    """Write `count` pictures and their canonical table, and return the table's path."""
    rng = np.random.default_rng(seed)
    labels = _in_shares({name: look.share for name, look in _LOOKS.items()}, count)
    sites = rng.permutation(_in_shares({name: site[0] for name, site in _SITES.items()}, count))
    table = folder / "labels.csv"
    if table.exists() and b"images/synthetic_" not in table.read_bytes():
        raise InputError(f"{table} exists and is not synthetic; choose an empty folder.")
    (folder / "images").mkdir(parents=True, exist_ok=True)
    with table.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "label", "lesion_id", "site"])
        for number, (label, site) in enumerate(zip(labels, sites, strict=True)):
            image = f"images/synthetic_{number:05}.png"
            Image.fromarray(_paint(_LOOKS[label], _SITES[site][1], side, rng)).save(folder / image)
            writer.writerow([image, label, f"lesion_{seed}_{number:05}", site])
    return table


def write_synthetic_sites(folder: Path, names: list[str]) -> None:
    """Write a set of its own for each site of a real federation, in `folder`/<name>."""
    for seed, name in enumerate(names):
        write_synthetic(folder / name, 150, seed=seed)


def _in_shares(shares: dict[str, float], count: int) -> list[str]:
    names = list(shares)
    ends = np.cumsum(list(shares.values()))
    return [names[n] for n in np.searchsorted(ends, (np.arange(count) + 0.5) / count)]


def _paint(look: _Look, skin: tuple[int, int, int], side: int, rng: np.random.Generator) -> Pixels:
    axis = np.linspace(-1, 1, side)
    x, y = np.meshgrid(axis + rng.normal(0, 0.08), axis + rng.normal(0, 0.08))
    angle = np.arctan2(y, x)
    waves = sum(np.sin(k * angle + rng.uniform(0, 2 * np.pi)) for k in (2, 3, 5, 7)) / 2
    border = look.radius * rng.uniform(0.85, 1.15) * (1 + look.raggedness * waves)
    inside = np.clip((border - np.hypot(x, y)) * 12 + 0.5, 0, 1)[..., None]
    blotches = Image.fromarray(rng.normal(size=(10, 10)).astype(np.float32)).resize((side, side))
    shade = 1 + look.mottling * np.asarray(blotches)[..., None] / 2
    lesion = (look.colour + rng.normal(0, 8, 3)) * shade
    picture = inside * lesion + (1 - inside) * (skin + rng.normal(0, 5, 3))
    pixels: Pixels = (picture + rng.normal(0, 3, picture.shape)).clip(0, 255).astype(np.uint8)
    return pixels
