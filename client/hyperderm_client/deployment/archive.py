"""What a site keeps of each run: its list of images, the final model, and a way to train alone."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import yaml
from numpy.typing import NDArray

from hyperderm.data import Frame, Sample
from hyperderm.data.splits.history import HISTORY_FILE_NAME
from hyperderm.metrics.assessment import Evaluation
from hyperderm.metrics.evaluation import evaluate
from hyperderm.network import Backbone
from hyperderm.progress import log
from hyperderm.settings import DataSettings, Machine
from hyperderm.storage.file_format import MANIFEST_FILE_NAME, MODEL_FILE_NAME
from hyperderm.storage.files import write_atomically
from hyperderm.storage.model_file import TrainedModel, write_model
from hyperderm.taxonomy import Taxonomy
from hyperderm.wire.packet import Arrays
from hyperderm.wire.requests import AnyRequest, Request, Score, Survey, Train
from hyperderm_client.deployment.holdings import Holdings
from hyperderm_client.deployment.site_file import SiteSettings
from hyperderm_client.loading import Loader

Reporter = Callable[[Path, TrainedModel, Evaluation, int], None]
"""Writes, into a folder, the report on a model: its scores, and how many images they lack."""

_ALONE_FILE_NAME = "alone.yaml"
# The run's own list, with nothing carved out of it: the site's data may have grown since.
_THE_RUNS_DATA = {
    "data": MANIFEST_FILE_NAME,
    "taxonomy": "taxonomy.yaml",
    "split_shares": [1, 0, 0],
}


class Archive:
    """A folder for each run under `runs`. All methods are about the run that was last noted."""

    def __init__(self, state: Path, settings: SiteSettings, report: Reporter) -> None:
        self._runs, self._settings, self._report = state / "runs", settings, report
        self.folder, self._holdings = self._runs, Holdings(state, settings)
        self._samples: dict[Frame, list[Sample]] = {}
        for file in self._runs.glob(f"*/{_ALONE_FILE_NAME}"):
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
        write_atomically(self.folder / _ALONE_FILE_NAME, yaml.safe_dump(alone, sort_keys=False))

    def keep_final(
        self, model: TrainedModel, samples: Sequence[Sample], logits: NDArray[np.float32]
    ) -> None:
        write_model(self.folder / MODEL_FILE_NAME, model)
        held_out = not model.card.trust or model.card.trust.held_out
        found = evaluate(model.card, samples, logits, held_out=held_out)
        self._report(self.folder, model, found, len(samples) - (found.n or 0))
        log.info("The final model and this site's own report are in %s.", self.folder)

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
