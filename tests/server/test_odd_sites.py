"""Sites that are tiny, one-sided or broken."""

import shutil

import numpy as np
import pytest

from hyperderm.errors import RunError
from hyperderm.wire.faults import Fault
from hyperderm.wire.packet import Packet
from hyperderm.wire.requests import Train
from hyperderm.wire.schema import Schema
from hyperderm_client.site import Site
from hyperderm_client.training.trainer import Trainer
from hyperderm_simulation.preparation import partition_data
from hyperderm_simulation.sites import SimulatedSites
from support import FINETUNE, tiny


@pytest.fixture(scope="module")
def partitioned(synthetic_table):
    return partition_data(tiny(data=synthetic_table))


def in_round(number, site, replace):
    def tamper(name, request, answer):
        hit = name in site and request["kind"] == "train" and request["round"] == number
        return replace(answer) if hit else answer

    return tamper


@pytest.mark.parametrize(
    "recipe",
    [{}, FINETUNE, FINETUNE | {"freeze_batch_norm": False}],
    ids=["frozen", "finetune", "batch norm"],
)
def test_tiny_and_one_sided_sites_take_part_in_every_round(begin, partitioned, recipe):
    nevi = [s for s in partitioned.samples if s.split == "train" and s.label == "nv"]
    names = ["one image"] + ["one class"] * 9 + ["one over a batch"] * 5
    homes = dict(zip(nevi, names, strict=False))
    samples = [s._replace(site=homes.get(s, "the rest")) for s in partitioned.samples]
    plain = {"local_epochs": 1, "resample_power": 0, "batch_size": 4}
    run = begin(data=partitioned._replace(samples=samples), **recipe | plain).train()
    assert [record.sites for record in run.folder.rounds()] == [sorted({*names, "the rest"})] * 3
    assert np.isfinite(run.weights).all()


def test_a_site_with_one_image_can_train_alone(begin, partitioned):
    only = next(s for s in partitioned.samples if s.split == "train")
    seen = [s for s in partitioned.samples if s is only or s.split == "test"]
    run = begin(data=partitioned._replace(samples=seen), centralized=True).train()
    assert run.coordinator.finish().test.recall == {only.label: 1}


def test_a_site_with_no_training_images_only_scores(begin, partitioned):
    samples = [s for s in partitioned.samples if (s.site, s.split) != ("west", "train")]
    run = begin(data=partitioned._replace(samples=samples), rounds=1).train()
    last = run.folder.rounds()[1]
    assert (last.sites, last.left_out) == (["east", "north", "south"], {})
    assert "west" in last.val_sites and last.val.balanced_accuracy > 0.6


def test_two_images_of_two_classes_give_a_finite_model(begin, partitioned):
    pair = list({s.label: s for s in partitioned.samples if s.split == "train"}.values())[:2]
    run = begin(data=partitioned._replace(samples=pair), centralized=True, rounds=1).train()
    assert np.isfinite(run.weights).all() and not run.folder.rounds()[1].left_out


def test_classes_missing_from_training_or_from_the_test(begin, partitioned):
    gaps = {("df", "train"), ("vasc", "test")}
    samples = [s for s in partitioned.samples if (s.label, s.split) not in gaps]
    run = begin(data=partitioned._replace(samples=samples), rounds=0).train()
    test = run.coordinator.finish().test
    assert "df" not in test.recall
    assert test.recall["vasc"] is None
    defined = [recall for recall in test.recall.values() if recall is not None]
    assert test.balanced_accuracy == pytest.approx(np.mean(defined))
    assert test.n == sum(s.split == "test" and s.label != "df" for s in samples)


