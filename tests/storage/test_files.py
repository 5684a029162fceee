import errno
import os
import resource
import stat

import pytest

from hyperderm.storage.files import append_line, write_atomically


@pytest.mark.parametrize("write", [write_atomically, append_line])
def test_a_new_file_is_synced_and_then_its_name(tmp_path, monkeypatch, write):
    synced, path = [], tmp_path / "file"
    monkeypatch.setattr(os, "fsync", lambda it: synced.append((os.fstat(it).st_ino, path.exists())))
    write(path, "content")
    assert synced[0][0] == path.stat().st_ino
    assert synced[1:] == [(tmp_path.stat().st_ino, True)]


def test_a_file_system_that_cannot_sync_folders_is_written_to_but_a_failing_disk_is_told(
    tmp_path, monkeypatch
):
    def fail_on_folders(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fail_on_folders)
    code = errno.EINVAL
    write_atomically(tmp_path / "file", "content")
    assert (tmp_path / "file").read_text() == "content"
    code = errno.EIO
    with pytest.raises(OSError, match="Input/output"):
        write_atomically(tmp_path / "file", "content")


def test_a_line_that_does_not_fit_leaves_no_half_for_the_next_to_join(tmp_path):
    path, limits = tmp_path / "log", resource.getrlimit(resource.RLIMIT_FSIZE)
    append_line(path, "first")
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            append_line(path, "much too long")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    append_line(path, "second")
    assert path.read_text() == "first\nsecond\n"
