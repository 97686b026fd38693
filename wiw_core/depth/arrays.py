"""Read depth or masks from an .npy or .npz one frame at a time, where np.load would unpack all of it at once."""

import contextlib
import math
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from ..checks import DAMAGED_ARRAY
from ..files import TooLargeError, require_unpacked_size
from ..limits import require_within_limits

MAX_ARCHIVE_BYTES = 2**33  # of one array in an .npz, all of which is unpacked to verify its checksum
NAMES = ("disp", "depth", "depths")  # in an .npz, in order of preference; with none of them, the first array is read


@contextlib.contextmanager
def _damage_reported(path: Path) -> Iterator[None]:
    try:
        yield
    except TooLargeError as error:
        raise ValueError(f"{error}. Save it as .npy") from error
    except DAMAGED_ARRAY as error:
        raise ValueError(f"{path.name} is not a readable array of numbers.") from error


class DepthArray:
    """An open array of shape [T, H, W] or [H, W], with any further axes of length 1. `files` closes it."""

    def __init__(self, path: Path, files: contextlib.ExitStack, names: Sequence[str] = NAMES) -> None:
        self._path, self.name = path, ""  # the array's name in an .npz
        self.names: list[str] = []  # of all its arrays
        with _damage_reported(path):
            self._file: IO[bytes] = files.enter_context(path.open("rb"))
            self._is_archive = self._file.read(2) == b"PK"
            self._file.seek(0)
            if self._is_archive:
                archive = files.enter_context(zipfile.ZipFile(self._file))
                require_unpacked_size(archive, MAX_ARCHIVE_BYTES)
                members = {member.removesuffix(".npy"): member for member in archive.namelist()}
                candidates = [name for name in names if name in members] or list(members)
                self.name, self.names = candidates[0], list(members)
                self._file = files.enter_context(archive.open(members[self.name]))
            is_first_version = np.lib.format.read_magic(self._file) == (1, 0)
            read_header = (
                np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
            )
            stored, self._is_column_major, self._dtype = read_header(self._file)
            if self._dtype.hasobject:
                raise ValueError("it is pickled")
        shape = [length for length in stored if length != 1]
        if len(shape) not in (2, 3) or self._dtype.kind not in "fiub" or min(shape) < 1:
            raise ValueError(f"{path.name} must hold numbers of shape [T, H, W], not {self._dtype} {shape}.")
        self.shape = (math.prod(shape[:-2]), shape[-2], shape[-1])
        require_within_limits(path.name, 1, (shape[-1], shape[-2]))

    def _read(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.frombuffer(self._file.read(math.prod(shape) * self._dtype.itemsize), self._dtype).reshape(shape)

    def frames(self) -> Iterator[np.ndarray]:
        """Every frame [H, W] in turn, once."""
        with _damage_reported(self._path):
            if not self._is_column_major:
                yield from (self._read(self.shape[1:]) for _ in range(self.shape[0]))
            elif self._is_archive:  # each frame is spread over the whole array
                yield from self._read(self.shape[::-1]).T
            else:
                yield from np.memmap(self._path, self._dtype, "r", self._file.tell(), self.shape, "F")
