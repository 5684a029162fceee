"""`adapt`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hyperderm.progress import log
from hyperderm.system.garbage import lasting_imports
from hyperderm_cli import options
from hyperderm_cli.terminal import show


def adapt(
    model: options.Model,
    data: Annotated[
        Path, Argument(help="Your clinic's labelled folder or table.", show_default=False)
    ],
    out: Annotated[Path, Option(metavar="FILE", help="The model file to write.")],
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Fit a model to one clinic's camera and patients, and measure it there."""
    with lasting_imports():
        from hyperderm.adaptation.new_clinic import adapt_file
        from hyperderm.report.own_models import adapted_table, gain_in_words
        from hyperderm.settings import load_settings
        from hyperderm.storage.finding import find_model
        from hyperderm.system.compute import dedicate_process, usable_cores
        from hyperderm_cli.page_tables import for_terminal

    settings = load_settings(config, overrides or (), data=data)
    dedicate_process(usable_cores(settings))
    adapted = adapt_file(find_model(model, own=False), settings, out)
    if adapted.own.n:
        show(for_terminal(adapted_table(adapted.own, adapted.given)))
        show(gain_in_words(adapted.gain, "The adapted model", "the given one"))
    log.info("Wrote %s. %s", out, adapted.notice)
