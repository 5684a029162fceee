"""The label, the differential, the node and the referral agree with one another."""

import csv
import io
import json
import re

import numpy as np
import pytest
from scipy.special import softmax

from hyperderm.calibration import Adviser, Calibration
from hyperderm.calibration.trust import Outcomes
from hyperderm.data import Sample
from hyperderm.prediction import Predictor
from hyperderm.prediction.cards import Cards
from hyperderm.prediction.writers import Columns, write_csv, write_json_lines
from hyperderm.settings import Machine
from hyperderm.taxonomy import Taxonomy
from hyperderm_cli.prediction_table import show_predictions
from prediction.models import TREE, random_pictures, threshold, untrained


def random_case(seed):
    """An adviser on a ragged tree, and logits whose label is often not the likeliest class."""
    random = np.random.default_rng(seed)
    paths = [
        (("benign", "malignant")[n % 2], *random.choice(["a", "b"], random.integers(3)), f"c{n}")
        for n in range(random.integers(2, 12))
    ]
    calibration = Calibration(
        offsets=random.normal(0, 2, len(paths)).tolist(),
        referral=threshold(random.uniform(0, 0.5)),
        node=threshold(random.uniform() * (seed % 2)),
    )
    logits = random.normal(0, 2, (200, len(paths)))
    return Adviser(calibration, Taxonomy.from_paths(paths)), logits, random


def test_a_likely_melanoma_is_listed_before_the_relatives_of_a_nevus():
    adviser = Adviser(Calibration(offsets=[0] * 5, referral=threshold(0.1)), TREE)
    chances, referred = np.array([[0.7, 0.0, 0.25, 0.01, 0.04]]), np.array([True])
    for top, label, listed in [(2, 0, "nv mel"), (1, 0, "nv mel"), (1, 3, "nv mel akiec")]:
        [found] = adviser.differentials(chances, np.array([label]), referred, top)
        assert " ".join(TREE.classes[number] for number in found) == listed


@pytest.mark.parametrize("seed", range(20))
def test_the_differential_is_the_likeliest_classes_and_what_it_must_hold(seed):
    adviser, logits, random = random_case(seed)
    chances, labels = adviser.calibration.probabilities(logits), logits.argmax(1)
    referred, top = adviser.refer(chances), random.integers(1, 5)
    found = adviser.differentials(chances, labels, referred, top)
    for listed, row, label, is_referred in zip(found, chances, labels, referred, strict=True):
        wanted = {*np.argsort(-row)[:top], label}
        if is_referred:
            wanted.add((row * adviser.urgent).argmax())
        assert listed.tolist() == sorted(wanted, key=row.__getitem__, reverse=True)
        assert len(listed) <= adviser.longest_differential(top)


@pytest.mark.parametrize("seed", range(20))
def test_the_node_holds_the_label_and_is_the_one_that_is_calibrated_and_scored(seed):
    adviser, logits, random = random_case(seed)
    chances, labels = adviser.calibration.probabilities(logits), logits.argmax(1)
    nodes, in_clinic = adviser.nodes(chances, labels), softmax(random.normal(size=logits.shape), 1)
    assert adviser.holds[nodes, labels].all()
    assert adviser.holds[adviser.nodes(chances, labels, in_clinic), labels].all()

    truths = random.integers(logits.shape[1], size=len(logits))
    misses = adviser.wrong_support(chances, labels, truths) >= adviser.calibration.node.value
    assert (misses == ~adviser.holds[nodes, truths]).all()
    samples = [Sample._make([""] * len(Sample._fields))] * len(logits)
    assert (Outcomes.of(adviser, logits, truths, samples).nodes == nodes).all()


@pytest.mark.parametrize("clinic", [None, {"nv": 5000, "bkl": 900, "mel": 1, "akiec": 9, "bcc": 3}])
def test_every_output_shows_the_whole_differential(capsys, monkeypatch, clinic):
    monkeypatch.setattr("hyperderm_cli.terminal.stdout.width", 300)
    predictor = Predictor(untrained(), Machine(device="cpu"), clinic)
    answers = predictor.predict(random_pictures(40), top=1, explain=True)
    wanted = [list(each.differential) for each in answers]
    assert {1, 2} <= set(map(len, wanted))
    for each in answers:
        assert each.label in each.differential
        assert TREE.paths[TREE.classes.index(each.label)][: len(each.node)] == each.node
        likeliest_urgent = max(("mel", "akiec", "bcc"), key=each.probabilities.get)
        assert likeliest_urgent in each.differential or not each.refer

    columns, table, lines = Columns(predictor, 1, refer=False), io.StringIO(), io.StringIO()
    write_csv(answers, columns, table)
    write_json_lines(answers, columns, lines)
    for rows in (
        csv.DictReader(table.getvalue().splitlines()),
        map(json.loads, lines.getvalue().splitlines()),
    ):
        assert [[v for k, v in row.items() if v and "differential" in k] for row in rows] == wanted

    show_predictions(answers, predictor.adviser, refer=False)
    in_order = [TREE.in_words(name) for each in wanted for name in each]
    cards = Cards(predictor)
    assert [bar.name for each in answers for bar in cards.of(each).bars] == in_order
    listed = re.findall(r"\d% ([a-z]+(?: [a-z]+)*)", capsys.readouterr().out)
    assert listed == in_order
