"""A clip's frames as one ordinary tensor that lives on disk, so that RAM does not grow with the clip."""

import math
import mmap
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from ..files import require_space


class Spool:
    """A file with no name, which the system removes with the last tensor that uses it, even after a crash."""

    def __init__(self, shape: Sequence[int], folder: Path) -> None:
        """Raises at once if the disk has no room for float32 values of that shape."""
        require_space(folder, 4 * math.prod(shape), "Keeping the frames")
        self._shape, self._file = tuple(shape), tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (closed by `tensor`)

    def write(self, batch: Tensor) -> None:
        self._file.write(batch.float().cpu().contiguous().numpy().data)

    def tensor(self) -> Tensor:
        """All that was written. The system reads each page when it is used, and drops it when RAM runs short."""
        with self._file as file:
            file.flush()
            mapping = mmap.mmap(file.fileno(), 0)
        frames = torch.frombuffer(mapping, dtype=torch.float32).view(self._shape)
        frames.wiw_mapping = mapping  # type: ignore[attr-defined]
        return frames

    def fill(self, batches: Iterable[Tensor]) -> Tensor:
        for batch in batches:
            self.write(batch)
        return self.tensor()


def one_at_a_time(frames: Tensor) -> Iterator[Tensor]:
    """Each frame [1, ...] in turn. A spooled tensor gives its pages back on the way."""
    mapping = getattr(frames, "wiw_mapping", None)
    for frame in frames.split(1):
        yield frame
        if hasattr(mapping, "madvise"):  # Windows has no such call, and trims a process's pages by itself
            mapping.madvise(mmap.MADV_DONTNEED)  # type: ignore[union-attr]
