"""`hyperderm client`: the installed ClientApp behind a SuperNode, with a record of what leaves."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout
from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp

from hyperderm.data.sources import list_images
from hyperderm.errors import InputError
from hyperderm.progress import log
from hyperderm.settings import DataSettings, Machine
from hyperderm.system.compute import choose_device, dedicate_process, usable_cores
from hyperderm.wire.faults import Fault
from hyperderm.wire.packet import Arrays, Packet
from hyperderm.wire.requests import AnyRequest
from hyperderm_client.app import build_client_app
from hyperderm_client.deployment import audit
from hyperderm_client.deployment.archive import Archive, Reporter
from hyperderm_client.deployment.kit import SiteKit
from hyperderm_client.deployment.site_file import SiteSettings
from hyperderm_client.deployment.supernode import SuperNode
from hyperderm_client.policy import Policy
from hyperderm_client.site import Site


@dataclass(frozen=True, kw_only=True)
class _ArchivingSite(Site):
    archive: Archive

    def answer(self, request: AnyRequest, arrays: Arrays) -> Packet:
        self.archive.note(request, arrays)
        return super().answer(request, arrays)


def serve(kit: SiteKit, settings: SiteSettings, state: Path, report: Reporter) -> None:
    """Take part until stopped. All that the site writes, but for the image cache, is in `state`."""
    choose_device(settings)
    # A slip found only by the first run would keep this site out of the survey for good.
    assert settings.data is not None
    list_images(settings.data, settings.only(DataSettings))
    dedicate_process(usable_cores(settings))
    state.mkdir(parents=True, exist_ok=True)
    state.chmod(0o700)
    try:
        held = FileLock(state / "client.lock", blocking=False).acquire()
    except Timeout:
        raise InputError(f"a client already runs with {state}; stop it first") from None
    with held:
        app = _client_app(settings, state, report)
        node = SuperNode(kit, health_file=state / "connected")
        node.serve(lambda request: _answer(app, request, state / "audit.jsonl"))


def _client_app(settings: SiteSettings, state: Path, report: Reporter) -> ClientApp:
    archive = Archive(state, settings, report)
    site_named = partial(
        _ArchivingSite,
        samples_for=archive.samples,
        folder=state / "memory",
        machine=settings.only(Machine),
        on_final=archive.keep_final,
        policy=settings.only(Policy),
        archive=archive,
    )
    return build_client_app(lambda name, _context: site_named(name))


def _answer(app: ClientApp, request: Message, audit_file: Path) -> Message:
    # The context is empty: Flower's would hold the server's run config.
    context = Context(request.metadata.run_id, request.metadata.dst_node_id, {}, RecordDict(), {})
    try:
        reply = app(request, context)
    except ValueError:  # A type of message that the app has no function for.
        reply = _fault(Fault.BAD_REQUEST, request)
    try:
        audit.record(audit_file, request, reply)
    except OSError as error:
        log.error("No answer, as %s cannot be written: %s.", audit_file, error.strerror)
        return _fault(Fault.DISK_FULL, request)
    return reply


def _fault(fault: Fault, request: Message) -> Message:
    return Message(Error(fault.value, fault.name), reply_to=request)
