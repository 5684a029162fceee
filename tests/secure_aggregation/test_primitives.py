from itertools import combinations

import numpy as np
import pytest
from cryptography.exceptions import InvalidTag

from hyperderm.secure_aggregation.ciphers import KeyPair, add_mask
from hyperderm.secure_aggregation.protocol import Offer, threshold
from hyperderm.secure_aggregation.shares import combine, split

ANN, BOB, EVE = (KeyPair(bytes([n]) * 16) for n in range(3))


@pytest.mark.parametrize("length", [0, 1, 100_001])
@pytest.mark.parametrize("kind", [np.int16, np.int32, np.int64])
def test_the_two_halves_of_a_pair_mask_cancel(kind, length):
    ann, bob = np.ones(length, kind), np.ones(length, kind)
    ANN.add_pair_mask({"x": ann}, BOB.public)
    BOB.add_pair_mask({"x": bob}, ANN.public)
    assert np.all(ann + bob == 2)
    assert np.count_nonzero(ann == 1) <= length / 1000


def test_no_stretch_of_a_mask_repeats_within_or_between_vectors():
    vectors = {name: np.zeros(100_000, np.int64) for name in "xy"}
    add_mask(vectors, bytes(16))
    assert len(np.unique(np.concatenate(list(vectors.values())))) == 200_000


def test_only_its_recipient_opens_a_sealed_message():
    sealed = ANN.seal(BOB.public, b"share")
    assert BOB.unseal(ANN.public, sealed) == b"share"
    assert BOB.seal(ANN.public, b"share") != sealed
    for reader, text in [(EVE, sealed), (BOB, sealed[::-1])]:
        with pytest.raises(InvalidTag):
            reader.unseal(ANN.public, text)


def test_any_three_of_five_shares_rebuild_the_secret_and_two_do_not():
    secret = bytes(range(16))
    shares = split(secret, "abcde", 3)
    for number in (2, 3):
        for holders in combinations(shares, number):
            rebuilt = combine({holder: shares[holder] for holder in holders}, "abcde", number)
            assert (rebuilt == secret) == (number == 3)


@pytest.mark.parametrize(("sites", "needed"), [(2, 3), (3, 3), (5, 3), (6, 4), (7, 4), (100, 51)])
def test_the_threshold_is_above_half_and_at_least_three(sites, needed):
    offer = Offer(sealing_key=ANN.public, masking_key=BOB.public, fewest_sites=3)
    assert threshold(dict.fromkeys(map(str, range(sites)), offer)) == needed
