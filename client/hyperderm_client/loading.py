"""From the weights in a request to a network that is ready to run.

The weights that no round changes come once, and are kept on disk. All the sites of a process share
one network, since every request names all of its weights.
"""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from filelock import FileLock

from hyperderm.network import Backbone, Network
from hyperderm.network.encoder import Encoder
from hyperderm.network.flat import Flat, FlatWeights, Vector, digest_of
from hyperderm.network.inference import Scorer
from hyperderm.settings import Architecture, Machine, Recipe
from hyperderm.storage.files import write_atomically
from hyperderm.system.compute import choose_device
from hyperderm.taxonomy import Taxonomy
from hyperderm.wire.faults import Fault, SiteFault
from hyperderm.wire.packet import Arrays
from hyperderm.wire.requests import ModelRequest, Request


class Loaded(NamedTuple):
    scorer: Scorer
    flat: FlatWeights


class Loader:
    def __init__(self, folder: Path, machine: Machine) -> None:
        """`folder` keeps the fixed weights."""
        self._folder, self._machine = folder, machine

    def receive(self, request: Request, arrays: Arrays) -> None:
        """Keep the fixed weights that came with a request, in place of any earlier ones."""
        files = {name: self._folder / digest for name, digest in request.fixed.items()}
        for name, file in files.items():
            if file.exists():
                continue
            if name not in arrays:
                raise SiteFault(Fault.NO_WEIGHTS)
            if digest_of(arrays[name]) != file.name:
                raise SiteFault(Fault.BAD_REQUEST)
            with FileLock(self._folder / "lock"):  # simulated sites share the folder
                for earlier in set(self._folder.glob("[0-9a-f]" * 32)) - set(files.values()):
                    earlier.unlink()
                write_atomically(file, arrays[name].tobytes())

    def encoder(self, request: Request) -> Encoder:
        """Of the backbone as the run starts with it."""
        return _encoder(request.recipe, self._machine, self._folder / request.fixed["backbone"])

    def network(self, request: ModelRequest, weights: Vector) -> Loaded:
        files = (self._folder / request.fixed[name] for name in ("backbone", "constants"))
        loaded = _network(request.recipe, request.model_taxonomy, self._machine, *files)
        loaded.flat.write(weights)
        return loaded


@lru_cache(maxsize=1)
def _backbone(recipe: Recipe, device: torch.device) -> Backbone:
    return Backbone(recipe.only(Architecture)).to(device)


@lru_cache(maxsize=1)
def _encoder(recipe: Recipe, machine: Machine, file: Path) -> Encoder:
    _network.cache_clear()  # its backbone is overwritten
    backbone = _backbone(recipe, choose_device(machine))
    Flat.of(backbone).write(_read(file))
    return Encoder.frozen(backbone, machine, bfloat16=recipe.mixed_precision)


@lru_cache(maxsize=1)
def _network(
    recipe: Recipe, taxonomy: Taxonomy, machine: Machine, backbone_file: Path, constants_file: Path
) -> Loaded:
    device = choose_device(machine)
    backbone = _backbone(recipe, device)
    network = Network(backbone, taxonomy).to(device)
    flat = FlatWeights(network, recipe)
    flat.fixed["constants"].write(_read(constants_file))
    if not recipe.backbone_lr:
        return Loaded(Scorer(network, _encoder(recipe, machine, backbone_file)), flat)
    _encoder.cache_clear()
    flat.fixed["backbone"].write(_read(backbone_file))
    if recipe.freeze_batch_norm:
        backbone.fold()
    return Loaded(Scorer(network, Encoder(backbone, machine)), flat)


def _read(file: Path) -> Vector:
    return np.fromfile(file, np.float32)
