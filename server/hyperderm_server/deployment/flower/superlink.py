"""Flower's SuperLink behind our middleware, served over TLS from a thread of this process."""

import ipaddress
import logging
import socket
import ssl
import threading

import uvicorn
from flwr.superlink.main import create_app
from starlette.applications import Starlette
from starlette.middleware import Middleware

from hyperderm.deployment.handshake import SLOWEST_BYTES_PER_S
from hyperderm.deployment.keys import read_secret
from hyperderm.deployment.kit import Address
from hyperderm.errors import InputError
from hyperderm_server.deployment.flower.authentication import require_authentication
from hyperderm_server.deployment.flower.link_state import LinkState
from hyperderm_server.deployment.flower.middleware import (
    FLEET_ROUTES,
    MAX_REQUEST_BYTES,
    RouteFilter,
    SiteAccess,
)
from hyperderm_server.deployment.flower.notifier import Notifier
from hyperderm_server.deployment.provisioning.kit import ServerKit


class SuperLink:
    def __init__(self, kit: ServerKit, listen: str | None = None) -> None:
        self.state, self.notifier = LinkState(), Notifier()
        self._kit = kit
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._certificate = b""
        self.load_certificate()
        flower = self._flower_app()
        self.state_factory = flower.state.linkstate_factory
        app = RouteFilter(flower)
        require_authentication(app, self.state, FLEET_ROUTES)
        self._socket = _listen(kit.address, listen)
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            log_level=logging.ERROR,
            proxy_headers=False,
            server_header=False,
            # Counted from when an answer is queued, so it would cut a slow download.
            timeout_keep_alive=MAX_REQUEST_BYTES // SLOWEST_BYTES_PER_S,
        )
        config.load()
        config.ssl = self._tls
        self._server = uvicorn.Server(config)

    def start(self) -> None:
        threading.Thread(target=self._server.run, args=([self._socket],), daemon=True).start()

    def stop(self) -> None:
        self._server.should_exit = self._server.force_exit = True

    def load_certificate(self) -> None:
        """Present the kit's certificate from now on, so that renewing needs no restart."""
        kit = self._kit
        if (certificate := kit.certificate_file.read_bytes()) == self._certificate:
            return
        read_secret(kit.server_key_file)
        try:
            self._tls.load_cert_chain(kit.certificate_file, kit.server_key_file)
        except ssl.SSLError:
            raise InputError(
                f"{kit.certificate_file} does not go with {kit.server_key_file.name}; "
                f"run `hyperderm renew {kit.folder}`"
            ) from None
        self._certificate = certificate

    def _flower_app(self) -> Starlette:
        logging.getLogger("flwr").setLevel(logging.CRITICAL)  # It reports every request.
        app = create_app()
        app.state.linkstate_factory.state_instance = self.state
        app.state.enable_supernode_auth = True
        # Last in the list is innermost: behind Flower's authentication.
        app.user_middleware.append(Middleware(SiteAccess, self._kit, self.state, self.notifier))
        return app


def _listen(address: Address, interface: str | None) -> socket.socket:
    interface = interface or _interface_for(address.host)
    family = socket.AF_INET6 if ":" in interface else socket.AF_INET
    try:
        listener = socket.create_server(
            (interface, address.port), family=family, dualstack_ipv6=interface == "::"
        )
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(
            f"cannot listen on port {address.port} of {interface} "
            f"({cause}); stop what holds the port, or check --listen"
        ) from None
    # Small answers would otherwise wait 40 ms each for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _interface_for(host: str) -> str:
    """A federation on one machine stays on it. Any other listens on every interface."""
    try:
        ip = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        return "0.0.0.0"
    return str(ip) if ip.is_loopback else {4: "0.0.0.0", 6: "::"}[ip.version]
