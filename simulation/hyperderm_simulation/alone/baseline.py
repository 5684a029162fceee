"""Train a real site alone, or go on with that, and renew the site's report with the result."""

from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from hyperderm.adaptation.joining import Tested
from hyperderm.data import Frame
from hyperderm.data.manifest import read_manifest, restore
from hyperderm.errors import InputError, RunError
from hyperderm.network.inference import Scorer
from hyperderm.progress import log
from hyperderm.run.folder import RunFolder
from hyperderm.settings import Settings, load_settings
from hyperderm.storage.file_format import MANIFEST_FILE_NAME
from hyperderm.storage.finding import OWN_MODEL
from hyperderm.storage.model_file import read_model
from hyperderm.taxonomy import read_taxonomy
from hyperderm_client.deployment.archive import ALONE_FILE_NAME
from hyperderm_client.deployment.conclusion import report_on
from hyperderm_simulation.runs import resume_run, start_run


def compare_with_alone(folder: Path) -> None:
    """`folder` is the site's for a finished run. Nothing happens if another process is at it."""
    with suppress(Timeout), FileLock(folder / ".alone.lock", blocking=False):
        settings = load_settings(folder / ALONE_FILE_NAME)
        samples = [s for s in read_manifest(folder / MANIFEST_FILE_NAME) if s.split == "test"]
        restore(samples, Frame.of(settings), settings.cores)

        def tested(path: Path) -> Tested:
            model = read_model(path)
            return Tested(model, Scorer.of(model, settings).logits(samples))

        try:
            alone: Tested | str = tested(_trained(RunFolder(folder / "alone"), settings).model)
        except (InputError, RunError) as error:
            log.error("%s", error)
            alone = "No model could be trained here alone; alone.log, beside this page, says why."
        own = tested(folder / OWN_MODEL) if (folder / OWN_MODEL).exists() else None
        assert settings.taxonomy
        report_on(folder, read_taxonomy(settings.taxonomy), samples, tested(folder), own, alone)


def _trained(run: RunFolder, settings: Settings) -> RunFolder:
    if not run.exists():
        return start_run(settings, run.path, centralized=True)
    resume_run(run)
    return run
