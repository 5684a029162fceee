"""What stands between a site's answers and the server: its policy, and secure aggregation."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from hyperderm.secure_aggregation.protocol import STEPS, Mask
from hyperderm.settings import Recipe
from hyperderm.wire.faults import Fault, SiteFault
from hyperderm.wire.packet import Arrays, Packet
from hyperderm.wire.requests import REQUESTS, VERSION, AnyRequest
from hyperderm_client.policy import Policy
from hyperderm_client.secure_aggregation.ledger import subject_of
from hyperderm_client.secure_aggregation.masker import Masker

Parsed = TypeVar("Parsed")


@dataclass(frozen=True)
class Responder:
    name: str
    folder: Path
    policy: Policy
    answer: Callable[[AnyRequest, Arrays], Packet]
    """Computes the plain answer to a request."""

    def respond(self, packet: Packet) -> Packet:
        """What leaves the site: an answer under masks, unless its policy allows a plain one."""
        if "masking" not in packet.header:
            request = parse_request(packet)
            if not self.policy.allow_unmasked:
                raise SiteFault(Fault.UNMASKED)
            return self.answer(request, packet.arrays)
        step = _parse(STEPS, packet.header["masking"])
        masker = Masker(self.name, self.folder / "masking", self.policy)
        if not isinstance(step, Mask):
            return masker.take_step(step)
        request = parse_request(packet)
        subject = subject_of(request, packet.arrays)
        return masker.mask(step, subject, lambda: self.answer(request, packet.arrays))


def parse_request(packet: Packet) -> AnyRequest:
    request = _parse(REQUESTS, packet.header.get("request"))
    try:
        as_installed = request.recipe.only(Recipe)
    except ValidationError as error:
        raise SiteFault(Fault.BAD_REQUEST) from error
    if request.recipe.model_fields_set - as_installed.model_fields_set:
        raise SiteFault(Fault.NO_PLUGIN)  # the server's version of it has other settings
    return request


def _parse(kinds: TypeAdapter[Parsed], header: object) -> Parsed:
    if isinstance(header, dict) and header.get("version") != VERSION:
        raise SiteFault(Fault.OTHER_VERSION)
    try:
        return kinds.validate_python(header)
    except ValidationError as error:
        raise SiteFault(Fault.BAD_REQUEST) from error
