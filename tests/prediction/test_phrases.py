import pytest

from hyperderm.calibration import Adviser, Calibration
from hyperderm.prediction import Prediction, Predictor
from hyperderm.prediction.phrases import Phrases
from hyperderm.settings import Machine
from hyperderm.taxonomy import Taxonomy
from prediction.models import TREE, random_pictures, threshold, untrained


def phrases(limit=0.05, tree=TREE):
    calibration = Calibration(offsets=(0,) * len(tree.classes), referral=threshold(limit))
    return Phrases(Adviser(calibration, tree))


def prediction(limit=0.05, label=None, node=None, **chances):
    ranked = tuple(sorted(chances, key=chances.get, reverse=True))
    urgency = sum(chances.get(name, 0) for name in ("mel", "akiec", "bcc"))
    return Prediction(
        "a.jpg",
        label or ranked[0],
        chances,
        ranked,
        node,
        p_malignant=urgency,
        refer=urgency >= limit,
        referral_score=urgency,
    )


@pytest.mark.parametrize(
    ("chances", "answer"),
    [
        ({"nv": 0.98, "mel": 0.02}, "Probably a nevus"),
        ({"nv": 0.8, "bcc": 0.05, "mel": 0.15}, "Probably a nevus; melanoma is not excluded"),
        ({"nv": 0.45, "bkl": 0.4, "mel": 0.15}, "Possibly a nevus; melanoma is not excluded"),
        ({"mel": 0.6, "nv": 0.4}, "Probably a melanoma"),
        (
            {"nv": 0.4, "mel": 0.35, "bcc": 0.25},
            "Possibly a nevus, but more likely malignant, such as melanoma",
        ),
    ],
)
def test_one_answer_begins_with_the_likeliest_class(chances, answer):
    assert phrases().answer(prediction(**chances)) == answer


def test_a_users_own_words_get_no_article():
    tree = Taxonomy.from_paths(TREE.paths, {TREE.paths[0]: "Nävus"})
    assert phrases(tree=tree).answer(prediction(nv=1.0)) == "Probably Nävus"


def test_a_label_that_is_not_the_likeliest_class_is_a_remark():
    answer = prediction(label="bkl", node=(), nv=0.7, bkl=0.3)
    assert phrases().answer(answer) == "Probably a nevus"
    [remark] = phrases().remarks(answer)
    assert remark.startswith("Also consider benign keratosis")
    assert not phrases().remarks(prediction(node=TREE.paths[0], nv=0.7, bkl=0.3))


def test_a_node_between_is_named_in_words():
    answer = prediction(node=("malignant", "keratinocytic"), bcc=0.5, akiec=0.45, nv=0.05)
    assert phrases().remarks(answer) == [
        "Its group is more certain: malignant keratinocytic lesion."
    ]


@pytest.mark.parametrize(
    ("chance", "limit", "said"),
    [
        (0.4, 0.22, "40%, which meets the referral threshold of 22%"),
        (0.0496, 0.05, "4.96%, which is below the referral threshold of 5.00%"),
        (0.00001, 0.03, "<0.1%, which is below the referral threshold of 3.0%"),
        (0.9999, 0.0002, ">99%, which meets the referral threshold of 0.02%"),
    ],
)
def test_rounding_never_contradicts_the_referral(chance, limit, said):
    answer = prediction(limit, mel=chance, nv=1 - chance)
    assert phrases(limit).threshold(answer) == f"Chance that it is malignant: {said}."


def test_a_clinics_frequencies_leave_the_figure_that_met_the_threshold_in_sight():
    clinic = {"nv": 5000, "bkl": 900, "mel": 1, "akiec": 1, "bcc": 1}
    predictor = Predictor(untrained(), Machine(device="cpu"), clinic)
    answers = predictor.predict(random_pictures(40))
    assert all(each.refer == (each.referral_score >= 0.3) for each in answers)
    answer = max(answers, key=lambda each: each.referral_score)
    assert answer.p_malignant < 0.3 < answer.referral_score
    said = Phrases(predictor.adviser).threshold(answer)
    assert "in your clinic" in said
    assert f"would be {answer.referral_score:.0%}, which meets" in said
