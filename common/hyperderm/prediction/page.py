"""The file of `predict --html`."""

import os
import pickle
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from hyperderm.errors import InputError
from hyperderm.prediction.answer import Prediction
from hyperderm.prediction.cards import Card, Cards
from hyperderm.prediction.predictor import Predictor

_SIGNATURE = b"<!doctype html><!-- hyperderm predictions -->"


def require_free(path: Path) -> None:
    """Only an earlier page of predictions may be replaced."""
    if path.exists() and not _is_page(path):
        raise InputError(f"{path} exists and is not a page of predictions; give --html a new name")
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}; make it, or give --html another path")


def writing_page(
    path: Path, predictions: Iterable[Prediction], predictor: Predictor, model: str
) -> Iterator[Prediction]:
    """Pass the predictions on, and at the end put their page in the place of `path`.

    Cards wait on disk until their order is known, as their pictures could fill the memory.
    """
    cards, folders = Cards(predictor), set()
    places: dict[str, list[tuple[float, int]]] = defaultdict(list)
    counts: Counter[str] = Counter()
    with (
        TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch,
        TemporaryFile(dir=scratch) as waiting,
    ):
        for prediction in predictions:
            card = cards.of(prediction)
            places[card.group].append((-card.urgency, waiting.tell()))
            counts.update(card.kinds)
            pickle.dump(card, waiting)
            folders.add(card.name.rpartition(os.sep)[0] + os.sep)
            yield prediction
        folder = _shared_by(folders)

        def in_order(group: str) -> Iterator[str]:
            for _, place in sorted(places[group]):
                waiting.seek(place)
                card: Card = pickle.load(waiting)
                yield cards.html(card._replace(name=card.name.removeprefix(folder)))

        parts = cards.page(
            "prediction/page.html",
            {group: in_order(group) for group in places},
            counts,
            model=model,
            folder=folder,
            made=datetime.now(),
        )
        partial = Path(scratch, path.name)
        partial.touch(0o600)  # it holds patients' pictures
        with partial.open("wb") as page:
            page.write(_SIGNATURE)
            page.writelines(part.encode() for part in parts)
        require_free(path)
        partial.replace(path)


def _shared_by(folders: set[str]) -> str:
    """The folder that holds them all. `commonpath` refuses absolute and relative paths together."""
    start = os.path.commonprefix(list(folders))  # noqa: RUF071
    return "".join(start.rpartition(os.sep)[:2]) if start.strip(os.sep) else ""


def _is_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE
