"""`audit.jsonl`: a line for every reply, on disk before the reply leaves."""

import hashlib
import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from flwr.app import Message

from hyperderm.storage.files import append_line
from hyperderm.wire.packet import from_content, size_in_bytes

_OF_THE_REQUEST = ("run", "kind", "round", "split")


def record(path: Path, request: Message, reply: Message) -> None:
    entry = {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        **_asked(request),
        **_sent(reply),
    }
    append_line(path, json.dumps(entry))


def _asked(request: Message) -> dict[str, Any]:
    with suppress(ValueError, KeyError, TypeError):  # The server may send anything.
        header = from_content(request.content).header
        asked, step = header.get("request", {}), header.get("masking", {"kind": None})
        return {key: asked[key] for key in _OF_THE_REQUEST if key in asked} | {
            "masking": step["kind"]
        }
    return {}


def _sent(reply: Message) -> dict[str, Any]:
    if reply.has_error():
        return {"error": reply.error.reason}
    header, vectors = from_content(reply.content)
    return {
        "bytes": size_in_bytes(reply.content),
        "public": header.get("public"),
        # By name only: a copy of keys and shares on disk would weaken the masking.
        "masking_fields": [name for name, value in header.get("masking", {}).items() if value],
        "vectors": {
            name: {
                "type": str(vector.dtype),
                "length": vector.size,
                "sha256": hashlib.sha256(vector.data).hexdigest(),
            }
            for name, vector in vectors.items()
        },
    }
