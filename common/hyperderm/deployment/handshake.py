"""What a site and the server tell each other beside Flower's own protocol, as HTTP headers."""

from enum import StrEnum
from importlib.metadata import version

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
