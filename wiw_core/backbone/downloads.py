"""Fetch a model of the catalogue from Hugging Face, going on from the byte at which an earlier try stopped.

huggingface_hub lists the files and supplies the address, the token and the offline switch. It does not fetch them:
its newer releases delete a part-fetched file, and none of them can be cancelled from another thread.
"""

import contextlib
import fnmatch
import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ..files import require_space
from ..progress import SILENT, Progress
from .catalogue import ModelSource
from .files import find_files, read_header

BLOCK_BYTES = 2**18
TIMEOUT_SECONDS = 20
RETRY_WAITS = (0.1, 1, 3, 10)  # seconds before each retry; the list starts over once new bytes arrive


class UnavailableError(Exception):
    """A model could not be fetched."""


@dataclass(frozen=True)
class _RemoteFile:
    url: str
    size: int
    sha256: str | None  # the hub gives it for large files only
    target: Path
    partial: Path  # named after the content, so that bytes of two versions of a file are never joined

    @property
    def checked(self) -> Path:
        """Where the file waits, whole and checked, for the rest of its model."""
        return self.partial.with_suffix(".checked")

    @property
    def stored(self) -> int:
        return max(_size(self.checked), _size(self.partial))


def _size(file: Path) -> int:
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0


def _staging(source: ModelSource, folder: Path) -> Path:
    """It is on the target's own drive, and holds no file with a suffix that ComfyUI lists."""
    return folder / ".downloads" / f"{source.name}.parts"


def staged_bytes(source: ModelSource, folder: Path) -> int:
    """How much of the model an unfinished download has left in `folder`."""
    return sum(map(_size, _staging(source, folder).glob("*")))


def discard(source: ModelSource, folder: Path) -> None:
    """Delete what an unfinished download has left."""
    with _locked(source, folder):
        shutil.rmtree(_staging(source, folder), ignore_errors=True)


def is_whole(path: Path) -> bool:
    """Whether every weight file of the model at `path` is there at its full length."""
    try:
        for file in find_files(path):
            read_header(file)
    except (ValueError, OSError):
        return False
    return True


@contextlib.contextmanager
def _locked(source: ModelSource, folder: Path) -> Iterator[None]:
    """Keeps a server and a command that share a models folder from writing the same file."""
    import filelock

    (parent := _staging(source, folder).parent).mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(parent / f"{source.name}.lock", timeout=0):
            yield
    except filelock.Timeout:
        raise UnavailableError(f"Another program is downloading {source.name} into {folder}.") from None


def _reason(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0]


def _list_files(source: ModelSource, folder: Path) -> list[_RemoteFile]:
    import huggingface_hub as hub
    from huggingface_hub.hf_api import RepoFile

    try:
        entries = list(hub.list_repo_tree(source.repository, revision=source.revision, recursive=True))
    except Exception as error:  # the client's errors share no base class from one release to the next
        raise OSError(f"the list of its files did not arrive ({_reason(error)})") from error
    files = []
    for entry in entries:
        if isinstance(entry, RepoFile) and fnmatch.fnmatchcase(entry.path, source.remote):
            # Only the last part of the hub's path is used, so that no answer can name a place outside the folder.
            inside = PurePosixPath(source.remote).with_name(Path(entry.path).name) if source.is_folder else ""
            sha256 = entry.lfs.sha256 if entry.lfs else None
            content = hashlib.sha256(f"{entry.path} {sha256 or entry.blob_id}".encode()).hexdigest()[:16]
            url = hub.hf_hub_url(source.repository, entry.path, revision=source.revision)
            partial = _staging(source, folder) / f"{content}.part"
            files.append(_RemoteFile(url, entry.size, sha256, folder / source.name / inside, partial))
    if not files:
        raise ValueError(f"the repository has no {source.remote}")
    return files


def _blocks_on_disk(file: Path) -> Iterator[bytes]:
    with file.open("rb") as opened:
        yield from iter(lambda: opened.read(BLOCK_BYTES), b"")


