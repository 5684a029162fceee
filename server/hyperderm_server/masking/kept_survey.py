"""The survey's masked sum, kept on disk from before it is opened until the run ends.

Sites do not give their statistics to a changed group. A server that dies after the survey, and
comes back to find a site gone, must therefore open the sum that it already had.
"""

from pathlib import Path

from hyperderm.masking.protocol import WithBytes
from hyperderm.stored import FileFormat
from hyperderm.wire.faults import Fault
from hyperderm.wire.requests import Public
from hyperderm_server.exchange import Question, Total
from hyperderm_server.link import Link
from hyperderm_server.masking.cohort import Cohort


class _Kept(WithBytes):
    cohort: Cohort
    public: dict[str, Public]
    faults: dict[str, Fault]
    bytes_up: dict[str, int]


_FORMAT = FileFormat("masked survey", 1, _Kept)


def keep_survey(path: Path, total: Total, cohort: Cohort, link: Link) -> None:
    kept = _Kept(cohort=cohort, public=total.public, faults=total.faults, bytes_up=link.bytes_up)
    _FORMAT.write(path, kept, total.vectors, private=True)


def recall_survey(path: Path, question: Question, link: Link) -> tuple[Total, Cohort]:
    kept, vectors = _FORMAT.read(path)
    total = Total(question)
    total.vectors, total.public, total.faults = vectors, kept.public, kept.faults
    link.bytes_up |= kept.bytes_up
    return total, kept.cohort
