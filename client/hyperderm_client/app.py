"""The ClientApp, the same in simulation, on Ray and in a real federation."""

import errno
from collections.abc import Callable
from typing import Protocol

from flwr.app import Context, Error, Message
from flwr.clientapp import ClientApp

from hyperderm.errors import InputError
from hyperderm.plugins import NotInstalled
from hyperderm.progress import log
from hyperderm.system.allocator import release_memory
from hyperderm.wire.faults import Fault, SiteFault
from hyperderm.wire.packet import Packet, bundle, from_content, to_content


class Responds(Protocol):
    def respond(self, packet: Packet) -> Packet: ...


def build_client_app(open_site: Callable[[str, Context], Responds]) -> ClientApp:
    """`open_site` finds the site that a message is addressed to."""
    app = ClientApp()

    def handle(message: Message, context: Context) -> Message:
        try:
            packet = from_content(message.content)
            header, arrays = open_site(packet.header["site"], context).respond(packet)
            return Message(to_content(header, bundle(arrays)), reply_to=message)
        except Exception as error:
            return error_reply(error, message)
        finally:
            release_memory()

    for register in (app.query, app.train, app.evaluate):
        register()(handle)
    return app


def error_reply(error: Exception, request: Message) -> Message:
    """Only a code leaves. Flower would send the error's text, and with it file names."""
    fault = _fault_of(error)
    log.error("No answer: %s", error, exc_info=error if fault is Fault.CRASHED else None)
    return fault_reply(fault, request)


def fault_reply(fault: Fault, request: Message) -> Message:
    return Message(Error(fault.value, fault.name), reply_to=request)


def _fault_of(error: Exception) -> Fault:
    match error:
        case SiteFault():
            return error.fault
        case NotInstalled():
            return Fault.NO_PLUGIN
        case InputError():
            return Fault.BAD_DATA
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            return Fault.DISK_FULL
    return Fault.CRASHED
