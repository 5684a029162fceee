"""All that a run needs to go on, written whole after every round."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from hyperderm.network.flat import Vector
from hyperderm.stored import FileFormat
from hyperderm_server.records import RoundRecord
from hyperderm_server.schedule import Plateau


class Standing(BaseModel):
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


_FORMAT = FileFormat("checkpoint", 1, Standing)


@dataclass
class Checkpoint:
    standing: Standing
    weights: Vector
    best_weights: Vector
    memory: dict[str, Vector]
    """The strategy's."""

    def write(self, path: Path) -> None:
        arrays = {"weights": self.weights, "best_weights": self.best_weights, **self.memory}
        _FORMAT.write(path, self.standing, arrays)

    @classmethod
    def read(cls, path: Path) -> Self:
        standing, arrays = _FORMAT.read(path)
        return cls(standing, arrays.pop("weights"), arrays.pop("best_weights"), arrays)
