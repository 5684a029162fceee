"""A real site, whichever SuperNode brings its messages: its policy, its state and its audit log.

All that it must remember is in its state folder, so a new process may serve each message. PyTorch
is imported only for a message that needs it, which the steps of secure aggregation do not.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout
from flwr.app import Context, Message, RecordDict

from hyperderm.errors import InputError
from hyperderm.progress import log
from hyperderm.settings import DataSettings, Machine
from hyperderm.wire.faults import Fault
from hyperderm.wire.packet import Arrays, Packet
from hyperderm.wire.requests import AnyRequest
from hyperderm_client.app import build_client_app, fault_reply
from hyperderm_client.deployment import audit
from hyperderm_client.deployment.site_file import SiteSettings
from hyperderm_client.policy import Policy
from hyperderm_client.responder import Responder

if TYPE_CHECKING:
    from hyperderm_client.deployment.archive import Archive, TrainAlone


class DeployedSite:
    def __init__(self, settings: SiteSettings, state: Path, train_alone: "TrainAlone") -> None:
        """All that the site writes, but for the image cache, is in `state`."""
        self._settings, self.state, self._train_alone = settings, state, train_alone
        self._memory, self._policy = state / "memory", settings.only(Policy)
        self._app = build_client_app(
            lambda name, _: Responder(name, self._memory, self._policy, partial(self._answer, name))
        )

    def check(self) -> None:
        """A slip found only by the first run would keep this site out of the survey for good."""
        from hyperderm.data.sources import list_images

        assert self._settings.data is not None
        list_images(self._settings.data, self._settings.only(DataSettings))
        self._archive.resume_alone()

    @contextmanager
    def locked(self, wait_s: float = 0) -> Iterator[None]:
        """Be the one process that uses the state."""
        self.state.mkdir(parents=True, exist_ok=True)
        self.state.chmod(0o700)
        try:
            held = FileLock(self.state / "client.lock").acquire(timeout=wait_s)
        except Timeout:
            raise InputError(f"a client already runs with {self.state}; stop it first") from None
        with held:
            yield

    def reply(self, request: Message) -> Message:
        # The context is empty: Flower's would hold the server's run config.
        metadata = request.metadata
        context = Context(metadata.run_id, metadata.dst_node_id, {}, RecordDict(), {})
        try:
            reply = self._app(request, context)
        except ValueError:  # A type of message that the app has no function for.
            reply = fault_reply(Fault.BAD_REQUEST, request)
        return self.audited(request, reply)

    def audited(self, request: Message, reply: Message) -> Message:
        """The reply, once it is on record."""
        file = self.state / "audit.jsonl"
        try:
            audit.record(file, request, reply)
        except OSError as error:
            log.error("No answer, as %s cannot be written: %s.", file, error.strerror)
            return fault_reply(Fault.DISK_FULL, request)
        return reply

    @cached_property
    def _archive(self) -> "Archive":
        """The first use imports all that computing needs, and sets the process up for it."""
        from hyperderm.system.compute import choose_device, dedicate_process, usable_cores
        from hyperderm_client.deployment.archive import Archive

        choose_device(self._settings)
        dedicate_process(usable_cores(self._settings))
        return Archive(self.state, self._settings, self._train_alone)

    def _answer(self, name: str, request: AnyRequest, arrays: Arrays) -> Packet:
        from hyperderm_client.loading import Loader
        from hyperderm_client.site import Site

        loader = Loader(self._memory / "fixed", self._settings.only(Machine))
        self._archive.note(request, arrays, loader)
        site = Site(
            name,
            samples_for=self._archive.samples,
            folder=self._memory,
            loader=loader,
            on_final=partial(self._archive.keep_final, request),
            policy=self._policy,
        )
        return site.answer(request, arrays)
