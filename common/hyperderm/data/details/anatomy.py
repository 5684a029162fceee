"""The parts of the body, in English, German, Dutch, French, Spanish, Portuguese and Italian."""

import re

from hyperderm.data.details.record import BodySite

_WORDS: dict[BodySite, str] = {
    "head/neck": "head|scalp|face|facial|forehead|temple|cheek|nose|nasal|ear|eyelid|eyebrow|lip"
    "|chin|jaw|neck|kopf|kopfhaut|gesicht|stirn|schläfe|wange|nase|ohr|hals|nacken|hoofd|gezicht"
    "|tête|visage|cou|cabeza|cara|cuello|cabeça|rosto|pescoço|testa|volto|viso|collo",
    "trunk": "trunk|torso|back|chest|breast|abdomen|abdominal|belly|flank|axilla|groin|buttock"
    "|gluteal|scapular?|lumbar|thoracic|thorax|rumpf|stamm|rücken|ruecken|brust|bauch|rug|borst"
    "|buik|tronc|dos|tronco|espalda|tórax|dorso|costas|schiena|addome|torace",
    "upper extremity": "upper (extremity|extremities|limb)|arm|forearm|elbow|wrist|shoulder|deltoid"
    "|obere extremität|schulter|(ober|unter)arm|bras|épaule|brazo|braço|braccio",
    "lower extremity": "lower (extremity|extremities|limb)|leg|hip|thigh|knee|calf|shin|ankle"
    "|(pre)?tibial?|untere extremität|(ober|unter)schenkel|bein|knie|been|jambe|cuisse|pierna|muslo"
    "|perna|gamba",
    "hand/foot": "hand|palm|palmar|finger|thumb|(finger|toe)?nail|foot|feet|heel|sole|plantar|toe"
    "|acral|fuss|(hand|fuss)rücken|fusssohle|voet|pied|mano|pie|mão|pé|piede",
    "oral/genital": "oral|mouth|tongue|mucosa|genital|genitalia|vulva|penis|scrotum|perianal",
}
_REGIONS = {site: re.compile(rf"\b({words})s?\b") for site, words in _WORDS.items()}
_EITHER_LIMB = re.compile(r"\b(limbs?|extremity|extremities)\b")
_BACK_OF = re.compile(r"\b(back of|dorso d\w+|dos d[eu])\b")


def names_a_part(key: str) -> bool:
    """`key` is a `name_key`, here and below."""
    return any(words.search(key) for words in (*_REGIONS.values(), _EITHER_LIMB))


def region_of(key: str) -> BodySite | None:
    """None if it names no region, or several."""
    part = _BACK_OF.sub("", key)
    found = {site for site, words in _REGIONS.items() if words.search(part)}
    if "hand/foot" in found:  # as in "lower extremity: foot"
        found -= {"upper extremity", "lower extremity"}
    return found.pop() if len(found) == 1 else None
