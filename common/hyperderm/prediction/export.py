"""A model as one ONNX file: bytes of pixels in, calibrated probabilities out."""

import json
import logging
import warnings
from collections.abc import Sequence
from copy import deepcopy
from importlib.metadata import version
from pathlib import Path

import torch
from torch import Tensor, nn

from hyperderm.calibration import Adviser
from hyperderm.calibration.notice import notice
from hyperderm.calibration.out_of_distribution import unfamiliar
from hyperderm.data import Frame
from hyperderm.errors import InputError, first_line
from hyperderm.network import Batch
from hyperderm.network.details import CODES, from_columns
from hyperderm.report.readme import write_readme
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
    write_readme(out, trained.card)
    return trained.card


def to_onnx(model: TrainedModel) -> bytes:
    pictures = torch.zeros(2, *Frame.of(model.card.architecture).shape, dtype=torch.uint8)
    details = {
        name: torch.zeros(2, dtype=torch.int64 if name in CODES else torch.float32)
        for name in model.card.architecture.details
    }
    inputs = (pictures, list(details.values())) if details else (pictures,)
    shapes = ({0: "batch"}, [{0: "batch"}] * len(details))[: len(inputs)]
    graph = _Graph(model, pictures).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                graph,
                inputs,
                input_names=["pictures", *details],
                output_names=list(graph(*inputs)),
                dynamic_shapes=shapes,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise _not_exportable(model.card, first_line(error.__cause__ or error)) from error
    assert program
    proto = program.model_proto
    if not proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param:
        raise _not_exportable(model.card, "its code fixes the batch size, as len(x) does")
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this machine
    proto.producer_name, proto.producer_version = _PRODUCER, version("hyperderm")
    proto.doc_string = notice(model.card)
    for key, value in _metadata(model.card).items():
        proto.metadata_props.add(key=key, value=value)
    return bytes(proto.SerializeToString())


def _not_exportable(card: ModelCard, cause: str) -> InputError:
    parts = f"the backbone {card.architecture.backbone} with the method {card.architecture.method}"
    return InputError(f"PyTorch cannot export {parts} to ONNX ({cause})")


def _is_export(path: Path) -> bool:
    """An ONNX file names its producer in its first bytes."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _PRODUCER.encode() in file.read(16)


class _Graph(nn.Module):
    def __init__(self, model: TrainedModel, pictures: Tensor) -> None:
        super().__init__()
        self.adviser = Adviser(model.card.calibration, model.card.taxonomy)
        self.network = network = deepcopy(model.network).eval().requires_grad_(False)
        example = network(Batch.of(pictures)).head_input
        network.set_submodule("head", network.head.exportable(example))

    def forward(self, pictures: Tensor, details: Sequence[Tensor] = ()) -> dict[str, Tensor]:
        adviser, calibration = self.adviser, self.adviser.calibration
        names = self.network.backbone.architecture.details
        numbers = from_columns(dict(zip(names, details, strict=True))) if details else None
        seen = self.network(Batch.of(pictures)._replace(details=numbers))
        probabilities = calibration.scaled(seen.logits, xp=torch).softmax(dim=1)
        outputs = {"probabilities": probabilities, "label": seen.logits.argmax(dim=1)}
        if any(adviser.urgent.tolist()):
            outputs["p_malignant"] = adviser.urgency(probabilities)
        if calibration.referral:
            outputs["refer"] = adviser.refer(probabilities)
        if (flags := unfamiliar(seen.maps.stages, calibration)) is not None:
            outputs["unfamiliar"] = flags
        return outputs


def _metadata(card: ModelCard) -> dict[str, str]:
    described = {
        "classes": card.taxonomy.classes,
        "tree": card.taxonomy.paths,
        "class_counts": card.class_counts,
        "input": Frame.of(card.architecture)._asdict(),
        "details": {name: CODES.get(name) for name in card.architecture.details},
        "calibration": card.calibration.model_dump(exclude={"channels"}),
        "trust": card.trust.model_dump() if card.trust else None,
    }
    return {"notice": notice(card)} | {k: json.dumps(v) for k, v in described.items()}
