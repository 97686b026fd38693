"""Single frames with a true second view, and the scores of a warp against them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from tools.sample.tracer import Box, Hits, Shape, is_seen, sphere, trace
from wiw_core import Camera, Scene
from wiw_core.camera.poses import from_rotvec, pose

WRONG_COLOUR = 30 / 255  # mean absolute error over R, G and B
SOFT_SIGMA = 1.5


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    scene: Scene
    camera: Camera
    truth: Tensor  # [H, W, 3]; it may be narrower than the camera's frame, whose first columns it then covers
    visible: Tensor  # [H, W]: where the source saw the true surface

    def score(self, rgb: Tensor, support: Tensor) -> dict[str, float]:
        """Percentages: visible pixels that are covered and right, and covered pixels that are not."""
        width = self.truth.shape[1]
        covered = support[:, :width] > 0
        error = ((rgb[:, :width] * 255).round() / 255 - self.truth).abs().mean(-1)
        right = covered & self.visible & (error <= WRONG_COLOUR)
        return {
            "recovered": 100 * float(right.sum() / self.visible.sum()),
            "wrong": 100 * float((covered & ~right).sum() / covered.sum()),
        }


def soften(depth: Tensor, sigma: float = SOFT_SIGMA) -> Tensor:
    """Blur the inverse of depth [N, H, W], as a stand-in for a network's."""
    return 1 / torch.from_numpy(gaussian_filter((1 / depth).numpy(), (0, sigma, sigma), mode="nearest"))


def _camera(c2w: Tensor, intrinsics: Sequence[float], size: tuple[int, int]) -> Camera:
    return Camera(c2w.reshape(1, 4, 4), torch.tensor([intrinsics]), size)


def placed(position: Sequence[float] = (0, 0, 0), degrees: Sequence[float] = (0, 0, 0)) -> Tensor:
    return pose(from_rotvec(torch.tensor([degrees]).double().deg2rad()), torch.tensor([position]).double())[0].float()


def orbited(degrees: float, distance: float) -> Tensor:
    angle = math.radians(degrees)
    return placed((-distance * math.sin(angle), 0, distance * (1 - math.cos(angle))), (0, degrees, 0))


def _stereo(name: str, left: np.ndarray, right: np.ndarray, disparity: np.ndarray, intrinsics: list[float]) -> Case:
    """An unknown disparity takes the smaller of its nearest known neighbours in the row."""
    height, width = disparity.shape
    known, columns = np.isfinite(disparity) & (disparity > 0), np.arange(width)
    before = np.maximum.accumulate(np.where(known, columns, 0), axis=1)
    after = np.minimum.accumulate(np.where(known, columns, width - 1)[:, ::-1], axis=1)[:, ::-1]
    holed = np.where(known, disparity, np.inf)
    disparity = np.minimum(*(np.take_along_axis(holed, side, axis=1) for side in (before, after)))
    visible = np.zeros((height, width), bool)
    for landing in (np.floor(columns - disparity), np.ceil(columns - disparity)):
        inside = landing >= 0
        visible[np.nonzero(inside)[0], landing[inside].astype(int)] = True
    source, depth = (
        _camera(torch.eye(4), intrinsics, (width, height)),
        torch.from_numpy(intrinsics[0] / disparity).float(),
    )
    scene = Scene(torch.from_numpy(left)[None] / 255, depth[None], source)
    target = _camera(placed((1, 0, 0)), intrinsics, source.size)
    return Case(name, scene, target, torch.from_numpy(right) / 255, torch.from_numpy(visible[:, : right.shape[1]]))


def motorcycle() -> Case:
    """Middlebury 2014 (Scharstein et al.), as scikit-image ships it."""
    from skimage.data import stereo_motorcycle

    left, right, disparity = stereo_motorcycle()
    return _stereo("motorcycle", left, right[:, 31:], disparity + 31, [994.978, 994.978, 311.693, 255.377])


def aloe(folder: Path) -> Case:
    """Middlebury 2006 (Hirschmüller and Scharstein), from OpenCV's example data, at half size."""
    left, right, disparity = (
        cv2.cvtColor(np.asarray(cv2.imread(str(folder / name))), cv2.COLOR_BGR2RGB)
        for name in ("aloeL.jpg", "aloeR.jpg", "aloeGT.png")
    )
    left, right = (cv2.resize(image, (641, 555), interpolation=cv2.INTER_AREA) for image in (left, right))
    return _stereo("aloe", left, right, disparity[::2, ::2, 0] / 2, [640, 640, 320.5, 277.5])


def _unpainted(points: Tensor) -> Tensor:
    return points


def room_shapes(ball: tuple[float, float, float] = (0, 0, 10)) -> list[Shape]:
    return [
        Box((-30, -15, -10), (30, 3, 20), _unpainted),
        sphere(ball, 2, _unpainted),
        Box((-6, -1, 9), (-3, 3, 13), _unpainted),
        Box((3.5, -4, 8), (3.7, 3, 8.2), _unpainted),
    ]


def room_colours(hits: Hits) -> Tensor:
    return (127.5 + 100 * (2 * hits.points + 2 * hits.shape[..., None]).sin()).round() / 255


def room(name: str, c2w: Tensor, shapes: list[Shape] | None = None, size: tuple[int, int] = (832, 464)) -> Case:
    """A ball, a box and a thin pole in a hall, with a 90° lens."""
    shapes, intrinsics = shapes or room_shapes(), [size[0] / 2, size[0] / 2, size[0] / 2, size[1] / 2]
    source, target = (_camera(each, intrinsics, size) for each in (torch.eye(4), c2w))
    before, after = (trace(shapes, each.c2w[0], each.intrinsics[0], size) for each in (source, target))
    visible = is_seen(shapes, after, source.c2w[0], source.intrinsics[0], size)
    return Case(
        name, Scene(room_colours(before)[None], before.depth[None], source), target, room_colours(after), visible
    )


ROOM_MOVES = {
    "30° orbit": orbited(30, 10),
    "push-in by a third": placed((0, 0, 10 / 3)),
    "pull-back by two thirds": placed((0, 0, -20 / 3)),
    "0.1° pan": placed(degrees=(0, 0.1, 0)),
    "60° roll": placed(degrees=(0, 0, 60)),
}


def random_rooms(count: int, seed: int = 0, pull_back: bool = False) -> Iterator[Case]:
    """Other furniture and other moves, on which nothing was tuned."""
    random = np.random.default_rng(seed)
    for number in range(count):
        shapes = room_shapes()[:1]
        for _ in range(5):
            x, y, z, radius, width, height, depth = random.uniform(
                (-8, -3, 7, 0.5, 0.15, 1, 0.15), (8, 1, 16, 1.8, 3, 6, 3)
            ).tolist()
            box = Box((x, 3 - height, z), (x + width, 3, z + depth), _unpainted)
            shapes.append(box if random.random() < 0.6 else sphere((x, y, z), radius, _unpainted))
        c2w = orbited(random.uniform(-30, 30), 10) @ placed(random.uniform((-1, -1.5, -2), (1, 0.5, 2)).tolist())
        if pull_back:
            c2w = placed((0, 0, -random.uniform(3, 7)))
        yield room(f"random room {number}", c2w, shapes)
