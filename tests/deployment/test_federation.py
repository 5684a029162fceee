"""One server and three sites, as separate processes over TLS, through the installed commands."""

import json
import ssl
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import torch

from data.builders import picture
from deployment.harness import PLANTED, Federation, wait_for
from hyperderm.adaptation.joining import STILL_TRAINING, Joining
from hyperderm.data import Frame
from hyperderm.data.images import read_picture
from hyperderm.data.manifest import read_manifest
from hyperderm.errors import RunError
from hyperderm.network import Batch
from hyperderm.run.folder import RunFolder
from hyperderm.settings import Recipe, Schedule, load_settings
from hyperderm.storage.finding import find_model
from hyperderm.storage.model_file import read_card, read_model
from hyperderm_client.deployment.kit import SiteKit
from hyperderm_client.deployment.supernode import check_connection
from hyperderm_server.deployment.jobs.submission import resume_submitted, submit_run
from hyperderm_simulation.runs import start_run
from report.looking import check_page
from support import hyperderm, tiny, tiny_options

SITES = ["a", "b", "c"]


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    with Federation(tmp_path_factory.mktemp("federation"), SITES, train_alone=["a"]) as federation:
        federation.start_all()
        yield federation


@pytest.fixture(scope="module")
def run(federation):
    out = federation.folder / "run"
    federation.start("submit", "submit", federation.kit.folder, "--out", out, *tiny_options())
    federation.ended("submit")
    return RunFolder.open(out)


@pytest.fixture(scope="module")
def site_folder(federation, run):
    return federation.site_kit("a") / "state" / "runs" / run.job.name


@pytest.fixture(scope="module")
def joining(site_folder):
    def finished():
        assert "Traceback" not in (site_folder / "alone.log").read_text()
        found = Joining.model_validate_json((site_folder / "joining.json").read_bytes())
        return found.why_no_alone != STILL_TRAINING and found

    return wait_for(finished)


def test_the_result_is_the_simulations(federation, run):
    federation.assert_same_as_simulation(run)


def test_submit_shows_progress_and_leaves_the_usual_folder(federation, run):
    assert all(f"Round {number}: " in federation.output("submit") for number in range(3))
    assert [record.sites for record in run.rounds()] == [SITES] * 3
    assert run.job.settings.masking is True
    assert all(file.stat().st_size for file in (run.config, run.model, run.result_file, run.report))


def test_status_lists_the_sites_that_are_online(federation):
    status = json.loads(hyperderm("status", federation.kit.folder, "--json").stdout)
    assert status["sites"] == dict.fromkeys(SITES, "online")


def test_the_server_learns_nothing_by_class_and_site(run):
    for scores in run.result().sites.values():
        told = {name for name, value in scores.model_dump().items() if value}
        assert told == {"accuracy", "balanced_accuracy"}


def test_nothing_contacts_anyone_but_the_server(federation, run):
    port = federation.kit.address.port
    assert not federation.contacts("server") | federation.contacts("submit")
    for name in SITES:
        assert f"127.0.0.1:{port}" in federation.contacts(name)
        assert federation.contacts(name) <= {
            f"{host}:{port}" for host in ("localhost", "127.0.0.1", "::1")
        }


def test_the_server_has_one_port_and_a_site_has_none(federation, run):
    def listening(name):
        sockets = psutil.Process(federation.running[name].pid).net_connections("all")
        return [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]

    assert listening("server") == [("127.0.0.1", federation.kit.address.port)]
    assert not any(listening(name) for name in SITES)


def test_each_site_keeps_an_audit_log(federation, run):
    entries = [entry for entry in federation.audit("a") if entry.get("run") == run.job.name]
    assert [(entry["kind"], entry.get("round")) for entry in entries][:4] == [
        ("survey", None),
        ("scatter", 0),
        ("score", 0),
        ("train", 1),
    ]
    assert all(entry["masking"] == "mask" and entry["public"]["size"] == 72 for entry in entries)


def test_a_site_gets_the_model_and_its_own_report(run, site_folder):
    own, servers = (read_model(each).network.state_dict() for each in (site_folder, run.path))
    torch.testing.assert_close(own, servers, rtol=0, atol=0)
    assert "own report" in (site_folder / "report.html").read_text()


def test_a_site_trains_alone_on_the_same_split_and_first_weights(run, site_folder, joining):
    settings = load_settings(site_folder / "alone.yaml")
    assert settings.only(Recipe) == run.job.settings.only(Recipe)
    assert (
        settings.only(Schedule)
        == run.job.settings.only(Schedule)
        != Schedule(rounds=settings.rounds)
    )
    assert settings.weights == str(site_folder / "first-backbone.safetensors")
    alone = RunFolder.open(site_folder / "alone")
    assert len(alone.rounds()) == 3
    assert alone.result().test.n == 24
    assert list(alone.result().sites) == ["a"]
    assert read_manifest(alone.manifest) == read_manifest(site_folder / "images.csv")


def test_a_site_learns_whether_joining_helped(federation, site_folder, joining, chromium, tmp_path):
    assert joining.own.n == joining.federation.n == joining.alone.n == 24
    assert joining.own.trust == read_card(find_model(federation.site_kit("a"))).trust
    assert joining.federation.trust == read_card(site_folder / "model.safetensors").trust
    alone = RunFolder.open(site_folder / "alone").result().test
    assert joining.alone.accuracy * 24 == pytest.approx(alone.accuracy * alone.n)
    assert joining.own_against_alone.verdict == "too few to tell"
    assert "too few to tell which is better" in (site_folder / "report.html").read_text()
    check_page(chromium, site_folder / "report.html", tmp_path)


