"""Why a site gave no answer. Only the code travels: an exception's text could name a patient."""

from enum import IntEnum


class Fault(IntEnum):
    """Numbered above Flower's own error codes."""

    CRASHED = 100
    LATE = 101
    OFFLINE = 102
    MALFORMED = 103
    NOT_FINITE = 104
    DISK_FULL = 105
    BAD_DATA = 106
    BAD_REQUEST = 107
    OTHER_VERSION = 108
    NO_PLUGIN = 109
    NO_WEIGHTS = 110
    NO_DATA = 115
    UNMASKED = 120
    TOO_FEW_SITES = 121
    OTHER_GROUP = 122
    NO_KEYS = 123

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Fault.CRASHED: "it crashed",
    Fault.LATE: "it did not answer before the deadline",
    Fault.OFFLINE: "it is offline",
    Fault.MALFORMED: "its answer had the wrong length or form",
    Fault.NOT_FINITE: "its values were not finite or too large to send; try a lower lr",
    Fault.DISK_FULL: "its disk is full",
    Fault.BAD_DATA: "it cannot use its data; its own log says why",
    Fault.BAD_REQUEST: "it refused the request as invalid",
    Fault.OTHER_VERSION: "it runs another version of hyperderm; install the server's",
    Fault.NO_PLUGIN: "it lacks one of the run's plug-ins; install the same as at the server",
    Fault.NO_WEIGHTS: "it has lost the fixed weights, which will be sent again",
    Fault.NO_DATA: "its --node-config names no data",
    Fault.UNMASKED: "it answers only under masks; turn masking on, or have it set allow_unmasked",
    Fault.TOO_FEW_SITES: "too few sites took part to hide its answer",
    Fault.OTHER_GROUP: "an earlier sum of the same answers was over other sites",
    Fault.NO_KEYS: "it has lost its keys for this exchange",
}


class SiteFault(Exception):
    """Raised at a site to answer with a fault."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.explanation)
        self.fault = fault
