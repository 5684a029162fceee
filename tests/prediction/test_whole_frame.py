"""A lesion counts wherever it lies, in a photo of any shape and format."""

import csv

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageDraw

from hyperderm.data import Frame
from hyperderm.data.images.framing import framed
from hyperderm.prediction import Predictor
from hyperderm.prediction.views import views_of
from hyperderm.settings import Architecture, Machine
from images.samples import PIXELS, QUARTERS, save_deep, save_dicom
from prediction.models import threshold, untrained

SKIN, BROWN = (230, 170, 160), (90, 50, 40)
CPU, FRAME = Machine(device="cpu"), Frame(32, 32)


def photo(width, height, *lesions, radius=30):
    image = Image.new("RGB", (width, height), SKIN)
    for centre in lesions:
        ImageDraw.Draw(image).circle(centre, radius, BROWN)
    return image


def dark_centre(pixels):
    return np.argwhere(pixels[..., 0] < 160).mean(axis=0)[::-1] / pixels.shape[1::-1]


def referring_lesions(**architecture):
    """A model that refers a lesion in the middle of a square, and not bare skin."""
    model = untrained(image_size=96, **architecture)
    pair = [photo(200, 200), photo(200, 200, (100, 100))]
    bare, lesion = Predictor(model, CPU).predict(pair)
    if bare.p_malignant > lesion.p_malignant:
        calibration = model.card.calibration.changed(urgent_branch="benign")
        model = model._replace(card=model.card.changed(calibration=calibration))
        bare, lesion = Predictor(model, CPU).predict(pair)
    cut = threshold((bare.p_malignant + lesion.p_malignant) / 2)
    calibration = model.card.calibration.changed(referral=cut)
    return Predictor(model._replace(card=model.card.changed(calibration=calibration)), CPU)


def test_by_default_every_corner_is_in_the_frame():
    image = photo(600, 200, (0, 0), (600, 0), (0, 200), (600, 200))
    assert (framed(image, Frame.of(Architecture()))[[0, 0, -1, -1], [0, -1, 0, -1]] == BROWN).all()


@pytest.mark.parametrize("fit", ["stretch", "crop"])
@pytest.mark.parametrize(
    ("size", "centre"),
    [
        ((356, 200), (35, 100)),
        ((200, 356), (100, 320)),
        ((800, 200), (760, 40)),
        ((267, 200), (35, 100)),
    ],
)
def test_a_lesion_at_the_edge_is_referred_like_one_in_the_middle(fit, size, centre):
    predictor = referring_lesions(image_fit=fit)
    middle = (size[0] / 2, size[1] / 2)
    bare, edge = predictor.predict([photo(*size), photo(*size, centre)], explain=True)
    assert (bare.refer, edge.refer) == (False, True)
    np.testing.assert_allclose(dark_centre(edge.pixels), np.divide(centre, size), atol=0.03)
    if size != (267, 200):
        assert predictor.predict(photo(*size, middle))[0].refer


def test_each_of_two_lesions_gets_a_look_with_it_in_the_middle():
    _, *looks = views_of(photo(600, 200, (300, 100), (40, 50)), FRAME)
    assert len(looks) == 2
    for look in looks:
        np.testing.assert_allclose(dark_centre(look.pixels), 0.5, atol=0.04)


def test_a_closer_looks_heat_lies_over_its_place_in_the_whole_photo():
    _, look = views_of(photo(600, 200, (550, 60)), FRAME)
    heat = look.placed((look.pixels[..., 0] < 160).astype(np.float32))
    hot = np.argwhere(heat > 0.5).mean(axis=0)[::-1] / heat.shape[::-1]
    np.testing.assert_allclose(hot, dark_centre(look.shown), atol=0.02)


def test_well_framed_photos_are_seen_once_as_in_training():
    dermatoscope = Image.new("RGB", (356, 200))
    ImageDraw.Draw(dermatoscope).circle((178, 100), 170, SKIN)
    filled = photo(356, 200, (178, 100), radius=70)
    for image in (photo(300, 200, (150, 100), (35, 40)), filled, dermatoscope, photo(1, 900)):
        [view] = views_of(image, FRAME)
        assert (view.pixels == framed(image, FRAME)).all()


def test_nearly_all_of_ham10000_is_seen_once(real_data):
    with (real_data / "ham10000-benchmark.csv").open() as file:
        paths = [real_data / row["image"] for row in csv.DictReader(file) if row["split"] == "val"]
    assert np.mean([len(views_of(Image.open(path), FRAME)) > 1 for path in paths]) < 0.01


def test_a_folder_of_heic_dicom_and_twelve_bits_gets_the_answers_of_its_png(tmp_path):
    QUARTERS.save(tmp_path / "same.png")
    save_dicom(tmp_path / "IM000001", PIXELS, "RGB")
    save_deep(tmp_path / "twelve.tif", np.round(PIXELS / 255 * 4095).astype(np.uint16))
    pillow_heif.from_pillow(QUARTERS).save(tmp_path / "photo.HEIC", quality=-1, chroma=444)
    answers = Predictor(untrained(), CPU).predict(tmp_path)
    assert len(answers) == 4
    for each in answers:
        assert each.probabilities == pytest.approx(answers[0].probabilities, abs=0.01)
