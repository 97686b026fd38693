"""Put footage and its geometry together as a Scene."""

import torch
from torch import Tensor

from ..camera.camera import Camera, lens
from ..camera.poses import between
from .depth import require_fit
from .scene import Scene
from .stitch import Geometry, steady_lens
from .video_reader import Footage


def assemble_scene(
    footage: Footage, geometry: Geometry, fov_x_degrees: float | None = None, mask: Tensor | None = None
) -> Scene:
    """The world frame is the first frame's camera. A field of view, if given, overrides the geometry's."""
    frames, size = len(footage.frames), footage.size
    require_fit("The depth", geometry.depth, frames, size)
    if geometry.intrinsics is None or fov_x_degrees:
        intrinsics = lens(size, fov_x_degrees).expand(frames, 4)
    else:
        intrinsics = steady_lens(geometry.intrinsics) * torch.tensor(size * 2)
    c2w = torch.eye(4).repeat(frames, 1, 1) if geometry.c2w is None else between(geometry.c2w[0], geometry.c2w)
    return Scene(footage.frames, geometry.depth, Camera(c2w, intrinsics, size), footage.playback, mask)
