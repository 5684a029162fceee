"""Several hosts on one machine: a network namespace each, joined by a switch and nothing else."""

import os
import secrets
import shutil
import subprocess

from deployment.harness import needs

needs_namespaces = needs(shutil.which("ip") and os.geteuid() == 0, "root and iproute2")


class Network:
    def __init__(self):
        self._prefix = f"hyperderm-{secrets.token_hex(4)}"
        self._hosts = []

    def __enter__(self):
        self._add_namespace("switch")
        self._ip("switch", "link add switch0 up type bridge")
        return self

    def __exit__(self, *_):
        for host in ["switch", *self._hosts]:
            subprocess.run(["ip", "netns", "delete", self._namespace(host)], check=True)

    def address(self, host):
        if host not in self._hosts:
            self._plug_in(host)
        return f"10.77.0.{self._hosts.index(host) + 1}"

    def enter(self, host):
        """What to put before a command to run it on `host`."""
        self.address(host)
        return ["ip", "netns", "exec", self._namespace(host)]

    def cut(self, host):
        """Packets vanish at the switch, and neither end is told."""
        self._ip("switch", f"link set {self._port(host)} nomaster")

    def mend(self, host):
        self._ip("switch", f"link set {self._port(host)} master switch0 up")

    def _plug_in(self, host):
        self._add_namespace(host)
        self._hosts.append(host)
        peer = f"peer name eth0 netns {self._namespace(host)}"
        self._ip("switch", f"link add {self._port(host)} type veth {peer}")
        self._ip(host, f"address add {self.address(host)}/24 dev eth0")
        self._ip(host, "link set eth0 up")
        self._ip(host, "link set lo up")
        self.mend(host)

    def _add_namespace(self, host):
        subprocess.run(["ip", "netns", "add", self._namespace(host)], check=True)

    def _ip(self, host, command):
        subprocess.run(["ip", "-n", self._namespace(host), *command.split()], check=True)

    def _namespace(self, host):
        return f"{self._prefix}-{host}"

    def _port(self, host):
        return f"port{self._hosts.index(host)}"
