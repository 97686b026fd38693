"""A body and the warp round it as two Views, which share the work of rendering."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from ..files import cache_folder
from ..render.spill import Spill
from ..render.view import Picture, Renderer, View

BODY, WARP = 0, 1
Orderer = Callable[[int, Picture], tuple[Picture, Picture]]  # a frame's number and its warp → its body and its warp


class Layers(NamedTuple):
    body: View
    warp: View


class LayerRenderer:
    """Renders one layer. Each frame yields the other layer too, which waits in `spill` for that layer's reader."""

    def __init__(self, layer: int, warp: View, start_orderer: Callable[[], Orderer], spill: Spill) -> None:
        self.layer, self.warp, self.start_orderer, self.spill = layer, warp, start_orderer, spill

    @functools.cached_property
    def _renderers(self) -> tuple[Renderer, Orderer]:
        return self.warp.start(), self.start_orderer()

    def _frame(self, frame: int) -> Picture:
        if waiting := self.spill.take(frame, self.layer, self.warp.device):
            return waiting
        render_warp, order = self._renderers
        pictures, other = order(frame, render_warp(torch.tensor([frame]))), WARP if self.layer == BODY else BODY
        self.spill.put(frame, other, pictures[other])
        return pictures[self.layer]

    def __call__(self, frames: Tensor) -> Picture:
        return Picture(*map(torch.cat, zip(*map(self._frame, frames.tolist()))))


def layers(warp: View, start_orderer: Callable[[], Orderer], folder: Path | None = None) -> Layers:
    """The layer that is read second waits in a nameless file in `folder`, by default the user's cache."""
    spill = Spill(len(warp.camera), warp.camera.size, folder or cache_folder())

    def view(layer: int) -> View:
        start = functools.partial(LayerRenderer, layer, warp, start_orderer, spill)
        return View(warp.scene, warp.camera, start, warp.device, is_warp=layer == WARP)

    return Layers(view(BODY), view(WARP))
