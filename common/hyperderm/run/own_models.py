"""`own-models.json`: where each simulated site's own model is, and how it did there."""

from collections.abc import Mapping

from pydantic import BaseModel, TypeAdapter

from hyperderm.metrics.assessment import Assessment
from hyperderm.run.folder import RunFolder
from hyperderm.storage.files import write_atomically


class OwnModelRecord(BaseModel):
    model: str
    """Its path within the run folder."""
    test: Assessment
    """On the site's test images."""


_BY_SITE = TypeAdapter(dict[str, OwnModelRecord])


def write_own_models(run: RunFolder, records: Mapping[str, OwnModelRecord]) -> None:
    write_atomically(run.own_models_file, _BY_SITE.dump_json(dict(records)) + b"\n")


def read_own_models(run: RunFolder) -> dict[str, OwnModelRecord]:
    """Empty for a centralized run, and at a real federation's server."""
    file = run.own_models_file
    return _BY_SITE.validate_json(file.read_bytes()) if file.exists() else {}
