"""A run's `images.csv`: which image fell in which site and split."""

import csv
from collections.abc import Iterable
from pathlib import Path

from hyperderm.data.decoding import restore
from hyperderm.data.details import Details, details_from
from hyperderm.data.sample import Sample, split_named
from hyperderm.errors import InputError
from hyperderm.storage.text_files import from_spreadsheet_text, write_spreadsheet

__all__ = ["read_manifest", "restore", "write_manifest"]

_FORMAT_1_HEADER = ["image", "label", "lesion_id", "group", "site", "split", "digest"]
HEADER = [*_FORMAT_1_HEADER, *Details._fields]


def write_manifest(path: Path, samples: Iterable[Sample]) -> None:
    """Only its owner may read it, because file names and lesion ids can identify patients."""
    rows = ([*map(str, sample[:-1]), *sample.details.cells()] for sample in samples)
    write_spreadsheet(path, HEADER, rows, private=True)


def read_manifest(path: Path) -> list[Sample]:
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            rows = csv.reader(file)
            if (header := next(rows, [])) not in (HEADER, _FORMAT_1_HEADER):
                raise ValueError("wrong header")
            return [_sample(row, len(header)) for row in rows]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Is this a run folder?") from None
    except (ValueError, csv.Error, InputError):
        raise InputError(
            f"{path} was edited or damaged. Put the original back, or start a new run."
        ) from None


def _sample(row: list[str], width: int) -> Sample:
    if len(row) != width:
        raise ValueError("wrong number of cells")
    image, label, lesion, group, site, split, digest, *cells = map(from_spreadsheet_text, row)
    details = details_from(*cells)
    return Sample(Path(image), label, lesion, group, site, split_named(split), digest, details)
