"""Versioned files of arrays with a JSON description. Loading one never runs code."""

import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from hyperderm.errors import InputError
from hyperderm.storage.files import write_atomically

MODEL_FILE_NAME = "model.safetensors"
MANIFEST_FILE_NAME = "images.csv"

Arrays = dict[str, NDArray[Any]]
Description = TypeVar("Description", bound=BaseModel)


@dataclass(frozen=True)
class FileFormat(Generic[Description]):
    name: str
    version: int
    description: type[Description]

    def write(
        self, path: Path, description: Description, arrays: Arrays, *, private: bool = False
    ) -> None:
        arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        described = description.model_dump(mode="json")
        header = {
            "format": self.name,
            "format_version": self.version,
            "crc32": _checksum(described, arrays),
            "description": described,
        }
        # One key: safetensors writes several in a random order, and equal files should be equal.
        write_atomically(path, save(arrays, {"hyperderm": json.dumps(header)}), private=private)

    def read(self, path: Path) -> tuple[Description, Arrays]:
        if not path.is_file():
            raise InputError(f"there is no {self.name} file at {path}")
        try:
            with safe_open(path, "numpy") as file:
                header = json.loads(file.metadata()["hyperderm"])
                self._require_readable(path, header)
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if header["crc32"] != _checksum(header["description"], arrays):
                raise ValueError("wrong checksum")
            return self.description.model_validate(header["description"]), arrays
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path} is damaged, or is not a hyperderm {self.name} file; copy it again"
            ) from error

    def _require_readable(self, path: Path, header: Mapping[str, Any]) -> None:
        if header["format"] != self.name:
            raise InputError(f"{path} is a {header['format']} file; a {self.name} file is needed")
        if header["format_version"] > self.version:
            raise InputError(
                f"{path} has format version {header['format_version']} and this hyperderm reads "
                f"up to {self.version}; upgrade hyperderm"
            )


def folder_of(model: Path) -> Path:
    """The run folder that a model's path names or lies in, if it is one."""
    model = model.resolve()
    return model.parent if model.name == MODEL_FILE_NAME else model


def as_lines(lines: Iterable[str]) -> Arrays:
    """For text that is too long for a description."""
    return {"lines": np.frombuffer("\n".join(lines).encode(), np.uint8)}


def from_lines(arrays: Arrays) -> list[str]:
    return arrays["lines"].tobytes().decode().splitlines()


def _checksum(description: object, arrays: Arrays) -> int:
    checksum = zlib.crc32(json.dumps(description).encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].reshape(-1).data, checksum)
    return checksum
