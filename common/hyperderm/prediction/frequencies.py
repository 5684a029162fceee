"""A clinic's own class frequencies, in place of the training population's."""

import math
from collections.abc import Mapping
from pathlib import Path

from hyperderm.errors import InputError, suggestion
from hyperderm.storage.text_files import read_yaml
from hyperderm.taxonomy import Taxonomy

Frequencies = Mapping[str, float] | str | Path


def class_shares(frequencies: Frequencies, taxonomy: Taxonomy) -> dict[str, float]:
    """From counts or shares by class, or a YAML file of them, to shares in the model's order."""
    if isinstance(frequencies, str | Path):
        source, given = str(frequencies), read_yaml(Path(frequencies))
    else:
        source, given = "frequencies", {str(name): n for name, n in frequencies.items()}
    if not isinstance(given, Mapping):
        raise InputError(f"{source}: expected lines of 'class: count', as in 'nv: 600'")
    counts: dict[str, float] = {}
    for label, count in given.items():
        if (name := taxonomy.resolve(label)) is None:
            hint = suggestion(label, taxonomy.classes)
            raise InputError(f"{source}: the model has no class {label!r}{hint}")
        if name in counts:
            raise InputError(f"{source}: the class {name!r} is given twice; keep one")
        counts[name] = _positive("" if count is None else count, f"{source}: {label}")
    if missing := [name for name in taxonomy.classes if name not in counts]:
        raise InputError(f"{source} lacks {', '.join(missing[:8])}; give a count for every class")
    total = sum(counts.values())
    return {name: counts[name] / total for name in taxonomy.classes}


def _positive(count: object, place: str) -> float:
    try:
        if 0 < (number := float(str(count))) < math.inf:
            return number
    except ValueError:
        pass
    raise InputError(
        f"{place} is {count!r}; give a number above 0, such as 0.5 for a class not yet seen"
    )
