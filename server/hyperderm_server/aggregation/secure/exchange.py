"""The one exchange under masks: the same sums, and no site's own vector ever in the clear."""

import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from flwr.app import Message

from hyperderm.errors import InputError, RunError
from hyperderm.plugins import STRATEGIES
from hyperderm.progress import log
from hyperderm.secure_aggregation.protocol import FEWEST_SITES, Mask, Reply, check_vector, to_header
from hyperderm.settings import Settings
from hyperderm.wire.faults import Fault
from hyperderm.wire.requests import Train
from hyperderm_server.aggregation.exchange import Aggregate, Broadcast, Exchange
from hyperderm_server.aggregation.link import Link
from hyperderm_server.aggregation.secure.cohort import Cohort, SiteSet, Upcoming, gather
from hyperderm_server.aggregation.secure.kept_survey import keep_survey, recall_survey
from hyperderm_server.aggregation.secure.round_trip import reply_in
from hyperderm_server.aggregation.secure.unmasking import CannotOpen, ask_for_shares, remove_masks

_NOT_ITS_FAULT = (Fault.TOO_FEW_SITES, Fault.OTHER_GROUP)


def check_secure_aggregation(settings: Settings, sites: int) -> None:
    """Commands call this before they make a run folder."""
    if not settings.masking:
        return
    if STRATEGIES[settings.strategy].needs_each_update:
        raise InputError(
            f"the strategy {settings.strategy} needs each site's own update, which secure "
            "aggregation hides; choose another, or use --set masking=false, which real sites must "
            "allow with allow_unmasked"
        )
    if sites < FEWEST_SITES:
        raise InputError(
            f"masking needs {FEWEST_SITES} sites or more, not {sites}; add sites, or use "
            "--set masking=false, which real sites must allow with allow_unmasked"
        )
    if (settings.clients_per_round or sites) < FEWEST_SITES:
        raise InputError(f"masking needs clients_per_round of {FEWEST_SITES} or more; raise it")


class _Refused(Exception):
    """Some sites' answers are already in a sum over another group."""

    def __init__(self, aggregate: Aggregate, earlier: Mapping[str, SiteSet]) -> None:
        self.aggregate, self.earlier = aggregate, earlier


