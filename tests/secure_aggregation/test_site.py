"""What a site refuses, whatever it is asked, and what it keeps on disk."""

import pytest

from hyperderm.secure_aggregation.protocol import DealShares, MakeOffer, Reply, to_header
from hyperderm.wire.faults import Fault, SiteFault
from hyperderm.wire.packet import Packet
from hyperderm_client.secure_aggregation.keyring import Given, open_keyring
from secure_aggregation.rig import Killed


def ask(toys, site, step):
    return Reply(**toys.site(site).respond(Packet(to_header(step), {})).header["masking"])


def ask_again(toys, sent, site=None, **changes):
    header = sent.asked.header | {"masking": sent.asked.header["masking"] | changes}
    packet = toys.site(site or sent.site).respond(Packet(header, sent.asked.arrays))
    return Reply(**packet.header["masking"])


def fault_of(action, *arguments, **options):
    with pytest.raises(SiteFault) as raised:
        action(*arguments, **options)
    return raised.value.fault


def stop_after(toys, site, step):
    def tamper(sent):
        if sent[:2] == (site, step):
            raise Killed

    toys.tamper = tamper
    with pytest.raises(Killed):
        toys.sum()
    return toys.last(site, step)


def test_keys_mask_one_answer_only(toys):
    assert fault_of(ask_again, toys, stop_after(toys, "a", "mask")) is Fault.NO_KEYS


def test_a_site_never_gives_the_other_kind_of_share(toys):
    sent = stop_after(toys, "a", "unmask")
    other = ask_again(toys, sent, survivors=["a", "b", "c"], next_groups=[])
    assert other == Reply(summed_with=set("abcd"))
    assert (
        ask_again(toys, sent, next_groups=[]).shares
        == Reply(**sent.answer.header["masking"]).shares
    )


@pytest.mark.parametrize(
    ("survivors", "fault"),
    [("ab", Fault.TOO_FEW_SITES), ("acd", Fault.BAD_REQUEST), ("abz", Fault.BAD_REQUEST)],
)
def test_a_site_unmasks_only_a_sum_of_three_members_that_it_is_in(toys, survivors, fault):
    sent = stop_after(toys, "a", "unmask")
    changes = {"offer": toys.last("b", "mask").asked.header["masking"]["offer"]}
    assert fault_of(ask_again, toys, sent, "b", survivors=list(survivors), **changes) is fault


def test_a_site_does_not_answer_among_two(toys):
    sent = stop_after(toys, "a", "mask")
    offer = toys.last("b", "offer").answer.header["masking"]["offers"][0]
    fault = fault_of(ask_again, toys, sent, "b", offer=offer, members=["a", "b"])
    assert fault is Fault.TOO_FEW_SITES


def test_a_secret_is_dealt_once_and_to_three_sites_or_more(toys):
    offers = {site: ask(toys, site, MakeOffer()).offers[0] for site in "abc"}
    pair = DealShares(offers={site: offers[site] for site in "ab"})
    assert fault_of(ask, toys, "a", pair) is Fault.TOO_FEW_SITES
    assert ask(toys, "a", DealShares(offers=offers)).deals[0].sealed.keys() == set("abc")
    assert fault_of(ask, toys, "a", DealShares(offers=offers)) is Fault.BAD_REQUEST


def test_a_step_of_another_version_or_form_is_refused(toys):
    assert fault_of(ask, toys, "a", MakeOffer(version="0")) is Fault.OTHER_VERSION
    assert fault_of(toys.site("a").respond, Packet({"masking": None}, {})) is Fault.BAD_REQUEST


def test_secrets_are_private_and_erased_once_used(toys):
    toys.sum()
    folder = toys.folder / "a" / "masking"
    with open_keyring(folder) as before:
        (used,) = before.unused
    toys.sum()
    with open_keyring(folder) as after:
        assert isinstance(after.last, Given)
        assert len(after.unused) == 1
    paths = [folder, *folder.rglob("*")]
    assert not any(path.stat().st_mode & 0o077 for path in paths)
    on_disk = b"".join(path.read_bytes() for path in paths if path.is_file())
    for secret in ("sealing", "masking", "seed"):
        assert after.unused[0].model_dump(mode="json")[secret].encode() in on_disk
        assert used.model_dump(mode="json")[secret].encode() not in on_disk
