import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hyperderm.settings import Recipe, load_settings
from hyperderm.training.sampling import (
    draw_images,
    draw_rates,
    drawn_prior,
    logit_adjustment,
    prior_shifts,
)

COUNTS = [900, 100]


@given(st.integers(1, 300), st.integers(1, 3), st.integers(0, 99))
def test_plain_epochs_show_each_image_equally_often(size, epochs, seed):
    rates = draw_rates(Recipe(resample_power=0), [size]) * epochs
    drawn = draw_images(rates.repeat(size), np.random.default_rng(seed))
    assert np.bincount(drawn).tolist() == [epochs] * size


def test_resampling_follows_the_global_counts():
    recipe = Recipe(resample_power=0.5)
    assert drawn_prior(recipe, COUNTS) == pytest.approx([0.75, 0.25])
    assert logit_adjustment(recipe, COUNTS) == pytest.approx(np.log([0.75, 0.25]))
    labels = np.repeat([0, 1], COUNTS)
    drawn = draw_images(draw_rates(recipe, COUNTS)[labels], np.random.default_rng(0))
    assert np.bincount(labels[drawn]) == pytest.approx([750, 250], abs=15)


def test_hu_augments_every_class_to_2500():
    assert draw_rates(load_settings("hu2024"), COUNTS) * COUNTS == pytest.approx([2500, 2500])


def test_a_site_with_one_common_image_still_draws_it():
    assert draw_images(np.array([0.1]), np.random.default_rng(0)).tolist() == [0]


def test_each_site_is_shifted_to_its_own_prior():
    training = [("mixed", 0)] * 9 + [("mixed", 1)] + [("nevi", 0)] * 5
    mixed, nevi, new = prior_shifts(Recipe(), COUNTS, training, ["mixed", "nevi", "new"])
    assert mixed == pytest.approx([0, 0]) and not new.any()
    own = drawn_prior(Recipe(), COUNTS) * np.exp(nevi)
    assert own.sum() == pytest.approx(1) and 0 < own[1] < 0.2  # of the federation, 0.25
    assert not prior_shifts(Recipe(site_blind=False), COUNTS, training, ["nevi"]).any()
