"""A card for each picture, and the page around them: the same in `predict --html` and the app."""

import base64
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, PrefixLoader, StrictUndefined
from numpy.typing import NDArray
from PIL import Image

from hyperderm.prediction.answer import Prediction
from hyperderm.prediction.phrases import Phrases, patient, percent
from hyperderm.prediction.predictor import Predictor

_GLOW = (255, 214, 0)
_SIDE = 256
# Control characters, bytes that were no text, and marks that would turn a name around.
_UNSHOWABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")

_TEMPLATES = Environment(
    loader=PrefixLoader(
        {name: PackageLoader(f"hyperderm.{name}") for name in ("prediction", "app")}
    ),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"percent": percent, "shown": lambda name: _UNSHOWABLE.sub("\ufffd", name)}


class Bar(NamedTuple):
    name: str
    chance: float
    is_urgent: bool


class Card(NamedTuple):
    name: str
    group: str
    """`refer`, `unfamiliar`, `unread` or `rest`."""
    answer: str
    urgency: float = 0
    is_unfamiliar: bool = False
    patient: str | None = None
    bars: tuple[Bar, ...] = ()
    threshold: str | None = None
    remarks: tuple[str, ...] = ()
    photo: str | None = None
    closer_look: tuple[float, float, float, float] | None = None
    heat_map: str | None = None
    heat_for: str | None = None

    @property
    def kinds(self) -> list[str]:
        """What the top of the page counts it as."""
        holds = {
            "refer-unfamiliar": self.group == "refer" and self.is_unfamiliar,
            "unanswered": self.group in ("unfamiliar", "unread"),
        }
        return ["card", self.group, *filter(holds.get, holds)]


class Cards:
    """For the predictions of one model."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._phrases = predictor, Phrases(predictor.adviser)
        self._refers = bool(predictor.card.calibration.referral)

    def of(self, prediction: Prediction) -> Card:
        """`prediction` must have been made with `explain`."""
        if prediction.error:
            return Card(prediction.image, "unread", prediction.error)
        assert prediction.pixels is not None and prediction.label
        phrases, heat = self._phrases, prediction.heat_map
        photo = _in_true_shape(Image.fromarray(prediction.pixels), prediction.aspect)
        return Card(
            prediction.image,
            "refer" if prediction.refer else "unfamiliar" if prediction.unfamiliar else "rest",
            phrases.answer(prediction),
            urgency=prediction.p_malignant or 0,
            is_unfamiliar=bool(prediction.unfamiliar),
            patient=patient(prediction.details, self._predictor.details),
            bars=tuple(
                Bar(phrases.name(name), prediction.probabilities[name], name in phrases.urgent)
                for name in prediction.differential
            ),
            threshold=phrases.threshold(prediction),
            remarks=tuple(phrases.remarks(prediction)),
            photo=_address_of(photo),
            closer_look=prediction.closer_look,
            heat_map=None if heat is None else _address_of(_lit(photo, heat)),
            heat_for=phrases.name(prediction.label),
        )

    def html(self, card: Card) -> str:
        template = _TEMPLATES.get_template("prediction/card.html")
        return template.render(card=card, branch=self._phrases.branch)

    def page(
        self, template: str, cards: Mapping[str, Iterable[str]], counts: Counter[str], **more: Any
    ) -> Iterator[str]:
        """`cards` has the `html` of each group's cards, in order. `counts` counts their `kinds`."""
        adviser = self._predictor.adviser
        return _TEMPLATES.get_template(template).generate(
            cards=cards,
            counts=counts,
            refers=self._refers,
            branch=self._phrases.branch if adviser.has_urgent_branch else None,
            notice=self._predictor.notice,
            lacks=adviser.lacks(node=False),
            **more,
        )


def _in_true_shape(seen: Image.Image, aspect: float | None) -> Image.Image:
    """The model sees a photo stretched to its frame. A reader judges symmetry, and must not."""
    aspect = aspect or seen.width / seen.height
    size = (_SIDE, _SIDE / aspect) if aspect > 1 else (_SIDE * aspect, _SIDE)
    return seen.resize((max(1, round(size[0])), max(1, round(size[1]))), Image.Resampling.LANCZOS)


def _lit(photo: Image.Image, heat_map: NDArray[np.float32]) -> Image.Image:
    """The picture in dim grey, lit where the heat map is high."""
    grey = photo.convert("L").point(lambda level: level * 2 // 3).convert("RGB")
    strength = Image.fromarray((heat_map * 200).astype(np.uint8))
    mask = strength.resize(grey.size, Image.Resampling.BICUBIC)
    return Image.composite(Image.new("RGB", grey.size, _GLOW), grey, mask)


def _address_of(picture: Image.Image) -> str:
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
