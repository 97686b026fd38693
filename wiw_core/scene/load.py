"""Make a Scene from a clip, with its depth or without. The nodes and `load_scene` both go through here."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..camera.formats import read_track
from ..depth.archives import require_whole_picture
from ..depth.files import read_depth
from ..depth.layout import Layout, find_panels, probed
from ..depth.maps import DepthKind, DepthMaps, fit_mask, from_colour_map, require_fit, rgb_bytes, to_depth, to_geometry
from ..depth.mask_files import read_mask
from ..depth.steady import blur_radius
from ..depth.stitch import Geometry
from ..images import same_aspect, size_of
from ..media.boxes import Box
from ..media.footage import Footage
from ..media.letterbox import find_letterbox
from ..media.video_reader import read_video
from ..progress import SILENT, Progress
from ..tracking.points import Tracked
from ..tracking.solve import TrackingLostError, require_tracked, track_clip
from .assemble import assemble_scene
from .conform import as_source
from .depth_kind import check_kind
from .scene import Scene

AnyDepth = DepthMaps | Geometry


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """A clip, and what the artist says about it."""

    footage: Footage
    fov_x_degrees: float | None = None  # across the picture, without any bars
    mask: Tensor | None = None
    keep_bars: bool = False

    def cropped(self, box: Box) -> "Source":
        mask = None if self.mask is None else box.cut(self.mask.reshape(-1, *self.mask.shape[-2:]))
        return dataclasses.replace(self, footage=self.footage.cropped(box), mask=mask)


def _picture_alone(source: Source, colour_panel: Box | None) -> Source:
    """The source without a panel of depth beside it and without black bars, and with its mask as a scene holds it."""
    if colour_panel and same_aspect(colour_panel.whole, source.footage.size):
        source = source.cropped(colour_panel.within(source.footage.size))
    if not source.keep_bars and (letterbox := find_letterbox(source.footage.frames)):
        playback = dataclasses.replace(source.footage.playback, letterbox=letterbox)
        source = dataclasses.replace(source, footage=Footage(source.footage.frames, playback))
        source = source.cropped(letterbox.picture)
    return dataclasses.replace(source, mask=fit_mask(source.mask, len(source.footage.frames), source.footage.size))


def _depth_without_bars(depth: AnyDepth, box: Box) -> AnyDepth:
    if isinstance(depth, DepthMaps):
        return dataclasses.replace(depth, values=box.cut(depth.values))
    if not box.is_cut_from(size_of(depth.depth)):
        return depth
    intrinsics = depth.intrinsics
    if intrinsics is not None:
        in_pixels = intrinsics * torch.tensor(box.whole * 2) - torch.tensor([0, 0, box.left, box.top])
        intrinsics = in_pixels / torch.tensor(box.size * 2)
    return dataclasses.replace(depth, depth=box.cut(depth.depth).clone(), intrinsics=intrinsics, owns_depth=True)


def _geometry(depth: AnyDepth, kind: DepthKind, ratio: float | None) -> Geometry:
    if isinstance(depth, DepthMaps):
        geometry = to_geometry(depth, kind, ratio)
        # Networks write distance in metres too, and only its blurred edges tell it from a sensor's or a renderer's.
        is_a_networks = geometry.origin == "measured" and blur_radius(geometry.depth) > 0
        return dataclasses.replace(geometry, origin="estimated") if is_a_networks else geometry
    if ratio:  # the model's poses belong to its own depth
        values = to_depth(DepthMaps(depth.depth, True, "distance"), "distance", ratio, depth.owns_depth)
        return Geometry(values, None, depth.intrinsics, owns_depth=True, origin="estimated")
    return depth


def _assembled(source: Source, geometry: Geometry | None, clip: Tracked, progress: Progress, *notes: str) -> Scene:
    scene = assemble_scene(source.footage, geometry, source.fov_x_degrees, source.mask, clip, progress)
    lines = [*scene.notes, *notes]
    if source.footage.playback.letterbox:
        lines.append("Left out the black bars round a picture of {}x{}. The result has them again.".format(*scene.size))
    if scene.breaks:
        lines.append(f"{TrackingLostError(scene.breaks[0])} Until then, moves can only ride on the source camera.")
    return dataclasses.replace(scene, notes=tuple(lines))


def scene_from_depth(
    source: Source,
    depth: AnyDepth,
    kind: DepthKind = "auto",
    depth_ratio: float | None = None,
    progress: Progress = SILENT,
) -> Scene:
    """What Scene From Depth does."""
    notes = depth.notes if isinstance(depth, DepthMaps) else ()
    if isinstance(depth, DepthMaps) and depth.is_estimated and kind in ("auto", "distance"):
        require_whole_picture(depth, source.footage.size)
        depth = dataclasses.replace(to_geometry(depth, kind), c2w=depth.c2w, intrinsics=depth.intrinsics)
    source = _picture_alone(source, depth.colour_panel if isinstance(depth, DepthMaps) else None)
    footage = source.footage
    if letterbox := footage.playback.letterbox:
        depth = _depth_without_bars(depth, letterbox.picture)
    geometry = _geometry(depth, kind, depth_ratio)
    require_fit("The depth", geometry.depth, len(footage.frames), footage.size)
    clip = track_clip(footage.frames, source.mask, progress)
    doubts = check_kind(depth, kind, geometry.depth, clip) if isinstance(depth, DepthMaps) else ()
    return _assembled(source, geometry, clip, progress, *notes, *doubts)


def _own_panels(footage: Footage) -> Layout:
    """How `footage` shows depth beside its colour, if that is in a colour map and so cannot be scenery."""
    layout = find_panels(np.stack(rgb_bytes(footage.frames, probed(len(footage.frames)))))
    return layout if layout and layout.colour_map else Layout()


def estimated_scene(
    source: Source, estimate: Callable[[Footage, tuple[int, ...]], Geometry], progress: Progress = SILENT
) -> Scene:
    """What Estimate Depth does. `estimate` is given the picture, and the frames at which it cuts."""
    source = _picture_alone(source, _own_panels(source.footage).colour)
    clip = track_clip(source.footage.frames, source.mask, progress)
    return _assembled(source, estimate(source.footage, clip.cuts), clip, progress)


def solved_scene(
    source: Source, depth: AnyDepth | None = None, progress: Progress = SILENT, kind: DepthKind = "auto"
) -> Scene:
    """What Solve Camera does. Any poses that come with the depth are ignored, and lost tracking is an error."""
    if depth is None and (layout := _own_panels(source.footage)).colour_map:
        depth = from_colour_map(source.footage.frames, layout.colour_map, layout, progress)
    if depth is None:
        source = _picture_alone(source, None)
        scene = _assembled(source, None, track_clip(source.footage.frames, source.mask, progress), progress)
    else:
        unposed = dataclasses.replace(depth, c2w=None)
        if isinstance(unposed, DepthMaps):
            unposed = dataclasses.replace(unposed, notes=())  # they are about the poses
        scene = scene_from_depth(source, unposed, kind, progress=progress)
    require_tracked(scene.breaks)
    return scene


def load_scene(
    video: Path | str, depth: Path | str | None = None, mask: Path | str | None = None, camera: Path | str | None = None
) -> Scene:
    """The scene that Scene From Depth makes of these files with its defaults, or Solve Camera if there is no depth.

    `mask` is read as Load Mask reads it. `camera` is the clip's own matchmove, which replaces the solved camera.
    """
    track = None if camera is None else read_track(camera)
    source = Source(read_video(video), mask=None if mask is None else read_mask(Path(mask)))
    scene = solved_scene(source) if depth is None else scene_from_depth(source, read_depth(Path(depth)))
    return scene if track is None else as_source(track, scene)
