"""A site's part in each step of a masked exchange. It takes nothing on the server's word."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InvalidTag

from hyperderm.progress import log
from hyperderm.secure_aggregation.ciphers import SECRET_BYTES, KeyPair, add_mask
from hyperderm.secure_aggregation.protocol import (
    Deal,
    DealShares,
    Digests,
    MakeOffer,
    Mask,
    Offer,
    Reply,
    Unmask,
    check_vector,
    threshold,
    to_header,
)
from hyperderm.secure_aggregation.shares import digest, split
from hyperderm.wire.faults import Fault, SiteFault
from hyperderm.wire.packet import Packet
from hyperderm_client.policy import Policy
from hyperderm_client.secure_aggregation.keyring import Answered, Given, Keyring, open_keyring
from hyperderm_client.secure_aggregation.ledger import Ledger


class Masker:
    def __init__(self, name: str, folder: Path, policy: Policy) -> None:
        self._name, self._folder, self._policy = name, folder, policy
        self._ledger = Ledger(folder / "ledger", policy)

    def take_step(self, step: MakeOffer | DealShares | Unmask) -> Packet:
        with open_keyring(self._folder) as keyring:
            match step:
                case MakeOffer():
                    reply = Reply(offers=[keyring.make_offer(self._policy.fewest_sites)])
                case DealShares():
                    reply = Reply(deals=[self._deal(keyring, step.offers)])
                case Unmask():
                    reply = self._unmask(keyring, step)
        return Packet(to_header(reply), {})

    def mask(self, step: Mask, subject: str, answer: Callable[[], Packet]) -> Packet:
        """The answer under masks, unless the ledger forbids it."""
        if earlier := self._ledger.conflict(subject, step.members):
            return Packet(to_header(_refusal(earlier)), {})
        with open_keyring(self._folder) as keyring:
            own = keyring.take(step.offer)
            group = own.group or {}
            self._require_enough(step.members, frozenset(group), threshold(group))
            keyring.last = Answered(
                group=group, members=step.members, subject=subject, sealing=own.sealing
            )
            offers = [
                keyring.make_offer(self._policy.fewest_sites) for _ in range(step.next_offers)
            ]

        header, plain = answer()
        vectors = {name: vector.copy() for name, vector in plain.items()} | check_vector()
        add_mask(vectors, own.seed)
        keys = KeyPair(own.masking)
        for other in step.members - {self._name}:
            keys.add_pair_mask(vectors, group[other].masking_key)
        return Packet(header | to_header(Reply(offers=offers)), vectors)

    def _deal(self, keyring: Keyring, group: dict[str, Offer]) -> Deal:
        own, needed = keyring.take(group.get(self._name)), threshold(group)
        if own.group is not None:
            raise SiteFault(Fault.BAD_REQUEST)
        self._require_enough(frozenset(group), frozenset(group), needed)
        keyring.keep(own.model_copy(update={"group": group}))
        seeds, keys = split(own.seed, group, needed), split(own.masking, group, needed)
        sealer = KeyPair(own.sealing)
        return Deal(
            sealed={s: sealer.seal(group[s].sealing_key, seeds[s] + keys[s]) for s in group},
            digests={s: Digests(digest(seeds[s]), digest(keys[s])) for s in group},
        )

    def _unmask(self, keyring: Keyring, step: Unmask) -> Reply:
        last = keyring.last
        if isinstance(last, Answered) and last.group[self._name] == step.offer:
            self._require_enough(step.survivors, last.members, threshold(last.group))
            if earlier := self._ledger.conflict(last.subject, step.survivors):
                keyring.last = None
                return _refusal(earlier)
            self._ledger.record(last.subject, step.survivors)
            shares = _one_share_each(last, step.sealed, step.survivors)
            last = keyring.last = Given(offer=step.offer, survivors=step.survivors, shares=shares)
        if not isinstance(last, Given) or last.offer != step.offer:
            raise SiteFault(Fault.NO_KEYS)
        if last.survivors != step.survivors:
            return _refusal(last.survivors)
        return Reply(shares=last.shares, deals=[self._deal(keyring, g) for g in step.next_groups])

    def _require_enough(self, sites: frozenset[str], among: frozenset[str], needed: int) -> None:
        if self._name not in sites or not sites <= among:
            raise SiteFault(Fault.BAD_REQUEST)
        if len(sites) < max(needed, self._policy.fewest_sites):
            raise SiteFault(Fault.TOO_FEW_SITES)


def _one_share_each(
    answered: Answered, sealed: Mapping[str, bytes], survivors: frozenset[str]
) -> dict[str, bytes]:
    """Of a survivor's seed or of a dropout's key, never both: the two together bare its answer."""
    opener, shares = KeyPair(answered.sealing), {}
    for dealer in answered.members & sealed.keys():
        with suppress(InvalidTag):  # other holders may still have good shares of this dealer's
            both = opener.unseal(answered.group[dealer].sealing_key, sealed[dealer])
            shares[dealer] = both[:SECRET_BYTES] if dealer in survivors else both[SECRET_BYTES:]
    return shares


def _refusal(earlier: frozenset[str]) -> Reply:
    log.warning(
        "Refusing a second sum of an answer: the first was over %s.", ", ".join(sorted(earlier))
    )
    return Reply(summed_with=earlier)
