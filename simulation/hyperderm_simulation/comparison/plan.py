"""What a comparison was asked for. Every value is checked here, before any work."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any, NamedTuple

from pydantic import BaseModel

from hyperderm.errors import InputError
from hyperderm.plugins import REGISTRIES
from hyperderm.settings import DataSettings, Settings, load_settings
from hyperderm.settings.loading import check, is_path, parse_override

MOST_FOLDS = 100


class Variant(NamedTuple):
    name: str
    """As in `method=linear`; empty if nothing is varied."""
    settings: Settings


class Plan(BaseModel):
    settings: Settings
    vary: dict[str, list[Any]]
    seeds: int
    centralized: bool
    alone: bool
    fine_tuned: bool = False
    folds: int | None = None
    leave_site_out: bool = False

    @property
    def cross_validates(self) -> bool:
        return bool(self.folds) or self.leave_site_out

    @property
    def splitting(self) -> str:
        """As the user asked for it."""
        if self.folds:
            return f"--folds {self.folds}"
        return "--leave-site-out" if self.leave_site_out else "one split"

    @property
    def seed_values(self) -> list[int]:
        return [(self.settings.seed + number) % 2**32 for number in range(self.seeds)]

    def variants(self) -> list[Variant]:
        """One for each combination of the varied values."""
        variants = []
        for values in product(*self.vary.values()):
            changes = dict(zip(self.vary, values, strict=True))
            name = ", ".join(f"{key}={self._told(key, value)}" for key, value in changes.items())
            values_of_all = self.settings.model_dump() | changes
            variants.append(
                Variant(name, check(Settings, values_of_all, f"--vary {name}", stored=True))
            )
        return variants

    def _told(self, key: str, value: Any) -> str:
        if is_path(key, value):
            return f"file {self.vary[key].index(value) + 1}"  # a report holds no path
        if isinstance(value, list):
            return "x".join(map(str, value))
        return (
            "null"
            if value is None
            else str(value).lower()
            if isinstance(value, bool)
            else str(value)
        )


def make_plan(
    settings: Settings,
    vary: Iterable[tuple[str, Sequence[str]]] = (),
    seeds: int = 1,
    *,
    centralized: bool = True,
    alone: bool = True,
    fine_tuned: bool = True,
    folds: int | None = None,
    leave_site_out: bool = False,
) -> Plan:
    """`vary` gives each setting's values as they would be typed after `--set key=`."""
    if seeds < 1:
        raise InputError(f"--seeds is {seeds}; give 1 or more")
    if folds is not None and not 2 <= folds <= MOST_FOLDS:
        raise InputError(f"--folds is {folds}; give 2 to {MOST_FOLDS}")
    if folds and leave_site_out:
        raise InputError("give --folds or --leave-site-out, not both")
    varied: dict[str, list[Any]] = {}
    for typed_key, typed_values in vary:
        key = parse_override(f"{typed_key}=null")[0]
        if key in varied:
            raise InputError(f"--vary {key} is given twice; list its values once, as {key}=a,b")
        varied[key] = _checked_values(settings, key, typed_values)
    return Plan(
        settings=settings,
        vary=varied,
        seeds=seeds,
        centralized=centralized,
        alone=alone and not leave_site_out,  # an unseen site has trained nothing
        fine_tuned=fine_tuned and alone and not leave_site_out,
        folds=folds,
        leave_site_out=leave_site_out,
    )


def parse_vary(option: str) -> tuple[str, list[str]]:
    key, equals, values = option.partition("=")
    if not equals or not all(value.strip() for value in values.split(",")):
        raise InputError(f"--vary {option}: expected key=a,b,c, as in --vary curvature=0.1,1")
    return key, values.split(",")


def differences(first: Settings, second: Settings, ignored: set[str] | None = None) -> list[str]:
    """The settings of `first`, as `key=value`, that `second` has otherwise."""
    ours, theirs = (each.model_dump(mode="json", exclude=ignored) for each in (first, second))
    return [f"{key}={value}" for key, value in ours.items() if theirs.get(key) != value]


def _checked_values(settings: Settings, key: str, typed: Sequence[str]) -> list[Any]:
    if key == "seed":
        raise InputError("--vary seed would rank luck; repeat the comparison with --seeds N")
    if key.partition(".")[0] in DataSettings.model_fields:
        raise InputError(
            f"--vary {key} would change the images or their split, which all runs must share; "
            "make a comparison for each value"
        )
    # With the given strategy, head and backbone, in case several plug-ins have this key.
    chosen = {
        each.setting: getattr(settings, each.setting) for each in REGISTRIES if each.setting != key
    }
    checked = [load_settings(None, [f"{key}={text}"], **chosen) for text in typed]
    values = [each.model_dump(mode="json")[key] for each in checked]
    if not values or any(values.count(value) > 1 for value in values):
        raise InputError(f"--vary {key}={','.join(typed)}: give each value once")
    return values
