"""The folder that holds a comparison: its plan, its split, its runs and its tables."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from hyperderm.data import Sample
from hyperderm.data.manifest import write_manifest
from hyperderm.errors import InputError
from hyperderm.run.folder import RunFolder
from hyperderm.settings.loading import to_yaml
from hyperderm.settings.plugin_keys import departures
from hyperderm.storage.file_format import FileFormat
from hyperderm.storage.files import write_atomically
from hyperderm.taxonomy import Taxonomy
from hyperderm_simulation.comparison.plan import Plan


class Commission(BaseModel):
    plan: Plan
    taxonomy: Taxonomy
    data_fingerprint: str


_FORMAT = FileFormat("comparison", 2, Commission)


class ComparisonFolder:
    def __init__(self, path: Path) -> None:
        as_run = RunFolder(path)  # what both kinds of folder hold has the same name in both
        self.path, self.locked = as_run.path, as_run.locked
        self.report, self.figures = as_run.report, as_run.figures
        self.config, self.manifest = as_run.config, as_run.manifest
        self.csv = self.path / "comparison.csv"
        self.json = self.path / "comparison.json"
        self.latex = self.path / "comparison.tex"
        self.sites_csv = self.path / "comparison-sites.csv"
        self.within_sites_csv = self.path / "comparison-within-sites.csv"
        self.own_models_csv = self.path / "comparison-own-models.csv"
        self._plan_file = self.path / "comparison.safetensors"

    @classmethod
    def for_plan(cls, path: Path, plan: Plan) -> Self:
        """A vacant folder, or one that holds a comparison which `plan` can go on with."""
        folder = cls(path)
        folder._require_fit(plan)
        return folder

    def as_stored(self, plan: Plan) -> Plan:
        """With the settings as the folder has them written, since its runs are named by that."""
        if not self.exists():
            return plan
        return plan.model_copy(update={"settings": self.commission().plan.settings})

    def exists(self) -> bool:
        return self._plan_file.exists()

    def commission(self) -> Commission:
        return _FORMAT.read(self._plan_file)[0]

    def run(self, name: str) -> RunFolder:
        return RunFolder(self.path / "runs" / name)

    def begin(self, commission: Commission, samples: Sequence[Sample]) -> None:
        """Call this with the folder locked."""
        self._require_fit(commission.plan)
        if self.exists() and self.commission().data_fingerprint != commission.data_fingerprint:
            raise InputError(
                f"the images, labels or tree have changed since {self.path} was begun; "
                "put them back, or choose another --out"
            )
        _FORMAT.write(self._plan_file, commission, {})
        write_manifest(self.manifest, samples)
        write_atomically(self.config, to_yaml(commission.plan.settings))

    def _require_fit(self, plan: Plan) -> None:
        """Seeds, arms and varied values may be added: the runs that are there stay right."""
        if not self.exists():
            RunFolder.vacant(self.path)
            by_site = self.sites_csv, self.within_sites_csv, self.own_models_csv
            for ours in (self.csv, self.json, self.latex, *by_site):
                if ours.exists():
                    raise InputError(f"{ours} would be overwritten; choose another --out")
            return
        earlier = self.commission().plan
        then, now = departures(earlier.settings), departures(plan.settings)
        held = earlier.settings.model_dump(mode="json")
        was = [f"{key}={held.get(key)}" for key in then | now if then.get(key) != now.get(key)]
        if earlier.vary.keys() != plan.vary.keys():
            was.append(f"--vary {', '.join(earlier.vary)}" if earlier.vary else "no --vary")
        if earlier.splitting != plan.splitting:
            was.append(earlier.splitting)
        if was:
            raise InputError(
                f"{self.path} holds a comparison with other settings ({'; '.join(was)}); "
                "give the same ones, or choose another --out"
            )
