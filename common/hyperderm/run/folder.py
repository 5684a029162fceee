"""The folder that holds a run: its settings, rounds, checkpoint, model and result."""

import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Literal, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel

from hyperderm.errors import InputError
from hyperderm.metrics.assessment import Evaluation
from hyperderm.run.records import Result, RoundRecord
from hyperderm.settings import Settings
from hyperderm.settings.loading import check, parse_override, to_yaml
from hyperderm.storage.file_format import MANIFEST_FILE_NAME, MODEL_FILE_NAME, FileFormat
from hyperderm.storage.files import append_line, write_atomically
from hyperderm.taxonomy import Taxonomy

Engine = Literal["local", "ray", "deployment"]


class Job(BaseModel):
    """What a run was started with, beyond its settings."""

    name: str
    engine: Engine
    centralized: bool
    taxonomy: Taxonomy
    settings: Settings
    held_out: bool = True
    """False if it starts from a model whose training images are unknown."""


_JOB_FORMAT = FileFormat("run", 2, Job)


@contextmanager
def out_folder(given: Path | None, kind: str) -> Iterator[Path]:
    """`given`, or the next free folder under `runs`, which is given back if it stays empty."""
    path = given or _make_numbered(kind)
    try:
        yield path
    finally:
        if not given:
            with suppress(OSError):
                path.rmdir()


