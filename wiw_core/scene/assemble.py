"""Put footage and its geometry together as a Scene, solving whatever the geometry lacks."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..camera.camera import Camera, lens, still_camera
from ..camera.poses import between
from .depth import require_fit
from .scene import Scene
from .solve import is_still, solve, track_clip
from .stitch import Geometry, steady_lens
from .video_reader import Footage


def assemble_scene(
    footage: Footage,
    geometry: Geometry | None,
    fov_x_degrees: float | None = None,
    mask: Tensor | None = None,
    advance: Callable[[], None] = lambda: None,
) -> Scene:
    """The world frame is the first frame's camera. A field of view, if given, overrides the geometry's.

    With no geometry everything is infinitely far, which is right for a camera that only turns.
    `advance` is called once a frame.
    """
    frames, size, intrinsics = len(footage.frames), footage.size, None
    if geometry:
        require_fit("The depth", geometry.depth, frames, size)
    if fov_x_degrees:
        intrinsics = lens(size, fov_x_degrees).expand(frames, 4)
    elif geometry and geometry.intrinsics is not None:
        intrinsics = steady_lens(geometry.intrinsics) * torch.tensor(size * 2)

    if geometry and geometry.c2w is not None and intrinsics is not None:
        # A network's poses jitter even on a tripod, and the model would take that for a move.
        if is_still(track_clip(footage.frames, mask, advance)[0]):
            camera = still_camera(frames, intrinsics, size)
        else:
            camera = Camera(between(geometry.c2w[0], geometry.c2w), intrinsics, size)
        return Scene(footage.frames, geometry.depth, camera, footage.playback, mask)

    solution = solve(footage.frames, geometry.depth if geometry else None, intrinsics, mask, advance)
    depth = geometry.depth if geometry else torch.full((frames, 1, 1), torch.inf)
    if (solution.depth_scales != 1).any():
        depth = depth * solution.depth_scales[:, None, None]
    return Scene(footage.frames, depth, solution.camera, footage.playback, mask, solution.breaks)
