"""Taking the masks off a sum, with the shares that the survivors give."""

from collections.abc import Mapping

from hyperderm.errors import RunError
from hyperderm.progress import log
from hyperderm.secure_aggregation.ciphers import KeyPair, add_mask
from hyperderm.secure_aggregation.protocol import CHECK, Reply, Unmask
from hyperderm.secure_aggregation.shares import combine, digest
from hyperderm.wire.faults import Fault
from hyperderm_server.aggregation.exchange import Aggregate
from hyperderm_server.aggregation.link import Link
from hyperderm_server.aggregation.secure.cohort import Cohort, Upcoming
from hyperderm_server.aggregation.secure.round_trip import round_trip


class CannotOpen(RunError):
    """Too few sites helped, and the sum is noise."""


def ask_for_shares(
    link: Link, cohort: Cohort, aggregate: Aggregate, upcoming: Upcoming
) -> dict[str, Reply | Fault]:
    steps = {
        site: Unmask(
            offer=cohort.offers[site],
            survivors=frozenset(aggregate.contributors),
            sealed={dealer: deal.sealed[site] for dealer, deal in cohort.deals.items()},
            next_groups=[later.offers for later in upcoming.cohorts_of(site)],
        )
        for site in sorted(aggregate.contributors)
    }
    return round_trip(link, steps)


def remove_masks(
    aggregate: Aggregate, cohort: Cohort, replies: Mapping[str, Reply | Fault]
) -> None:
    """In place. Raises a RunError rather than leave a wrong sum."""
    title, survivors = aggregate.broadcast.title, aggregate.contributors.keys()
    shares = _true_shares(aggregate, cohort, replies)
    for dealer in cohort.members:
        if len(shares[dealer]) < cohort.threshold:
            raise CannotOpen(
                f"{len(shares[dealer])} sites helped to open the masked sum of {title}, and it "
                f"takes {cohort.threshold}; bring more sites online"
            )
        secret = combine(shares[dealer], cohort.offers, cohort.threshold)
        if dealer in survivors:
            add_mask(aggregate.vectors, secret, subtract=True)
        else:  # put in the dropout's halves of its pair masks, which cancel the survivors' halves
            keys = KeyPair(secret)
            for survivor in survivors:
                keys.add_pair_mask(aggregate.vectors, cohort.offers[survivor].masking_key)
    if aggregate.vectors.pop(CHECK).any():
        raise RunError(
            f"the masks of {title} do not cancel, so a site's keys or shares were false; "
            "if it happens again, reinstall hyperderm at the sites"
        )


def _true_shares(
    aggregate: Aggregate, cohort: Cohort, replies: Mapping[str, Reply | Fault]
) -> dict[str, dict[str, bytes]]:
    """By dealer and then by holder, those that match what the dealer said of them."""
    shares: dict[str, dict[str, bytes]] = {dealer: {} for dealer in cohort.members}
    for holder, reply in replies.items():
        if isinstance(reply, Fault) or reply.summed_with:
            continue
        for dealer, deal in cohort.deals.items():
            share, expected = reply.shares.get(dealer, b""), deal.digests[holder]
            if digest(share) == (
                expected.seed if dealer in aggregate.contributors else expected.key
            ):
                shares[dealer][holder] = share
            else:
                title = aggregate.broadcast.title
                log.warning("Site %s gave a bad share of %s's in %s.", holder, dealer, title)
    return shares
