"""What a camera sees of some evidence (paper eq. 2 and 3), rendered on demand."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..camera.camera import Camera
from ..scene.fingerprint import Fingerprint
from ..scene.scene import Scene

BATCH_PIXELS = {"cpu": 2**19, "cuda": 2**22}  # a CPU does best within its cache; a GPU wants more at once


class Picture(NamedTuple):
    rgb: Tensor  # [n, H, W, 3] in 0..1; black where there is no support
    support: Tensor  # [n, H, W], from 0 (no evidence) to 1
    depth: Tensor  # [n, H, W] along z; 0 where there is no support, inf for sky

    def only(self, kept: Tensor) -> "Picture":
        """With no evidence outside `kept`, which broadcasts to [n, H, W]."""
        kept = kept.to(self.support.device)
        return Picture(self.rgb * kept[..., None], self.support * kept, self.depth.where(kept, 0))


Renderer = Callable[[Tensor], Picture]  # frame numbers → those frames, on the view's device


@dataclass(frozen=True, eq=False)
class View:
    scene: Scene
    camera: Camera
    start: Callable[[], Renderer]  # makes a renderer. Only renderers hold device memory, and a View holds none
    device: torch.device
    is_warp: bool = True  # the scene itself, rather than one thing in it
    shot_camera: Camera | None = None  # the working camera of its shot, if `camera` is a different one

    @property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint(self.shot_camera or self.camera, self.scene.content)

    def pictures(self, frames: Sequence[int] | None = None) -> Iterator[Picture]:
        """Those frames, or all, a few at a time, so that memory does not grow with their number."""
        wanted = torch.tensor(range(len(self.camera)) if frames is None else frames)
        budget = BATCH_PIXELS.get(self.device.type, BATCH_PIXELS["cpu"])
        yield from map(self.start(), wanted.split(max(1, budget // (self.camera.size[0] * self.camera.size[1]))))

    def picture(self, frames: Sequence[int] | None = None) -> Picture:
        """Those frames, or all, on the CPU."""
        parts = [[tensor.cpu() for tensor in picture] for picture in self.pictures(frames)]
        return Picture(*(torch.cat(tensors) for tensors in zip(*parts)))

    @functools.cached_property
    def _whole(self) -> Picture:
        return self.picture()

    @property
    def rgb(self) -> Tensor:
        return self._whole.rgb

    @property
    def support(self) -> Tensor:
        return self._whole.support

    @property
    def depth(self) -> Tensor:
        return self._whole.depth


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _can_render(device: torch.device) -> bool:
    """Meshes are drawn in float64, and the depth test is a maximum over int64 keys. Apple's GPUs lack these."""
    try:
        keys = torch.zeros(1, dtype=torch.float64, device=device).add_(1).long()
        keys.scatter_reduce(0, keys - 1, keys, "amax")
    except torch.OutOfMemoryError:
        raise
    except (TypeError, RuntimeError):
        return False
    return True


def render_device(wanted: torch.device | None = None) -> torch.device:
    """Where views are rendered: on `wanted`, by default the GPU, or on the CPU if that device cannot do it."""
    device = torch.device(wanted or default_device())
    return device if device.type in ("cpu", "cuda") or _can_render(device) else torch.device("cpu")
