"""A prediction in a clinician's words."""

from collections.abc import Sequence
from itertools import compress

from hyperderm.calibration import Adviser
from hyperderm.data.details import Details
from hyperderm.prediction.answer import Prediction
from hyperderm.taxonomy.builtin import WORDS

_MOST_DECIMALS = 6


class Phrases:
    """For the predictions of one model."""

    def __init__(self, adviser: Adviser) -> None:
        self._taxonomy = taxonomy = adviser.taxonomy
        self._adviser = adviser
        self.urgent = set(compress(taxonomy.classes, adviser.urgent))
        self.branch = taxonomy.in_words(adviser.calibration.urgent_branch)

    def name(self, of_class: str) -> str:
        words = self._taxonomy.in_words(of_class)
        return words.lower() if words.lower() in WORDS.values() else words

    def answer(self, prediction: Prediction) -> str:
        """It begins with the likeliest class, as the bars below it do."""
        if prediction.unfamiliar:
            return "No reliable answer: this is unlike the pictures that the model learned from"
        likeliest = prediction.differential[0]
        is_probable = prediction.probabilities[likeliest] >= 0.5
        said = f"{'Probably' if is_probable else 'Possibly'} {_with_article(self.name(likeliest))}"
        if likeliest in self.urgent or not prediction.refer:
            return said
        feared = self.name(next(name for name in prediction.differential if name in self.urgent))
        if (prediction.p_malignant or 0) > 0.5:
            return f"{said}, but more likely {self.branch}, such as {feared}"
        return f"{said}; {feared} is not excluded"

    def threshold(self, prediction: Prediction) -> str | None:
        """The chance of the urgent branch, and how that stands to the referral threshold."""
        if prediction.p_malignant is None or not self._adviser.has_urgent_branch:
            return None
        chance = f"Chance that it is {self.branch}:"
        referral = self._adviser.calibration.referral
        if not referral or prediction.referral_score is None:
            return f"{chance} {percent(prediction.p_malignant)}."
        score, threshold = _told_apart(prediction.referral_score, referral.value)
        stands = f"{'meets' if prediction.refer else 'is below'} the referral threshold of"
        if prediction.referral_score == prediction.p_malignant:
            return f"{chance} {score}, which {stands} {threshold}."
        return (
            f"{chance} {percent(prediction.p_malignant)} in your clinic. Among the training "
            f"patients it would be {score}, which {stands} {threshold}."
        )

    def remarks(self, prediction: Prediction) -> list[str]:
        said = []
        if not prediction.unfamiliar:
            if prediction.label and prediction.label != prediction.differential[0]:
                said.append(
                    f"Also consider {self.name(prediction.label)}: it would come first if all "
                    "diagnoses were equally common."
                )
            node = prediction.node or ()
            is_told = self._adviser.has_urgent_branch and len(node) == 1  # by the threshold's line
            if node and node not in self._taxonomy.class_at and not is_told:
                said.append(f"Its group is more certain: {self._taxonomy.in_words(node)}.")
        if prediction.closer_look:
            said.append("Answered from a closer look at the marked part.")
        return said


def patient(details: Details, taken: Sequence[str]) -> str | None:
    """Each detail that the model takes, given or not, so that a mix-up can be seen."""
    said = details._asdict() | {"age": None if details.age is None else f"age {details.age:g}"}
    names = [name for name in Details._fields if name in taken]
    parts = [", ".join(filter(None, map(said.get, names)))]
    if missing := [name.replace("_", " ") for name in names if not said[name]]:
        parts.append(f"no {' or '.join(', '.join(missing).rsplit(', ', 1))} given")
    return "; ".join(filter(None, parts)).capitalize() or None


def percent(share: float) -> str:
    """Never 0% or 100%, which no model can know."""
    return "<1%" if share < 0.01 else ">99%" if share > 0.99 else f"{share:.0%}"


def _told_apart(score: float, threshold: float) -> tuple[str, str]:
    """With enough decimals that 4.96% does not read as `5%, below 5%`."""
    for decimals in range(int(threshold < 0.1), _MOST_DECIMALS):
        shown, limit = f"{score:.{decimals}%}", f"{threshold:.{decimals}%}"
        if shown != limit and float(limit[:-1]):
            break
    if abs(score - threshold) > 0.1:
        return percent(score), limit
    return (shown if float(shown[:-1]) else f"<{10**-decimals:.{decimals}f}%"), limit


def _with_article(words: str) -> str:
    """Only for the built-in names: a user's own may be in any language, or take no article."""
    if words not in WORDS.values() or words.startswith("other"):
        return words
    return f"{'an' if words[0] in 'aeiou' else 'a'} {words}"
