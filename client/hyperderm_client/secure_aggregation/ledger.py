"""Which sites each answer has been summed with.

Two sums of the same answers that differ by one site would reveal that site. An entry is made before
a site helps to open a sum; until then its answer is noise, and may be given again under new masks.
"""

from hashlib import sha256
from pathlib import Path

from hyperderm.settings.schema import Checked
from hyperderm.storage.file_format import FileFormat
from hyperderm.wire.packet import Arrays
from hyperderm.wire.requests import AnyRequest, Scatter, Survey, Train
from hyperderm_client.policy import Policy

SURVEY, SCATTER = "survey", "scatter"


class _Entry(Checked):
    sites: list[str]


_FORMAT = FileFormat("ledger", 1, _Entry)


def subject_of(request: AnyRequest, arrays: Arrays) -> str:
    """What an answer is about. It takes in as little as it can, so that little can disguise it.

    All surveys are one subject, and so are all scatters. A score is about a split and the
    weights; an update is about the weights and the random draw. The run's name, the scales and the
    other settings do not count.
    """
    if isinstance(request, Survey | Scatter):
        return request.kind
    digest = sha256(arrays["weights"].data)
    if isinstance(request, Train):
        return f"train-{request.recipe.seed}-{request.round}-{digest.hexdigest()}"
    return f"{request.kind}-{getattr(request, 'split', 'val')}-{digest.hexdigest()}"


class Ledger:
    def __init__(self, folder: Path, policy: Policy) -> None:
        self._folder, self._policy = folder, policy

    def conflict(self, subject: str, sites: frozenset[str]) -> frozenset[str] | None:
        """The sites of an earlier sum, if that forbids one over `sites`."""
        policy, file = self._policy, self._file(subject)
        waivers = dict.fromkeys((SURVEY, SCATTER), policy.allow_repeated_survey)
        if waivers.get(subject, policy.allow_repeated_exchange) or not file.exists():
            return None
        earlier = frozenset(_FORMAT.read(file)[0].sites)
        return None if earlier == sites else earlier

    def record(self, subject: str, sites: frozenset[str]) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        _FORMAT.write(self._file(subject), _Entry(sites=sorted(sites)), {}, private=True)

    def _file(self, subject: str) -> Path:
        return self._folder / f"{subject}.safetensors"
