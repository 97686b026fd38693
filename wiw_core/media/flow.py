"""Dense optical flow between a clip's frames."""

import functools

import cv2
import numpy as np
import torch
from torch import Tensor

from ..grid import Size
from ..images import as_bytes, pixel_centres, resize, sample
from .frames import Frames

MIN_SIDE = 32  # pixels: OpenCV's DIS flow needs room for its patches and its pyramid


def grey(frame: Tensor, size: Size) -> np.ndarray:
    """One frame [1, H, W, 3] as OpenCV's trackers take it."""
    return cv2.cvtColor(as_bytes(resize(frame.cpu(), size))[0].contiguous().numpy(), cv2.COLOR_RGB2GRAY)


def uv_grid(size: Size, device: torch.device | str = "cpu") -> Tensor:
    """Every pixel's centre [1, H, W, 2], as fractions of the width and height."""
    u, v = pixel_centres(size, device)
    return torch.stack(torch.broadcast_tensors(u / size[0], v / size[1]), dim=-1)[None]


class Flow:
    """Optical flow between any two frames. It is computed at `size`, and cached for the last few pairs."""

    def __init__(self, frames: Frames, size: Size) -> None:
        self.size = size = (max(MIN_SIDE, size[0]), max(MIN_SIDE, size[1]))
        solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        image = functools.lru_cache(8)(lambda frame: grey(frames[torch.tensor([frame])], size))

        @functools.lru_cache(16)
        def field(first: int, second: int) -> Tensor:
            pixels = solver.calc(image(first), image(second), None)  # type: ignore[call-overload]
            return torch.from_numpy(pixels)[None] / torch.tensor(size)

        self._field = field

    def __call__(self, first: int, second: int, at: Tensor) -> Tensor:
        """The motion from frame `first` to `second` at the positions `at` [1, h, w, 2], in fractions of the frame."""
        return sample(self._field(first, second).to(at.device), at[..., 0], at[..., 1])
