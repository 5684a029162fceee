"""The one exchange under masks: the same sums, and no site's own vector ever in the clear."""

import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from flwr.app import Message

from hyperderm.errors import InputError, RunError
from hyperderm.masking.protocol import FEWEST_SITES, Mask, Reply, check_vector, to_header
from hyperderm.progress import log
from hyperderm.settings import Settings
from hyperderm.wire.faults import Fault
from hyperderm.wire.packet import bundle
from hyperderm.wire.requests import Survey, Train
from hyperderm_server.exchange import Exchange, Question, Total
from hyperderm_server.link import Link
from hyperderm_server.masking.cohort import Cohort, Group, Upcoming, gather
from hyperderm_server.masking.kept_survey import keep_survey, recall_survey
from hyperderm_server.masking.trips import reply_in
from hyperderm_server.masking.unmasking import CannotOpen, ask_for_shares, remove_masks

_NOT_ITS_FAULT = (Fault.TOO_FEW_SITES, Fault.OTHER_GROUP)


def check_masking(settings: Settings, sites: int) -> None:
    """Commands call this before they make a run folder."""
    if not settings.masking:
        return
    if sites < FEWEST_SITES:
        raise InputError(
            f"masking needs {FEWEST_SITES} sites or more, not {sites}; add sites, or use "
            "--set masking=false, which real sites must allow with allow_unmasked"
        )
    if (settings.clients_per_round or sites) < FEWEST_SITES:
        raise InputError(f"masking needs clients_per_round of {FEWEST_SITES} or more; raise it")


class _Refused(Exception):
    """Some sites' answers are already in a sum over another group."""

    def __init__(self, total: Total, earlier: Mapping[str, Group]) -> None:
        self.total, self.earlier = total, earlier


