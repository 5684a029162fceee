"""What a site keeps of each run: its list of images, the models, and its own report."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import yaml
from numpy.typing import NDArray

from hyperderm.adaptation.joining import JOINING_FILE_NAME, STILL_TRAINING, Tested
from hyperderm.adaptation.thresholds import Targets
from hyperderm.data import Frame, Sample
from hyperderm.data.splits.history import HISTORY_FILE_NAME
from hyperderm.network import Backbone
from hyperderm.progress import log
from hyperderm.report.readme import write_readme
from hyperderm.settings import DataSettings, Machine
from hyperderm.storage.file_format import MANIFEST_FILE_NAME, MODEL_FILE_NAME
from hyperderm.storage.files import write_atomically
from hyperderm.storage.model_file import TrainedModel, write_model
from hyperderm.taxonomy import Taxonomy
from hyperderm.wire.packet import Arrays
from hyperderm.wire.requests import AnyRequest, Request, Score, Survey, Train
from hyperderm_client.deployment.conclusion import make_own_model, report_on
from hyperderm_client.deployment.holdings import Holdings
from hyperderm_client.deployment.site_file import SiteSettings
from hyperderm_client.loading import Loader

TrainAlone = Callable[[Path], None]
"""Starts training alone for a run's folder, and returns at once. It renews the report there."""

ALONE_FILE_NAME = "alone.yaml"
# The run's own list, with nothing carved out of it: the site's data may have grown since.
_THE_RUNS_DATA = {
    "data": MANIFEST_FILE_NAME,
    "taxonomy": "taxonomy.yaml",
    "split_shares": [1, 0, 0],
}


class Archive:
    """A folder for each run under `runs`. All methods are about the run that was last noted."""

    def __init__(self, state: Path, settings: SiteSettings, train_alone: TrainAlone | None) -> None:
        self._runs, self._settings = state / "runs", settings
        self._train_alone = train_alone if settings.train_alone else None
        self.folder, self._holdings = self._runs, Holdings(state, settings)
        self._samples: dict[Frame, list[Sample]] = {}
        for file in self._runs.glob(f"*/{ALONE_FILE_NAME}"):
            if not file.with_name(HISTORY_FILE_NAME).exists():
                _migrate_alone(file)

    def note(self, request: AnyRequest, arrays: Arrays, loader: Loader) -> None:
        """Call before a request is answered."""
        if (folder := self._runs / request.run) != self.folder:
            log.info("Taking part in run %s.", request.run)
            folder.mkdir(parents=True, exist_ok=True)
            self.folder, self._samples = folder, {}
        loader.receive(request, arrays)
        match request:
            case Survey() if request.fixed:
                self._keep_first_backbone(loader.encoder(request).backbone)
            case Train():
                log.info("Training round %d.", request.round)
            case Score(split="val"):
                if request.round == 0 and not self._backbone_file.exists():  # no warm start
                    scorer, _ = loader.network(request, arrays["weights"])
                    self._keep_first_backbone(scorer.network.backbone)
                self._keep_recipe(request)

    def resume_alone(self) -> None:
        """Where training alone was cut short, as by a restart of the machine."""
        for file in self._runs.glob(f"*/{JOINING_FILE_NAME}"):
            if self._train_alone and STILL_TRAINING.encode() in file.read_bytes():
                self._train_alone(file.parent)

    def samples(self, taxonomy: Taxonomy, frame: Frame) -> list[Sample]:
        """The images that the run started with here, even after a restart."""
        if frame not in self._samples:
            self._samples = {frame: self._holdings.for_run(self.folder, taxonomy, frame)}
        return self._samples[frame]

    def _keep_first_backbone(self, backbone: Backbone) -> None:
        """What the federation starts from, so that training alone needs no download."""
        write_atomically(self._backbone_file, backbone.weights_file())

    def _keep_recipe(self, request: Request) -> None:
        """Write `alone.yaml`: the run's recipe on this site's data and split, for `train`."""
        own = self._settings.model_dump(mode="json", include=set(Machine.model_fields))
        tree = [_nested(path) for path in request.taxonomy.paths]
        alone = request.recipe.model_dump(mode="json") | request.schedule.model_dump(mode="json")
        alone |= own | _THE_RUNS_DATA
        if self._backbone_file.exists():
            alone["weights"] = self._backbone_file.name
        write_atomically(self.folder / "taxonomy.yaml", yaml.safe_dump(tree))
        write_atomically(self.folder / ALONE_FILE_NAME, yaml.safe_dump(alone, sort_keys=False))

    def keep_final(
        self,
        request: Request,
        model: TrainedModel,
        samples: Sequence[Sample],
        logits: NDArray[np.float32],
    ) -> None:
        """The site's answer to the test waits for this, and must not be lost by what follows."""
        write_model(self.folder / MODEL_FILE_NAME, model)
        try:
            self._conclude(request, Tested(model, logits), samples)
        except Exception:
            log.exception("The final model is in %s, but the report is not complete.", self.folder)
        else:
            log.info("The models and this site's own report are in %s.", self.folder)

    def _conclude(self, request: Request, final: Tested, samples: Sequence[Sample]) -> None:
        folder, targets = self.folder, Targets.of(request.schedule)
        write_readme(folder / MODEL_FILE_NAME, final.model.card)
        own = make_own_model(folder, final.model, samples, targets, self._settings)
        train_alone = self._train_alone if samples else None
        why_no_alone = STILL_TRAINING if train_alone else "No model was trained here alone."
        report_on(folder, request.taxonomy, samples, final, own, why_no_alone)
        if train_alone:
            log.info("Training alone in the background, to tell whether joining helped.")
            train_alone(folder)

    @property
    def _backbone_file(self) -> Path:
        return self.folder / "first-backbone.safetensors"


def _migrate_alone(file: Path) -> None:
    """In format 1 it named the site's data, which would now be split otherwise."""
    alone = yaml.safe_load(file.read_bytes())
    if alone.get("data") != MANIFEST_FILE_NAME:
        kept = {key: value for key, value in alone.items() if key not in DataSettings.model_fields}
        write_atomically(file, yaml.safe_dump(kept | _THE_RUNS_DATA, sort_keys=False))


def _nested(path: Sequence[str]) -> object:
    return {path[0]: [_nested(path[1:])]} if path[1:] else path[0]
