"""What a site keeps of a run."""

import numpy as np

from hyperderm.report import write_site_report
from hyperderm.storage.model_file import read_model
from hyperderm_client.deployment.archive import Archive
from hyperderm_client.deployment.site_file import SiteSettings


def test_a_site_with_no_test_image_still_gets_the_model(finished_run, tmp_path):
    model = read_model(finished_run.path)
    no_logits = np.zeros((0, len(model.card.taxonomy.classes)), np.float32)
    archive = Archive(tmp_path, SiteSettings(), write_site_report)
    archive.folder.mkdir()
    archive.keep_final(model, [], no_logits)
    assert read_model(archive.folder).card == model.card
    assert "own report" in (archive.folder / "report.html").read_text()
