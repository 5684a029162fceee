import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hyperderm.settings import Recipe, load_settings
from hyperderm.training.sampling import draw_images, draw_rates, drawn_prior, logit_adjustment
from hyperderm_client.moments import feature_moments
from hyperderm_server.head_fitting.discriminant import Gaussians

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


@given(st.lists(st.integers(0, 700), max_size=5))
def test_summed_statistics_equal_the_pooled_ones_for_any_partition(cuts):
    random = np.random.default_rng(0)
    labels = np.sort(random.integers(3, size=700))
    features = (random.normal(size=(700, 4)) + labels[:, None]).astype(np.float32)
    sums = {"train_counts": np.bincount(labels, minlength=4).astype(float)}
    for part in np.split(np.arange(700), sorted(cuts)):
        batches = (features[part][start : start + 50] for start in range(0, len(part), 50))
        for name, value in feature_moments(batches, labels[part], np.ones(4), 4).items():
            sums[name] = sums.get(name, 0) + value

    gaussians, pooled = Gaussians.from_sums(sums), features.astype(float)
    means = np.array([pooled[labels == label].mean(0) for label in range(3)])
    np.testing.assert_allclose(gaussians.means, means)
    np.testing.assert_allclose(gaussians.covariance, np.cov((pooled - means[labels]).T, bias=True))
    np.testing.assert_allclose(gaussians.overall_mean_and_spread(), [pooled.mean(0), pooled.std(0)])
