"""The model card, read as the Hugging Face hub's own library reads it."""

import huggingface_hub
import numpy as np
import pytest
from markdown_it import MarkdownIt

from hyperderm.data.manifest import read_manifest
from hyperderm.metrics.evaluation import evaluate
from hyperderm.report.readme import readme, write_readme
from hyperderm.taxonomy import Taxonomy
from prediction.models import untrained
from report.fabricated import sample


def test_a_run_leaves_a_card_whose_scores_the_hub_can_read(calibrated_run, clinic_table):
    card = huggingface_hub.ModelCard.load(calibrated_run.path / "model.safetensors.md")
    result = calibrated_run.result()
    referral, told = (
        result.trust.referral,
        {e.metric_type: e.metric_value for e in card.data.eval_results},
    )
    assert card.data.pipeline_tag == "image-classification"
    assert told["balanced_accuracy"] == pytest.approx(result.test.balanced_accuracy, abs=1e-4)
    assert told["sensitivity"] == pytest.approx(referral.sensitivity, abs=1e-4)
    assert f"of {referral.urgent_lesions} malignant lesions referred" in card.text
    for words in ("Intended use", "Training data", "Limitations", "Melanoma", "not a medical"):
        assert words in card.text
    [first, *_] = read_manifest(calibrated_run.manifest)
    for secret in (
        calibrated_run.path.parent,
        clinic_table.parent.name,
        first.path.stem,
        first.lesion,
    ):
        assert str(secret) not in card.content


def test_a_class_of_a_few_patients_is_not_counted():
    samples = [sample("mel" if n < 2 else "nv", n) for n in range(32)]
    card = untrained().card
    trust = evaluate(card, samples, np.tile(np.float32([9, 0, 0, 0, 0]), (32, 1))).trust
    text = readme(card.changed(trust=trust, class_counts=(50, 40, 1, 20, 10)), "test images")
    assert "| Melanoma | mel | yes | fewer than 5 |" in text
    assert "| Melanoma | fewer than 5 |" in text
    assert "30 of 30 other lesions" in text
    assert "sensitivity" not in text


def test_names_stay_text_and_an_untested_model_says_so(tmp_path):
    names = ["<img src=x> | b", "[a](https://example.org)", "*c* `d`"]
    card = untrained(Taxonomy.from_paths((name,) for name in names), fitted=False).card
    written = write_readme(tmp_path / "mine.onnx", card)
    assert written == tmp_path / "mine.onnx.md"
    loaded = huggingface_hub.ModelCard.load(written)
    page = MarkdownIt().enable("table").render(loaded.text)
    for cell in ("&lt;img src=x&gt; | b", *names[1:]):
        assert f"<td>{cell}</td>" in page
    assert not loaded.data.eval_results
    assert "Nothing is known of its error rates" in page and "No referral flag" in page
