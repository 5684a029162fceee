"""What the server gets, and what it costs, with and without faults."""

import shutil
from base64 import urlsafe_b64encode

import numpy as np
import pytest
from scipy.stats import chisquare

from hyperderm.errors import RunError
from hyperderm.secure_aggregation.ciphers import KeyPair, add_mask
from hyperderm.secure_aggregation.protocol import Reply
from hyperderm.secure_aggregation.shares import combine
from hyperderm.wire.faults import Fault
from hyperderm.wire.packet import Packet
from hyperderm_client.policy import Policy
from hyperderm_client.secure_aggregation import masker
from hyperderm_server.aggregation.exchange import Exchange
from secure_aggregation.rig import Toys, assert_sum_over, vectors_of


def looks_uniform(vector):
    return chisquare(np.bincount(vector.view(np.uint8), minlength=256)).pvalue > 1e-9


def rebuilt(toys, dealer, holders):
    """The secret of `dealer` that the server was given."""
    replies = {h: Reply(**toys.last(h, "unmask").answer.header["masking"]) for h in holders}
    return combine({h: reply.shares[dealer] for h, reply in replies.items()}, toys.names, 3)


@pytest.mark.parametrize("dropouts", ["", "b"])
def test_each_reply_looks_uniform_and_the_sum_is_right(toys, dropouts):
    toys.lose(dropouts, "mask")
    assert_sum_over(toys.sum(), set("abcd") - set(dropouts))
    for site in "abcd":
        for name, plain in vectors_of(site).items():
            assert not looks_uniform(plain)
            assert looks_uniform(toys.last(site, "mask").answer.arrays[name])


def test_a_survivor_stays_hidden_once_its_seed_is_known(toys):
    toys.sum()
    reply = toys.last("a", "mask").answer.arrays
    add_mask(reply, rebuilt(toys, "a", "bcd"), subtract=True)
    assert looks_uniform(reply["delta"])


def test_a_late_reply_stays_hidden_once_its_pair_masks_are_known(toys):
    toys.lose("d", "mask")
    toys.sum()
    keys = KeyPair(rebuilt(toys, "d", "abc"))
    offers = {s: Reply(**toys.last(s, "offer").answer.header["masking"]).offers[0] for s in "abcd"}
    assert keys.public == offers["d"].masking_key
    late = toys.last("d", "mask").answer.arrays
    pair_masks = {name: np.zeros_like(vector) for name, vector in late.items()}
    for site in "abc":
        keys.add_pair_mask(pair_masks, offers[site].masking_key)
    assert looks_uniform(late["delta"] - pair_masks["delta"])


def test_the_same_answer_gets_new_keys_and_masks(toys):
    toys.sum(weights=1)
    first = toys.last("a", "mask")
    assert_sum_over(toys.sum(weights=1), "abcd")
    second = toys.last("a", "mask")
    assert looks_uniform(first.answer.arrays["delta"] - second.answer.arrays["delta"])
    old, new = (sent.asked.header["masking"]["offer"] for sent in (first, second))
    assert old["sealing_key"] != new["sealing_key"]
    assert old["masking_key"] != new["masking_key"]


@pytest.mark.parametrize(
    ("step", "counted"), [("offer", "abd"), ("deal", "abd"), ("mask", "abd"), ("unmask", "abcd")]
)
def test_a_site_lost_at_any_step_does_not_block_the_sum_and_is_back_in_the_next(
    toys, step, counted
):
    toys.lose("c", step)
    total = toys.sum()
    assert_sum_over(total, counted)
    assert total.faults == dict.fromkeys(set("abcd") - set(counted), Fault.LATE)
    assert_sum_over(toys.sum(), "abcd")


def test_sites_can_drop_out_at_two_steps_of_one_exchange(tmp_path):
    toys = Toys(tmp_path, "abcdefg")
    lost = [("a", "mask"), ("g", "mask"), ("d", "unmask")]
    toys.tamper = lambda sent: Fault.LATE if (sent.site, sent.step) in lost else None
    assert_sum_over(toys.sum(), "bcdef")


def test_an_exchange_is_two_trips_after_the_first_even_with_a_site_away(toys):
    toys.sum()
    toys.sum()
    toys.offline = {"d"}
    toys.sum()
    assert_sum_over(toys.sum(), "abc")
    assert toys.trips == ["offer", "deal", *["mask", "unmask"] * 4]


