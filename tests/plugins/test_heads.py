"""A head or a loss of the user's own."""

import csv
import io
import os
import runpy
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
import yaml
from torch import nn

from hyperderm import load
from hyperderm.errors import InputError
from hyperderm.network.geometry import Prototypes
from hyperderm.network.heads import Head, LinearHead, LossInputs, create_head
from hyperderm.plugins import HEADS, PluginSettings
from hyperderm.prediction.export import to_onnx
from hyperderm.report.sections import prototypes
from hyperderm.settings import Recipe
from hyperderm.storage.model_file import read_model, write_model
from inline import InlineRun
from prediction.models import TREE, random_pictures, untrained
from support import CHECKOUT, FINETUNE, TINY, hyperderm

EXAMPLE = CHECKOUT / "examples" / "focal_loss.py"


class Perceptron(Head):
    """Says nothing of how it reads its features, and has layers that training changes."""

    class Settings(PluginSettings):
        units: int = 8

    def __init__(self, width, architecture, taxonomy):
        super().__init__(width, architecture, taxonomy)
        units = self.Settings.of(architecture).units
        self.layers = nn.Sequential(
            *(nn.LayerNorm(width), nn.Linear(width, units), nn.BatchNorm1d(units), nn.GELU()),
            *(nn.Dropout(0.1), nn.Linear(units, len(taxonomy.classes))),
        )
        self.register_buffer("seed", torch.zeros(()))

    def forward(self, features):
        return self.layers(features)

    def initialize(self, seed):
        self.seed += seed

    def class_prototypes(self):
        return Prototypes(self.layers[-1].weight)


@pytest.mark.parametrize("recipe", [{}, FINETUNE], ids=["frozen", "finetune"])
def test_a_head_of_any_shape_is_warm_started_trained_and_drawn(tmp_path, synthetic_table, recipe):
    HEADS.register("perceptron")(Perceptron)
    changes = {"method": "perceptron", "units": 24, "seed": 5, "warm_start_steps": 150}
    run = InlineRun(tmp_path, synthetic_table, **recipe | changes).train()
    warm, _, trained = run.folder.rounds()
    assert min(each.val.balanced_accuracy for each in (warm, trained)) > 0.7
    assert trained.val.loss != warm.val.loss

    run.coordinator.finish()
    model = read_model(tmp_path)
    assert (model.network.head.layers[1].out_features, model.network.head.seed) == (24, 5)
    first, *_, last = (arrays["weights"] for _, _, arrays, _ in run.traffic("train"))
    running = run.coordinator._flat.running
    assert running.stop - running.start == 2 * 24 and (first != last)[running].all()
    assert [block.name for block in prototypes(model).blocks[1:]] == ["distances", "prototypes"]
    assert Perceptron.__module__.encode() not in run.folder.model.read_bytes()
    assert load(tmp_path).predict(random_pictures(1))[0].label in model.card.taxonomy.classes


@pytest.mark.parametrize(
    ("forward", "loss", "is_linear"),
    [
        (lambda self, x: self.linear(nn.Dropout().eval()(x)).tanh() * x.shape[1], Head.loss, True),
        (lambda self, x: self.linear(nn.functional.normalize(x)), Head.loss, False),
        (lambda self, x: self.linear(x) + torch.cat([x])[:, :5], Head.loss, False),
        (LinearHead.forward, lambda self, batch, recipe: batch.features.square().sum(), False),
    ],
)
def test_a_head_is_fitted_along_fishers_directions_only_if_that_is_exact(forward, loss, is_linear):
    own = type("Own", (LinearHead,), {"forward": forward, "loss": loss})
    head = own(9, Recipe(), TREE)
    assert head.input_weights(Recipe()) == [head.linear.weight] * is_linear


def test_a_model_names_the_plugin_that_it_lacks_or_that_has_changed(tmp_path):
    HEADS.register("perceptron")(Perceptron)
    write_model(file := tmp_path / "model.safetensors", untrained(method="perceptron"))
    HEADS.register("perceptron")(type("Other", (LinearHead,), {"__module__": __name__}))
    with pytest.raises(InputError, match="does not fit the method perceptron"):
        load(file)
    del HEADS._classes["perceptron"]
    with pytest.raises(InputError, match="register it first: no method named 'perceptron'"):
        load(file)


def test_a_head_with_the_wrong_number_of_logits_is_refused():
    @HEADS.register("wide")
    class Wide(Head):
        def forward(self, features):
            return features

    with pytest.raises(InputError, match=r"shape \(2, 5\), not \(2, 9\)"):
        create_head(9, Recipe(method="wide"), TREE)


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_the_example_is_the_focal_loss_and_keeps_the_distortion_loss(gamma):
    runpy.run_path(str(EXAMPLE))
    recipe = Recipe(method="focal", focal_gamma=gamma)
    head = create_head(4, recipe, TREE)
    logits = torch.tensor([[0.8, 0.2, 0, 0, 0], [0, 1, 0, 0, 0]]).clamp_min(1e-20).log()
    batch = LossInputs(None, logits.requires_grad_(), torch.tensor([0, 1]), torch.zeros(5))
    loss = head.total_loss(batch, recipe)
    assert head.penalty(recipe) > 0
    expected = -(0.2**gamma) * np.log(0.8) / 2
    assert (loss - head.penalty(recipe)).item() == pytest.approx(expected, rel=1e-4)
    assert torch.autograd.grad(loss, logits)[0].isfinite().all()


@pytest.mark.long
def test_a_head_is_exported_for_any_batch_size_or_not_at_all():
    HEADS.register("perceptron")(Perceptron)
    session = onnxruntime.InferenceSession(to_onnx(untrained(method="perceptron")))
    assert session.run(["label"], {"pictures": random_pictures(5)})[0].shape == (5,)
    for forward in (
        lambda self, x: self.linear(x) if x.sum() > 0 else -self.linear(x),
        lambda self, x: self.linear(x.view(len(x), -1)),
    ):
        HEADS.register("odd")(type("Odd", (LinearHead,), {"forward": forward, "__module__": "x"}))
        with pytest.raises(InputError, match=r"cannot export .* the method odd"):
            to_onnx(untrained(method="odd"))


@pytest.mark.long
def test_the_example_runs_outside_the_checkout(tmp_path, synthetic_table, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLE, tmp_path)
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(TINY | {"rounds": 4, "processes": 1}))
    script = [sys.executable, EXAMPLE.name, synthetic_table, "tiny.yaml"]
    said = subprocess.run(script, stdout=subprocess.PIPE, text=True, check=True).stdout
    run = tmp_path / "runs" / "simulate-1"
    assert float(said.split()[2].rstrip(";")) > 0.7
    assert "focal_gamma: 1.5" in (run / "config.yaml").read_text()
    assert "Poincaré disk" in (run / "report.html").read_text()
    pictures = synthetic_table.parent
    assert "needs a plug-in" in hyperderm("predict", run, pictures, status=2).stderr

    (package := tmp_path / "focal-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: focal\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[hyperderm.heads]\nfocal = focal_loss:Focal\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    rows = csv.DictReader(io.StringIO(hyperderm("predict", run, pictures).stdout))
    assert len({row["label"] for row in rows}) == 7
    assert "alanced accuracy" in hyperderm("evaluate", run, run / "images.csv").stdout
    hyperderm("export", run, "focal.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "focal.onnx")
    assert session.run(["probabilities"], {"pictures": random_pictures(3)})[0].shape == (3, 7)
