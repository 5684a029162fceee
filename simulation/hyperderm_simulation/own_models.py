"""Each simulated site's own model, made from that site's images once the federation is tested."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from hashlib import sha256

from hyperderm.adaptation.own_model import own_model, write_own_model
from hyperderm.adaptation.thresholds import Targets
from hyperderm.data import Sample
from hyperderm.data.splits.history import history_of
from hyperderm.metrics.evaluation import assess
from hyperderm.network.inference import Scorer
from hyperderm.progress import advance, log
from hyperderm.run.folder import RunFolder
from hyperderm.run.own_models import OwnModelRecord, write_own_models
from hyperderm.storage.file_format import MODEL_FILE_NAME
from hyperderm.storage.model_file import read_model
from hyperderm_simulation.predictions import Predictions, write_predictions

_LONGEST_NAME = 48  # letters, each of up to four bytes


def adapt_at_each_site(run: RunFolder, sites: Mapping[str, Sequence[Sample]]) -> None:
    """The run is complete without them, so a failure here is only reported."""
    try:
        _adapt(run, sites)
    except Exception as error:
        log.warning("Not every site has its own model (%s). `hyperderm adapt` makes one.", error)


def _adapt(run: RunFolder, sites: Mapping[str, Sequence[Sample]]) -> None:
    model, job, history = read_model(run.model), run.job, history_of([run.path])
    scorer, targets = Scorer.of(model, job.settings), Targets.of(job.settings)
    records, predictions = {}, []
    for done, (site, folder) in enumerate(folder_names(sites).items()):
        advance("Adapting to each site", done, len(sites))
        own = own_model(model.card, scorer, sites[site], targets, job.held_out)
        file = run.own_models / folder / MODEL_FILE_NAME
        write_own_model(file, own.model, own.fitted_on, history)
        found = assess(own.model.card, own.tested, own.logits, job.held_out)
        records[site] = OwnModelRecord(model=file.relative_to(run.path).as_posix(), test=found)
        predictions.append(Predictions(own.model.card, own.tested, own.logits))
    write_predictions(run.own_predictions, predictions, with_referral=True)
    write_own_models(run, records)


def folder_names(sites: Collection[str]) -> dict[str, str]:
    """A site's name as it is, where any file system would take it and tell it from the others."""
    plain = {site: re.sub(r"[^\w .-]+", "_", site)[:_LONGEST_NAME].strip(" .-") for site in sites}
    uses = Counter(map(_folded, plain.values()))
    return {
        site: name
        if name == site and uses[_folded(name)] == 1
        else f"{name or 'site'}+{sha256(ascii(site).encode()).hexdigest()[:8]}"
        for site, name in sorted(plain.items())
    }


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
