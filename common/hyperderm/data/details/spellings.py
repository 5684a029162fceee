"""Details as people write them. What is not plain is left unread, never guessed."""

import re
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from itertools import pairwise
from typing import Any

from hyperderm.data.details.anatomy import region_of
from hyperderm.data.details.record import BODY_SITES, Details, Sex
from hyperderm.errors import InputError
from hyperderm.storage.text_files import PLACEHOLDERS, name_key

OLDEST = 120
MILK_SCALE = "MILK10k"

_NOT_GIVEN = PLACEHOLDERS | {"-1", "-1.0", "<na>", "u", "unbekannt", "k.a.", "missing"}
_NOT_GIVEN |= {f"not {word}" for word in ("known", "given", "stated", "recorded", "specified")}
_AGE = re.compile(
    r"(?P<number>\d{1,3}([.,]\d+)?(e\+\d\d)?) ?"
    r"((?P<months>months?|mos?|monate?|mois|mes(es|i))"
    r"|y|yo|y/o|y\.o|yrs?|years?|j|jahre?|jaar|a|ans?|a[nñ]os?|anni)?\.?( old| alt)?"
)
_SEXES: dict[str, Sex] = {
    **dict.fromkeys(("f", "w", "female", "woman", "girl", "weiblich", "frau", "vrouw"), "female"),
    **dict.fromkeys(("femme", "féminin", "mujer", "femenino", "mulher", "feminino"), "female"),
    **dict.fromkeys(("femmina", "donna", "♀"), "female"),
    **dict.fromkeys(("m", "h", "male", "man", "boy", "männlich", "maennlich", "mann"), "male"),
    **dict.fromkeys(("homme", "masculin", "hombre", "varón", "masculino", "homem"), "male"),
    **dict.fromkeys(("maschio", "uomo", "♂"), "male"),
}
_TYPES = ("I", "II", "III", "IV", "V", "VI")
_SKIN_TONES = {
    **{key: name for n, name in enumerate(_TYPES, 1) for key in (name.lower(), str(n))},
    **{  # DDI writes I-II as 12.
        key: f"{low}-{high}"
        for n, (low, high) in enumerate(pairwise(_TYPES), 1)
        for key in (f"{low} {high}".lower(), f"{n} {n + 1}", f"{n}{n + 1}")
    },
    **{f"{MILK_SCALE.lower()} {n}": f"{MILK_SCALE} {n}" for n in range(6)},
}
_BESIDE_THE_TYPE = re.compile(r"fitzpatrick|fst|skin|(photo|haut)?type?|\.0$")


def _age(key: str) -> float | None:
    if not (match := _AGE.fullmatch(key)):
        return None
    years = float(match["number"].replace(",", ".")) / (12 if match["months"] else 1)
    return round(years, 2) if years <= OLDEST else None


def _skin_tone(key: str) -> str | None:
    bare = re.sub("[/\u2013-]", " ", _BESIDE_THE_TYPE.sub("", key))
    return _SKIN_TONES.get(" ".join(bare.split()))


_READERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "age": (_age, f"a number of years, up to {OLDEST}"),
    "sex": (lambda key: _SEXES.get(key.removesuffix(".")), "female or male"),
    "body_site": (region_of, f"one of {', '.join(BODY_SITES)}"),
    "skin_tone": (_skin_tone, "a Fitzpatrick type, I to VI"),
}


def is_given(cell: str) -> bool:
    return name_key(cell) not in _NOT_GIVEN


def values_of(detail: str, cells: Iterable[str]) -> dict[str, Any]:
    """What each cell of one column stands for, or None if it cannot be read. Blanks are absent."""
    keys = {cell: name_key(cell) for cell in set(cells) if is_given(cell)}
    read, _ = _READERS[detail]
    doubtful = _doubtful(detail, set(keys.values()))
    return {cell: None if key in doubtful else read(key) for cell, key in keys.items()}


def _doubtful(detail: str, keys: set[str]) -> Collection[str]:
    """The values to which the rest of their column gives another meaning than the usual."""
    if detail == "sex" and keys & {"h", "v", "hombre", "varón", "homem"} and not keys & {"f", "w"}:
        return {"m"}  # It may be mujer or mulher.
    if detail == "skin_tone":
        numbers = {key for key in keys if re.fullmatch(r"\d+(\.0)?", key)}
        if any(7 <= float(number) <= 10 for number in numbers):
            return numbers  # a longer scale, such as Monk's
    return ()


def details_from(
    age: object = None, sex: object = None, body_site: object = None, skin_tone: object = None
) -> Details:
    """One image's details, from numbers or text. Raises InputError for one that cannot be read."""
    typed = (age, sex, body_site, skin_tone)
    return _details_from(*("" if value is None else str(value) for value in typed))


@lru_cache(maxsize=4096)
def _details_from(*cells: str) -> Details:
    values = []
    for detail, cell in zip(Details._fields, cells, strict=True):
        values.append(values_of(detail, [cell]).get(cell))
        if values[-1] is None and is_given(cell):
            raise InputError(
                f"Cannot read {cell[:40]!r} as the {detail.replace('_', ' ')}; "
                f"give {_READERS[detail][1]}, or leave it empty."
            )
    return Details(*values)
