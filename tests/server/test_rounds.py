"""What the server decides between rounds: learning rates and the best model."""

import pytest

from hyperderm.metrics.scores import Scores
from hyperderm.run.records import RoundRecord
from hyperderm.settings import Settings
from hyperderm_server.rounds.lr_schedule import Plateau, lr_factor
from hyperderm_server.rounds.selection import is_better, ties_go_to_newer


def record(sites, **scores):
    return RoundRecord.model_construct(val=Scores(n=400, **scores), val_sites=sites)


def test_step_decay_is_a_tenth_every_fifteen():
    settings = Settings(schedule="step", rounds=45)
    factors = [lr_factor(settings, number, Plateau()) for number in (1, 15, 16, 30, 31, 45)]
    assert factors == pytest.approx([1, 1, 0.1, 0.1, 0.01, 0.01])


def test_cosine_halves_at_half_time():
    assert [lr_factor(Settings(rounds=4), n, Plateau()) for n in (1, 3)] == pytest.approx([1, 0.5])


def test_a_plateau_lowers_the_rate_unless_the_sites_have_changed():
    settings = Settings(schedule="plateau", decay_factor=0.5)
    history = [("ab", 1.0), ("ab", 1.1), ("ab", 1.0), ("ab", 1.2), ("a", 3.0), ("a", 2.0)]
    plateau, factors = Plateau(), []
    for sites, loss in history:
        plateau = plateau.after(record(dict.fromkeys(sites), loss=loss), patience=2)
        factors.append(lr_factor(settings, 1, plateau))
    assert factors == [1, 1, 0.5, 0.5, 0.5, 0.5]


def test_the_same_sites_compare_by_their_pooled_score():
    best = record({"a": 0.1}, balanced_accuracy=0.7)
    assert is_better(record({"a": 0.0}, balanced_accuracy=0.8), best, {"a": 1})
    assert not is_better(record({"a": 0.9}, balanced_accuracy=0.6), best, {"a": 1})


def test_a_gap_within_the_noise_goes_to_the_higher_auc_and_then_the_lower_loss():
    def wins(**scores):
        best = record({"a": None}, balanced_accuracy=0.7, macro_auc=0.9, loss=0.5)
        return is_better(record({"a": None}, **scores), best, {"a": 1})

    assert wins(balanced_accuracy=0.66, macro_auc=0.91, loss=0.6)
    assert not wins(balanced_accuracy=0.64, macro_auc=0.91, loss=0.4)
    assert not wins(balanced_accuracy=0.74, macro_auc=0.89, loss=0.4)
    assert wins(balanced_accuracy=0.7, macro_auc=0.9, loss=0.4)


def test_losing_the_easy_site_does_not_freeze_the_best_model():
    sizes = {"easy": 100, "hard": 100}
    early = record({"easy": 0.9, "hard": 0.5}, balanced_accuracy=0.7)
    assert is_better(record({"hard": 0.6}, balanced_accuracy=0.6), early, sizes)


def test_losing_the_hard_site_does_not_crown_a_worse_model():
    sizes = {"easy": 100, "hard": 100}
    early = record({"easy": 0.9, "hard": 0.5}, balanced_accuracy=0.7)
    assert not is_better(record({"easy": 0.8}, balanced_accuracy=0.8), early, sizes)


def test_on_frozen_features_only_a_clear_fall_keeps_an_earlier_round():
    best = record({"a": None}, balanced_accuracy=0.8, macro_auc=0.95)

    def replaces_it(balanced_accuracy, **settings):
        new = record({"a": None}, balanced_accuracy=balanced_accuracy, macro_auc=0.94)
        return is_better(new, best, {"a": 1}, ties_go_to_newer(Settings(**settings)))

    assert replaces_it(0.78) and not replaces_it(0.7)
    assert not replaces_it(0.78, backbone_lr=1e-4) and not replaces_it(0.78, early_stop_rounds=3)
