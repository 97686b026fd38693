"""Put footage and its geometry together as a Scene, solving whatever the geometry lacks."""

import torch
from torch import Tensor

from ..camera.camera import Camera, centred_intrinsics, still_camera
from ..camera.poses import between
from ..depth.maps import require_fit
from ..depth.stitch import Geometry, steady_intrinsics
from ..media.video_reader import Footage
from ..tracking.solve import Tracked, is_still, solve, track_clip
from .scene import Scene


def assemble_scene(
    footage: Footage,
    geometry: Geometry | None,
    fov_x_degrees: float | None = None,
    mask: Tensor | None = None,
    clip: Tracked | None = None,
) -> Scene:
    """The world frame is the first frame's camera. A field of view, if given, overrides the geometry's.

    With no geometry everything is infinitely far, which is right for a camera that only turns.
    `clip` is the footage's `track_clip`, if that is at hand.
    """
    frames, size, intrinsics = len(footage.frames), footage.size, None
    if geometry:
        require_fit("The depth", geometry.depth, frames, size)
    clip = clip or track_clip(footage.frames, mask)
    if fov_x_degrees:
        intrinsics = centred_intrinsics(size, fov_x_degrees).expand(frames, 4)
    elif geometry and geometry.intrinsics is not None:
        intrinsics = steady_intrinsics(geometry.intrinsics) * torch.tensor(size * 2)

    if geometry and geometry.c2w is not None and intrinsics is not None:
        # A network's poses jitter even on a tripod, and the model would take that for a move.
        if is_still(clip.tracks):
            camera = still_camera(frames, intrinsics, size)
        else:
            camera = Camera(between(geometry.c2w[0], geometry.c2w), intrinsics, size)
        return Scene(footage.frames, geometry.depth, camera, footage.playback, mask, clip.cuts)

    solution = solve(footage.frames, geometry.depth if geometry else None, intrinsics, clip)
    depth = geometry.depth if geometry else torch.full((frames, 1, 1), torch.inf)
    if (solution.depth_scales != 1).any():
        scales = solution.depth_scales[:, None, None]
        depth = depth.mul_(scales) if geometry and geometry.owns_depth else depth * scales
    return Scene(footage.frames, depth, solution.camera, footage.playback, mask, solution.breaks)
