"""A group of sites that have swapped keys and shares, and so are ready for one exchange."""

from collections.abc import Collection, Mapping, Sequence

from hyperderm.secure_aggregation.protocol import (
    Deal,
    DealShares,
    MakeOffer,
    Offer,
    Reply,
    WithBytes,
    threshold,
)
from hyperderm.wire.faults import Fault
from hyperderm_server.aggregation.link import Link
from hyperderm_server.aggregation.secure.round_trip import round_trip

SiteSet = frozenset[str]


class Cohort(WithBytes):
    offers: dict[str, Offer]
    deals: dict[str, Deal]
    """By member: a site that offered keys and dealt no shares takes no part."""

    @property
    def members(self) -> SiteSet:
        return frozenset(self.deals)

    @property
    def threshold(self) -> int:
        return threshold(self.offers)

    def admit(self, site: str, deal: Deal) -> None:
        if deal.sealed.keys() == deal.digests.keys() == self.offers.keys():
            self.deals[site] = deal


def gather(link: Link, sites: SiteSet, ready: Cohort | None) -> tuple[Cohort, dict[str, Fault]]:
    """The cohort for an exchange, and why it lacks the sites that it lacks.

    One that is `ready` costs no round_trip, but for a knock at the door of each site that it lacks.
    """
    if ready and len(ready.members) >= ready.threshold:
        offers, faults = _ask_for_offers(link, sites - ready.members)
        if all(offer.fewest_sites > len(ready.members) + len(offers) for offer in offers.values()):
            return ready, faults | dict.fromkeys(offers, Fault.TOO_FEW_SITES)
        offers_of_rest, faults_of_rest = _ask_for_offers(link, ready.members)
        return _form(link, offers | offers_of_rest, faults | faults_of_rest)
    return _form(link, *_ask_for_offers(link, sites))


class Upcoming:
    """Cohorts for later exchanges, formed on the two trips of the present one."""

    def __init__(self, groups: Collection[SiteSet]) -> None:
        self._offers: dict[SiteSet, dict[str, Offer]] = {group: {} for group in groups}
        self.cohorts: dict[SiteSet, Cohort] = {}

    def offers_due(self, site: str) -> int:
        return sum(site in group for group in self._offers)

    def add_offers(self, site: str, offers: Sequence[Offer]) -> None:
        due = [each for group, each in self._offers.items() if site in group]
        for group_offers, offer in zip(due, offers, strict=False):
            group_offers[site] = offer

    def close_offers(self) -> None:
        self.cohorts = {group: _among(offers) for group, offers in self._offers.items()}

    def cohorts_of(self, site: str) -> list[Cohort]:
        return [cohort for cohort in self.cohorts.values() if site in cohort.offers]

    def add_deals(self, site: str, deals: Sequence[Deal]) -> None:
        for cohort, deal in zip(self.cohorts_of(site), deals, strict=False):
            cohort.admit(site, deal)


def _ask_for_offers(link: Link, sites: SiteSet) -> tuple[dict[str, Offer], dict[str, Fault]]:
    replies = round_trip(link, dict.fromkeys(sorted(sites), MakeOffer()))
    offers = {s: r.offers[0] for s, r in replies.items() if isinstance(r, Reply) and r.offers}
    return offers, _faults(replies, offers)


def _form(
    link: Link, offers: dict[str, Offer], faults: dict[str, Fault]
) -> tuple[Cohort, dict[str, Fault]]:
    cohort = _among(offers)
    faults |= dict.fromkeys(offers.keys() - cohort.offers.keys(), Fault.TOO_FEW_SITES)
    replies = round_trip(link, dict.fromkeys(cohort.offers, DealShares(offers=cohort.offers)))
    for site, reply in replies.items():
        if isinstance(reply, Reply) and reply.deals:
            cohort.admit(site, reply.deals[0])
    return cohort, faults | _faults(replies, cohort.members)


def _among(offers: Mapping[str, Offer]) -> Cohort:
    """Without the sites that ask for more company than there is."""
    content = {
        site: offers[site] for site in sorted(offers) if offers[site].fewest_sites <= len(offers)
    }
    return Cohort(offers=content, deals={}) if len(content) == len(offers) else _among(content)


def _faults(replies: Mapping[str, Reply | Fault], good: Collection[str]) -> dict[str, Fault]:
    return {
        site: reply if isinstance(reply, Fault) else Fault.MALFORMED
        for site, reply in replies.items()
        if site not in good
    }
