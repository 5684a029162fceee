"""The record of one image's details."""

from collections.abc import Collection
from typing import Literal, NamedTuple, get_args

Sex = Literal["female", "male"]
BodySite = Literal[
    "head/neck", "trunk", "upper extremity", "lower extremity", "hand/foot", "oral/genital"
]
SEXES: tuple[Sex, ...] = get_args(Sex)
BODY_SITES: tuple[BodySite, ...] = get_args(BodySite)


class Details(NamedTuple):
    """None is a detail that is missing."""

    age: float | None = None
    """In years."""
    sex: Sex | None = None
    body_site: BodySite | None = None
    skin_tone: str | None = None
    """A Fitzpatrick type, `III`; a band of types, `III-IV`; or on that set's scale, `MILK10k 3`."""

    def only(self, names: Collection[str]) -> "Details":
        return Details(**{name: getattr(self, name) for name in names})

    def cells(self) -> list[str]:
        """As a table holds them. `details_from` reads them back."""
        age = None if self.age is None else f"{self.age:g}"
        return [cell or "" for cell in (age, self.sex, self.body_site, self.skin_tone)]


NO_DETAILS = Details()
