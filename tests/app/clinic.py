"""A model with many classes and awkward names, whose answers fall into every group."""

from copy import deepcopy

import numpy as np

from hyperderm.prediction import Predictor
from hyperderm.settings import Machine
from hyperderm.taxonomy import Taxonomy
from prediction.models import random_pictures, threshold, untrained

HOSTILE = "<img src=x onerror=alert(1)> \"&amp;' {{7}} #?%20"
LONG_NAME = "x" * 200 + ".png"


def crowded_model():
    names = [f"{HOSTILE} {n} {'Pneumono' * 12}" for n in range(114)]
    branches = ("benign", "malignant")
    model = untrained(
        Taxonomy.from_paths(
            (branches[n % 2], f"{HOSTILE} {n % 10}", name) for n, name in enumerate(names)
        ),
        details=("age", "sex", "body_site"),
    )
    pictures, low, high = random_pictures(30), 0.0, 100.0

    def calibrated(**changes):
        calibration = model.card.calibration.changed(**changes)
        return model._replace(card=model.card.changed(calibration=calibration))

    for _ in range(30):
        limit = (low + high) / 2
        predictor = Predictor(deepcopy(calibrated(ood_threshold=limit)), Machine(device="cpu"))
        answers = predictor.predict(pictures)
        strange = sum(each.unfamiliar for each in answers)
        if 10 <= strange <= 20:
            break
        low, high = (limit, high) if strange > 20 else (low, limit)
    # Between two unfamiliar pictures, so that some of them are referred and some are not.
    chances = sorted(each.p_malignant for each in answers if each.unfamiliar)
    return calibrated(ood_threshold=limit, referral=threshold(np.mean(chances[4:6])))
