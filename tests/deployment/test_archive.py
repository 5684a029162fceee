"""What a site keeps of a run."""

import shutil

import pytest

from hyperderm.adaptation.joining import Joining
from hyperderm.data.manifest import read_manifest
from hyperderm.network.inference import Scorer
from hyperderm.settings import Machine, Recipe
from hyperderm.storage.finding import find_model
from hyperderm.storage.model_file import read_card, read_model
from hyperderm.wire.requests import Request
from hyperderm_client.deployment import conclusion
from hyperderm_client.deployment.archive import Archive
from hyperderm_client.deployment.site_file import SiteSettings


@pytest.fixture
def finish(finished_run, tmp_path):
    """Ends a run at a site with so many test images. Gives its folder, and what began alone."""

    def finish(images):
        model, begun, job = read_model(finished_run.path), [], finished_run.job
        archive = Archive(tmp_path, SiteSettings(), begun.append)
        archive.folder = tmp_path / "runs" / job.name
        archive.folder.mkdir(parents=True)
        shutil.copy(finished_run.manifest, archive.folder)
        tested = [s for s in read_manifest(finished_run.manifest) if s.split == "test"][:images]
        recipe = job.settings.only(Recipe)
        request = Request(run=job.name, recipe=recipe, taxonomy=job.taxonomy, sites=3)
        archive.keep_final(request, model, tested, Scorer.of(model, Machine()).logits(tested))
        assert read_model(archive.folder).card == model.card
        return archive.folder, begun

    return finish


def test_a_site_with_no_test_image_still_gets_both_models(finish, tmp_path):
    folder, begun = finish(0)
    assert "own report" in (folder / "report.html").read_text()
    assert read_card(find_model(tmp_path)).adaptation
    assert find_model(tmp_path, own=False) == folder / "model.safetensors"
    assert not begun


def test_a_failure_to_adapt_leaves_the_federations_model_and_report(finish, tmp_path, monkeypatch):
    monkeypatch.setattr(conclusion, "own_model", lambda *_: 1 / 0)
    folder, _ = finish(12)
    joining = Joining.model_validate_json((folder / "joining.json").read_bytes())
    assert (joining.own, joining.federation.n) == (None, 12)
    assert find_model(tmp_path) == folder / "model.safetensors"


def test_training_alone_is_begun_again_after_a_restart(finish, tmp_path):
    folder, begun = finish(12)
    assert "not ready yet" in (folder / "report.html").read_text()
    Archive(tmp_path, SiteSettings(train_alone=False), begun.append).resume_alone()
    assert begun == [folder]
    Archive(tmp_path, SiteSettings(), begun.append).resume_alone()
    assert begun == [folder, folder]