class SecureExchange(Exchange):
    def __init__(self, link: Link, quorum: float, kept_files: Mapping[str, Path]) -> None:
        """`kept_files` has one for each kind of request that sites answer for only one group."""
        super().__init__(link, quorum)
        self._kept_files = kept_files
        self._ready: dict[SiteSet, Cohort] = {}

    def sum(self, broadcast: Broadcast) -> Aggregate:
        if (file := self._kept_files.get(broadcast.request.kind)) and file.exists():
            with suppress(RunError, _Refused):  # the sites have moved on: ask them anew
                aggregate, cohort = recall_survey(file, broadcast, self.link)
                return self._unmask(aggregate, cohort, Upcoming([])) if cohort else aggregate
        return super().sum(broadcast)

    def open(self, broadcast: Broadcast) -> list[Message]:
        assert not broadcast.keep_answers, "they would be noise"
        if len(broadcast.sites) < FEWEST_SITES:
            raise RunError(
                f"only {len(broadcast.sites)} sites can take part in {broadcast.title}, and "
                f"masking needs {FEWEST_SITES}; add a site with training images"
            )
        return self._ask(broadcast, frozenset(broadcast.sites), {})

    def close(self, replies: Iterable[Message]) -> Aggregate:
        try:
            return self._add_up(replies)
        except _Refused as refused:
            return self._ask_otherwise(refused)

    def _ask(
        self, broadcast: Broadcast, sites: SiteSet, left_out: dict[str, Fault]
    ) -> list[Message]:
        self._cohort, faults = gather(self.link, sites, self._ready.pop(sites, None))
        self._aggregate = Aggregate(broadcast)
        self._aggregate.vectors |= check_vector()
        self._aggregate.faults |= left_out | faults
        # Only sites that are asked can prepare, so a round's few leave that to its validation.
        later = {frozenset(self.link.roster()), frozenset(broadcast.next_sites)}
        self._upcoming = Upcoming([group for group in later if group and group <= sites])

        header, members = broadcast.header(self.fixed), self._cohort.members
        headers = {site: header | to_header(self._step_for(site)) for site in sorted(members)}
        return self.link.address(
            headers, self.fixed.beside(broadcast.arrays), broadcast.message_type
        )

    def _step_for(self, site: str) -> Mask:
        cohort, due = self._cohort, self._upcoming.offers_due(site)
        return Mask(offer=cohort.offers[site], members=cohort.members, next_offers=due)

    def _add_up(self, replies: Iterable[Message]) -> Aggregate:
        aggregate, cohort, upcoming, said = self._aggregate, self._cohort, self._upcoming, {}
        for site, answer in self.link.read(replies):
            said[site] = reply = reply_in(answer)
            aggregate.add(site, answer if isinstance(reply, Reply) else reply)
            if isinstance(reply, Reply) and site in aggregate.contributors:
                upcoming.add_offers(site, reply.offers)
        upcoming.close_offers()
        self.fixed.note_answers(aggregate.contributors, aggregate.faults)
        _heed_refusals(aggregate, said)
        self._note_losses(aggregate)
        if len(aggregate.contributors) < cohort.threshold:
            return self._too_few(aggregate, cohort.threshold)
        self.require_quorum(aggregate)
        self._keep(aggregate, cohort)
        return self._unmask(aggregate, cohort, upcoming)

    def _keep(self, aggregate: Aggregate, cohort: Cohort | None) -> None:
        if file := self._kept_files.get(aggregate.broadcast.request.kind):
            keep_survey(file, aggregate, cohort, self.link)

    def _unmask(self, aggregate: Aggregate, cohort: Cohort, upcoming: Upcoming) -> Aggregate:
        replies = ask_for_shares(self.link, cohort, aggregate, upcoming)
        try:
            remove_masks(aggregate, cohort, replies)
        except CannotOpen:
            _heed_refusals(aggregate, replies)
            self.lost |= {site for site, reply in replies.items() if isinstance(reply, Fault)}
            if not set(aggregate.broadcast.reserves) - self.lost:
                raise
            return _forgo(aggregate)
        self._keep(aggregate, None)
        for site, reply in replies.items():
            if isinstance(reply, Reply):
                upcoming.add_deals(site, reply.deals)
        self._ready = upcoming.cohorts or self._ready
        return aggregate

    def _note_losses(self, aggregate: Aggregate) -> None:
        failed = {site for site, fault in aggregate.faults.items() if fault not in _NOT_ITS_FAULT}
        self.lost = (self.lost - set(aggregate.broadcast.sites)) | failed

    def _too_few(self, aggregate: Aggregate, needed: int) -> Aggregate:
        """A round's draw may fall short while enough other sites are there for the next."""
        broadcast = aggregate.broadcast
        self.report_faults(aggregate)
        able = len(set(broadcast.sites) - self.lost)
        if able >= self.quorum_of(broadcast) and set(broadcast.reserves) - self.lost:
            return _forgo(aggregate)
        if able >= needed:
            raise RunError(
                f"some sites want more than {able} sites in a masked sum, so too few are left for "
                f"{broadcast.title}; bring more online, or have them lower fewest_sites"
            )
        raise RunError(
            f"{able} of {len(broadcast.sites)} sites could answer in {broadcast.title}, and a "
            f"masked sum takes {needed}; bring more sites online"
        )

    def _ask_otherwise(self, refused: _Refused) -> Aggregate:
        """Once more, as the ledgers allow: a new draw, or the earlier sum's own group."""
        first, broadcast = refused.aggregate, refused.aggregate.broadcast
        present = frozenset(first.contributors) | frozenset(refused.earlier)
        if isinstance(broadcast.request, Train):
            log.warning("An update of %s is in an earlier sum: it is drawn anew.", broadcast.title)
            broadcast, sites = _redrawn(broadcast), present
        else:
            whole = [group for group in refused.earlier.values() if group <= present]
            sites = max(whole, key=len, default=present - frozenset(refused.earlier))
        left_out = dict.fromkeys(present - sites, Fault.OTHER_GROUP) | {
            site: fault for site, fault in first.faults.items() if site not in present
        }
        if len(sites) >= FEWEST_SITES:
            with suppress(_Refused):
                aggregate = self._add_up(self.link.deliver(self._ask(broadcast, sites, left_out)))
                aggregate.bystanders = first.contributors
                return aggregate
        if broadcast.request.kind in self._kept_files:
            raise _no_survey(refused.earlier)
        return _forgo(first)


def _heed_refusals(aggregate: Aggregate, replies: Mapping[str, Reply | Fault]) -> None:
    earlier = {
        s: r.summed_with for s, r in replies.items() if isinstance(r, Reply) and r.summed_with
    }
    if earlier:
        aggregate.faults |= dict.fromkeys(earlier, Fault.OTHER_GROUP)
        raise _Refused(aggregate, earlier)


def _redrawn(broadcast: Broadcast) -> Broadcast:
    request = broadcast.request
    recipe = request.recipe.changed(seed=secrets.randbits(32))
    return replace(broadcast, request=request.model_copy(update={"recipe": recipe}))


def _forgo(unopened: Aggregate) -> Aggregate:
    """A sum over no site: the model stays as it is, and scores are null."""
    log.warning(
        "Going on without %s, as its masked sum cannot be opened.", unopened.broadcast.title
    )
    aggregate = Aggregate(unopened.broadcast)
    cause = (
        Fault.OTHER_GROUP if Fault.OTHER_GROUP in unopened.faults.values() else Fault.TOO_FEW_SITES
    )
    aggregate.faults = dict.fromkeys(unopened.contributors, cause) | unopened.faults
    aggregate.bystanders = unopened.contributors
    return aggregate


def _no_survey(earlier: Mapping[str, SiteSet]) -> RunError:
    group = max(earlier.values(), key=len)
    return RunError(
        f"the sites gave their statistics to a sum over {', '.join(sorted(group))}, and give them "
        "to no other; bring those online, "
        f"or have {', '.join(sorted(earlier))} set allow_repeated_survey in site.yaml"
    )
