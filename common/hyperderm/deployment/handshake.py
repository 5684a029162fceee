"""What a site and the server tell each other beside Flower's own protocol.

To `hyperderm server` that is HTTP headers. A stock SuperLink carries it as a message.
"""

from enum import StrEnum
from importlib.metadata import version

from flwr.app import Message
from pydantic import BaseModel, Field

from hyperderm.deployment.kit import SITE_NAME
from hyperderm.wire.packet import bundle, to_content

VERSION = version("hyperderm")

VERSION_HEADER = "hyperderm-version"
# Names one start of `hyperderm client`. A site that sends none is only testing its connection.
SESSION_HEADER = "hyperderm-session"
# The server's answers: the name that the key is enrolled under, or why it is turned away.
NAME_HEADER = "hyperderm-site"
REFUSAL_HEADER = "hyperderm-refusal"

# The server holds a site's question for work this long, so that work starts the moment it exists.
HOLD_S = 10
# Both sides allow a transfer as long as it takes at this rate. A run's deadline comes sooner.
SLOWEST_BYTES_PER_S = 2000


class Refusal(StrEnum):
    UNKNOWN_KEY = "unknown-key"
    REVOKED_KEY = "revoked-key"
    OTHER_VERSION = "other-version"
    REPLACED = "replaced"


IDENTIFY = "query.identify"


class Identity(BaseModel):
    """A node's answer to a message of the type `IDENTIFY`."""

    name: str = Field(pattern=f"^{SITE_NAME}$")
    version: str = VERSION
    simulated: bool = False

    def reply_to(self, request: Message) -> Message:
        return Message(to_content({"public": self.model_dump()}, bundle({})), reply_to=request)
