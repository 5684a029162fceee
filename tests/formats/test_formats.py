"""Each archive holds files as one format version stored them. Add archives; never change one.

The federation's keys were made for these tests and guard nothing. Its comparison keeps only the
model that the report draws, with a backbone of zeros.
"""

import json
import shutil
import tarfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import hyperderm
from hyperderm.data.manifest import write_manifest
from hyperderm.data.synthetic import write_synthetic
from hyperderm.deployment.keys import read_public_key
from hyperderm.errors import InputError
from hyperderm.run.folder import RunFolder
from hyperderm.settings import load_settings
from hyperderm_client.deployment.kit import SiteKit
from hyperderm_client.deployment.site_file import load_site_settings
from hyperderm_client.policy import Policy
from hyperderm_client.secure_aggregation.keyring import open_keyring
from hyperderm_client.secure_aggregation.ledger import SURVEY, Ledger
from hyperderm_client.training.site_state import SiteState
from hyperderm_server.aggregation.exchange import Exchange
from hyperderm_server.coordinator import Coordinator
from hyperderm_server.deployment.provisioning import enrolment
from hyperderm_server.deployment.provisioning.kit import ServerKit
from hyperderm_server.rounds.checkpoint import Checkpoint, read_fixed
from hyperderm_simulation import resume
from hyperderm_simulation.comparison.folder import ComparisonFolder
from hyperderm_simulation.comparison.plan import make_plan
from hyperderm_simulation.comparison.running import report_comparison
from hyperderm_simulation.preparation import partition_data
from hyperderm_simulation.sites import SimulatedSites


