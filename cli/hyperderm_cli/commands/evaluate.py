"""`evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hyperderm.progress import log
from hyperderm.system.garbage import lasting_imports
from hyperderm_cli import options


def evaluate(
    model: options.Model,
    data: Annotated[
        Path | None,
        Argument(help="A folder or a table. With a split, its test rows.", show_default=False),
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Also score each value of a column; may be repeated."),
    ] = None,
    as_json: options.Json = False,
    config: options.Config = None,
    overrides: options.Overrides = None,
) -> None:
    """Score a model on labelled images, by class and subgroup, with 95% intervals."""
    with lasting_imports():
        from hyperderm.calibration.notice import NOT_HELD_OUT
        from hyperderm.metrics.evaluation import evaluate_file
        from hyperderm.settings import load_settings
        from hyperderm.storage.finding import find_model
        from hyperderm.storage.model_file import read_card
        from hyperderm.system.compute import dedicate_process, usable_cores
        from hyperderm_cli.evaluation_tables import show_evaluation

    settings = load_settings(config, overrides or (), data=data)
    dedicate_process(usable_cores(settings))
    model = find_model(model)
    evaluation = evaluate_file(model, settings, by or ())
    if as_json:
        print(evaluation.model_dump_json(indent=2))
        if not evaluation.trust.held_out:
            log.warning(NOT_HELD_OUT)
    else:
        show_evaluation(evaluation, read_card(model).taxonomy)
