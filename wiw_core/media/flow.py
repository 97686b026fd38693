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
POINTS_PER_ROW = 1024  # OpenCV's remap takes no side longer than 32767


def grey(frame: Tensor, size: Size) -> np.ndarray:
    """One frame [1, H, W, 3] as OpenCV's trackers take it."""
    return cv2.cvtColor(as_bytes(resize(frame.cpu(), size))[0].contiguous().numpy(), cv2.COLOR_RGB2GRAY)


def uv_grid(size: Size, device: torch.device | str = "cpu") -> Tensor:
    """Every pixel's centre [1, H, W, 2], as fractions of the width and height."""
    u, v = pixel_centres(size, device)
    return torch.stack(torch.broadcast_tensors(u / size[0], v / size[1]), dim=-1)[None]


def quick_flow(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The motion [h, w, 2] in pixels from one small grey image to another."""
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    solver.setFinestScale(1)
    solver.setVariationalRefinementIterations(0)
    return solver.calc(first, second, None)  # type: ignore[call-overload]


@functools.lru_cache(2)
def _pixel_grid(height: int, width: int) -> np.ndarray:
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1).astype(np.float32)


def warp_plane(plane: np.ndarray, flow: np.ndarray, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
    """For each pixel, the value of `plane` [h, w] or [h, w, C] where `flow` leads. Outside the frame it is 0."""
    return cv2.remap(plane, flow + _pixel_grid(*flow.shape[:2]), None, cv2.INTER_LINEAR, borderMode=border)


def sample_points(plane: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Bilinear values [C, N] of `plane` [h, w] or [h, w, C] at N positions, with pixel centres at whole numbers."""
    rows = -(-len(x) // POINTS_PER_ROW)
    maps = np.zeros((2, rows * POINTS_PER_ROW), np.float32)
    maps[0, : len(x)], maps[1, : len(x)] = x, y
    across, down = maps.reshape(2, rows, POINTS_PER_ROW)
    values = cv2.remap(plane, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.ascontiguousarray(values.reshape(maps.shape[1], -1)[: len(x)].T)


def reversed_flow(flow: np.ndarray) -> np.ndarray:
    """The flow from the second image back to the first. It is wrong where something is covered or uncovered."""
    return -warp_plane(flow, -flow, cv2.BORDER_REPLICATE)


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
