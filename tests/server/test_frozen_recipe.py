"""What the default recipe promises of a whole run."""

import csv
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import hyperderm
from hyperderm.data.images.blemishes import softened
from hyperderm.data.synthetic.lesions import Look, paint
from hyperderm.network import Batch
from hyperderm.network.encoder import Encoder
from hyperderm.storage.model_file import read_model
from hyperderm_client import moments
from hyperderm_simulation.preparation import partition_data
from inline import InlineRun
from support import tiny

TINT = (0.9, 1, 1.15)
FITTED = {"warm_start_steps": 100}


def model_of(run):
    run.train().coordinator.finish()
    return run.folder.model


def test_cold_warm_and_partly_warm_caches_give_the_same_model(
    begin, synthetic_table, tmp_path, monkeypatch
):
    def count(self, wanted, blemish, compute=Encoder._compute):
        computed[-1] += len(wanted)
        return compute(self, wanted, blemish)

    def model(**changes):
        computed.append(0)
        return model_of(begin(rounds=1, **changes)).read_bytes()

    computed = []
    monkeypatch.setattr(Encoder, "_compute", count)
    monkeypatch.setenv("HYPERDERM_CACHE", str(tmp_path))
    cold, warm = model(), model()
    shutil.rmtree(*tmp_path.glob("features-*"))
    data = partition_data(tiny(data=synthetic_table))
    model(data=data._replace(samples=data.samples[::-3]), centralized=True)
    assert cold == warm == model()
    assert computed[1] == 0 < computed[3] < len(data.samples) < computed[0]


def lesion(label, random, tint=1, grain=0):
    """The two classes overlap, so that a model has something to gain from a hint."""
    radius = random.normal({"nv": 0.4, "mel": 0.5}[label], 0.07)
    painting = paint(Look((135, 85, 55), radius, 0.05, 0.1), (200, 170, 150), 32, random)
    return (painting * tint + grain * random.normal(size=(32, 32, 1))).clip(0, 255).astype(np.uint8)


def table_of(folder, rows):
    with (table := folder / "table.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "label", "site"])
        for number, (pixels, label, site) in enumerate(rows):
            Image.fromarray(pixels).save(folder / f"{number}.png")
            writer.writerow([f"{number}.png", label, site])
    return table


def log_odds_of_melanoma(run):
    card, network = read_model(model_of(run))

    @torch.no_grad()
    def log_odds(pictures):
        logits = dict(zip(card.taxonomy.classes, network(Batch.of(pictures)).logits.T, strict=True))
        return (logits["mel"] - logits["nv"]).mean().item()

    return lambda pictures: log_odds(np.stack(pictures))


def new_lesions(label, **looks):
    same = np.random.default_rng(1)
    return [lesion(label, same, **looks) for _ in range(50)]


def test_a_camera_that_only_says_where_melanomas_are_common_is_ignored(tmp_path):
    random, mix = np.random.default_rng(0), [("nv", "mel"), *[("mel", "nv")] * 5] * 30
    rows = [(lesion(label, random, TINT), label, "referral") for label, _ in mix]
    rows += [(lesion(label, random), label, "practice") for _, label in mix]
    table = table_of(tmp_path, rows)

    def pull_of_camera_and_class(site_blind):
        run = InlineRun(tmp_path / f"{site_blind}", table, site_blind=site_blind, **FITTED)
        plain, tinted, melanoma = map(
            log_odds_of_melanoma(run),
            (new_lesions("nv"), new_lesions("nv", tint=TINT), new_lesions("mel")),
        )
        return tinted - plain, melanoma - plain

    (blind, sees_class), (misled, _) = map(pull_of_camera_and_class, (True, False))
    assert misled > 1 and abs(blind) < misled / 2
    assert sees_class > 0.3


def test_blemished_copies_make_the_answer_steadier(tmp_path, monkeypatch):
    """Melanomas are a little grainier here, and a small file loses that."""
    random, grains = np.random.default_rng(0), {"nv": 20, "mel": 23}
    rows = [
        (lesion(label, random, grain=random.normal(grain, 2)), label, "only")
        for label, grain in [*grains.items()] * 150
    ]
    table, clean = table_of(tmp_path, rows), new_lesions("mel", grain=23)

    def sway(name):
        log_odds = log_odds_of_melanoma(InlineRun(tmp_path / name, table, **FITTED))
        return log_odds(clean) - log_odds([softened(each, 0.5) for each in clean])

    steady = sway("with")
    monkeypatch.setattr(moments, "BLEMISHES", ())
    swayed = sway("without")
    assert swayed > 1 and abs(steady) < swayed / 2


@pytest.mark.parametrize("backbone_lr", [0, 1e-4])
def test_two_backbones_side_by_side_train_and_predict(begin, synthetic_table, backbone_lr):
    own = {"backbone": "test_resnet+test_vit", "backbone_lr": backbone_lr}
    run = begin(rounds=1, warm_start_steps=60, **own)
    model = hyperderm.load(model_of(run), device="cpu")
    assert run.folder.rounds()[1].val.balanced_accuracy > 0.7 and run.distance_moved > 0
    test = [s for s in partition_data(tiny(data=synthetic_table)).samples if s.split == "test"]
    answers = model.predict([sample.path for sample in test], explain=True)
    assert np.mean([a.label == s.label for a, s in zip(answers, test, strict=True)]) > 0.7
    assert answers[0].heat_map.max() == 1


def test_a_run_in_bfloat16_is_close_and_predict_follows_it(begin, synthetic_table, bfloat16_cpu):
    mixed, full = (begin(rounds=1, mixed_precision=each).train() for each in (True, False))
    losses = [run.folder.rounds()[1].val.loss for run in (mixed, full)]
    assert 0 < abs(losses[0] - losses[1]) < 0.05
    for run, dtype in ((mixed, torch.bfloat16), (full, torch.float32)):
        predictor = hyperderm.load(model_of(run), device="cpu")
        [answer] = predictor.predict(next(synthetic_table.parent.glob("images/*")), explain=True)
        assert predictor._network.backbone._dtype == dtype and answer.heat_map.max() == 1
