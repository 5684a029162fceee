"""A `submit` that is refused leaves nothing behind."""

import pytest

from hyperderm.errors import InputError
from hyperderm_server.deployment.jobs import preparation, submission
from hyperderm_server.deployment.jobs.control import Control, Submission
from support import tiny


@pytest.mark.parametrize("out", [None, "given"])
@pytest.mark.parametrize("cause", ["busy", "busy by now", "too few sites"])
def test_a_refused_submit_leaves_no_run_folder(kit, tmp_path, monkeypatch, out, cause):
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    control, other = Control(kit), Submission(run=tmp_path / "other", wait_s=0)
    if cause == "busy":
        control.post(other)
    elif cause == "busy by now":  # Another submit got in while this one fetched its backbone.
        monkeypatch.setattr(preparation, "require_tensorboard", lambda _: control.post(other))
    with pytest.raises(InputError, match="busy" if "busy" in cause else "sites"):
        submission.submit_run(control, tiny(masking="busy" not in cause), out and here / out, 0)
    assert {each.name for each in here.rglob("*")} <= {"runs"}
    assert control.submission() == (other if "busy" in cause else None)
