"""The survey's masked sum, or the scatter's, kept from before it is opened until the run ends.

Sites do not give their statistics to a changed group. A server that dies after the survey, and
comes back to find a site gone, must therefore open the sum that it already had. Once open, the sum
is kept as that, since the sites can help only with their latest.
"""

from pathlib import Path

from hyperderm.errors import RunError
from hyperderm.secure_aggregation.protocol import WithBytes
from hyperderm.storage.file_format import FileFormat
from hyperderm.wire.faults import Fault
from hyperderm.wire.requests import ClearMetadata
from hyperderm_server.aggregation.exchange import Aggregate, Broadcast
from hyperderm_server.aggregation.link import Link
from hyperderm_server.aggregation.secure.cohort import Cohort


class _Kept(WithBytes):
    cohort: Cohort | None
    """None if the masks are off."""
    public: dict[str, ClearMetadata]
    faults: dict[str, Fault]
    bytes_up: dict[str, int]


_FORMAT = FileFormat("masked survey", 1, _Kept)


def keep_survey(path: Path, aggregate: Aggregate, cohort: Cohort | None, link: Link) -> None:
    kept = _Kept(
        cohort=cohort,
        public=aggregate.contributors,
        faults=aggregate.faults,
        bytes_up=link.bytes_up,
    )
    _FORMAT.write(path, kept, aggregate.vectors, private=True)


def recall_survey(path: Path, broadcast: Broadcast, link: Link) -> tuple[Aggregate, Cohort | None]:
    kept, vectors = _FORMAT.read(path)
    aggregate = Aggregate(broadcast)
    if any(len(vectors[name]) != len(zeros) for name, zeros in aggregate.vectors.items()):
        raise RunError("that sum is of another request")
    aggregate.vectors, aggregate.contributors, aggregate.faults = vectors, kept.public, kept.faults
    link.bytes_up |= kept.bytes_up
    return aggregate, kept.cohort
