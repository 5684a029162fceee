"""All that a run needs to go on. Each round makes a new one, which is written whole."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import BaseModel

from hyperderm.network.flat import Vector
from hyperderm.run.records import RoundRecord
from hyperderm.settings.schema import Checked, Settings
from hyperderm.storage.file_format import FileFormat
from hyperderm_server.rounds.lr_schedule import Plateau
from hyperderm_server.rounds.selection import is_better, ties_go_to_newer
from hyperderm_server.rounds.training_state import TrainingState


class RunState(BaseModel, frozen=True):
    class_counts: dict[str, int]
    """The model's classes, with their training images."""
    surveyed: list[str]
    """The sites in those counts."""
    survey_bytes: int
    sizes: dict[str, int]
    """Each site's training images, as it last said."""
    next_round: int = 0
    seconds: float = 0
    last_counted: dict[str, int] = {}
    plateau: Plateau = Plateau()
    best: RoundRecord | None = None


_FORMAT = FileFormat("checkpoint", 2, RunState)
_FIXED = FileFormat("fixed weights", 1, Checked)


class Checkpoint(NamedTuple):
    run_state: RunState
    weights: Vector
    """Those that rounds change. The others are written once, to a file of their own."""
    best_weights: Vector
    kept: Mapping[str, Vector]
    """The strategy's."""

    @property
    def training_state(self) -> TrainingState:
        return TrainingState(self.weights, self.kept, self.run_state.last_counted)

    def after(
        self,
        trained: TrainingState,
        record: RoundRecord,
        sizes: Mapping[str, int],
        settings: Settings,
    ) -> "Checkpoint":
        """The one after a round that made `trained`, and in which the sites gave `sizes`."""
        before, sizes = self.run_state, {**self.run_state.sizes, **sizes}
        is_best = is_better(record, before.best, sizes, ties_go_to_newer(settings))
        run_state = before.model_copy(
            update={
                "sizes": sizes,
                "next_round": record.round + 1,
                "last_counted": dict(trained.last_counted),
                "plateau": before.plateau.after(record, settings.decay_rounds),
                "best": record if is_best else before.best,
            }
        )
        best_weights = trained.weights if is_best else self.best_weights
        return Checkpoint(run_state, trained.weights, best_weights, trained.kept)

    def write(self, path: Path, seconds: float) -> None:
        """`seconds` is how long the run has taken so far."""
        arrays = {**self.kept, "weights": self.weights, "best_weights": self.best_weights}
        _FORMAT.write(path, self.run_state.model_copy(update={"seconds": seconds}), arrays)

    @classmethod
    def read(cls, path: Path) -> Self:
        run_state, arrays = _FORMAT.read(path)
        return cls(run_state, arrays.pop("weights"), arrays.pop("best_weights"), arrays)


def write_fixed(path: Path, weights: Vector) -> None:
    _FIXED.write(path, Checked(), {"weights": weights})


def read_fixed(path: Path) -> Vector:
    return _FIXED.read(path)[1]["weights"]