def unpacked(name, folder):
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
        for member in archive:
            (file := folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(archive.extractfile(member).read())
            file.chmod(member.mode)
    return folder


@pytest.fixture(scope="module", params=["version-1", "version-2"])
def stored(request, tmp_path_factory):
    return RunFolder.open(unpacked(request.param, tmp_path_factory.mktemp("stored")))


@pytest.fixture(params=["version-1-federation"])
def federation(request, tmp_path):
    return unpacked(request.param, tmp_path)


def test_a_stored_model_gives_the_answer_that_it_gave(stored):
    picture = (np.arange(32 * 32 * 3) % 251).astype(np.uint8).reshape(32, 32, 3)
    [answer] = hyperderm.load(stored.model, device="cpu").predict(picture)
    assert answer.differential == ("vasc", "akiec", "mel")
    assert answer.probabilities["vasc"] == pytest.approx(0.4604, abs=1e-3)
    assert answer.p_malignant == pytest.approx(0.5319, abs=1e-3)


def test_a_stored_model_can_be_adapted(stored, tmp_path):
    table = write_synthetic(tmp_path, 60, side=32, hard=True)  # other cameras
    adapted = hyperderm.adapt(stored.model, table, tmp_path / "own.safetensors", device="cpu")
    assert adapted.own.loss < adapted.given.loss
    assert hyperderm.load(adapted.path).card.adaptation


def test_a_stored_checkpoint_and_site_state_open(stored):
    checkpoint = Checkpoint.read(stored.checkpoint)
    assert (checkpoint.run_state.next_round, checkpoint.run_state.class_counts["nv"]) == (2, 84)
    assert checkpoint.kept["velocity"].any()
    assert SiteState(stored.path, 1).recall()["optimizer.0.step"] >= 1


def test_a_stored_runs_settings_and_records_open(stored):
    assert stored.job.settings.settled() == load_settings(stored.config).settled()
    assert (stored.job.settings.strategy, stored.job.settings.dimension) == ("fedavgm", 4)
    assert [record.round for record in stored.rounds()] == [0, 1]
    assert stored.result().test.accuracy == 0.8875


def test_an_unfinished_stored_run_goes_on_to_its_end(tmp_path, synthetic_table):
    """The archive has no images, so today's synthetic ones stand in, and for one more round."""
    run = RunFolder.open(unpacked("version-1", tmp_path))
    settings = run.job.settings.changed(rounds=2, processes=1)
    run._write_job(run.job.model_copy(update={"settings": settings}))
    run.result_file.unlink()
    write_manifest(run.manifest, partition_data(settings.changed(data=synthetic_table)).samples)
    sites = SimulatedSites(run)
    for name in sites.names:
        (folder := sites.folder(name) / run.job.name).mkdir(parents=True)
        shutil.copy(tmp_path / "round-1.safetensors", folder)

    *_, before, last = resume(tmp_path).rounds
    assert (before.round, last.round, last.sites) == (1, 2, before.sites)
    assert last.val.accuracy > 0.7 and run.is_finished()


def test_a_stored_runs_best_round_keeps_its_own_standardization(tmp_path):
    """The last round of format 1 fitted that anew, and was not always the best."""
    run = RunFolder.open(unpacked("version-1", tmp_path))
    stored = Checkpoint.read(run.checkpoint)
    stored._replace(weights=stored.weights + 1).write(run.checkpoint, 0)
    federation = SimpleNamespace(
        settings=run.job.settings,
        taxonomy=run.job.taxonomy,
        exchange=Exchange(None, 1),
    )
    Coordinator(run, federation)
    kept = [Checkpoint.read(run.checkpoint).best_weights, read_fixed(run.fixed_weights)]
    np.testing.assert_array_equal(np.concatenate(kept), stored.best_weights)


def test_stored_kits_open_and_can_be_renewed(federation):
    server, site = (
        ServerKit.open(federation / "kits/server"),
        SiteKit.open(federation / "kits/sites/a"),
    )
    assert str(site.address) == str(server.address) == "localhost:9092"
    assert site.authority == server.authority_file.read_text()
    assert site.private_key.curve.name == "secp384r1"
    assert server.allow_list.name_of(read_public_key(site.folder / "site.pub")) == "a"
    assert len(server.allow_list.revoked) == 1
    assert not load_site_settings(site.site_file, federation).allow_unmasked
    enrolment.renew(server, port=9093)
    assert server.address.port == 9093


def test_a_stored_ledger_still_forbids_and_a_stored_keyring_opens(federation):
    ledger = Ledger(federation / "ledger", Policy())
    assert ledger.conflict(SURVEY, frozenset("abc")) is None
    assert ledger.conflict(SURVEY, frozenset("abd")) == frozenset("abc")
    with open_keyring(federation / "masking") as keyring:
        assert [unused.offer.fewest_sites for unused in keyring.unused] == [3]


def test_a_stored_comparison_finds_its_runs_and_gives_the_table_that_it_gave(federation):
    folder = ComparisonFolder(federation / "comparison")
    [before] = json.loads(folder.json.read_text())["variants"]
    arms = report_comparison(folder).best.arms
    for arm, was in zip(arms, before["arms"], strict=True):
        means = {key: figure["mean"] for key, figure in was["figures"].items()}
        assert {key: arm.figures[key].mean for key in means} == pytest.approx(means)
    assert folder.report.exists()


def test_a_stored_comparison_goes_on_under_the_settings_that_it_had(federation):
    path = federation / "comparison"
    settings = load_settings(ComparisonFolder(path).config)
    plan = make_plan(settings, seeds=2)
    folder = ComparisonFolder.for_plan(path, plan)
    assert folder.as_stored(plan).settings == folder.commission().plan.settings != settings
    with pytest.raises(InputError, match=r"other settings \(proximal_mu=0.01\)"):
        ComparisonFolder.for_plan(path, make_plan(settings.changed(proximal_mu=1)))


def test_a_stored_plan_may_vary_a_heads_setting(tmp_path):
    plan = ComparisonFolder(unpacked("version-2", tmp_path)).commission().plan
    assert [variant.settings.curvature for variant in plan.variants()] == [0.1, 1]
