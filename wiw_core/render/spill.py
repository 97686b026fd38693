"""Pictures that wait on disk for their one reader, so that RAM does not grow with their number."""

import shutil
import tempfile
import weakref
from collections.abc import Hashable
from pathlib import Path
from typing import IO

import torch

from ..grid import Size
from .view import Picture

CHANNELS = 5  # red, green, blue, support and depth, each as float32, so that nothing is rounded
MAX_DISK_FRACTION = 0.25  # of the free space: the pictures only save time, and the run's results need room too


class Spill:
    """One slot for each frame, in a nameless file that exists only while a picture is waiting."""

    def __init__(self, frames: int, size: Size, folder: Path) -> None:
        self._frames, self._size, self._folder = frames, size, folder
        self._slot_bytes = 4 * CHANNELS * size[0] * size[1]
        self._readers: dict[int, Hashable] = {}
        self._file: IO[bytes] | None = None

    def put(self, frame: int, reader: Hashable, picture: Picture) -> None:
        """Keep one frame for `reader`, unless the disk is short of room."""
        if self._file is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            if self._frames * self._slot_bytes > MAX_DISK_FRACTION * shutil.disk_usage(self._folder).free:
                return
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115 (closed by the finalizer)
            self._close = weakref.finalize(self, self._file.close)
        self._readers.pop(frame, None)  # a write that fails must not leave half a picture to be read
        self._file.seek(frame * self._slot_bytes)
        for maps in picture:
            self._file.write(maps.float().cpu().contiguous().numpy().data)
        self._readers[frame] = reader

    def take(self, frame: int, reader: Hashable, device: torch.device) -> Picture | None:
        """The frame that was kept for `reader`, if there is one. It is given only once."""
        if self._file is None or frame not in self._readers or self._readers[frame] != reader:
            return None
        self._file.seek(frame * self._slot_bytes)
        values = torch.frombuffer(bytearray(self._file.read(self._slot_bytes)), dtype=torch.float32).to(device)
        del self._readers[frame]
        if not self._readers:
            self._close()
            self._file = None
        planes = values.view(CHANNELS, *self._size[::-1])
        return Picture(planes[:3].view(1, *self._size[::-1], 3), planes[3:4], planes[4:])