class MaskedExchange(Exchange):
    def __init__(self, link: Link, quorum: float, survey_file: Path) -> None:
        super().__init__(link, quorum)
        self._survey_file = survey_file
        self._ready: dict[Group, Cohort] = {}

    def sum(self, question: Question) -> Total:
        if isinstance(question.request, Survey) and self._survey_file.exists():
            with suppress(RunError, _Refused):  # the sites have moved on: ask them anew
                total, cohort = recall_survey(self._survey_file, question, self.link)
                return self._unmask(total, cohort, Upcoming([]))
        return super().sum(question)

    def open(self, question: Question) -> list[Message]:
        if len(question.sites) < FEWEST_SITES:
            raise RunError(
                f"only {len(question.sites)} sites can take part in {question.title}, and masking "
                f"needs {FEWEST_SITES}; add a site with training images"
            )
        return self._ask(question, frozenset(question.sites), {})

    def close(self, replies: Iterable[Message]) -> Total:
        try:
            return self._add_up(replies)
        except _Refused as refused:
            return self._ask_otherwise(refused)

    def _ask(self, question: Question, sites: Group, left_out: dict[str, Fault]) -> list[Message]:
        self._cohort, faults = gather(self.link, sites, self._ready.pop(sites, None))
        self._total = Total(question)
        self._total.vectors |= check_vector()
        self._total.faults |= left_out | faults
        # Only sites that are asked can prepare, so a round's few leave that to its validation.
        later = {frozenset(self.link.roster()), frozenset(question.next_sites)}
        self._upcoming = Upcoming([group for group in later if group and group <= sites])

        header = {"request": question.request.model_dump(mode="json")}
        members = self._cohort.members
        headers = {site: header | to_header(self._step_for(site)) for site in sorted(members)}
        return self.link.address(headers, bundle(question.arrays), question.message_type)

    def _step_for(self, site: str) -> Mask:
        cohort, due = self._cohort, self._upcoming.offers_due(site)
        return Mask(offer=cohort.offers[site], members=cohort.members, next_offers=due)

    def _add_up(self, replies: Iterable[Message]) -> Total:
        total, cohort, upcoming, said = self._total, self._cohort, self._upcoming, {}
        for site, answer in self.link.read(replies):
            said[site] = reply = reply_in(answer)
            total.add(site, answer if isinstance(reply, Reply) else reply)
            if isinstance(reply, Reply) and site in total.public:
                upcoming.add_offers(site, reply.offers)
        upcoming.close_offers()
        _heed_refusals(total, said)
        self._note_losses(total)
        if len(total.public) < cohort.threshold:
            return self._too_few(total, cohort.threshold)
        self.require_quorum(total)
        if isinstance(total.question.request, Survey):
            keep_survey(self._survey_file, total, cohort, self.link)
        return self._unmask(total, cohort, upcoming)

    def _unmask(self, total: Total, cohort: Cohort, upcoming: Upcoming) -> Total:
        replies = ask_for_shares(self.link, cohort, total, upcoming)
        try:
            remove_masks(total, cohort, replies)
        except CannotOpen:
            _heed_refusals(total, replies)
            self.lost |= {site for site, reply in replies.items() if isinstance(reply, Fault)}
            if not set(total.question.reserves) - self.lost:
                raise
            return _forgo(total)
        for site, reply in replies.items():
            if isinstance(reply, Reply):
                upcoming.add_deals(site, reply.deals)
        self._ready = upcoming.cohorts or self._ready
        return total

    def _note_losses(self, total: Total) -> None:
        failed = {site for site, fault in total.faults.items() if fault not in _NOT_ITS_FAULT}
        self.lost = (self.lost - set(total.question.sites)) | failed

    def _too_few(self, total: Total, needed: int) -> Total:
        """A round's draw may fall short while enough other sites are there for the next."""
        question = total.question
        self.report_faults(total)
        able = len(set(question.sites) - self.lost)
        if able >= self.quorum_of(question) and set(question.reserves) - self.lost:
            return _forgo(total)
        raise RunError(
            f"{able} of {len(question.sites)} sites could answer in {question.title}, and a "
            f"masked sum takes {needed}; bring more sites online"
        )

    def _ask_otherwise(self, refused: _Refused) -> Total:
        """Once more, as the ledgers allow: a new draw, or the earlier sum's own group."""
        first, question = refused.total, refused.total.question
        present = frozenset(first.public) | frozenset(refused.earlier)
        if isinstance(question.request, Train):
            log.warning("An update of %s is in an earlier sum: it is drawn anew.", question.title)
            question, sites = _redrawn(question), present
        else:
            whole = [group for group in refused.earlier.values() if group <= present]
            sites = max(whole, key=len, default=present - frozenset(refused.earlier))
        left_out = dict.fromkeys(present - sites, Fault.OTHER_GROUP) | {
            site: fault for site, fault in first.faults.items() if site not in present
        }
        if len(sites) >= FEWEST_SITES:
            with suppress(_Refused):
                total = self._add_up(self.link.deliver(self._ask(question, sites, left_out)))
                total.bystanders = first.public
                return total
        if isinstance(question.request, Survey):
            raise _no_survey(refused.earlier)
        return _forgo(first)


def _heed_refusals(total: Total, replies: Mapping[str, Reply | Fault]) -> None:
    earlier = {
        s: r.summed_with for s, r in replies.items() if isinstance(r, Reply) and r.summed_with
    }
    if earlier:
        total.faults |= dict.fromkeys(earlier, Fault.OTHER_GROUP)
        raise _Refused(total, earlier)


def _redrawn(question: Question) -> Question:
    request = question.request
    recipe = request.recipe.changed(seed=secrets.randbits(32))
    return replace(question, request=request.model_copy(update={"recipe": recipe}))


def _forgo(unopened: Total) -> Total:
    """A sum over no site: the model stays as it is, and scores are null."""
    log.warning("Going on without %s, as its masked sum cannot be opened.", unopened.question.title)
    total = Total(unopened.question)
    cause = (
        Fault.OTHER_GROUP if Fault.OTHER_GROUP in unopened.faults.values() else Fault.TOO_FEW_SITES
    )
    total.faults = dict.fromkeys(unopened.public, cause) | unopened.faults
    total.bystanders = unopened.public
    return total


def _no_survey(earlier: Mapping[str, Group]) -> RunError:
    group = max(earlier.values(), key=len)
    return RunError(
        f"the sites gave their statistics to a sum over {', '.join(sorted(group))}, and give them "
        "to no other; bring those online, "
        f"or have {', '.join(sorted(earlier))} set allow_repeated_survey in site.yaml"
    )
