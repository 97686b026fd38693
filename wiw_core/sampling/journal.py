"""Keep each finished chunk on disk, so that the same job, queued again, goes on from there.

A finished job stays too, until it ages out: a crash in any later node then costs no sampling.
"""

import contextlib
import dataclasses
import hashlib
import itertools
import logging
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from ..files import atomic_write

MAX_AGE_SECONDS = 7 * 24 * 3600  # since a job was last queued
MAX_TOTAL_BYTES = 2**31  # of all jobs: about 1,400 chunks at the default size


def digest(*values: Any) -> str:
    """A name for these values' contents. One that it cannot look into gets a name that matches nothing later."""
    total, tensors = hashlib.sha256(), dict[int, tuple[Tensor, bytes]]()

    def add(value: Any) -> None:
        parts: Iterable[Any] = ()
        if isinstance(value, Tensor):
            if id(value) not in tensors:  # every chunk names its prompt
                content = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
                tensors[id(value)] = value, hashlib.sha256(content.data).digest()
            total.update(tensors[id(value)][1])
            parts = str(value.dtype), *value.shape
        elif value is None or isinstance(value, (str, int, float, range, Path)):
            total.update(repr(value).encode())
        elif isinstance(value, Mapping):
            parts = value.items()
        elif isinstance(value, (list, tuple, set, frozenset)):
            parts = value if isinstance(value, (list, tuple)) else sorted(value)
        elif dataclasses.is_dataclass(value):
            parts = (getattr(value, field.name) for field in dataclasses.fields(value))
        elif hasattr(value, "__dict__") and not callable(value):
            parts = type(value).__name__, vars(value)
        else:
            parts = (time.time_ns(),)
        total.update(b"(")
        for part in parts:
            add(part)
        total.update(b")")

    add(values)
    return total.hexdigest()[:32]


class Journal:
    """One job's chunks, in a folder under `root`. It is a convenience, so a disk that refuses never stops the run."""

    def __init__(self, root: Path, name: str) -> None:
        self.root, self._folder = root, root / f"job-{name}"
        with contextlib.suppress(OSError):
            os.utime(self._folder)
        with contextlib.suppress(OSError):
            self._remove_old_jobs()

    def _remove_old_jobs(self) -> None:
        total = 0
        for queued, folder in sorted(((each.stat().st_mtime, each) for each in self.root.glob("job-*")), reverse=True):
            total += sum(file.stat().st_size for file in folder.iterdir())
            if folder != self._folder and (total > MAX_TOTAL_BYTES or queued < time.time() - MAX_AGE_SECONDS):
                shutil.rmtree(folder, ignore_errors=True)

    def _file(self, chunk: int) -> Path:
        return self._folder / f"{chunk}.safetensors"

    def finished(self, first: int = 0) -> list[Tensor]:
        """The chunks from `first` up to one that is missing or damaged."""
        chunks = []
        with contextlib.suppress(OSError, safetensors.SafetensorError, KeyError):
            for number in itertools.count(first):
                content = safetensors.torch.load(self._file(number).read_bytes())
                chunks.append(content[digest(*content.values())])
        return chunks

    def recording(self, chunks: Iterable[Tensor], first: int = 0) -> Iterator[Tensor]:
        """Pass a rollout's chunks through, and write those from `first` on, each under its checksum."""
        for number, chunk in enumerate(chunks):
            try:
                if number >= first:
                    with atomic_write(self._file(number)) as partial:
                        partial.write_bytes(safetensors.torch.save({digest(chunk): chunk.contiguous()}))
            except OSError as error:
                logging.warning("World in World cannot keep chunk %d for resuming: %s", number, error)
            yield chunk