def test_with_no_validation_images_the_last_round_is_kept(begin, partitioned):
    only_training = partitioned._replace(
        samples=[s._replace(split="train") for s in partitioned.samples]
    )
    result = begin(data=only_training).train().coordinator.finish()
    assert (result.best_round, result.test.n, result.test.accuracy) == (2, 0, None)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda a: Packet(a.header, a.arrays | {"delta": a.arrays["delta"][:-1]}),
        lambda a: Packet(a.header, a.arrays | {"delta": a.arrays["delta"][:1]}),
        lambda a: Packet(a.header, a.arrays | {"delta": a.arrays["delta"].astype(np.float32)}),
        lambda a: Packet({"public": {"size": -1}}, a.arrays),
    ],
    ids=["short", "broadcastable", "floats", "negative size"],
)
def test_a_malformed_answer_counts_for_no_more_than_a_crash(begin, spoil, caplog):
    spoilt = begin(rounds=1, tamper=in_round(1, ["east"], spoil)).train()
    assert "Site east is left out of round 1: its answer had the wrong length" in caplog.text
    crashed = begin(rounds=1, tamper=in_round(1, ["east"], lambda _: Fault.CRASHED)).train()
    np.testing.assert_array_equal(spoilt.weights, crashed.weights)
    assert spoilt.folder.rounds()[1].sites == ["north", "south", "west"]


def test_a_site_whose_training_diverges_answers_with_a_code(begin, monkeypatch):
    train = Trainer.train

    def diverge_at_the_smallest(self, pictures, *arguments):
        if len(pictures) < 40:
            self.network.head.weight.data[0, 0] = np.nan
        return train(self, pictures, *arguments)

    monkeypatch.setattr(Trainer, "train", diverge_at_the_smallest)
    run = begin(rounds=1).train()
    assert run.folder.rounds()[1].left_out == {"west": Fault.NOT_FINITE.explanation}
    assert np.isfinite(run.weights).all()


def test_a_site_whose_schema_has_two_values_swapped_gives_no_answer(begin, monkeypatch):
    run, schema_of, answer = begin(rounds=1), Train.answer_schema, Site.answer

    def swapped(*arguments):
        schema = schema_of(*arguments)
        return Schema({"steps": (), **schema.statistics}, schema.vectors)

    def answer_with_another_install(site, *arguments):
        with monkeypatch.context() as patch:
            if site.name == "east":
                patch.setattr(Train, "answer_schema", swapped)
            return answer(site, *arguments)

    monkeypatch.setattr(Site, "answer", answer_with_another_install)
    assert run.train().folder.rounds()[1].left_out == {"east": Fault.OTHER_VERSION.explanation}


def test_below_the_quorum_nothing_is_committed(begin):
    run = begin(tamper=in_round(2, ["east", "south", "west"], lambda _: Fault.CRASHED))
    with pytest.raises(RunError, match="1 of 4 sites answered in round 2, and the quorum is 2"):
        run.train()
    assert run.checkpoint.run_state.next_round == 2


def test_a_sites_state_counts_only_once_its_round_does(begin):
    """An answer that is lost must leave the site as if it had never been asked."""
    lose = in_round(2, ["east"], lambda _: Fault.LATE)
    run = begin(keep_optimizer=True, strategy="scaffold", rounds=3, tamper=lose).train()
    asked = [
        request["last_counted"] for site, request, *_ in run.traffic("train") if site == "east"
    ]
    assert [counted.get("east") for counted in asked] == [None, 1, 1]
    assert run.folder.rounds()[3].left_out == {}


def test_a_site_that_lost_its_optimizer_trains_on(begin):
    def wipe(site, request, answer):
        if (site, request["kind"], request.get("round")) == ("east", "score", 1):
            shutil.rmtree(SimulatedSites(run.folder).folder(site))
        return answer

    run = begin(tamper=wipe)
    assert run.train().folder.rounds()[2].left_out == {}


def test_scores_that_lack_a_site_say_so(begin):
    def lose_west(site, request, answer):
        return Fault.OFFLINE if site == "west" and request.get("round", 0) > 0 else answer

    run = begin(tamper=lose_west).train()
    assert run.folder.rounds()[2].left_out == {"west": "it is offline"}
    assert "west" not in run.folder.rounds()[2].val_sites
