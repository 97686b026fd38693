"""Solve the source camera from the pictures: with depth its whole path, and without, how it turns."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from ..camera.camera import Camera, still_camera
from ..camera.poses import pose
from ..checks import require_shape
from ..images import dilate, pick, within_area
from ..media.flow import grey
from ..media.frames import Frames
from ..progress import SILENT, Progress
from .calibrate import Tracks, calibrate
from .followed import without_followed_subject
from .odometry import Odometry
from .points import MIN_POINTS, Tracked, inverse_depth_at, track
from .shape import estimate_shape
from .stillness import STILL_PIXELS, is_still

TRACKING_PIXELS = 640 * 480
CUT_LEVELS = 16  # a cut changes the picture by this many grey levels of 255 on average, and a blank wall does not
MIN_FLICKER = 0.004  # depth whose scale changes by less than this from frame to frame is steady already
NEAR_QUANTILE = 0.9  # of the points' inverse depths: the near ones, whose parallax shows whether the camera travels
MASK_MARGIN = 4  # pixels round the subject in which nothing is tracked, since corners on its outline move with it


class TrackingLostError(ValueError):
    def __init__(self, frame: int) -> None:
        super().__init__(
            f"Tracking is lost at frame {frame}: too little of it matches frame {frame - 1}. "
            "That is a cut, a blank or black picture, or heavy blur. Trim the clip to one side of it."
        )
        self.frame = frame


def require_tracked(breaks: tuple[int, ...]) -> None:
    if breaks:
        raise TrackingLostError(breaks[0])


@dataclass(frozen=True, eq=False)
class Solution:
    camera: Camera  # it keeps its last pose across each break
    depth_scales: Tensor  # [T]: multiplying each frame's depth by its scale removes flicker
    breaks: tuple[int, ...]  # frames at which tracking was lost


def track_clip(frames: Frames, mask: Tensor | None, progress: Progress = SILENT) -> Tracked:
    size = within_area((frames.shape[2], frames.shape[1]), TRACKING_PIXELS)

    thumbnails: list[np.ndarray] = []

    def images() -> Iterator[np.ndarray]:
        for number in progress.track(torch.arange(len(frames)).split(1)):
            yield (image := grey(frames[number], size))
            thumbnails.append(cv2.resize(image, (16, 16), interpolation=cv2.INTER_AREA).astype(int))

    allowed = (
        None
        if mask is None
        else (~dilate(pick(each.cpu(), size) > 0.5, MASK_MARGIN)[0].numpy() for each in mask.split(1))
    )
    tracks = list(track(images(), allowed))
    cuts = (
        number
        for number, (before, after) in enumerate(itertools.pairwise(tracks), start=1)
        if len(np.intersect1d(before.ids, after.ids)) < MIN_POINTS
        and np.abs(thumbnails[number] - thumbnails[number - 1]).mean() > CUT_LEVELS
    )
    return Tracked(tracks, size, tuple(cuts))


def solve(
    frames: Frames,
    depth: Tensor | None = None,
    intrinsics: Tensor | None = None,
    clip: Tracked | None = None,
    is_estimated: bool = False,
) -> Solution:
    """`intrinsics` is [4] or [T, 4]. `clip` is the tracks of the frames' still world, if the caller has them.

    Depth that `is_estimated` has been through `steady_depth`, and may still drift in scale if the camera moves.
    """
    require_shape("The frames", frames.shape, ("T", "H", "W", 3))
    count, full = len(frames), (frames.shape[2], frames.shape[1])
    if depth is not None:
        require_shape("The depth", depth.shape, (count, "H", "W"))
    clip = clip or without_followed_subject(track_clip(frames, None), depth)
    given = estimate_shape(frames, depth, clip).intrinsics(full) if intrinsics is None else torch.as_tensor(intrinsics)
    camera, tracks, size = still_camera(count, given, full), clip.tracks, clip.size
    on_tripod = is_still(clip)
    if on_tripod and (depth is None or is_estimated):  # steadying has held a tripod's depth to one scale already
        return Solution(camera, torch.ones(count), ())
    at_size = camera.resized(size).intrinsics.double().numpy()
    inverse_depth = [
        np.zeros(len(each.ids)) if depth is None else inverse_depth_at(depth[number], each.uv, size)
        for number, each in enumerate(tracks)
    ]
    tracked = Tracks(tracks, inverse_depth, at_size, size[1])
    found = calibrate(tracked)
    on_plane = [tracked.frame(number, found.readout) for number in range(count)]
    odometry = Odometry(on_plane, float(at_size[0, 0]), found.depth_weight, found.scale_varies or is_estimated)
    odometry.solve()
    path = odometry.path
    # Keep the depth's own unit on average, and leave steady depth as it is.
    mean = path.log_scale.mean()
    scales = (
        np.exp(path.log_scale - mean)
        if count > 1 and np.abs(np.diff(path.log_scale)).mean() > MIN_FLICKER
        else np.ones(count)
    )
    if on_tripod:
        return Solution(camera, torch.from_numpy(scales).float(), ())
    near = np.quantile(np.nan_to_num(np.concatenate([np.zeros(1), *inverse_depth])), NEAR_QUANTILE)
    travels = np.linalg.norm(path.position - path.position.mean(0), axis=1).max() * near * at_size[0, 0] > STILL_PIXELS
    c2w = pose(torch.from_numpy(path.rotation), torch.from_numpy(path.position * np.exp(-mean) * travels))
    return Solution(
        Camera(c2w, camera.intrinsics, full),
        torch.from_numpy(scales).float(),
        tuple(odometry.breaks),
    )


def solve_camera(frames: Tensor, depth: Tensor | None = None, intrinsics: Tensor | None = None) -> Camera:
    """The camera of frames [T, H, W, 3], with frame 0 at the origin and positions in the depth's units.

    Without depth it only turns. Raises TrackingLostError, naming the frame, rather than guess across a cut.
    """
    solution = solve(frames, depth, intrinsics)
    require_tracked(solution.breaks)
    return solution.camera
