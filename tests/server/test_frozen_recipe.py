"""What the default recipe promises of a whole run."""

import csv
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import hyperderm
from hyperderm.data.images.blemishes import BLEMISHES
from hyperderm.data.synthetic.lesions import Look, paint
from hyperderm.network import Batch
from hyperderm.network.encoder import Encoder
from hyperderm.storage.model_file import read_model
from hyperderm_client import moments
from hyperderm_simulation.preparation import partition_data
from inline import InlineRun
from support import tiny

TINT = (0.9, 1, 1.15)


def model_of(run):
    run.train().coordinator.finish()
    return run.folder.model


@torch.no_grad()
def logits_of(model, pictures):
    logits = read_model(model).network(Batch.of(np.stack(pictures))).logits
    return logits - logits.mean(dim=1, keepdim=True)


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


def lesion(label, random, tint=1):
    """The two classes overlap, so that a model has something to gain from a hint."""
    radius = random.normal({"nv": 0.4, "mel": 0.5}[label], 0.08)
    painting = paint(Look((135, 85, 55), radius, 0.05, 0.1), (210, 180, 160), 32, random)
    return (painting * tint).clip(0, 255).astype(np.uint8)


def test_a_camera_that_only_says_where_melanomas_are_common_is_ignored(tmp_path):
    random, table = np.random.default_rng(0), tmp_path / "table.csv"
    with table.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "label", "site"])
        for number in range(400):
            is_referral, is_usual = number % 2, number % 10 > 1
            label = "mel" if is_referral == is_usual else "nv"
            pixels = lesion(label, random, TINT if is_referral else 1)
            Image.fromarray(pixels).save(tmp_path / f"{number}.png")
            writer.writerow([f"{number}.png", label, ("practice", "referral")[is_referral]])

    def pull_of_camera_and_class(site_blind):
        model = model_of(InlineRun(tmp_path / f"{site_blind}", table, site_blind=site_blind))
        melanoma = read_model(model).card.taxonomy.classes.index("mel")

        def log_odds(label, tint):
            same = np.random.default_rng(1)
            pictures = [lesion(label, same, tint) for _ in range(50)]
            return 2 * logits_of(model, pictures)[:, melanoma].mean().item()

        plain = log_odds("nv", 1)
        return log_odds("nv", TINT) - plain, log_odds("mel", 1) - plain

    (blind, sees_class), (misled, _) = map(pull_of_camera_and_class, (True, False))
    print("PULL", blind, sees_class, misled)
    assert misled > 1 and abs(blind) < misled / 4
    assert sees_class > 0.3


def test_blemished_copies_make_the_answer_steadier(begin, synthetic_table, monkeypatch):
    files = sorted(synthetic_table.parent.glob("images/*"))[::4]
    pictures = [np.asarray(Image.open(file).resize((32, 32))) for file in files]

    def sway():
        model = model_of(begin(rounds=0, warm_start_steps=60))
        clean = logits_of(model, pictures)
        spoilt = (logits_of(model, [blemish(p, 1) for p in pictures]) for blemish in BLEMISHES)
        return np.array([(each - clean).norm() / (clean - clean.mean(0)).norm() for each in spoilt])

    steady = sway()
    monkeypatch.setattr(moments, "BLEMISHES", ())
    print("SWAY", steady, sway())
    assert (steady < 0.8 * sway()).all()


@pytest.mark.parametrize("backbone_lr", [0, 1e-4])
def test_two_backbones_side_by_side_train_and_predict(begin, synthetic_table, backbone_lr):
    own = {"backbone": "test_resnet+test_efficientnet", "backbone_lr": backbone_lr}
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
