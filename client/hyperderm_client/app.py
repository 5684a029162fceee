"""The ClientApp, the same in simulation, on Ray and in a real federation."""

import errno
from collections.abc import Callable

from flwr.app import Context, Error, Message
from flwr.clientapp import ClientApp

from hyperderm.errors import InputError
from hyperderm.plugins import NotInstalled
from hyperderm.progress import log
from hyperderm.system.compute import release_memory
from hyperderm.wire.faults import Fault, SiteFault
from hyperderm.wire.packet import bundle, from_content, to_content
from hyperderm_client.site import Site


def build_client_app(open_site: Callable[[str, Context], Site]) -> ClientApp:
    """`open_site` finds the site that a message is addressed to."""
    app = ClientApp()

    def handle(message: Message, context: Context) -> Message:
        try:
            packet = from_content(message.content)
            header, arrays = open_site(packet.header["site"], context).respond(packet)
            return Message(to_content(header, bundle(arrays)), reply_to=message)
        except Exception as error:  # Flower would send its text, and with it file names
            fault = _fault_of(error)
            log.error("No answer: %s", error, exc_info=fault is Fault.CRASHED)
            return Message(Error(fault.value, fault.name), reply_to=message)
        finally:
            release_memory()

    for register in (app.query, app.train, app.evaluate):
        register()(handle)
    return app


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
