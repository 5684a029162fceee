"""The four steps of a masked exchange, as they travel in a packet's header under `masking`.

The first two steps of an exchange ride on the last two of an earlier one whenever they can.
"""

from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, TypeAdapter

from hyperderm.settings.schema import Checked
from hyperderm.wire.requests import VERSION

FEWEST_SITES = 3
"""In a sum of two, each site could work out the other's term."""
MOST_GROUPS_AHEAD = 2
"""Those who train next, and those who validate next."""
CHECK = "check"

PublicKey = Annotated[bytes, Field(min_length=32, max_length=32)]


def check_vector() -> dict[str, NDArray[np.int64]]:
    """A zero that is masked with every answer. Its sum is zero only if every mask came off."""
    return {CHECK: np.zeros(1, np.int64)}


class WithBytes(Checked):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class Offer(WithBytes):
    """A site's public keys and terms for one exchange."""

    sealing_key: PublicKey
    masking_key: PublicKey
    fewest_sites: int = Field(ge=FEWEST_SITES)


def threshold(offers: Mapping[str, Offer]) -> int:
    """The shares that rebuild a secret. Above half, so no site can have both of its own rebuilt."""
    return max(FEWEST_SITES, len(offers) // 2 + 1, *(o.fewest_sites for o in offers.values()))


class Digests(NamedTuple):
    """Of one holder's shares of a site's two secrets."""

    seed: bytes
    key: bytes


class Deal(WithBytes):
    """A site's shares of its two secrets, by holder."""

    sealed: dict[str, bytes]
    digests: dict[str, Digests]


class Step(WithBytes):
    version: str = VERSION


class MakeOffer(Step):
    kind: Literal["offer"] = "offer"


class DealShares(Step):
    kind: Literal["deal"] = "deal"
    offers: dict[str, Offer]


class Mask(Step):
    """Comes with a request, and asks for its answer under masks."""

    kind: Literal["mask"] = "mask"
    offer: Offer
    """The site's own."""
    members: frozenset[str]
    """The sites that dealt their shares, and mask against each other."""
    next_offers: int = Field(ge=0, le=MOST_GROUPS_AHEAD)


class Unmask(Step):
    """Asks for a share of each survivor's seed, and of each other member's key."""

    kind: Literal["unmask"] = "unmask"
    offer: Offer
    survivors: frozenset[str]
    """The members whose answers are in the sum."""
    sealed: dict[str, bytes]
    """What each member dealt to this site."""
    next_groups: list[dict[str, Offer]] = Field(max_length=MOST_GROUPS_AHEAD)


AnyStep = Annotated[MakeOffer | DealShares | Mask | Unmask, Field(discriminator="kind")]
STEPS: TypeAdapter[AnyStep] = TypeAdapter(AnyStep)


class Reply(WithBytes):
    offers: list[Offer] = Field(default_factory=list)
    deals: list[Deal] = Field(default_factory=list)
    shares: dict[str, bytes] = Field(default_factory=dict)
    summed_with: frozenset[str] | None = None
    """A refusal: this answer is already in a sum, over these sites."""


def to_header(message: Step | Reply) -> dict[str, object]:
    return {"masking": message.model_dump(mode="json")}
