"""From patient and lesion ids as typed to the people and lesions that they stand for."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import NamedTuple

from hyperderm.data.sources import Row
from hyperderm.storage.text_files import name_key

_LONG_ID_DIGITS = 5
_WITH_DECIMALS = re.compile(r"(\d+)[.,]00?")
_IN_DIGIT_GROUPS = re.compile(r"\d+([ ,.']\d{3,})+|(\d[ ./-]?){9,}")
_ROUNDED = re.compile(r"\d[.,]\d{1,9}e\+\d\d", re.IGNORECASE)
_WORDS_AND_NUMBERS = re.compile(r"\d+|[^\W\d_]+")


class Identity(NamedTuple):
    """Whose an image is. All of it is empty for an image with no id."""

    tie: str = ""
    """A hash of the patient or, with none, of the lesion. Images that share it stay together."""
    name: str = ""
    """The same id without its site, so that a patient seen at two sites draws the same split."""
    lesion: str = ""
    """As typed, after the site and the patient if the id alone would fit several lesions."""
    is_long: bool = False
    """Whether the id has too many digits for other data to hold it by chance."""


class _Lesion(NamedTuple):
    site: str
    patient: str
    lesion: str


def id_key(cell: str) -> str:
    """What an id keeps through spreadsheets and typing: `007` and `7.0` are 7, `P-07` is `p7`."""
    if whole := _WITH_DECIMALS.fullmatch(cell):
        cell = whole[1]
    elif _IN_DIGIT_GROUPS.fullmatch(cell):
        cell = re.sub(r"\D", "", cell)
    parts = _WORDS_AND_NUMBERS.findall(name_key(cell))
    return " ".join(part.lstrip("0") or "0" for part in parts) or cell


def identify(
    rows: Sequence[Row], site_local: bool | None, stop: Callable[[str], None]
) -> list[Identity]:
    """An identity for each row. `site_local` says whether each site has a numbering of its own."""
    keys = {cell: id_key(cell) for cell in {c for row in rows for c in (row.patient, row.lesion)}}
    if rounded := min(filter(_ROUNDED.fullmatch, keys), default=None):
        row = next(row for row in rows if rounded in (row.patient, row.lesion))
        stop(
            f"{row.place}: a spreadsheet has rounded the id {rounded!r}, and its last digits are "
            "lost. Export the table again, with that column as text."
        )
    lesions = [_Lesion(row.site, keys[row.patient], keys[row.lesion]) for row in rows]
    if site_local is None:
        site_local = _look_site_local(rows, lesions, stop)
    if not site_local:
        lesions = [each._replace(site="") for each in lesions]
    lesions = _with_known_patients(lesions)
    shown = _shown_names(rows, lesions)
    long = {key for cell, key in keys.items() if sum(map(str.isdigit, cell)) >= _LONG_ID_DIGITS}
    identities = {
        each: Identity(
            _tie(each.site, name), name, shown.get(each, ""), (each.patient or each.lesion) in long
        )
        for each in set(lesions)
        if (name := _name(each))
    }
    return [identities.get(each, Identity()) for each in lesions]


def _name(lesion: _Lesion) -> str:
    if lesion.patient:
        return f"patient {lesion.patient}"
    return f"lesion {lesion.lesion}" if lesion.lesion else ""


def _tie(site: str, name: str) -> str:
    """It sorts after every digest, so that groups are named for their pictures."""
    return "id" + sha256(ascii((site, name)).encode()).hexdigest()[:16]


def _look_site_local(
    rows: Sequence[Row], lesions: Sequence[_Lesion], stop: Callable[[str], None]
) -> bool:
    """A few ids at two sites are patients who moved. Many are two numberings, most likely."""
    sites_of, splits_of = defaultdict(set), defaultdict(set)
    for row, lesion in zip(rows, lesions, strict=True):
        if row.site and (name := _name(lesion)):
            sites_of[name].add(row.site)
            splits_of[name].add(row.split)
    recurring = sorted(name for name, sites in sites_of.items() if len(sites) > 1)
    held = Counter(site for sites in sites_of.values() for site in sites)
    shared = Counter(site for name in recurring for site in sites_of[name])
    if not any(count >= max(3, held[site] / 10) for site, count in shared.items()):
        return False
    # Only a split that the data gives can part equal ids, and only then does the answer matter.
    if parted := [name for name in recurring if len(splits_of[name] - {None}) > 1]:
        first, second, *_ = sorted(sites_of[parted[0]])
        stop(
            f"{len(recurring):,} ids recur at several sites, as {parted[0]} does at {first!r} and "
            f"{second!r}, and the split parts some of them. If each site has its own numbering, "
            "add --set site_local_ids=true; if they are the same people, site_local_ids=false."
        )
    return True


def _with_known_patients(lesions: Sequence[_Lesion]) -> list[_Lesion]:
    """A row with no patient takes the one that other rows give its lesion, if they agree."""
    owners = defaultdict(set)
    for each in lesions:
        if each.patient and each.lesion:
            owners[each._replace(patient="")].add(each)
    return [min(owners[each]) if len(owners.get(each, ())) == 1 else each for each in lesions]


def _shown_names(rows: Sequence[Row], lesions: Sequence[_Lesion]) -> dict[_Lesion, str]:
    namesakes = Counter(each.lesion for each in set(lesions))
    spellings = defaultdict(set)
    for row, each in zip(rows, lesions, strict=True):
        if each.lesion:
            owner = [each.site, row.patient] if namesakes[each.lesion] > 1 else []
            spellings[each].add("/".join(filter(None, [*owner, row.lesion])))
    return {each: min(typed) for each, typed in spellings.items()}
