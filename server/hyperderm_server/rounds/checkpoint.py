"""All that a run needs to go on, written whole after every round."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from hyperderm.network.flat import Vector
from hyperderm.run.records import RoundRecord
from hyperderm.storage.file_format import FileFormat
from hyperderm_server.rounds.lr_schedule import Plateau


class RunState(BaseModel):
    class_counts: dict[str, int]
    """The model's classes, with their training images."""
    surveyed: list[str]
    """The sites in those counts."""
    survey_bytes: int
    sizes: dict[str, int]
    next_round: int = 0
    seconds: float = 0
    last_counted: dict[str, int] = {}
    plateau: Plateau = Plateau()
    best: RoundRecord | None = None


_FORMAT = FileFormat("checkpoint", 1, RunState)


@dataclass
class Checkpoint:
    run_state: RunState
    weights: Vector
    best_weights: Vector
    memory: dict[str, Vector]
    """The strategy's."""

    def write(self, path: Path) -> None:
        arrays = {"weights": self.weights, "best_weights": self.best_weights, **self.memory}
        _FORMAT.write(path, self.run_state, arrays)

    @classmethod
    def read(cls, path: Path) -> Self:
        run_state, arrays = _FORMAT.read(path)
        return cls(run_state, arrays.pop("weights"), arrays.pop("best_weights"), arrays)
