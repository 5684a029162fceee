"""A local page of predictions, written a picture at a time."""

import base64
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.typing import NDArray
from PIL import Image

from hyperderm.data.images import Pixels
from hyperderm.errors import InputError
from hyperderm.prediction.answer import Prediction
from hyperderm.prediction.predictor import Predictor

_SIGNATURE = b"<!doctype html><!-- hyperderm predictions -->"
_GLOW = (255, 214, 0)


def require_free(path: Path) -> None:
    """Only an earlier page of predictions may be replaced."""
    if path.exists() and not _is_page(path):
        raise InputError(f"{path} exists and is not a page of predictions; give --html a new name")
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}; make it, or give --html another path")


def writing_page(
    path: Path, predictions: Iterable[Prediction], predictor: Predictor, *, refer: bool
) -> Iterator[Prediction]:
    """Pass the predictions on, adding each to a page that takes the place of `path` at the end."""
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"picture": _picture, "glow": _glow}
    parts: Any = environment.get_template("page.html").module
    lacks = predictor.adviser.lacks(referral=refer)
    with TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
        partial = Path(folder, path.name)
        partial.touch(0o600)  # it holds patients' pictures
        with partial.open("wb") as page:
            page.write(_SIGNATURE + parts.top(predictor.notice, lacks).encode())
            for prediction in predictions:
                page.write(parts.card(prediction, refer).encode(errors="replace"))
                yield prediction
            page.write(parts.bottom().encode())
        require_free(path)
        partial.replace(path)


def _is_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE


def _picture(pixels: Pixels) -> str:
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def _glow(pixels: Pixels, heat_map: NDArray[np.float32]) -> str:
    """The picture in dim grey, lit where the heat map is high."""
    grey = Image.fromarray(pixels // 3 * 2).convert("L").convert("RGB")
    strength = Image.fromarray((heat_map * 200).astype(np.uint8))
    mask = strength.resize(grey.size, Image.Resampling.BICUBIC)
    return _picture(np.asarray(Image.composite(Image.new("RGB", grey.size, _GLOW), grey, mask)))