def test_a_drawn_group_is_made_ready_during_the_validation_before_it(toys):
    for drawn in ("abc", "bcd", "abd"):
        assert_sum_over(toys.sum(next_sites=drawn), "abcd")
        assert_sum_over(toys.sum("train", sites=drawn), drawn)
    assert toys.trips == ["offer", "deal", *["mask", "unmask"] * 6]


@pytest.mark.parametrize("step", ["offer", "deal", "mask", "unmask"])
@pytest.mark.parametrize(("names", "lost", "needed"), [("abcd", "cd", 3), ("abcdef", "def", 4)])
def test_half_the_sites_meet_the_quorum_but_open_no_sum(tmp_path, names, lost, needed, step):
    if step == "offer" and len(names) == 6:
        lost, needed = "cdef", 3  # three that begin without the others are a group of their own
    toys = Toys(tmp_path, names)
    toys.lose(lost, step)
    with pytest.raises(RunError, match=f"takes {needed}; bring more sites online"):
        toys.sum()


def test_a_sum_below_the_quorum_is_not_opened(toys):
    toys.restart_server(quorum=1)
    toys.lose("d", "mask")
    with pytest.raises(RunError, match="quorum is 4"):
        toys.sum()
    assert "unmask" not in toys.trips


def spoil_shares(liars):
    def tamper(sent):
        if sent.step != "unmask" or sent.site not in liars:
            return None
        sent.answer.header["masking"]["shares"]["d"] = urlsafe_b64encode(bytes(16)).decode()
        return sent.answer

    return tamper


def test_a_bad_share_is_named_and_passed_over(toys, caplog):
    toys.tamper = spoil_shares("a")
    assert_sum_over(toys.sum(), "abcd")
    assert "Site a gave a bad share" in caplog.text


def test_too_many_bad_shares_stop_the_run(toys):
    toys.tamper = spoil_shares("ab")
    with pytest.raises(RunError, match="2 sites helped"):
        toys.sum()


def test_shares_of_another_secret_than_the_one_used_stop_the_run(toys, monkeypatch):
    split = masker.split
    monkeypatch.setattr(masker, "split", lambda secret, *rest: split(secret[::-1], *rest))
    with pytest.raises(RunError, match="do not cancel"):
        toys.sum()


@pytest.mark.parametrize("step", ["offer", "deal", "mask"])
@pytest.mark.parametrize("header", [{}, {"masking": {}}, {"masking": {"offers": 3}}])
def test_a_malformed_reply_is_a_dropout(toys, step, header):
    toys.tamper = lambda sent: Packet(header, {}) if sent[:2] == ("b", step) else None
    total = toys.sum()
    assert_sum_over(total, "acd")
    assert total.faults == {"b": Fault.MALFORMED}


def test_a_site_that_lost_its_keys_misses_one_exchange(toys):
    toys.sum()
    shutil.rmtree(toys.folder / "a")
    assert toys.sum().faults == {"a": Fault.NO_KEYS}
    assert_sum_over(toys.sum(), "abcd")


def test_by_default_no_site_answers_unmasked(toys):
    plain = Exchange(toys.link, 0.25)
    toys.policies["a"] = Policy(allow_unmasked=True)
    total = plain.sum(toys.broadcast())
    assert_sum_over(total, "a")
    assert total.faults == dict.fromkeys("bcd", Fault.UNMASKED)


def test_a_site_that_wants_more_company_than_there_is_stays_out(tmp_path):
    toys = Toys(tmp_path, a=Policy(fewest_sites=5))
    for _ in range(2):
        total = toys.sum()
        assert_sum_over(total, "bcd")
        assert total.faults == {"a": Fault.TOO_FEW_SITES}


def test_a_sum_that_fails_on_the_sites_own_minimums_names_them(tmp_path):
    with pytest.raises(RunError, match=r"want more than 4 sites.* lower fewest_sites"):
        Toys(tmp_path, a=Policy(fewest_sites=7), b=Policy(fewest_sites=7)).sum()


def test_a_site_s_own_minimum_binds_the_others(tmp_path):
    toys = Toys(tmp_path, a=Policy(fewest_sites=4))
    assert_sum_over(toys.sum(), "abcd")
    toys.lose("d", "mask")
    with pytest.raises(RunError, match="takes 4"):
        toys.sum()
