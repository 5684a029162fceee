"""Small messages to sites and back: all the steps but the masked answer itself."""

from collections.abc import Mapping

from flwr.app import MessageType
from pydantic import ValidationError

from hyperderm.secure_aggregation.protocol import Reply, Step, to_header
from hyperderm.wire.faults import Fault
from hyperderm.wire.packet import Packet, bundle
from hyperderm_server.aggregation.link import Link


def round_trip(link: Link, steps: Mapping[str, Step]) -> dict[str, Reply | Fault]:
    if not steps:
        return {}
    headers = {site: to_header(step) for site, step in steps.items()}
    replies = link.deliver(link.address(headers, lambda site: bundle({}), MessageType.QUERY))
    return {site: reply_in(answer) for site, answer in link.read(replies)}


def reply_in(answer: Packet | Fault) -> Reply | Fault:
    if isinstance(answer, Fault):
        return answer
    try:
        return Reply.model_validate(answer.header.get("masking"))
    except ValidationError:
        return Fault.MALFORMED
