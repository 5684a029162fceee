"""Settings that stored runs, comparisons and their YAML files hold, and that are now folded away.

A stored run or comparison keeps them as a record of what it had, and they have no effect.
"""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from hyperderm.progress import log

# Each key's value without and with plain_training.
_SHORTCUTS = {"freeze_depthwise": (True, False), "warm_up_steps": (8, 0), "train_crop": (0.8, 1.0)}
_VALUES: dict[str, tuple[Any, Any]] = _SHORTCUTS | {
    "compress_updates": (True, True),
    "refit": (False, False),
}

FOLDED = {
    key: f"{key} is now part of plain_training, which makes it {str(plain).lower()} "
    f"in place of {str(usual).lower()}"
    for key, (usual, plain) in _SHORTCUTS.items()
} | {
    "compress_updates": "compress_updates is gone, as 16 bits cost no accuracy",
    "refit": "refit is gone, and the last round trains like the others",
}
"""What became of each."""

FORMAT_1_ARCHITECTURE = {"canonical_pose": False, "directions": 0}
"""What a file of that format means by lacking these keys."""
_FORMAT_1_RECIPE = FORMAT_1_ARCHITECTURE | {"site_blind": False, "local_steps": None}


def with_successors(values: Mapping[str, Any]) -> dict[str, Any]:
    """`freeze_depthwise` decides, since a checkpoint's weights are ordered by what is frozen."""
    is_plain = {"plain_training": True} if _holds(values, "freeze_depthwise", False) else {}
    is_whole_format_1 = {*_SHORTCUTS, "features", "rounds"} <= values.keys()
    as_then = _FORMAT_1_RECIPE if is_whole_format_1 else {}
    return {**is_plain, **as_then, **values}


def migrated(values: Mapping[str, Any], source: object) -> dict[str, Any]:
    """Today's settings, with a warning for each value that they cannot express."""
    values = with_successors(values)
    is_plain = _holds(values, "plain_training", True)
    for key in sorted(FOLDED.keys() & values.keys()):
        if not _holds(values, key, _VALUES[key][is_plain]):
            log.warning("%s: ignoring %s=%s: %s.", source, key, values[key], FOLDED[key])
    return {key: value for key, value in values.items() if key not in FOLDED}


def _holds(values: Mapping[str, Any], key: str, expected: Any) -> bool:
    """A file's values are still text."""
    try:
        return bool(TypeAdapter(type(expected)).validate_python(values.get(key)) == expected)
    except ValidationError:
        return False
