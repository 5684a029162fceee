"""Whether joining helped a real site: three models, side by side on its test images."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from hyperderm.data import Sample
from hyperderm.metrics.assessment import Assessment
from hyperderm.metrics.evaluation import assess
from hyperderm.metrics.paired import Judgement, judge
from hyperderm.network.inference import class_numbers
from hyperderm.storage.files import write_atomically
from hyperderm.storage.model_file import TrainedModel
from hyperderm.taxonomy import Taxonomy

JOINING_FILE_NAME = "joining.json"
STILL_TRAINING = "The model trained alone is not ready yet. This page is renewed when it is."

_NO_CHANCE = -1e4  # as a logit


class Tested(NamedTuple):
    model: TrainedModel
    logits: NDArray[np.float32]
    """A row for each of the site's test images, whatever its class."""


class Joining(BaseModel):
    """The content of `joining.json`. A model gets wrong every class that only another knows."""

    federation: Assessment
    own: Assessment | None
    alone: Assessment | None
    own_against_federation: Judgement | None
    own_against_alone: Judgement | None
    federation_against_alone: Judgement | None
    why_no_alone: str = ""

    @classmethod
    def of(
        cls,
        tree: Taxonomy,
        samples: Sequence[Sample],
        federation: Tested,
        own: Tested | None,
        alone: Tested | str,
    ) -> Self:
        """`alone` may be the reason why there is none."""
        lone = None if isinstance(alone, str) else alone
        given = {"federation": federation, "own": own, "alone": lone}
        models = {name: each for name, each in given.items() if each}
        taxonomy = tree.keep(c for m in models.values() for c in m.model.card.taxonomy.classes)
        is_scored = np.array([sample.label in taxonomy.classes for sample in samples], bool)
        scored = list(compress(samples, is_scored))
        labels, lesions = class_numbers(scored, taxonomy), [sample.lesion for sample in scored]
        trust = federation.model.card.trust
        found, is_right = dict.fromkeys(given), {}
        for name, each in models.items():
            (card, _), logits = _widened(each, taxonomy)
            found[name] = assess(card, scored, logits[is_scored], not trust or trust.held_out)
            is_right[name] = logits[is_scored].argmax(axis=1) == labels

        def against(first: str, second: str) -> Judgement | None:
            if {first, second} <= is_right.keys():
                return judge(labels, lesions, is_right[first], is_right[second])
            return None

        return cls(
            **found,
            own_against_federation=against("own", "federation"),
            own_against_alone=against("own", "alone"),
            federation_against_alone=against("federation", "alone"),
            why_no_alone=alone if isinstance(alone, str) else "",
        )

    def write(self, folder: Path) -> None:
        write_atomically(folder / JOINING_FILE_NAME, self.model_dump_json() + "\n")


def _widened(tested: Tested, taxonomy: Taxonomy) -> Tested:
    """For scoring only: the card and the logits gain classes, and the network does not."""
    card, network = tested.model
    places = [taxonomy.classes.index(name) for name in card.taxonomy.classes]
    logits = np.full((len(tested.logits), len(taxonomy.classes)), _NO_CHANCE, np.float32)
    offsets = np.zeros(len(taxonomy.classes))
    logits[:, places], offsets[places] = tested.logits, card.calibration.offsets
    changes = {"taxonomy": taxonomy, "calibration": card.calibration.changed(offsets=[*offsets])}
    return Tested(TrainedModel(card.model_copy(update=changes), network), logits)
