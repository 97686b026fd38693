"""Put a user's files where a private server's nodes can name them, without copying if possible."""

import contextlib
import hashlib
import os
import shutil
import sys
import uuid
from collections.abc import Sequence
from pathlib import Path

from ..environment import link_folder
from .sources import stem_of


def staged_name(source: Path, files: Sequence[Path]) -> str:
    """The same for the same file, so that the host's cache and a stopped run's chunks are found again."""
    stamps = [(str(file.absolute()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    plain = "".join(c if c.isalnum() or c == "-" else "_" for c in stem_of(source)[:40])
    return f"{hashlib.sha256(repr(stamps).encode()).hexdigest()[:10]}_{plain}{source.suffix[:16] * source.is_file()}"


def is_on_a_share(folder: Path) -> bool:
    """Whether it is on a Windows network drive, to which a junction cannot lead."""
    return folder.resolve().drive.startswith("\\\\")


def _link_file(link: Path, source: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    try:
        # To delete a link to a read-only file, Windows has to make the user's own file writable.
        if sys.platform != "win32" or os.access(source, os.W_OK):
            return os.link(source, link)
    except FileExistsError:
        raise
    except OSError:  # another drive
        pass
    shutil.copyfile(source, partial := link.with_name(uuid.uuid4().hex))
    partial.rename(link)


def _link_frames(folder: Path, files: Sequence[Path]) -> None:
    """A folder of only these files. Our own nodes read it, and unlike the host's they follow symbolic links."""
    (partial := folder.with_name(uuid.uuid4().hex)).mkdir(parents=True)
    for file in files:
        if sys.platform == "win32":  # where a symbolic link needs a privilege
            _link_file(partial / file.name, file)
        else:
            (partial / file.name).symlink_to(file.absolute())
    if not folder.exists():
        partial.rename(folder)


def link(target: Path, source: Path, files: Sequence[Path]) -> None:
    """`source` is a file, a folder, or a pattern that stands for `files`."""
    with contextlib.suppress(FileExistsError):  # staged meanwhile for another clip
        if source.is_file():
            _link_file(target, source)
        elif not source.is_dir():
            _link_frames(target, files)
        elif is_on_a_share(source):
            shutil.copytree(source, partial := target.with_name(uuid.uuid4().hex), copy_function=shutil.copyfile)
            partial.rename(target)
        else:
            link_folder(target, source)
