"""A run's `images.csv`: which image fell in which site and split."""

import csv
from collections.abc import Iterable
from pathlib import Path

from hyperderm.data.decoding import restore
from hyperderm.data.sample import Sample, split_named
from hyperderm.errors import InputError
from hyperderm.storage.text_files import from_spreadsheet_text, write_spreadsheet

__all__ = ["read_manifest", "restore", "write_manifest"]

HEADER = ["image", "label", "lesion_id", "group", "site", "split", "digest"]


def write_manifest(path: Path, samples: Iterable[Sample]) -> None:
    """Only its owner may read it, because file names and lesion ids can identify patients."""
    write_spreadsheet(path, HEADER, (map(str, sample) for sample in samples), private=True)


def read_manifest(path: Path) -> list[Sample]:
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            rows = csv.reader(file)
            if next(rows, None) != HEADER:
                raise ValueError("wrong header")
            return [_sample(row) for row in rows]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Is this a run folder?") from None
    except (ValueError, csv.Error):
        raise InputError(
            f"{path} was edited or damaged. Put the original back, or start a new run."
        ) from None


def _sample(row: list[str]) -> Sample:
    image, label, lesion, group, site, split, digest = map(from_spreadsheet_text, row)
    return Sample(Path(image), label, lesion, group, site, split_named(split), digest)
