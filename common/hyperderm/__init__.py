"""The library: settings, taxonomy, data, network, metrics and wire format."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from hyperderm.adaptation.new_clinic import Adapted
    from hyperderm.prediction import Predictor

__all__ = ["adapt", "load"]


def load(
    model: str | Path,
    *,
    frequencies: Mapping[str, float] | str | Path | None = None,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
) -> "Predictor":
    """Open a model file, a run folder, or a site's kit or state, for prediction.

    `frequencies` are a clinic's own counts or shares of each class, or a YAML file of them.
    """
    # Imported here, so that importing any part of the library does not import PyTorch.
    from hyperderm.prediction import Predictor
    from hyperderm.settings import Machine
    from hyperderm.settings.loading import check
    from hyperderm.storage.finding import find_model
    from hyperderm.storage.model_file import read_model

    machine = check(Machine, {"device": device})
    return Predictor(read_model(find_model(Path(model))), machine, frequencies)


def adapt(
    model: str | Path,
    data: str | Path,
    out: str | Path,
    *,
    config: str | Path | None = None,
    **settings: Any,
) -> "Adapted":
    """Fit a model to one clinic's labelled images, measure it there, and write it to `out`.

    The settings say how to read `data`. `sensitivity` and `coverage` replace the model's aims.
    """
    from hyperderm.adaptation.new_clinic import adapt_file
    from hyperderm.settings import load_settings
    from hyperderm.storage.finding import find_model

    given = find_model(Path(model).expanduser(), own=False)
    return adapt_file(given, load_settings(config, data=data, **settings), Path(out).expanduser())
