"""The urgent lesions that were missed: how many of each class, and what they were taken for."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from hyperderm.calibration import Adviser
from hyperderm.metrics.assessment import Assessment, Evaluation
from hyperderm.metrics.counted import exact_interval
from hyperderm.report.page import Block, Cell, Row, Section, Table
from hyperderm.report.referral import BY_LESION, rate_cell
from hyperderm.report.wording import (
    UNDEFINED,
    amount,
    class_heading,
    commonest,
    counted,
    percent,
    percent_span,
    small_percent,
)
from hyperderm.storage.model_file import ModelCard


@dataclass
class _Fate:
    """Of one urgent class."""

    lesions: float = 0
    missed: float = 0
    missed_for: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    missed_at: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """By the model's answer, and by site. Both are empty where only sums are known."""
    answers: Counter[str] = field(default_factory=Counter)
    """Of all its images, referred or not."""


class Misses:
    def __init__(self, card: ModelCard, folds: Sequence[Evaluation]) -> None:
        """`folds` are evaluations on different images, which are counted together."""
        self._taxonomy, self._calibration = card.taxonomy, card.calibration
        flags = Adviser(card.calibration, card.taxonomy).urgent
        urgent = [name for name, flag in zip(card.taxonomy.classes, flags, strict=True) if flag]
        fates: dict[str, _Fate] = defaultdict(_Fate)
        self._folds, self._knows_lesions = len(folds), True
        for found in folds:
            self._add(found, urgent, fates)
        self._has_flag = bool(card.calibration.referral) and all(f.trust.referral for f in folds)

        def by_concern(name: str) -> tuple[bool, float]:
            return "melanoma" not in card.taxonomy.in_words(name).lower(), -fates[name].lesions

        self._fates = {name: fates[name] for name in sorted(fates, key=by_concern)}

    def _add(self, found: Evaluation, urgent: list[str], fates: dict[str, _Fate]) -> None:
        classes = found.trust.classes
        for (name, scores), row in zip(classes.items(), found.confusion, strict=True):
            if name in urgent and scores.images:
                fate = fates[name]
                fate.lesions += scores.lesions
                fate.missed += _missed(found, name)
                fate.answers.update(dict(zip(classes, row, strict=True)))
                for answer, lesions in found.unreferred.get(name, {}).items():
                    fate.missed_for[answer] += lesions
                for site, there in found.by.get("site", {}).items():
                    fate.missed_at[site] += _missed(there, name)
        if referral := found.trust.referral:
            # A run of format 1 kept each class's share of lesions, but not their number.
            lesions = sum(classes[name].lesions for name in urgent if name in classes)
            self._knows_lesions &= round(lesions) <= referral.urgent_lesions

    def headline(self) -> list[str]:
        """A sentence on melanoma, or else on the commonest urgent class, if any was tested."""
        tell = self._unreferred if self._has_flag else self._misnamed
        return [tell(name, fate) for name, fate in list(self._fates.items())[:1]]

    def section(self) -> Section:
        branch = self._calibration.urgent_branch
        title = "Missed cancers" if branch == "malignant" else f"Missed {branch} lesions"
        return Section(title, list(self._blocks()) if self._fates else [])

    def _misnamed(self, name: str, fate: _Fate) -> str:
        wrong = fate.answers.total() - fate.answers[name]
        count = f"{wrong:,} of {counted(fate.answers.total(), 'image')}"
        return f"{class_heading(self._taxonomy, name)}: {count} got another name."

    def _unreferred(self, name: str, fate: _Fate) -> str:
        share = percent(fate.missed / fate.lesions)
        count = f"{amount(fate.missed)} of {amount(fate.lesions)} lesions"
        said = f"{class_heading(self._taxonomy, name)}: "
        said += f"{count} ({share})" if self._knows_lesions else f"{share} of the lesions"
        told = [f"{said} went unreferred."]
        if taken := commonest(fate.missed_for, self._taxonomy.in_words):
            told.append(f"The model took them for {taken}.")
        if self._knows_lesions and "." in count:
            told.append("A lesion counts in part if only some of its images were referred.")
        return " ".join(told)

    def _blocks(self) -> Iterator[Block]:
        if self._has_flag:
            yield self._flag_against_name()
            yield self._unreferred_table()
        yield self._misnamed_table()

    def _flag_against_name(self) -> str:
        name, fate = next(iter(self._fates.items()))
        words, threshold = self._taxonomy.in_words(name), self._calibration.referral
        level = small_percent(threshold.value) if threshold and self._folds == 1 else "a threshold"
        return (
            "The model gives each image a flag and a name, and they are scored apart. It refers an "
            f"image once the {self._calibration.urgent_branch} classes together reach {level} in "
            "probability, even if another class is likelier. The name must be the exact class. So "
            "a lesion can be named wrongly and still be referred: for "
            f"{words}, {percent(1 - fate.missed / fate.lesions)} of the lesions were referred, and "
            f"{percent(fate.answers[name] / fate.answers.total())} of the images were named "
            "correctly, which is its recall."
        )

    def _unreferred_table(self) -> Table:
        rows, fates = [], self._fates.values()
        knows_answers = any(fate.missed_for for fate in fates)
        knows_sites = knows_answers and any(fate.missed_at for fate in fates)
        for name, fate in self._fates.items():
            share = fate.missed / fate.lesions
            interval = exact_interval(share, fate.lesions)
            rate = Cell(percent(share), percent_span(interval))
            cells = [rate_cell(share, fate.lesions, interval) if self._knows_lesions else rate]
            cells += [_listed(fate.missed_for, self._taxonomy.in_words)] * knows_answers
            cells += [_listed(fate.missed_at, str)] * knows_sites
            rows.append(Row(class_heading(self._taxonomy, name), cells))
        headings = ["Truth", "Lesions not referred"]
        headings += ["Taken for"] * knows_answers + ["Where"] * knows_sites
        return Table("Not referred", headings, rows, f"The ranges are 95% intervals. {BY_LESION}")

    def _misnamed_table(self) -> Table:
        rows = []
        for name, fate in self._fates.items():
            wrong = Counter({answer: n for answer, n in fate.answers.items() if answer != name})
            share = wrong.total() / fate.answers.total()
            cells = [
                rate_cell(share, fate.answers.total(), exact_interval(share, fate.lesions)),
                _listed(wrong, self._taxonomy.in_words),
            ]
            rows.append(Row(class_heading(self._taxonomy, name), cells))
        headings = ["Truth", "Images named wrongly", "Taken for"]
        return Table("Named wrongly" + ", whether referred or not" * self._has_flag, headings, rows)


def _missed(found: Assessment, name: str) -> float:
    referred = found.trust.referral.referred[name] if found.trust.referral else None
    return 0 if referred is None else round(found.trust.classes[name].lesions * (1 - referred), 3)


def _listed(counts: Mapping[str, float], words: Callable[[str], str]) -> Cell:
    return Cell(commonest(counts, words) or UNDEFINED, is_prose=True)
