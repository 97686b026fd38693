"""From tracked points to a camera path, frame by frame, with the last few dozen frames refined together."""

from dataclasses import dataclass

import numpy as np

from .bundle import Observations, Path, Points, adjust, residuals
from .points import MIN_POINTS

STRIDE = 16  # the newest frames, which a refinement moves; one runs after every half of this many
LOOK_BACK = 12  # frames before those, which take part in a refinement but stay fixed
STILL_RESIDUAL = 2.0  # pixels: a point with a smaller residual is taken not to move
STILL_QUANTILE = 0.4  # at least this fraction of the points is taken not to move, so a subject may cover the rest
LOST_RESIDUAL = 6.0  # pixels by which a point's residual may grow in one frame while it still supports the pose
# Tracking is lost if the points that support the pose are fewer than these fractions of those that are seen now, and
# of those in the frame before. A few chance matches can survive a cut.
MIN_INLIER_FRACTION, MIN_SURVIVING_FRACTION = 0.25, 0.04
ROBUST_SCALES = (64.0, 16.0, 6.0, 3.0, 1.5, 1.0, 0.7)  # pixels: wide to catch a fast move, then narrow to drop outliers


@dataclass(frozen=True)
class Frame:
    """Sightings on the plane z = 1, with their inverse depth: 0 for sky or no depth at all, and NaN for a hole."""

    ids: np.ndarray
    uv: np.ndarray
    inverse_depth: np.ndarray


class Odometry:
    def __init__(self, frames: list[Frame], focal: float, depth_weight: float, scale_varies: bool) -> None:
        count, total = len(frames), max((int(frame.ids.max(initial=0)) for frame in frames), default=0) + 1
        self.frames, self.settings = frames, (focal, depth_weight, scale_varies)
        self.path = Path.still(count)
        self.points = Points(np.zeros((total, 3)), np.zeros((total, 3)), np.full(total, np.nan))
        self.residual = np.zeros(total)  # how far, in pixels, each point has strayed from where a still one would be
        self.breaks: list[int] = []

    def _anchor(self, number: int, chosen: np.ndarray) -> None:
        """Place the chosen points where this frame sees them."""
        frame = self.frames[number]
        ids, rays = frame.ids[chosen], np.column_stack((frame.uv[chosen], np.ones(chosen.sum())))
        length = np.linalg.norm(rays, axis=1)
        self.points.origin[ids] = self.path.position[number]
        self.points.ray[ids] = rays / length[:, None] @ self.path.rotation[number].T
        self.points.inverse_depth[ids] = frame.inverse_depth[chosen] / length / np.exp(self.path.log_scale[number])

    def _observations(
        self, numbers: range, usable: np.ndarray | None = None
    ) -> tuple[np.ndarray, Points, Observations]:
        frames = self.frames[numbers.start : numbers.stop]
        which = np.repeat(np.arange(len(frames)), [len(frame.ids) for frame in frames])
        ids, uv, inverse_depth = (
            np.concatenate(parts) for parts in zip(*((f.ids, f.uv, f.inverse_depth) for f in frames))
        )
        kept = ~np.isnan(self.points.inverse_depth[ids]) & (True if usable is None else usable[ids])
        used, point = np.unique(ids[kept], return_inverse=True)
        points = Points(self.points.origin[used], self.points.ray[used], self.points.inverse_depth[used])
        return used, points, Observations(which[kept], point, uv[kept], inverse_depth[kept], *self.settings)

    def _hold(self, number: int) -> None:
        for values in (self.path.rotation, self.path.position, self.path.log_scale):
            values[number] = values[number - 1]

    def _locate(self, number: int) -> bool:
        """Pose one frame against the points known so far, and say whether that worked."""
        path, here = self.path, range(number, number + 1)
        self._hold(number)
        ids, points, seen = self._observations(here)
        if len(ids) < MIN_POINTS:
            return False
        # Points that have kept still so far choose the pose, so a subject that fills the frame cannot take over.
        still = self.residual < max(STILL_RESIDUAL, np.quantile(self.residual[ids], STILL_QUANTILE) + 1e-9)
        _, trusted, sightings = self._observations(here, still)
        for scale in ROBUST_SCALES:
            adjust(path[number : number + 1], trusted, sightings, 0, 1, move_points=False, scale=scale)
        errors = np.linalg.norm(residuals(path[number : number + 1], points, seen)[0][:, :2], axis=1)
        close = (errors < LOST_RESIDUAL + self.residual[ids]).sum()
        before = len(self.frames[number - 1].ids)
        if close < max(MIN_POINTS, MIN_INLIER_FRACTION * len(ids), MIN_SURVIVING_FRACTION * before):
            return False
        self.residual[ids] = errors
        return True

    def _spread_residual(self, number: int, new: np.ndarray) -> None:
        """Give each new point the median residual of its three nearest, since it is probably on the same object."""
        frame = self.frames[number]
        old = ~new & ~np.isnan(self.points.inverse_depth[frame.ids])
        if new.any() and old.sum() >= 3:
            distances = np.square(frame.uv[new, None] - frame.uv[old]).sum(-1)
            nearest = np.argpartition(distances, 2, axis=1)[:, :3]
            self.residual[frame.ids[new]] = np.median(self.residual[frame.ids[old]][nearest], axis=1)

    def _refine(self, start: int, settled: int, stop: int) -> None:
        first = max(start, settled - LOOK_BACK)
        ids, points, seen = self._observations(range(first, stop), self.residual < 2 * LOST_RESIDUAL)
        if stop > settled and len(ids):
            adjust(self.path[first:stop], points, seen, settled - first, iterations=3)
            self.points.ray[ids], self.points.inverse_depth[ids] = points.ray, points.inverse_depth

    def solve(self) -> None:
        start = 0  # the first frame since tracking was last lost
        for number, frame in enumerate(self.frames):
            if number and not self._locate(number):
                self._refine(start, max(start + 1, number - STRIDE), number)
                self._hold(number)
                self.breaks.append(start := number)
                self.points.inverse_depth[frame.ids], self.residual[frame.ids] = np.nan, 0
            elif (number - start) % (STRIDE // 2) == STRIDE // 2 - 1 or number == len(self.frames) - 1:
                self._refine(start, max(start + 1, number + 1 - STRIDE), number + 1)
            new = np.isnan(self.points.inverse_depth[frame.ids]) & ~np.isnan(frame.inverse_depth)
            self._spread_residual(number, new)
            self._anchor(number, new)
