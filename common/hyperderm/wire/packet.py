"""What a Flower message carries: a JSON header, and arrays packed into a single one."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import safetensors.numpy
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]


class Packet(NamedTuple):
    header: dict[str, Any]
    arrays: Arrays


def bundle(arrays: Arrays) -> ArrayRecord:
    """One Flower array for all: each costs an HTTP request on every hop of a deployment."""
    data = safetensors.numpy.save(dict(arrays))
    return ArrayRecord({"flat": Array("uint8", (len(data),), "safetensors", data)})


def to_content(header: Mapping[str, Any], bundled: ArrayRecord) -> RecordDict:
    """A broadcast bundles its arrays once, and all its messages share them."""
    return RecordDict({"header": ConfigRecord({"json": json.dumps(header)}), "arrays": bundled})


def from_content(content: RecordDict) -> Packet:
    """Raises ValueError if the content is not a packet."""
    try:
        header = json.loads(str(content.config_records["header"]["json"]))
        arrays = safetensors.numpy.load(content.array_records["arrays"]["flat"].data)
        return Packet({**header}, arrays)
    except (KeyError, TypeError, safetensors.SafetensorError) as error:
        raise ValueError("not a packet") from error


def size_in_bytes(content: RecordDict) -> int:
    return sum(record.count_bytes() for record in content.values())
