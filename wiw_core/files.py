"""Write files so that a cancel, a crash or a full disk never leaves half of one."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path


def cache_folder() -> Path:
    """This user's folder for the private ComfyUI, downloaded models and finished chunks. It is outside the pack."""
    base = os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("WIW_CACHE") or Path(base) / "world-in-world").absolute()


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic_write(target: Path) -> Iterator[Path]:
    """A hidden name for a file or folder, which becomes `target` once the block has finished."""
    partial = target.with_name(f".{target.name}.part")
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
