"""What is known of a patient and a lesion besides the picture: age, sex, body site and skin tone.

record      `Details`, and its fixed vocabularies
spellings   a cell as people write it
anatomy     the region that a part of the body lies in
"""

from hyperderm.data.details.record import BODY_SITES, NO_DETAILS, SEXES, BodySite, Details, Sex
from hyperderm.data.details.spellings import details_from

__all__ = ["BODY_SITES", "NO_DETAILS", "SEXES", "BodySite", "Details", "Sex", "details_from"]
