"""Filling the cache: each new or changed file is decoded once, on all cores."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import prod
from pathlib import Path

from hyperderm.data.cache import Cache, Content, Decoded, open_cache, stamp_of
from hyperderm.data.images import UnreadableImage, decode_pictures, open_file
from hyperderm.data.sample import Frame, LeftOut, Sample
from hyperderm.data.thumbnails import THUMBNAIL, in_grey, open_thumbnails
from hyperderm.errors import InputError
from hyperderm.progress import advance
from hyperderm.system.cores import cores_up_to

_BATCH_BYTES = 32_000_000
_BATCH_IMAGES = 512
_HASH_DIGITS = 32


def examine(paths: Iterable[Path], frame: Frame, cores: int | None) -> dict[Path, Content | str]:
    """Each file's content, now in the cache, or the reason that it has none."""
    with open_cache(frame) as cache:
        with cache.transaction():
            known = {path: _cached(cache, path) for path in paths}
        with open_thumbnails() as thumbnails:
            whole = thumbnails.known(content.digest for content in known.values() if content)
        found: dict[Path, Content | str] = {
            path: content for path, content in known.items() if content and content.digest in whole
        }
        new = [path for path in known if path not in found]
        for batch in _decode_in_batches(new, frame, cores):
            decoded = [item for item in batch if isinstance(item, Decoded)]
            cache.add(decoded)
            with open_thumbnails() as thumbnails:
                thumbnails.add(decoded)
            for item in batch:
                found[item.path] = item.content if isinstance(item, Decoded) else item.reason
            advance("Reading images", len(new) + len(found) - len(known), len(new))
    return found


def restore(samples: Sequence[Sample], frame: Frame, cores: int | None = None) -> None:
    """Make sure that the files still hold what they did, and that the cache has their pixels."""
    found = examine((sample.path for sample in samples), frame, cores)
    faults = [
        f"{sample.path} is {content if isinstance(content, str) else 'different'}"
        for sample in samples
        if isinstance(content := found[sample.path], str) or content.digest != sample.digest
    ]
    if faults:
        raise InputError(
            f"{len(faults):,} of the run's images changed since it started: {faults[0]}. "
            "Put the originals back, or start a new run."
        )


def _cached(cache: Cache, path: Path) -> Content | None:
    try:
        return cache.content_of(path, stamp_of(path.stat()))
    except (OSError, ValueError):
        return None


def _decode_in_batches(
    paths: Sequence[Path], frame: Frame, cores: int | None
) -> Iterator[list[Decoded | LeftOut]]:
    """Threads suffice, as Pillow releases the GIL. They decode a batch while the last is saved."""
    threads = cores_up_to(cores)
    size = max(threads, min(_BATCH_IMAGES, _BATCH_BYTES // prod(frame.shape)))
    pool = ThreadPoolExecutor(threads)
    try:
        running = [pool.submit(_decode, path, frame) for path in paths[:size]]
        for start in range(size, len(paths) + size, size):
            following = [pool.submit(_decode, path, frame) for path in paths[start : start + size]]
            yield [future.result() for future in running]
            running = following
    finally:
        pool.shutdown(cancel_futures=True)


def _decode(path: Path, frame: Frame) -> Decoded | LeftOut:
    try:
        with open_file(path) as file:
            stamp = stamp_of(os.fstat(file.fileno()))  # First, so that a write meanwhile is seen.
            pixels, small = decode_pictures(file, [frame, THUMBNAIL])
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except UnreadableImage as error:
        return LeftOut(path, str(error))
    except OSError as error:
        return LeftOut(path, f"unreadable: {error.strerror}")
    look = hashlib.sha256(pixels.data).hexdigest()
    content = Content(digest[:_HASH_DIGITS], look[:_HASH_DIGITS])
    return Decoded(path, stamp, content, pixels, in_grey(small))
