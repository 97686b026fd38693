"""Bring generated frames back to the source's size."""

from collections.abc import Iterator

from torch import Tensor

from ..checks import require_shape
from ..images import resize
from ..scene.shot import Shot


def finish(shot: Shot, frames: Tensor) -> Iterator[Tensor]:
    """The delivered frames [N, h, w, 3], one at a time at the camera's own size."""
    require_shape("The frames for this shot", frames.shape, (len(shot.camera), "H", "W", 3))
    return (resize(frame, shot.camera.size) for frame in frames.split(1))
