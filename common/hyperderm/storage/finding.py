"""Which model file a path means."""

from datetime import datetime
from pathlib import Path

from hyperderm.deployment.kit import SITE_FILE
from hyperderm.errors import InputError
from hyperderm.progress import log
from hyperderm.storage.file_format import MODEL_FILE_NAME

OWN_MODEL = Path("own", MODEL_FILE_NAME)
"""Within the folder that a real site keeps for a run."""


def find_model(path: Path, *, own: bool = True) -> Path:
    """A model file, the model of a run folder, or the newest one of a site's kit or state.

    At a real site that is its own model, if it has one and `own` is on.
    """
    if not path.is_dir():
        return path
    if (path / MODEL_FILE_NAME).exists():
        return _model_of(path, own)
    is_kit = (path / SITE_FILE).exists()
    state = path / "state" if is_kit and not (path / "runs").exists() else path
    models = sorted(state.glob(f"runs/*/{MODEL_FILE_NAME}"))
    if not models:
        if is_kit or (state / "memory").exists():
            raise InputError(
                f"{state} holds no model yet; a site gets one at the end of a run. "
                "If the site runs with --state, give that folder."
            )
        raise InputError(f"there is no model file at {path / MODEL_FILE_NAME}")
    newest = max(models, key=lambda model: model.stat().st_mtime)
    newest = _model_of(newest.parent, own)
    log.info("Using the newest model: %s.", described(newest))
    return newest


def _model_of(run: Path, own: bool) -> Path:
    return run / (OWN_MODEL if own and (run / OWN_MODEL).exists() else MODEL_FILE_NAME)


def described(model: Path) -> str:
    return f"{model}, saved {datetime.fromtimestamp(model.stat().st_mtime):%Y-%m-%d %H:%M}"
