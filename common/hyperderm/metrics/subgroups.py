"""The groups that images are scored in: by site and the patient's details, or by any column."""

from collections.abc import Sequence

import numpy as np

from hyperderm.data import Sample
from hyperderm.errors import InputError
from hyperderm.metrics.assessment import UNKNOWN

MOST_GROUPS = 100

_AGE_BANDS = {70: "70 or over", 55: "55 to 69", 40: "40 to 54", 0: "0 to 39"}


def usual_groups(samples: Sequence[Sample]) -> dict[str, list[str]]:
    """Each sample's group, for the columns that part the samples at all."""
    columns: dict[str, Sequence[str | None]] = {
        "site": [sample.site for sample in samples],
        "sex": [sample.details.sex for sample in samples],
        "age": [_age_band(sample.details.age) for sample in samples],
        "skin_tone": [sample.details.skin_tone for sample in samples],
    }
    return {
        name: [cell or UNKNOWN for cell in cells]
        for name, cells in columns.items()
        if len(set(filter(None, cells))) > 1
    }


def groups_in(column: str, cells: Sequence[str]) -> list[str]:
    """A column's values. Numbers of many values, such as ages, go into quarters."""
    cells = [cell.strip() for cell in cells]
    spelling = {cell.casefold(): cell for cell in sorted(set(cells), reverse=True)}
    numbers = {cell: number for cell in cells if (number := _number(cell)) is not None}
    if len(set(numbers.values())) > 10:
        values = np.array([numbers[cell] for cell in cells if cell in numbers], np.float64)
        starts = np.unique(np.quantile(values, (0, 0.25, 0.5, 0.75), method="lower"))
        bands = [values[np.digitize(values, starts) == n + 1] for n in range(len(starts))]
        names = [f"{band.min():g} to {band.max():g}" for band in bands]
        for cell, number in numbers.items():
            spelling[cell.casefold()] = names[np.digitize(number, starts) - 1]
    groups = [spelling[cell.casefold()] or UNKNOWN for cell in cells]
    if len(set(groups)) > MOST_GROUPS:
        raise InputError(
            f"--by {column}: it has {len(set(groups)):,} values, and the limit is {MOST_GROUPS}; "
            "add a column that groups them"
        )
    return groups


def natural_order(value: str) -> tuple[bool, float, str]:
    number = _number(value.partition(" ")[0])
    return value == UNKNOWN, np.inf if number is None else number, value


def _age_band(age: float | None) -> str | None:
    return None if age is None else next(name for low, name in _AGE_BANDS.items() if age >= low)


def _number(text: str) -> float | None:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if np.isfinite(number) else None
