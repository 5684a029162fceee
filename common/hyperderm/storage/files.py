"""Writing files so that a crash or a full disk leaves the old content or the new, never a mix."""

import errno
import os
from pathlib import Path

# Windows, a folder that may be written but not listed, and some network file systems.
_CANNOT_SYNC_A_FOLDER = (errno.EACCES, errno.EBADF, errno.EINVAL, errno.ENOTSUP)


def write_atomically(path: Path, content: bytes | str, *, private: bool = False) -> None:
    """Replace `path` with `content`. A private file is readable by its owner alone."""
    partial = path.with_name(f".{path.name}.partial")
    mode = 0o600 if private else 0o666
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        _sync_folder(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def append_line(path: Path, line: str) -> None:
    """Add a line that is on disk when this returns. A failure leaves none of it."""
    with path.open("ab", buffering=0) as file:
        end, rest = file.tell(), f"{line}\n".encode()
        try:
            while rest:
                rest = rest[file.write(rest) :]
            os.fsync(file.fileno())
        except OSError:
            file.truncate(end)
            raise
    if not end:
        _sync_folder(path.parent)


def _sync_folder(folder: Path) -> None:
    """A file's name is part of its folder: without this, a power cut can bring the old one back."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC_A_FOLDER:
            raise
