"""Make a Scene from a clip, with its depth or without. The nodes and `load_scene` both go through here."""

import dataclasses
from pathlib import Path

import numpy as np
from torch import Tensor

from ..camera.formats import read_track
from ..depth.files import read_depth
from ..depth.layout import find_panels, probed
from ..depth.maps import DepthKind, DepthMaps, fit_mask, from_colour_map, require_fit, rgb_bytes, to_depth
from ..depth.stitch import Geometry
from ..images import same_aspect
from ..media.video_reader import Footage, read_video
from ..progress import SILENT, Progress
from ..tracking.solve import TrackingLostError, require_tracked, track_clip
from .assemble import assemble_scene
from .conform import as_source
from .scene import Scene

AnyDepth = DepthMaps | Geometry


def _geometry(depth: AnyDepth, kind: DepthKind, ratio: float | None) -> Geometry:
    if isinstance(depth, DepthMaps):
        values = to_depth(depth, kind, ratio)
        return Geometry(values, owns_depth=values is not depth.values)
    if ratio:  # the model's poses belong to its own depth
        values = to_depth(DepthMaps(depth.depth, True, "distance"), "distance", ratio, depth.owns_depth)
        return Geometry(values, None, depth.intrinsics, owns_depth=True)
    return depth


def _colour_panel(footage: Footage, depth: AnyDepth | None) -> Footage:
    """The clip alone, if `footage` shows it beside its depth."""
    panel = depth.colour_panel if isinstance(depth, DepthMaps) else None
    return footage.cropped(panel.within(footage.size)) if panel and same_aspect(panel.whole, footage.size) else footage


def _name_breaks(scene: Scene, progress: Progress) -> Scene:
    if scene.breaks:
        progress.say(f"{TrackingLostError(scene.breaks[0])} Until then, moves can only ride on the source camera.")
    return scene


def _scene(
    footage: Footage, geometry: Geometry | None, fov_x_degrees: float | None, mask: Tensor | None, progress: Progress
) -> Scene:
    mask = fit_mask(mask, len(footage.frames), footage.size)
    if geometry:
        require_fit("The depth", geometry.depth, len(footage.frames), footage.size)
    return assemble_scene(footage, geometry, fov_x_degrees, mask, track_clip(footage.frames, mask, progress))


def scene_from_depth(
    footage: Footage,
    depth: AnyDepth,
    kind: DepthKind = "auto",
    fov_x_degrees: float | None = None,
    depth_ratio: float | None = None,
    mask: Tensor | None = None,
    progress: Progress = SILENT,
) -> Scene:
    """What Scene From Depth does."""
    geometry = _geometry(depth, kind, depth_ratio)
    return _name_breaks(_scene(_colour_panel(footage, depth), geometry, fov_x_degrees, mask, progress), progress)


def _own_depth(footage: Footage, progress: Progress) -> DepthMaps | None:
    """The depth that `footage` shows beside its colour, if that is in a colour map and so cannot be scenery."""
    layout = find_panels(np.stack(rgb_bytes(footage.frames, probed(len(footage.frames)))))
    if layout is None or layout.colour_map is None:
        return None
    return from_colour_map(footage.frames, layout.colour_map, layout, progress)


def solved_scene(
    footage: Footage,
    depth: AnyDepth | None = None,
    fov_x_degrees: float | None = None,
    mask: Tensor | None = None,
    progress: Progress = SILENT,
) -> Scene:
    """What Solve Camera does. Any poses that come with the depth are ignored, and lost tracking is an error."""
    depth = depth or _own_depth(footage, progress)
    geometry = None if depth is None else dataclasses.replace(_geometry(depth, "auto", None), c2w=None)
    scene = _scene(_colour_panel(footage, depth), geometry, fov_x_degrees, mask, progress)
    require_tracked(scene.breaks)
    return scene


def load_scene(
    video: Path | str, depth: Path | str | None = None, mask: Path | str | None = None, camera: Path | str | None = None
) -> Scene:
    """The scene that Scene From Depth makes of these files with its defaults, or Solve Camera if there is no depth.

    `mask` shows the subject in white. `camera` is the clip's own matchmove, which replaces the solved camera.
    """
    track = None if camera is None else read_track(camera)
    masks = None if mask is None else read_depth(Path(mask)).values
    footage = read_video(video)
    if depth is None:
        scene = solved_scene(footage, mask=masks)
    else:
        scene = scene_from_depth(footage, read_depth(Path(depth)), mask=masks)
    return scene if track is None else as_source(track, scene)
