import json
import shutil

import numpy as np
import onnxruntime
import pytest

from hyperderm.errors import InputError
from hyperderm.plugins import HEADS
from hyperderm.prediction import Predictor
from hyperderm.prediction.export import export_file, to_onnx
from hyperderm.settings import Machine
from hyperderm.storage.model_file import write_model
from hyperderm.taxonomy import Taxonomy
from prediction.models import TREE, random_pictures, untrained
from support import CHECKOUT, hyperderm

QUICK = [{"method": "hyperbolic_lcd", "curvature": 0.5}]
OTHERS = [{"method": method} for method in HEADS.names()] + [
    {"method": "linear", "features": "flatten", "hidden_units": 8, "dropout": 0.5},
    {"backbone": "mobilenetv3_large_100"},
    {"backbone": "test_vit"},
    {"backbone": "test_resnet+test_vit"},
    {"canonical_pose": False, "features": "blocks", "directions": 0, "hidden_units": 0},
]


@pytest.mark.parametrize(
    "architecture",
    QUICK + [pytest.param(each, marks=pytest.mark.long) for each in OTHERS],
    ids=str,
)
def test_onnxruntime_agrees_with_pytorch_at_any_batch_size(architecture):
    model = untrained(**architecture)
    exported = to_onnx(model)
    assert str(CHECKOUT).encode() not in exported
    session = onnxruntime.InferenceSession(exported)
    names = [output.name for output in session.get_outputs()]
    for count in (1, 9):
        pictures = random_pictures(count)
        found = dict(zip(names, session.run(None, {"pictures": pictures}), strict=True))
        wanted = Predictor(model, Machine(device="cpu")).predict(pictures)
        probabilities = np.array([list(each.probabilities.values()) for each in wanted])
        np.testing.assert_allclose(found["probabilities"], probabilities, atol=1e-4, rtol=0)
        assert [TREE.classes[number] for number in found["label"]] == [w.label for w in wanted]
        for name in ("p_malignant", "refer", "unfamiliar"):
            assert found[name].tolist() == pytest.approx(
                [getattr(w, name) for w in wanted], abs=1e-4
            )
    assert probabilities.std(axis=0).max() > 0.01


def test_the_file_describes_itself(calibrated_run, exported):
    said = onnxruntime.InferenceSession(exported).get_modelmeta().custom_metadata_map
    result = calibrated_run.result()
    referral = result.trust.referral
    assert json.loads(said["classes"]) == list(result.test.recall)
    assert ["malignant", "keratinocytic", "bcc"] in json.loads(said["tree"])
    assert json.loads(said["input"]) == {"height": 32, "width": 32, "fit": "stretch"}
    assert json.loads(said["calibration"])["referral"]["value"] == referral.threshold
    assert said["notice"].startswith("Research use only")
    assert (
        f"of {referral.urgent_lesions} malignant lesions (sensitivity {referral.sensitivity:.1%}"
        in said["notice"]
    )
    card = exported.with_name(f"{exported.name}.md").read_text()
    assert "library_name: onnx" in card and f"of {referral.urgent_lesions} malignant" in card


@pytest.mark.parametrize("out", ["model.safetensors", "model.onnx", "nowhere/new.onnx"])
def test_no_input_is_overwritten(tmp_path, out):
    model = tmp_path / "model.onnx"
    write_model(model, untrained())
    before = model.read_bytes()
    with pytest.raises(InputError, match="export to"):
        export_file(model, tmp_path / out)
    assert list(tmp_path.iterdir()) == [model]
    assert model.read_bytes() == before


@pytest.mark.parametrize("content", [b"", b"notes"])
def test_a_file_that_is_no_export_is_kept(calibrated_run, tmp_path, content):
    (out := tmp_path / "other.onnx").write_bytes(content)
    with pytest.raises(InputError, match="not an earlier export"):
        export_file(calibrated_run.model, out)
    assert out.read_bytes() == content


@pytest.mark.long
def test_an_earlier_export_is_replaced_and_only_what_was_fitted_is_exported(exported, tmp_path):
    model, out = tmp_path / "model.safetensors", shutil.copy(exported, tmp_path)
    write_model(model, untrained(Taxonomy.from_paths([("a",), ("b",)]), fitted=False))
    assert "No referral flag" in hyperderm("export", model, out).stderr
    outputs = onnxruntime.InferenceSession(out).get_outputs()
    assert [output.name for output in outputs] == ["probabilities", "label"]
