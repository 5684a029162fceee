"""From digests to twins: sketch each picture, shortlist pairs, compare them, and keep it all."""

import hashlib
import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from hyperderm.data.cache import open_database
from hyperderm.data.images import Pixels
from hyperderm.data.thumbnails import open_thumbnails, thumbnail_folder
from hyperderm.data.twins.comparing import Verdict, compare
from hyperderm.data.twins.shortlist import Candidate, Shortlist
from hyperderm.data.twins.sketches import SKETCH, Sketches, sketch, turn_maps
from hyperderm.data.twins.views import VIEWS
from hyperderm.progress import advance
from hyperderm.system.cores import cores_up_to

_METHOD = 5
"""Goes up when the same thumbnails would give other sketches, verdicts or twins."""

_TABLE = "CREATE TABLE IF NOT EXISTS findings (question TEXT PRIMARY KEY, answer BLOB)"
_PICTURES_AT_ONCE = 16
_ROWS_AT_ONCE = 128
_TASK = 256
_COPIES_KEPT = 10
_MOST_THREADS = 8  # Each holds a block of likenesses, and more would only wait for the GIL.


class Twins(NamedTuple):
    """Two files, by their digests."""

    first: str
    second: str
    is_copy: bool
    """Whether they hold the same photograph, and not two of one lesion."""


def find_twins(digests: Collection[str], cores: int | None = None) -> list[Twins]:
    """Enough pairs to connect each set of twins. Files that were never examined are skipped."""
    with open_thumbnails() as thumbnails:
        known = sorted(thumbnails.known(digests))
    if len(known) < 2:
        return []
    question = f"twins among {hashlib.sha256(' '.join(known).encode()).hexdigest()}"
    with open_database(thumbnail_folder() / f"twins-v{_METHOD}.sqlite", _TABLE) as findings:
        [answer] = _recall(findings, [question])
        if answer is None:
            pool = ThreadPoolExecutor(min(cores_up_to(cores), _MOST_THREADS))
            try:
                with threadpool_limits(1, "blas"):
                    answer = json.dumps(_Search(known, findings, pool).twins()).encode()
            finally:
                pool.shutdown(cancel_futures=True)
            _keep(findings, [question], [answer])
    return [Twins(known[first], known[second], copy) for first, second, copy in json.loads(answer)]


class _Search:
    """Pictures are known by their positions in `digests`."""

    def __init__(self, digests: list[str], findings: sqlite3.Connection, pool: Executor) -> None:
        self._digests = digests
        self._findings = findings
        self._pool = pool

    def twins(self) -> list[tuple[int, int, bool]]:
        sketches = self._sketches()
        found: dict[tuple[int, int], bool] = {}
        pictures = list(range(len(sketches)))
        for view in range(VIEWS):
            pairs = [
                pair
                for pair in self._shortlist(sketches, view, pictures)
                if (pair.earlier, pair.later) not in found
            ]
            for pair, verdict in zip(pairs, self._verdicts(pairs, sketches, view), strict=True):
                if verdict != Verdict.STRANGERS:
                    found[pair.earlier, pair.later] = verdict == Verdict.COPIES
            if view == 0:
                pictures = _without_spare_copies(pictures, found)
        return [(*pair, is_copy) for pair, is_copy in sorted(found.items())]

    def _sketches(self) -> Sketches:
        def work(pictures: Sequence[int]) -> list[bytes]:
            thumbnails = self._thumbnails(pictures)
            return [
                each.tobytes()
                for part in _parts(len(pictures), _PICTURES_AT_ONCE)
                for each in sketch(thumbnails[part])
            ]

        answers = self._answers("Sketching images", self._digests, work)
        return np.frombuffer(b"".join(answers), SKETCH).reshape(-1, VIEWS)

    def _shortlist(self, sketches: Sketches, view: int, pictures: list[int]) -> Iterator[Candidate]:
        parts = _parts(len(pictures), _ROWS_AT_ONCE)
        found = self._pool.map(Shortlist(sketches[pictures, view], view).candidates, parts)
        for part, candidates in zip(parts, found, strict=True):
            advance("Looking for twins", view * len(pictures) + part.stop, VIEWS * len(pictures))
            for later, earlier, turn in candidates:
                yield Candidate(pictures[later], pictures[earlier], turn)

    def _verdicts(self, pairs: list[Candidate], sketches: Sketches, view: int) -> list[int]:
        def work(numbers: Sequence[int]) -> list[bytes]:
            later, earlier, turns = np.array([pairs[n] for n in numbers]).T
            thumbnails = np.stack([self._thumbnails(later), self._thumbnails(earlier)])
            maps = sketches["view"][:, view]
            views = np.stack([maps[later], maps[earlier] @ turn_maps(turns)])
            return [
                bytes([verdict])
                for part in _parts(len(numbers), _PICTURES_AT_ONCE)
                for verdict in compare(thumbnails[:, part], views[:, part])
            ]

        questions = [f"{self._digests[a]} {self._digests[b]} {view}" for a, b, _ in pairs]
        return [answer[0] for answer in self._answers("Comparing images", questions, work)]

    def _answers(
        self, stage: str, questions: list[str], work: Callable[[Sequence[int]], list[bytes]]
    ) -> list[bytes]:
        """`work` is given the positions of those questions that the cache has no answer to."""
        answers = _recall(self._findings, questions)
        new = [n for n, answer in enumerate(answers) if answer is None]
        parts = _parts(len(new), _TASK)
        tasks = [new[part.start : part.stop] for part in parts]
        for part, task, results in zip(parts, tasks, self._pool.map(work, tasks), strict=True):
            _keep(self._findings, [questions[n] for n in task], results)
            for n, result in zip(task, results, strict=True):
                answers[n] = result
            advance(stage, part.stop, len(new))
        return [answer for answer in answers if answer is not None]

    def _thumbnails(self, pictures: Sequence[int]) -> Pixels:
        with open_thumbnails() as thumbnails:  # A connection serves only the thread that made it.
            return thumbnails.take(self._digests[n] for n in pictures)


def _without_spare_copies(pictures: list[int], found: dict[tuple[int, int], bool]) -> list[int]:
    """A few copies of a photograph, all framed alike, find whatever thousands would."""
    originals = {later: earlier for (earlier, later), is_copy in found.items() if is_copy}
    copies: dict[int, list[int]] = defaultdict(list)
    for picture in pictures:
        earlier = originals.get(picture, picture)
        originals[picture] = originals.get(earlier, earlier)
        copies[originals[picture]].append(picture)
    return sorted(picture for alike in copies.values() for picture in alike[:_COPIES_KEPT])


def _parts(count: int, size: int) -> list[range]:
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


def _recall(findings: sqlite3.Connection, questions: list[str]) -> list[bytes | None]:
    query = "SELECT answer FROM json_each(?) LEFT JOIN findings ON question=value ORDER BY key"
    return [answer for (answer,) in findings.execute(query, [json.dumps(questions)])]


def _keep(findings: sqlite3.Connection, questions: list[str], answers: list[bytes]) -> None:
    with findings:
        rows = zip(questions, answers, strict=True)
        findings.executemany("INSERT OR IGNORE INTO findings VALUES (?, ?)", rows)