def _blocks_from_hub(file: _RemoteFile, start: int, progress: Progress) -> Iterator[bytes]:
    """The file from byte `start` to its end, over as many connections as it takes."""
    import requests
    from huggingface_hub.utils import build_hf_headers

    waits = iter(RETRY_WAITS)
    while start < file.size:
        headers = {**build_hf_headers(), "Range": f"bytes={start}-", "Accept-Encoding": "identity"}
        try:
            with requests.get(file.url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
                response.raise_for_status()
                position = start if response.status_code == 206 else 0  # some mirrors ignore the range
                for block in response.iter_content(BLOCK_BYTES):
                    new, position = block[max(0, start - position) :], position + len(block)
                    if position > file.size:
                        raise ValueError(f"{file.target.name} is longer than the hub says")
                    if new:
                        start, waits = position, iter(RETRY_WAITS)
                    yield new
            if start < file.size:
                raise requests.ConnectionError("the connection closed early")
        except requests.RequestException as error:
            status = 0 if error.response is None else error.response.status_code
            if 400 <= status < 500 and status != 429:
                raise OSError(f"the hub refused {file.target.name} with status {status}") from error
            if (wait := next(waits, None)) is None:
                cause = f"status {status}" if status else type(error).__name__
                raise OSError(f"the connection failed ({cause}). What has arrived is kept") from error
            progress.check()
            time.sleep(wait)


def _is_in_place(file: _RemoteFile, progress: Progress) -> bool:
    """Whether the target already is this very file, as in a folder that was partly fetched by hand."""
    if not file.sha256 or _size(file.target) != file.size:
        return False
    digest = hashlib.sha256()
    for block in _blocks_on_disk(file.target):
        digest.update(block)
        progress.check()
    return digest.hexdigest() == file.sha256


def _fetch(file: _RemoteFile, progress: Progress) -> None:
    digest = hashlib.sha256()
    with file.partial.open("ab") as output:
        for block in _blocks_on_disk(file.partial):
            digest.update(block)
            progress.check()
        for block in _blocks_from_hub(file, output.tell(), progress):
            output.write(block)
            digest.update(block)
            progress.advance(len(block))
        output.flush()
        os.fsync(output.fileno())
    if _size(file.partial) != file.size or file.sha256 not in (None, digest.hexdigest()):
        file.partial.unlink()
        raise ValueError(f"{file.target.name} arrived damaged, and was deleted. Download it again")
    file.partial.replace(file.checked)


def _download(source: ModelSource, folder: Path, progress: Progress) -> None:
    files, staging = _list_files(source, folder), _staging(source, folder)
    progress.start(sum(file.size for file in files))
    progress.advance(sum(file.stored for file in files))
    staging.mkdir(exist_ok=True)
    for stale in set(staging.iterdir()) - {path for file in files for path in (file.partial, file.checked)}:
        stale.unlink()  # part of a file that the hub has since replaced
    wanted = []
    for file in files:
        if _is_in_place(file, progress):
            progress.advance(file.size - file.stored)
        else:
            wanted.append(file)
    require_space(folder, sum(file.size - file.stored for file in wanted), "it")
    for file in wanted:
        if not file.checked.exists():
            _fetch(file, progress)
    for file in wanted:
        file.target.parent.mkdir(parents=True, exist_ok=True)
        file.checked.replace(file.target)
    shutil.rmtree(staging)
    find_files(folder / source.name)  # raises if the repository itself lacks a shard


def download(source: ModelSource, folder: Path, progress: Progress = SILENT) -> None:
    """Fetch the model into `folder`, such as models/vae. It appears under its name only once it is whole.

    `progress` counts bytes, beginning with those of an earlier try. Cancelling keeps what has arrived.
    """
    try:
        with _locked(source, folder):
            _download(source, folder, progress)
    except (ValueError, OSError) as error:
        reason = _reason(error).rstrip(".")
        raise UnavailableError(f"{source.name} could not be downloaded from {source.page}: {reason}.") from error
