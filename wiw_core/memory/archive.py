"""Keys and values of single latents, held from their commit to their last read: in RAM, and past a budget on disk."""

import contextlib
import math
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import torch
from torch import Tensor

from ..evidence.blocks import Latent


class _Spilled:
    """A latent's layers in a file with no name, which the system removes even after a crash."""

    def __init__(self, like: Tensor, folder: Path | None) -> None:
        self._like = like
        self.file: IO[bytes] = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (closed by the archive)

    def __setitem__(self, layer: int, rows: Tensor) -> None:
        self.file.seek(layer * self._like.nbytes)
        self.file.write(rows.cpu().contiguous().view(torch.uint8).numpy().data)

    def __getitem__(self, layer: int) -> Tensor:
        rows = torch.empty_like(self._like, device="cpu")
        self.file.seek(layer * rows.nbytes)
        self.file.readinto(rows.view(torch.uint8).numpy().data)  # type: ignore[attr-defined]
        return rows


class Archive:
    def __init__(self, like: Tensor, layers: int, ram: float = math.inf, folder: Path | None = None) -> None:
        """`like` has the shape and type of one latent's rows in one layer, and `ram` is in bytes."""
        self._like, self._layers, self._ram, self._folder = like, layers, ram, folder
        self.held: dict[Latent, Tensor | _Spilled] = {}

    def put(self, latent: Latent, layer: int, rows: Tensor) -> None:
        if latent not in self.held:
            in_ram = sum(isinstance(each, Tensor) for each in self.held.values())
            if (in_ram + 1) * self._layers * rows.nbytes <= self._ram:
                where = rows.device if rows.is_meta else "cpu"
                self.held[latent] = rows.new_empty(self._layers, *rows.shape, device=where)
            else:
                self.held[latent] = _Spilled(self._like, self._folder)
        self.held[latent][layer] = rows

    def get(self, latent: Latent, layer: int) -> Tensor:
        return self.held[latent][layer]

    def discard(self, latents: Iterable[Latent]) -> None:
        for latent in latents:
            if isinstance(freed := self.held.pop(latent), _Spilled):
                with contextlib.suppress(OSError):  # on a full disk, closing fails to flush what is no longer wanted
                    freed.file.close()

    def close(self) -> None:
        self.discard(list(self.held))