def test_check_tests_data_and_connection_and_sends_nothing(federation, run):
    sent, kit = federation.audit("a"), federation.site_kit("a")
    said = hyperderm("client", kit, federation.data / "a.csv", "--check").stdout
    assert "120 usable images" in said
    assert "knows this site as a" in said
    assert "Would leave masked" in said
    assert federation.audit("a") == sent


def test_subtracting_two_models_gives_away_no_patient(federation, run, tmp_path):
    """Site a adds one training image. In a simulation, which has no such rule, it shows."""

    def sums_of(name, table=None):
        settings, out = tiny(rounds=0, data=table, cores=1), tmp_path / name
        done = (
            start_run(settings, out)
            if table
            else submit_run(federation.control, settings, out, 120)
        )
        card, network = read_model(done.path)
        counts = torch.tensor(card.class_counts)
        return counts, counts.sum() * network.feature_mean.double(), network, card

    data = federation.data
    kept = {name: (data / name).read_text() for name in ("a.csv", "all.csv")}
    before = sums_of("real-1"), sums_of("simulated-1", data / "all.csv")
    image = picture(data / "images" / "newcomer.png")
    newcomer = {"image": "images/newcomer.png", "label": "mel", "lesion_id": "newcomer"}
    newcomer |= {"site": "a", "split": "train"}
    try:
        for name, text in kept.items():
            row = ",".join(newcomer.get(key, "") for key in text.partition("\n")[0].split(","))
            (data / name).write_text(f"{text}{row}\n")
        after = sums_of("real-2"), sums_of("simulated-2", data / "all.csv")
    finally:
        for name, text in kept.items():
            (data / name).write_text(text)

    counts, features, network, card = after[1]
    pixels = read_picture(image, Frame.of(card.architecture))
    truth = network.backbone(Batch.of(pixels[None], torch.device("cpu"))).features[0].double()
    assert card.taxonomy.classes[(counts - before[1][0]).argmax()] == "mel"
    torch.testing.assert_close(features - before[1][1], truth, atol=1e-3, rtol=1e-2)
    assert torch.equal(after[0][0], before[0][0]) and torch.equal(after[0][1], before[0][1])
    assert after[0][3].calibration.channels == before[0][3].calibration.channels
    assert "1 training images wait or are withdrawn (1 mel)" in federation.output("a")


def test_a_site_answers_no_server_that_turns_masking_off(federation, run, tmp_path):
    with pytest.raises(RunError, match="0 of 3 sites answered"):
        submit_run(federation.control, tiny(masking=False), tmp_path / "run", wait_s=120)
    assert "error" in federation.audit("a")[-1]


def test_a_run_outlives_submit_and_can_be_stopped_and_resumed(federation, run, tmp_path):
    out, kit = RunFolder(tmp_path / "run"), federation.kit.folder
    options = tiny_options(rounds=10_000, warm_start=False)

    def stop_after_another_round():
        done = len(out.rounds())
        wait_for(lambda: len(out.rounds()) > done)
        hyperderm("stop", kit)

    federation.start("second", "submit", kit, "--out", out.path, *options)
    wait_for(out.rounds)
    federation.kill("second")
    stop_after_another_round()
    with ThreadPoolExecutor() as pool:
        resumed = pool.submit(resume_submitted, out)
        stop_after_another_round()
    with pytest.raises(RunError, match="was stopped"):
        resumed.result()
    assert [record.round for record in out.rounds()] == list(range(len(out.rounds())))


def test_a_planted_file_name_never_reaches_the_server(federation, run, tmp_path):
    """Not in a good run, and not in the error of a site whose table names a file as a label."""
    table = federation.data / "c.csv"
    before = table.read_text()
    table.write_text(before.replace(",nv,", f",{PLANTED}.png,", 1))
    try:
        with pytest.raises(RunError, match="resume"):
            submit_run(federation.control, tiny(), tmp_path / "run", wait_s=120)
    finally:
        table.write_text(before)
    assert PLANTED in federation.output("c")
    assert b"BAD_DATA" in federation.received()
    assert PLANTED.encode() not in federation.received()
    for file in (*run.path.rglob("*.*"), *(tmp_path / "run").iterdir()):
        assert PLANTED.encode() not in file.read_bytes()


def test_the_running_server_presents_a_renewed_certificate(federation):
    kit = federation.kit
    before = kit.certificate_file.read_text()
    hyperderm("renew", kit.folder)
    wait_for(lambda: ssl.get_server_certificate(("localhost", kit.address.port)) != before)
    assert check_connection(SiteKit.open(federation.site_kit("a"))) == "a"


def test_sites_are_added_and_revoked_and_leave_while_the_server_runs(federation, run):
    """Last, as it leaves the federation too small."""
    kit = federation.kit.folder
    hyperderm("add-site", kit, "d")
    assert check_connection(SiteKit.open(federation.site_kit("d"))) == "d"
    hyperderm("revoke-site", kit, "c")
    assert "has been revoked" in federation.ended("c", status=2)
    federation.running["b"].terminate()
    federation.ended("b")
    wait_for(lambda: federation.control.online() == ("a",))
    listed = hyperderm("status", kit).stdout.split()
    assert listed[-6:] == ["a", "online", "b", "offline", "d", "offline"]
