"""Provisioning, enrolment and control, with no server running."""

import shutil
import stat

import pytest

from hyperderm.deployment.keys import make_key, read_public_key
from hyperderm.errors import InputError
from hyperderm_client.deployment.kit import SiteKit
from hyperderm_client.deployment.site_file import SiteSettings, load_site_settings
from hyperderm_server.deployment.jobs.control import Control, Submission
from hyperderm_server.deployment.provisioning import certificates
from hyperderm_server.deployment.provisioning.enrolment import (
    add_site,
    provision,
    revoke_site,
    site_folder,
)
from hyperderm_server.deployment.provisioning.kit import ServerKit
from support import hyperderm


@pytest.fixture
def kit(tmp_path):
    return provision(tmp_path / "kits", "fl.example.org", 9092, ["a", "b"])


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_provision_writes_private_kits_that_share_one_authority(tmp_path):
    hyperderm("provision", tmp_path, "--host", "fl.example.org", "--sites", "a, b", umask=0)
    kits = [tmp_path / "server", tmp_path / "sites/a", tmp_path / "sites/b"]
    assert len({(kit / "ca.crt").read_bytes() for kit in kits}) == 1
    assert {mode(kit) for kit in kits} == {0o700}
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    secrets = {path for path in files if b"PRIVATE KEY" in path.read_bytes()}
    assert {str(path.relative_to(tmp_path)) for path in secrets} == {
        "server/ca.key",
        "server/server.key",
        "sites/a/site.key",
        "sites/b/site.key",
    }
    assert {mode(path) for path in secrets} == {0o600}
    assert len({path.read_bytes() for path in secrets}) == 4


def test_provision_never_replaces_keys(kit):
    before = kit.authority_key_file.read_bytes()
    again = ("provision", kit.folder.parent, "--host", "other")
    assert "not empty" in hyperderm(*again, status=2).stderr
    hyperderm(*again, "--keep")
    assert kit.authority_key_file.read_bytes() == before


@pytest.mark.parametrize(
    ("host", "names", "cause"),
    [
        ("https://fl.example.org", ["a"], "name or IP address alone"),
        ("fl.example.org:9092", ["a"], "name or IP address alone"),
        ("0.0.0.0", ["a"], "cannot reach"),
        ("localhost", ["../a"], "cannot name a site"),
        ("localhost", ["a", "A"], "two sites would be named"),
    ],
)
def test_a_bad_host_or_name_writes_nothing(tmp_path, host, names, cause):
    with pytest.raises(InputError, match=cause):
        provision(tmp_path, host, 9092, names)
    assert not list(tmp_path.iterdir())


def test_a_site_enrols_with_the_public_half_of_its_own_key(kit, tmp_path):
    own = tmp_path / "own"
    hyperderm("make-key", own)
    hyperderm("add-site", kit.folder, "c", "--key", own / "site.pub")
    assert not (site_folder(kit, "c") / "site.key").exists()
    assert kit.allow_list.sites["c"] == read_public_key(own / "site.pub")
    shutil.copytree(site_folder(kit, "c"), own, dirs_exist_ok=True)
    assert SiteKit.open(own).private_key.key_size == 384


def test_a_key_is_enrolled_once_and_a_private_key_never(kit, tmp_path):
    revoke_site(kit, "a")
    for key, cause in [
        ("a/site.pub", "enrolled before"),
        ("b/site.pub", "enrolled before"),
        ("b/site.key", "not a site's public key"),
    ]:
        with pytest.raises(InputError, match=cause):
            add_site(kit, "c", tmp_path / "c", site_folder(kit, key))
    add_site(kit, "a", tmp_path / "new-a", make_key(tmp_path / "new-key"))
    assert set(kit.allow_list.sites) == {"a", "b"}


def test_a_key_that_others_can_read_is_refused(kit):
    (site_folder(kit, "a") / "site.key").chmod(0o644)
    with pytest.raises(InputError, match="chmod 600"):
        SiteKit.open(site_folder(kit, "a")).private_key  # noqa: B018


def test_one_kind_of_kit_is_not_taken_for_the_other(kit):
    with pytest.raises(InputError, match="not a site's kit"):
        SiteKit.open(kit.folder)
    with pytest.raises(InputError, match="not a server's kit"):
        ServerKit.open(site_folder(kit, "a"))


def test_control_is_closed_to_other_accounts_even_after_a_careless_copy(kit):
    kit.folder.chmod(0o777)
    Control(ServerKit.open(kit.folder))
    assert mode(kit.folder) == mode(kit.folder / "control") == 0o700


def test_one_server_and_one_run_at_a_time(kit, tmp_path):
    control = Control(kit)
    assert "no server runs" in hyperderm("status", kit.folder, status=1).stderr
    with control.serving():
        assert "already runs" in hyperderm("server", kit.folder, status=2).stderr
    control.post(Submission(run=tmp_path / "first", wait_s=0))
    with pytest.raises(InputError, match="busy with"):
        control.post(Submission(run=tmp_path / "second", wait_s=0))
    assert control.stop().run == tmp_path / "first"
    assert control.submission() is None


def test_the_coordinator_is_warned_before_the_certificate_expires(kit, caplog):
    certificates.warn_of_expiry(kit)
    assert not caplog.text
    certificates.issue_certificate(kit, kit.address.host, days=10)
    certificates.warn_of_expiry(kit)
    assert "hyperderm renew" in caplog.text


def test_the_site_file_shows_every_setting_at_its_default(kit, tmp_path):
    file = SiteKit.open(site_folder(kit, "a")).site_file
    untouched = load_site_settings(file, tmp_path)
    file.write_text(file.read_text().replace("\n#", "\n"))
    assert load_site_settings(file, tmp_path) == untouched == SiteSettings(data=tmp_path)
    assert all(
        f"\n{key}:" in file.read_text() for key in SiteSettings.model_fields.keys() - {"data"}
    )


def test_a_slip_in_the_site_file_is_named(kit, tmp_path):
    file = SiteKit.open(site_folder(kit, "a")).site_file
    file.write_text("core: 2\n")
    with pytest.raises(InputError, match=r"site\.yaml.*did you mean 'cores'"):
        load_site_settings(file, tmp_path)
