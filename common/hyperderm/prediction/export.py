"""A model as one ONNX file: bytes of pixels in, calibrated probabilities out."""

import json
import logging
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx

from hyperderm.calibration import Adviser
from hyperderm.calibration.notice import notice
from hyperderm.calibration.out_of_distribution import OutOfDistributionScore, channel_means
from hyperderm.data import Frame
from hyperderm.errors import InputError
from hyperderm.storage.files import write_atomically
from hyperderm.storage.model_file import ModelCard, TrainedModel, read_model

_PRODUCER = "hyperderm"


def export_file(model: Path, out: Path) -> ModelCard:
    """Export a model file or a run folder, and return what the model says of itself."""
    if out.suffix.lower() != ".onnx" or out.is_dir() or out.resolve() == model.resolve():
        raise InputError(f"cannot export to {out}; give a new file whose name ends in .onnx")
    if not out.parent.is_dir():
        raise InputError(f"there is no folder {out.parent}; make it, or export to another")
    if out.exists() and not _is_export(out):
        raise InputError(f"{out} exists and is not an earlier export; export to a new name")
    trained = read_model(model)
    write_atomically(out, to_onnx(trained))
    return trained.card


def to_onnx(model: TrainedModel) -> bytes:
    pictures = torch.zeros(2, *Frame.of(model.card.architecture).shape, dtype=torch.uint8)
    graph = _Graph(model, pictures).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            graph,
            (pictures,),
            input_names=["pictures"],
            output_names=list(graph(pictures)),
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program
    proto = program.model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this machine
    proto.producer_name, proto.producer_version = _PRODUCER, version("hyperderm")
    proto.doc_string = notice(model.card.trust)
    for key, value in _metadata(model.card).items():
        proto.metadata_props.add(key=key, value=value)
    return bytes(proto.SerializeToString())


def _is_export(path: Path) -> bool:
    """An ONNX file names its producer in its first bytes."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _PRODUCER.encode() in file.read(16)


class _Graph(nn.Module):
    def __init__(self, model: TrainedModel, pictures: Tensor) -> None:
        super().__init__()
        self.calibration = calibration = model.card.calibration
        self.network = network = model.network.eval().requires_grad_(False)
        self.head = _traced(network.head, network.head_input(network.backbone(_planes(pictures))))
        self.offsets = torch.tensor(calibration.offsets)
        self.urgent = torch.from_numpy(Adviser(calibration, model.card.taxonomy).urgent).float()
        self.has_urgent = bool(self.urgent.any())
        self.ood_score = (
            OutOfDistributionScore(calibration.channels) if calibration.channels else None
        )

    def forward(self, pictures: Tensor) -> dict[str, Tensor]:
        network, calibration = self.network, self.calibration
        maps = network.backbone.maps(_planes(pictures))
        logits = self.head(network.head_input(network.backbone.pool(maps.pooled)))
        probabilities = (logits / calibration.temperature + self.offsets).softmax(dim=1)
        outputs = {"probabilities": probabilities, "label": logits.argmax(dim=1)}
        if self.has_urgent:
            outputs["p_malignant"] = (probabilities * self.urgent).sum(dim=1)
        if calibration.referral:
            outputs["refer"] = outputs["p_malignant"] >= calibration.referral.value
        if self.ood_score and (limit := calibration.ood_threshold):
            outputs["unfamiliar"] = self.ood_score(channel_means(maps.stages)) > limit
        return outputs


def _planes(pictures: Tensor) -> Tensor:
    return pictures.permute(0, 3, 1, 2).float()


def _traced(head: nn.Module, example: Tensor) -> nn.Module:
    """The operations that the head performs on `example`.

    geoopt branches on the sign of the curvature, which the exporter cannot follow. A trace with
    real numbers keeps the branch taken, and the curvature is the same for every input.
    """
    rewrites: dict[Any, Any] = {
        # ONNX has no product of booleans, and a view to the same shape would fix the batch size.
        torch.ops.aten.prod.dim_int: lambda x, dim, keepdim, dtype: x.all(dim, keepdim),
        torch.ops.aten.view.default: lambda x, to: (
            x.clone() if list(x.shape) == to else NotImplemented
        ),
    }
    traced = make_fx(head, rewrites, _error_on_data_dependent_ops=False)(example)
    traced.graph.eliminate_dead_code()
    traced.recompile()
    return traced


def _metadata(card: ModelCard) -> dict[str, str]:
    described = {
        "classes": card.taxonomy.classes,
        "tree": card.taxonomy.paths,
        "class_counts": card.class_counts,
        "input": Frame.of(card.architecture)._asdict(),
        "calibration": card.calibration.model_dump(exclude={"channels"}),
        "trust": card.trust.model_dump() if card.trust else None,
    }
    return {"notice": notice(card.trust)} | {k: json.dumps(v) for k, v in described.items()}
