"""`predict`."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hyperderm.errors import InputError
from hyperderm.progress import log
from hyperderm.system.garbage import lasting_imports
from hyperderm_cli import options

if TYPE_CHECKING:
    from hyperderm.prediction import Prediction
    from hyperderm.prediction.inputs import Inputs
    from hyperderm.settings import Machine


class Format(StrEnum):
    csv = "csv"
    jsonl = "jsonl"
    table = "table"


def predict(
    model: options.Model,
    paths: Annotated[
        list[Path], Argument(help="Image files or folders, or one table.", show_default=False)
    ],
    refer: Annotated[bool, Option("--refer", help="Add the referral flag.")] = False,
    top: Annotated[
        int, Option(min=1, metavar="K", help="How many of the likeliest classes to list.")
    ] = 3,
    frequencies: options.Frequencies = None,
    form: Annotated[
        Format | None, Option("--format", help="By default a table on a terminal, else CSV.")
    ] = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a page for a clinician to read.")
    ] = None,
    embeddings: Annotated[
        bool, Option("--embeddings", help="Add the point that the head classifies.")
    ] = False,
    features: Annotated[bool, Option("--features", help="Add the backbone's features.")] = False,
    overrides: options.Overrides = None,
) -> None:
    """Classify images, one row each. Research use only."""
    with lasting_imports():
        from hyperderm.prediction import Predictor
        from hyperderm.prediction.page import require_free, writing_page
        from hyperderm.prediction.writers import Columns, write_csv, write_json_lines
        from hyperderm.storage.finding import described, find_model
        from hyperderm.storage.model_file import read_model
        from hyperderm.system.compute import dedicate_process
        from hyperderm_cli.prediction_table import show_predictions

    inputs, machine = _inputs_and_machine(paths, overrides or [])
    vectors = ["embedding"] * embeddings + ["features"] * features
    if vectors and form == Format.table:
        raise InputError("a table has no room for embeddings or features; use --format csv")
    if html:
        require_free(html)
    dedicate_process(threads=1)
    model = find_model(model)
    predictor = Predictor(read_model(model), machine, frequencies)
    log.info("%s", predictor.notice)
    predictor.adviser.warn_of_lacks(referral=refer)

    predictions = _summarized(
        predictor.stream(inputs, top=top, explain=bool(html), embeddings=bool(vectors)),
        predictor.details,
    )
    if html:
        predictions = writing_page(html, predictions, predictor, described(model))
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    match form or (Format.table if sys.stdout.isatty() and not vectors else Format.csv):
        case Format.csv:
            write_csv(predictions, Columns(predictor, top, refer, vectors), sys.stdout)
        case Format.jsonl:
            write_json_lines(predictions, Columns(predictor, top, refer, vectors), sys.stdout)
        case Format.table:
            show_predictions(predictions, predictor.adviser, refer)


def _inputs_and_machine(paths: list[Path], overrides: list[str]) -> tuple["Inputs", "Machine"]:
    from hyperderm.data.sources.unlabelled import is_table
    from hyperderm.prediction.inputs import sources_in_table
    from hyperderm.settings import DataSettings, Machine
    from hyperderm.settings.loading import check, with_overrides

    values = with_overrides({}, overrides)
    of_table = {key: values.pop(key) for key in list(values) if key in ("columns", "images")}
    machine = check(Machine, values)
    if len(paths) == 1 and is_table(paths[0]):
        return sources_in_table(paths[0], check(DataSettings, of_table)), machine
    if of_table:
        raise InputError(f"the setting {min(of_table)} is for a table; give one, by itself")
    return paths, machine


def _summarized(
    predictions: Iterable["Prediction"], details: Sequence[str]
) -> Iterator["Prediction"]:
    from hyperderm.data.images import FORMAT_NAMES

    counts: Counter[str] = Counter()
    for each in predictions:
        counts.update(all=1, unread=bool(each.error), unfamiliar=bool(each.unfamiliar))
        counts.update(closer=bool(each.closer_look))
        counts.update(
            name for name in details if getattr(each.details, name) is None and each.label
        )
        yield each
    if counts["unread"] == counts["all"]:
        raise InputError(f"no readable image was found; give {FORMAT_NAMES} files")
    if counts["closer"]:
        log.info("Answered from a closer look: %d of %d images.", counts["closer"], counts["all"])
    for name in (name for name in details if counts[name]):
        told = f"Answered without the {name.replace('_', ' ')}, which this model can use"
        log.info("%s: %d of %d images.", told, counts[name], counts["all"])
    for kind, trouble in (("unread", "Not read"), ("unfamiliar", "Unlike the training data")):
        if counts[kind]:
            log.warning("%s: %d of %d images.", trouble, counts[kind], counts["all"])
