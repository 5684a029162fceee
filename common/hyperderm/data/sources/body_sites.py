"""To a dermatologist, a lesion's site is a part of the body. Such a column names no clinics."""

import re
from collections.abc import Callable

from hyperderm.data.sources.columns import naming_option
from hyperderm.data.sources.listing import PLACEHOLDERS, Listing
from hyperderm.progress import log
from hyperderm.storage.text_files import name_key

_PARTS = re.compile(
    r"\b(head|scalp|face|forehead|temple|cheek|nose|ear|eyelid|lip|chin|jaw|oral|neck|trunk|torso"
    r"|back|chest|breast|abdomen|flank|shoulder|axilla|groin|buttock|hip|genital|genitalia|limb"
    r"|extremity|extremities|arm|forearm|elbow|wrist|hand|palm|finger|nail|leg|thigh|knee|calf"
    r"|shin|ankle|foot|feet|heel|sole|toe|acral|mucosa|scapular?|lumbar|deltoid|(pre)?tibial?|plantar"
    r"|palmar|thoracic|abdominal|gluteal|facial|nasal"
    # German, Dutch, French, Spanish, Portuguese and Italian
    r"|kopf|gesicht|stirn|wange|nase|ohr|hals|nacken|rumpf|stamm|rücken|ruecken|brust|bauch"
    r"|schulter|(ober|unter)(arm|schenkel)|bein|fuss|hoofd|gezicht|rug|borst|buik|been|voet"
    r"|tête|visage|cou|tronc|dos|thorax|bras|jambe|cuisse|pied|épaule|cabeza|cara|cuello|tronco"
    r"|espalda|tórax|brazo|mano|pierna|muslo|pie|cabeça|rosto|pescoço|dorso|costas|braço|mão"
    r"|perna|pé|testa|volto|viso|collo|schiena|addome|torace|braccio|gamba|piede)s?\b"
)
CLINIC = re.compile("clini|klini|hospi|cent(er|re|ro)|zentrum|practice|praxis|universit|institut")


def drop_body_sites(listing: Listing, stop: Callable[[str], None]) -> None:
    names = {row.site for row in listing.rows}
    sites = sorted(set(map(name_key, names)) - PLACEHOLDERS)
    parts = [site for site in sites if _PARTS.search(site) and not CLINIC.search(site)]
    if not parts:
        return
    heading = listing.headings["site"][0]
    as_clinics = f"If they are clinics: {naming_option('site', heading)}"
    if 2 * len(parts) > len(sites):
        log.info("The column %r holds parts of the body, not clinics. %s", heading, as_clinics)
        for row in listing.rows:
            row.site = ""
    elif 5 * len(parts) >= len(sites):
        stop(
            f"The column {heading!r} holds {parts[0]!r}. If its values are parts of the body: "
            f"{naming_option('site', '')} {as_clinics}"
        )
