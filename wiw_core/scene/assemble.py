"""Put footage and its geometry together as a Scene, solving whatever the geometry lacks."""

import math

import torch
from torch import Tensor

from ..camera.camera import Camera, centred_intrinsics, still_camera
from ..camera.poses import between
from ..depth.maps import require_fit
from ..depth.steady import slow_scales, steady_depth
from ..depth.stitch import Geometry, steady_intrinsics
from ..media.footage import Footage
from ..progress import SILENT, Progress
from ..tracking.followed import without_followed_subject
from ..tracking.points import Tracked
from ..tracking.shape import estimate_shape
from ..tracking.solve import solve, track_clip
from ..tracking.stillness import poses_are_jitter
from .scene import Scene


def _given_intrinsics(footage: Footage, geometry: Geometry | None, fov_x_degrees: float | None) -> Tensor | None:
    if fov_x_degrees:
        return centred_intrinsics(footage.size, fov_x_degrees).expand(len(footage.frames), 4)
    if geometry and geometry.intrinsics is not None:
        return steady_intrinsics(geometry.intrinsics) * torch.tensor(footage.size * 2)
    return None


def _estimates(camera: Camera, lens_was_given: bool, depth_ratio: float | None) -> tuple[str, ...]:
    """In the units of the widgets that override them."""
    fov = math.degrees(2 * math.atan(camera.size[0] / 2 / float(camera.intrinsics[:, 0].median())))
    found = [] if lens_was_given else [f"a field of view of {fov:.1f}°"]
    found += [f"a depth ratio of {depth_ratio:.3g}"] if depth_ratio else []
    return (f"Estimated {' and '.join(found)}.",) if found else ()


def assemble_scene(
    footage: Footage,
    geometry: Geometry | None,
    fov_x_degrees: float | None = None,
    mask: Tensor | None = None,
    clip: Tracked | None = None,
    progress: Progress = SILENT,
) -> Scene:
    """The world frame is the first frame's camera. A field of view, if given, overrides the geometry's.

    With no geometry everything is infinitely far, which is right for a camera that only turns.
    `clip` is the footage's `track_clip`, if that is at hand.
    """
    frames, size = len(footage.frames), footage.size
    if geometry:
        require_fit("The depth", geometry.depth, frames, size)
    clip = without_followed_subject(clip or track_clip(footage.frames, mask), geometry.depth if geometry else None)
    origin = geometry.origin if geometry else "measured"
    depth, owns_depth = (geometry.depth, geometry.owns_depth) if geometry else (None, False)
    error = None if origin == "measured" else torch.zeros(frames, 1, 1)

    intrinsics, depth_ratio = _given_intrinsics(footage, geometry, fov_x_degrees), None
    poses = geometry.c2w if geometry and intrinsics is not None else None
    if depth is not None and error is not None:
        options = {"undo_drift": poses is None, "in_place": owns_depth}
        depth, found = steady_depth(footage.frames, depth, clip.tracks, clip.size, clip.cuts, progress, **options)
        if found is not None:
            error, owns_depth = found, True
    if intrinsics is None or origin == "relative":
        focal = None if intrinsics is None else float(intrinsics[:, 0].median()) / max(size)
        shape = estimate_shape(footage.frames, depth, clip, focal, offset_is_lost=origin == "relative")
        intrinsics = shape.intrinsics(size) if intrinsics is None else intrinsics
        if depth is not None and (depth_ratio := shape.depth_ratio):
            depth, owns_depth = depth if owns_depth else depth.clone(), True
            shape.apply_(depth)

    if poses is None:
        solution = solve(footage.frames, depth, intrinsics, clip, is_estimated=error is not None)
        camera, breaks = solution.camera, solution.breaks
        if depth is not None and (solution.depth_scales != 1).any():
            scales = solution.depth_scales if error is None else slow_scales(solution.depth_scales, breaks)
            depth = depth.mul_(scales[:, None, None]) if owns_depth else depth * scales[:, None, None]
    else:
        camera, breaks = Camera(between(poses[0], poses), intrinsics, size), clip.cuts
        if depth is not None and poses_are_jitter(camera, depth, clip):  # the model would take jitter for a move
            camera = still_camera(frames, intrinsics, size)

    depth = torch.full((frames, 1, 1), torch.inf) if depth is None else depth
    notes = _estimates(camera, bool(fov_x_degrees), depth_ratio)
    return Scene(footage.frames, depth, camera, footage.playback, mask, breaks, depth_error=error, notes=notes)
