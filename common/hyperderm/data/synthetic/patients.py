"""Details that say a little about the class, as real ones do."""

from typing import NamedTuple

import numpy as np

from hyperderm.data.details import BODY_SITES, Details

_MISSING = 0.05


class _Patients(NamedTuple):
    mean_age: float
    share_male: float
    body_sites: tuple[float, ...]
    """Of a hundred, in the order of `BODY_SITES`."""


_PATIENTS = {
    "nv": _Patients(42, 0.5, (5, 55, 12, 22, 5, 1)),
    "mel": _Patients(60, 0.6, (15, 42, 20, 19, 3, 1)),
    "bkl": _Patients(65, 0.55, (38, 34, 11, 15, 1, 1)),
    "bcc": _Patients(67, 0.6, (38, 40, 10, 10, 1, 1)),
    "akiec": _Patients(70, 0.65, (48, 8, 20, 18, 5, 1)),
    "df": _Patients(48, 0.4, (1, 7, 21, 68, 2, 1)),
    "vasc": _Patients(52, 0.5, (10, 55, 14, 16, 3, 2)),
}


def draw_details(label: str, rng: np.random.Generator) -> Details:
    mean_age, share_male, body_sites = _PATIENTS[label]
    age = int(np.clip(rng.normal(mean_age, 14), 5, 95))
    body_site = BODY_SITES[rng.choice(len(BODY_SITES), p=np.divide(body_sites, sum(body_sites)))]
    details = Details(age, "male" if rng.random() < share_male else "female", body_site)
    return details.only([name for name in Details._fields if rng.random() > _MISSING])