def _make_numbered(kind: str) -> Path:
    """Made at once, so that a command that starts at the same time takes the next number."""
    Path("runs").mkdir(exist_ok=True)
    numbers = count(1)
    while True:
        with suppress(FileExistsError):
            (path := Path("runs", f"{kind}-{next(numbers)}")).mkdir()
            return path


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path = path.resolve()
        self.config = path / "config.yaml"
        self.model = path / MODEL_FILE_NAME
        self.rounds_file = path / "rounds.jsonl"
        self.result_file = path / "result.json"
        self.evaluation_file = path / "evaluation.json"
        self.report = path / "report.html"
        self.log = path / "log.jsonl"
        self.sites_log = path / "sites.log"
        self.checkpoint = path / "checkpoint.safetensors"
        self.manifest = path / MANIFEST_FILE_NAME
        self.predictions = path / "predictions.csv"
        self.own_models = path / "sites"
        self.own_models_file = path / "own-models.json"
        self.own_predictions = path / "own-predictions.csv"
        self.figures = path / "figures"
        self.tensorboard = path / "tensorboard"
        self.masked_survey = path / ".survey.safetensors"
        self.masked_scatter = path / ".scatter.safetensors"
        self.fixed_weights = path / ".fixed.safetensors"
        self.published_weights = path / ".backbone.safetensors"
        self.site_states = path / ".sites"
        self._job_file = path / "run.safetensors"
        self._lock_file = path / ".lock"
        self._begun_file = path / ".begun"
        self._launch_file = path / ".launched"

    @classmethod
    def open(cls, path: Path) -> Self:
        run = cls(path)
        if not run.exists():
            raise InputError(f"{path} holds no run; give the folder that --out named")
        return run

    @classmethod
    def vacant(cls, path: Path) -> Self:
        """The folder for a new run."""
        run = cls(path)
        run._require_vacant()
        return run

    @contextmanager
    def creating(
        self,
        settings: Settings,
        taxonomy: Taxonomy,
        engine: Engine,
        *,
        centralized: bool = False,
        knows_ancestors: bool = False,
    ) -> Iterator[None]:
        """The run exists once the block, which may add files, has ended."""
        self.path.mkdir(parents=True, exist_ok=True)
        with self.locked():
            self._require_vacant()
            self._begun_file.touch()
            if settings.starts_from_published:  # so that no later step needs their source
                from hyperderm.network.backbone.published import copy_weights  # imports PyTorch

                copy_weights(settings.backbone, self.published_weights)
            yield
            job = Job(
                name=secrets.token_hex(8),
                engine=engine,
                centralized=centralized,
                taxonomy=taxonomy,
                settings=settings.settled(),
                held_out=knows_ancestors or not settings.start_from,
            )
            self._write_job(job)
            self._begun_file.unlink()

    def amend(self, overrides: Iterable[str]) -> None:
        """Change how long, and for how many sites, the run waits."""
        changes = dict(map(parse_override, overrides))
        if fixed := changes.keys() - {"deadline_s", "quorum"}:
            raise InputError(
                f"a run that has begun can change only deadline_s and quorum, not {min(fixed)}; "
                "start a new run for that"
            )
        settings = check(Settings, self.job.settings.model_dump() | changes, stored=True)
        with self.locked():
            self._write_job(self.job.model_copy(update={"settings": settings}))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder. The system lets go if the process dies."""
        try:
            held = FileLock(self._lock_file, blocking=False).acquire()
        except Timeout:
            raise InputError(
                f"another command is writing to {self.path}; wait for it, or stop it"
            ) from None
        with held:
            yield

    def exists(self) -> bool:
        return self._job_file.exists()

    def is_finished(self) -> bool:
        return self.result_file.exists() and not self.checkpoint.exists()

    @cached_property
    def job(self) -> Job:
        return _JOB_FORMAT.read(self._job_file)[0]

    def mark_launch(self, unix_time: float) -> None:
        """Note when the user's command began, which may be in another process than the server."""
        write_atomically(self._launch_file, repr(unix_time))

    def launched_at(self) -> float:
        """The time last marked, once; after that, now."""
        if not self._launch_file.exists():
            return time.time()
        launched = float(self._launch_file.read_text())
        self._launch_file.unlink()
        return launched

    def rounds(self) -> list[RoundRecord]:
        return [RoundRecord.model_validate_json(line) for line in self._round_lines()]

    def append_round(self, record: RoundRecord) -> None:
        append_line(self.rounds_file, record.model_dump_json())

    def keep_rounds(self, committed: int) -> None:
        """Drop what a run wrote after its last checkpoint."""
        kept = self._round_lines()[:committed]
        write_atomically(self.rounds_file, b"".join(line + b"\n" for line in kept))

    def result(self) -> Result:
        if not self.result_file.exists():
            raise InputError(f"the run is not finished; go on with: hyperderm resume {self.path}")
        return Result.model_validate_json(self.result_file.read_bytes())

    def write_result(self, result: Result) -> None:
        write_atomically(self.result_file, result.model_dump_json(indent=2) + "\n")

    def evaluation(self) -> Evaluation:
        """From each test image where those were on this machine, and else from their sums."""
        if self.evaluation_file.exists():
            return Evaluation.model_validate_json(self.evaluation_file.read_bytes())
        result = self.result()
        return Evaluation.from_sums(result.test, result.trust, result.confusion)

    def write_evaluation(self, evaluation: Evaluation) -> None:
        write_atomically(self.evaluation_file, evaluation.model_dump_json() + "\n")

    def _write_job(self, job: Job) -> None:
        write_atomically(self.config, to_yaml(job.settings))
        _JOB_FORMAT.write(self._job_file, job, {})
        self.job = job

    def _round_lines(self) -> list[bytes]:
        """Whole lines only: the last may have been cut short."""
        return self.rounds_file.read_bytes().split(b"\n")[:-1] if self.rounds_file.exists() else []

    def _require_vacant(self) -> None:
        if self.exists():
            cure = "" if self.is_finished() else f", or go on with: hyperderm resume {self.path}"
            raise InputError(f"{self.path} already holds a run; choose another --out{cure}")
        if self.path.is_file():
            raise InputError(f"{self.path} is a file; --out takes a folder")
        ours = [self.model, self.rounds_file, self.result_file, self.report, self.log]
        ours += [self.checkpoint, self.predictions, self.figures, self.tensorboard]
        ours += [self.evaluation_file, self.own_models, self.own_models_file, self.own_predictions]
        if not self._begun_file.exists():  # else they are left from a start that was cut short
            ours += [self.config, self.manifest]
        if taken := next((each for each in ours if each.exists()), None):
            raise InputError(f"{taken} would be overwritten; choose another --out")
