"""`export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from hyperderm.progress import log
from hyperderm.system.garbage import lasting_imports
from hyperderm_cli import options


def export(
    model: options.Model,
    out: Annotated[Path, Argument(metavar="OUT.onnx", help="The file to write.")],
) -> None:
    """Write a model as ONNX, with its normalization, calibration, classes and tree."""
    with lasting_imports():
        from hyperderm.calibration import Adviser
        from hyperderm.calibration.notice import notice
        from hyperderm.prediction.export import export_file
        from hyperderm.storage.finding import find_model

    card = export_file(find_model(model), out)
    Adviser(card.calibration, card.taxonomy).warn_of_lacks()
    log.info("Wrote %s. %s", out, notice(card))
