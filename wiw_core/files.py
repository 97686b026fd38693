"""Guards for reading users' files, and writes that a cancel, a crash or a full disk never leaves half done."""

import contextlib
import os
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path


def cache_folder() -> Path:
    """This user's folder for the private ComfyUI, downloaded models and finished chunks. It is outside the pack."""
    base = os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("WIW_CACHE") or Path(base) / "world-in-world").absolute()


class TooLargeError(ValueError):
    """A file, or what it unpacks to, is past its limit."""


def _in_words(size: int) -> str:
    return f"{size >> 30} GiB" if size >= 2**30 else f"{size >> 20} MiB"


def require_file_size(path: Path, max_bytes: int) -> None:
    if path.stat().st_size > max_bytes:
        raise TooLargeError(f"it is over {_in_words(max_bytes)}")


def require_unpacked_size(archive: zipfile.ZipFile, max_bytes: int) -> None:
    """Refuse an .npz, before unpacking it, if any of its arrays is larger than that."""
    if any(member.file_size > max_bytes for member in archive.infolist()):
        raise TooLargeError(f"it unpacks to more than {_in_words(max_bytes)}")


@contextlib.contextmanager
def reading(path: Path, what: str, max_bytes: int | None = None) -> Iterator[None]:
    """Refuse a missing or oversized file, and put its name and `what` it should be before any ValueError's reason."""
    try:
        if not path.exists():
            raise ValueError("it does not exist")
        if max_bytes:
            require_file_size(path, max_bytes)
        yield
    except ValueError as error:
        reason = str(error).rstrip(".")
        if reason.startswith(f"{path.name} "):  # so that the name is said only once
            reason = "it" + reason.removeprefix(path.name)
        raise ValueError(f"{path.name} cannot be read as {what}: {reason}.") from error


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic_write(target: Path, keep_suffix: bool = False) -> Iterator[Path]:
    """Yield a hidden path to write a file or folder to. It is renamed to `target` if the block ends with no error.

    `keep_suffix` is for writers that choose a format by the name.
    """
    partial = target.with_name(f".{target.name}.part{target.suffix * keep_suffix}")
    target.parent.mkdir(parents=True, exist_ok=True)
    _remove(partial)  # left by a process that was killed
    try:
        yield partial
        if partial.is_file():
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        partial.replace(target)
    finally:
        _remove(partial)


def require_space(folder: Path, size: int, what: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if (free := shutil.disk_usage(folder).free) < size:
        raise ValueError(f"{what} needs {size / 1e9:.1f} GB, and {folder} has {free / 1e9:.1f} free.")
