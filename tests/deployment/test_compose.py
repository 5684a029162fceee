"""docker-compose.yml as Compose itself reads it. No container is built or run here."""

import json
import os
import re
import shlex
import shutil
import subprocess
from graphlib import TopologicalSorter

import pytest

from deployment.harness import Processes, needs, wait_for
from deployment.namespaces import Network, needs_namespaces
from hyperderm.run.folder import RunFolder
from support import CHECKOUT, SCRIPTS, tiny_options

IS_VERSION_1 = subprocess.getoutput("docker-compose version --short").startswith("1.")
pytestmark = needs(shutil.which("docker-compose") and not IS_VERSION_1, "docker-compose 2 or later")
SITES = ["a", "b", "c", "d"]
CONTAINER_PATH = re.compile(r"(?<!\S)/(?=(kits?|data|demo|state|project)\b)")


def services(*overrides, project=CHECKOUT, **variables):
    files = [f"--file={CHECKOUT / name}" for name in ("docker-compose.yml", *overrides)]
    command = [
        "docker-compose",
        f"--project-directory={project}",
        *files,
        "config",
        "--format=json",
    ]
    environment = {"PATH": os.environ["PATH"], **variables}
    return json.loads(subprocess.check_output(command, env=environment))["services"]


def mounts(service):
    return {each["target"]: (each["source"], each.get("read_only")) for each in service["volumes"]}


@pytest.mark.parametrize(
    ("variables", "data"), [({}, "demo-"), ({"HYPERDERM_DATA": "/clinics"}, "/clinics/")]
)
def test_a_site_mounts_only_its_own_kit_and_data_read_only(variables, data):
    found = services(**variables)
    for name in SITES:
        assert mounts(found[f"site-{name}"]) == {
            "/kit": (f"kit-{name}", True),
            "/data": (f"{data}{name}", True),
            "/state": (f"state-{name}", None),
        }


def test_containers_are_not_root_and_can_write_their_volumes():
    dockerfile = (CHECKOUT / "Dockerfile").read_text()
    assert "\nUSER $UID:$GID\n" in dockerfile
    found = services()
    assert found["provision"]["build"]["args"]["UID"] == "1000"
    for service in found.values():
        assert "user" not in service
        volumes = {each["target"] for each in service["volumes"] if each["type"] == "volume"}
        assert volumes <= set(dockerfile.split())


def test_the_server_and_the_sites_are_checked_and_restarted():
    found = services()
    for name in ("server", *(f"site-{name}" for name in SITES)):
        assert found[name]["healthcheck"]["test"]
        assert found[name]["restart"] == "unless-stopped"


def test_the_override_gives_each_site_the_gpus():
    found = services("docker-compose.gpu.yml")
    for name in SITES:
        (device,) = found[f"site-{name}"]["deploy"]["resources"]["reservations"]["devices"]
        assert device["driver"] == "nvidia"


class Containers(Processes):
    """Each service as a process with a network, mounts and environment of its own."""

    def __init__(self, folder, network, services):
        super().__init__(folder)
        self._network, self._services, self._root = network, services, folder / "root"
        self._hosts = folder / "hosts"
        self._hosts.write_text("".join(f"{network.address(name)} {name}\n" for name in services))

    def up(self):
        after = {name: service.get("depends_on", {}) for name, service in self._services.items()}
        for name in TopologicalSorter(after).static_order():
            for other, need in after[name].items():
                self._await(other, need["condition"])
            self.spawn(name, self._inside(name, ["hyperderm", *self._services[name]["command"]]))

    def is_healthy(self, name):
        assert self.running[name].poll() is None
        kind, *words = self._services[name]["healthcheck"]["test"]
        check = words if kind == "CMD" else ["sh", "-c", *words]
        return subprocess.run(self._inside(name, check), capture_output=True).returncode == 0

    def _await(self, name, condition):
        if condition == "service_healthy":
            wait_for(lambda: self.is_healthy(name))
        else:
            self.ended(name)

    def _inside(self, name, command):
        service = self._services[name]
        steps = [["mount", "--bind", self._hosts, "/etc/hosts"]]
        for target, (source, read_only) in mounts(service).items():
            folders = [self.folder / "volumes" / source, self._rooted(target)]
            steps += [["mkdir", "-p", *folders]]
            steps += [["mount", "-o", "bind,ro" if read_only else "bind", *folders]]
        variables = [
            f"{key}={self._rooted(value)}" for key, value in service["environment"].items()
        ]
        steps += [["mkdir", "-p", self._rooted("/project")], ["cd", self._rooted("/project")]]
        environment = ["env", "-i", f"PATH={SCRIPTS}:{os.defpath}", "OMP_NUM_THREADS=1", *variables]
        steps += [["exec", *environment, *map(self._rooted, command)]]
        script = " && ".join(shlex.join(map(str, step)) for step in steps)
        return [*self._network.enter(name), "sh", "-c", script]

    def _rooted(self, text):
        return CONTAINER_PATH.sub(f"{self._root}/", text)


@pytest.mark.long
@needs_namespaces
def test_the_files_own_commands_train_a_model_with_each_service_in_its_own_namespace(tmp_path):
    found = services(project=tmp_path, HYPERDERM_OPTIONS=shlex.join(tiny_options()))
    with Network() as network, Containers(tmp_path, network, found) as containers:
        containers.up()
        containers.ended("submit")
    run = RunFolder.open(tmp_path / "runs" / "submit-1")
    assert run.is_finished()
    assert [record.sites for record in run.rounds()] == [SITES] * 3
    assert len(list(tmp_path.glob("volumes/state-?/runs/*/model.safetensors"))) == len(SITES)
