"""What a real site makes of a finished run, for itself: its own model, and its report."""

from collections.abc import Sequence
from pathlib import Path

from hyperderm.adaptation.joining import Joining, Tested
from hyperderm.adaptation.own_model import own_model, write_own_model
from hyperderm.adaptation.thresholds import Targets
from hyperderm.data import Frame, Sample
from hyperderm.data.manifest import read_manifest, restore
from hyperderm.data.splits.history import History, history_of
from hyperderm.metrics.evaluation import evaluate
from hyperderm.network.inference import Scorer
from hyperderm.progress import log
from hyperderm.report import write_site_report
from hyperderm.settings import Machine
from hyperderm.storage.file_format import MANIFEST_FILE_NAME
from hyperderm.storage.finding import OWN_MODEL
from hyperderm.storage.model_file import TrainedModel
from hyperderm.taxonomy import Taxonomy


def make_own_model(
    folder: Path, model: TrainedModel, tested: Sequence[Sample], targets: Targets, machine: Machine
) -> Tested | None:
    """With the images that were held back from the federation too. A failure is only logged."""
    try:
        samples = read_manifest(folder / MANIFEST_FILE_NAME)
        restore(samples, Frame.of(model.card.architecture), machine.cores)
        scorer, held_out = Scorer.of(model, machine), _is_held_out(model)
        own = own_model(model.card, scorer, samples, targets, held_out)
        history = history_of([folder]).then(History(complete=held_out))
        write_own_model(folder / OWN_MODEL, own.model, own.fitted_on, history)
        return Tested(own.model, Scorer(own.model.network, scorer.encoder).logits(tested))
    except Exception:
        log.exception("This site's own model could not be made. `hyperderm adapt` makes one.")
        return None


def report_on(
    folder: Path,
    tree: Taxonomy,
    samples: Sequence[Sample],
    federation: Tested,
    own: Tested | None,
    alone: Tested | str,
) -> None:
    """`samples` are the site's test images, and `alone` may be why no model was trained alone."""
    model, logits = own or federation
    found = evaluate(model.card, samples, logits, held_out=_is_held_out(model))
    joining = Joining.of(tree, samples, federation, own, alone)
    write_site_report(folder, model, found, len(samples) - (found.n or 0), joining)
    joining.write(folder)


def _is_held_out(model: TrainedModel) -> bool:
    return not model.card.trust or model.card.trust.held_out
