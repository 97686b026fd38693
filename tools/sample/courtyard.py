"""A toy robot strolls through a sunny courtyard. Metres; y points down and the ground is at y = 0."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from wiw_core import Camera, Scene
from wiw_core.camera.camera import centred_intrinsics
from wiw_core.camera.poses import from_rotvec, pose
from wiw_core.scene.sample import SIZE

from .tracer import Box, Capsule, Hits, Paint, Point, Shape, first_hit, sphere, trace

FRAME_RATE = 24
FRAMES = 73
STEPS_PER_SECOND = 2.4
SUN = F.normalize(torch.tensor([-0.55, -0.75, -0.45]), dim=0)
_LATTICE = torch.rand(32, 32, 32, generator=torch.Generator().manual_seed(7))


def _noise(points: Tensor, octaves: int = 3) -> Tensor:
    """Smooth value noise [P, 1], about 0 to 1."""
    scaled = torch.stack([points * 2**octave + 5.3 * octave for octave in range(octaves)])
    values = F.grid_sample(_LATTICE[None, None], scaled[None, None] / 16, padding_mode="reflection", align_corners=True)
    weights = 0.6 ** torch.arange(octaves)
    return (weights @ values[0, 0, 0] / weights.sum())[:, None]


def mottled(dark: Point, light: Point, grain: float) -> Paint:
    return lambda p: torch.tensor(dark).lerp(torch.tensor(light), (2 * _noise(p * grain) - 0.5).clamp(0, 1))


def _masonry(cells: Callable[[Tensor], Tensor], colours: list[Point], mortar: Point) -> Paint:
    def paint(points: Tensor) -> Tensor:
        place = cells(points)
        x, y = (place.floor().long() % 32).unbind(1)
        colour = torch.tensor(colours)[(_LATTICE[x, y, 0] * len(colours)).long()] * (0.72 + 0.5 * _noise(points * 5))
        joint = ((place - place.floor() - 0.5).abs().amax(1, keepdim=True) - 0.44).div(0.03).clamp(0, 1)
        return colour.lerp(torch.tensor(mortar), joint)

    return paint


def _courses(points: Tensor) -> Tensor:
    row = points[:, 1] / 0.24
    return torch.stack(((points[:, 0] + points[:, 2]) / 0.5 + 0.5 * row.floor(), row), dim=1)


def _striped(first: Point, second: Point, count: float) -> Paint:
    return lambda p: torch.tensor(first).lerp(torch.tensor(second), (4 * (p[:, 1:2] * count).sin() + 0.5).clamp(0, 1))


_TILES = _masonry(
    lambda p: torch.stack((p[:, 0] + p[:, 2], p[:, 0] - p[:, 2]), dim=1) / 0.7,
    [(0.88, 0.8, 0.66), (0.82, 0.72, 0.58), (0.9, 0.85, 0.74), (0.78, 0.52, 0.38), (0.86, 0.76, 0.6)],
    (0.52, 0.47, 0.42),
)
_BRICKS = _masonry(_courses, [(0.86, 0.56, 0.4), (0.92, 0.68, 0.48), (0.78, 0.47, 0.35)], (0.84, 0.78, 0.68))
_STONE = mottled((0.74, 0.72, 0.68), (0.98, 0.96, 0.9), 6)
_LEAVES = mottled((0.08, 0.26, 0.1), (0.5, 0.72, 0.24), 9)
_BLOSSOM = mottled((0.6, 0.2, 0.38), (1.0, 0.78, 0.84), 8)
_WOOD = mottled((0.3, 0.18, 0.1), (0.56, 0.38, 0.22), 12)
_GLAZE = _masonry(
    lambda p: _courses(p * 2), [(0.16, 0.42, 0.68), (0.3, 0.62, 0.74), (0.9, 0.92, 0.9)], (0.85, 0.85, 0.8)
)
_IRON = mottled((0.08, 0.1, 0.12), (0.2, 0.24, 0.27), 10)


def scenery() -> list[Shape]:
    shapes: list[Shape] = [
        Box((-14, 0, -8), (14, 1, 11), _TILES),
        Box((-14, -2.4, 10), (14, 0, 10.5), _BRICKS),
        Box((-14, -2.6, 9.9), (14, -2.4, 10.6), _STONE),
        Box((-8.5, -2.4, -8), (-8, 0, 10), _BRICKS),
        Box((8, -2.4, -8), (8.5, 0, 10), _BRICKS),
        Box((0.9, -2.0, 9.92), (2.3, 0, 10.1), _GLAZE),
        Box((-3.4, -0.55, 5.6), (-2.2, 0, 6.8), _GLAZE),
        Capsule((-2.8, -0.5, 6.2), (-2.8, -1.7, 6.2), 0.08, _WOOD),
        sphere((-2.8, -2.1, 6.2), 0.75, _BLOSSOM),
        sphere((-2.25, -1.8, 6.5), 0.45, _BLOSSOM),
        Box((2.0, -0.45, 5.0), (2.9, 0, 5.9), _STONE),
        sphere((2.45, -0.85, 5.45), 0.52, _LEAVES),
        Capsule((1.2, 0, 7.2), (1.2, -2.5, 7.2), 0.04, _IRON),
        sphere((1.2, -2.62, 7.2), 0.17, mottled((1, 0.9, 0.6), (1, 1, 0.85), 4)),
        sphere((-1.5, -0.22, 3.3), 0.22, _striped((0.9, 0.25, 0.2), (0.98, 0.95, 0.88), 42)),
    ]
    shapes += [sphere((x, -0.45, 9.2), 0.7, _LEAVES) for x in (-5.6, -0.9, 4.2, 6.3)]
    shapes += [sphere((x, -2.9, 13), radius, _LEAVES) for x, radius in ((-7, 2.0), (5.5, 1.7), (8, 2.2))]
    return shapes


def robot(seconds: float, dancing: bool = False) -> list[Shape]:
    """Walking, or hopping on the spot with its arms in the air."""
    beat = math.pi * STEPS_PER_SECOND * seconds
    hop = 0.2 * math.sin(beat / 2) ** 2 * dancing
    x, z, lift = -0.75 + 0.5 * seconds * (not dancing), 4.3, 0.025 * math.cos(2 * beat)
    shell, dark = mottled((0.9, 0.88, 0.82), (1, 1, 0.96), 8), mottled((0.05, 0.07, 0.1), (0.1, 0.13, 0.18), 8)
    limb, orange = _striped((0.2, 0.25, 0.3), (0.6, 0.66, 0.7), 70), mottled((0.95, 0.45, 0.1), (1, 0.65, 0.2), 10)

    def at(right: float, height: float, back: float = 0.0) -> Point:
        return x + right, -height - lift - hop, z + back

    parts: list[Shape] = [
        Capsule(at(0, 0.72), at(0, 0.95), 0.27, _striped((0.05, 0.55, 0.6), (0.95, 0.95, 0.88), 40)),
        sphere(at(0.02, 1.43), 0.25, shell),
        sphere(at(0.03, 1.47, -0.215), 0.055, dark),
        sphere(at(0.19, 1.47, -0.145), 0.055, dark),
        Capsule(at(0.02, 1.66), at(-0.03, 1.84), 0.012, dark),
        sphere(at(-0.03, 1.86), 0.045, orange),
    ]
    for side in (-1, 1):
        swing = side * math.sin(beat)
        foot = at(0.22 * swing, 0.09 - lift + 0.06 * max(0, side * math.cos(beat)), 0.12 * side)
        hand = at(-0.26 * swing, 0.64 + 0.06 * swing**2, 0.36 * side)
        if dancing:
            raised = 1.9 + 0.9 * math.sin(beat / 2)
            hand = at(0.42 * side * math.sin(raised), 1.05 - 0.42 * math.cos(raised), 0.42 * side)
        parts += [
            Capsule(at(0, 0.55, 0.12 * side), foot, 0.06, limb),
            Capsule(foot, (foot[0] + 0.11, foot[1], foot[2]), 0.09, orange),
            Capsule(at(0, 1.05, 0.3 * side), hand, 0.045, limb),
            sphere(hand, 0.085, orange),
        ]
    return parts


def shapes_at(frame: float) -> list[Shape]:
    return [*scenery(), *robot(frame / FRAME_RATE)]


def source_camera(frames: int = FRAMES, size: tuple[int, int] = SIZE) -> Camera:
    """A slow drift to the right, panning with the robot."""
    seconds = torch.arange(frames).double() / FRAME_RATE
    zero = torch.zeros_like(seconds)
    pan = from_rotvec(torch.stack((zero, 0.045 * seconds - 0.07, zero), dim=1))
    rotation = pan @ from_rotvec(torch.tensor([[-0.03, 0.0, 0.0]]))
    position = torch.stack((0.15 * seconds - 0.2, zero - 1.3, 0.08 * seconds), dim=1)
    return Camera(pose(rotation, position), centred_intrinsics(size, 64).expand(frames, 4), size)


def _sky(rays: Tensor) -> Tensor:
    direction = F.normalize(rays, dim=-1)
    blue = torch.tensor([0.8, 0.89, 0.96]).lerp(torch.tensor([0.3, 0.55, 0.9]), (-2.2 * direction[:, 1:2]).clamp(0, 1))
    return blue.lerp(torch.ones(3), (5 * _noise(direction * torch.tensor([5, 16, 5]), 4) - 2.5).clamp(0, 1))


def shade(shapes: list[Shape], hits: Hits) -> Tensor:
    """Colours [H, W, 3]. Surfaces are matt, so they look the same from every side."""
    colours = torch.zeros_like(hits.points)
    for number in hits.shape.unique().tolist():
        where = hits.shape == number
        if number < 0:
            colours[where] = _sky(hits.rays[where])
            continue
        shape, points = shapes[number], hits.points[where]
        normal = shape.normal(points)
        lit = first_hit(shapes, points + 2e-3 * normal, SUN.expand_as(points))[0].isinf()
        sun = ((normal @ SUN).clamp(min=0) * lit)[:, None] * torch.tensor([0.62, 0.56, 0.44])
        ambient = torch.tensor([0.5, 0.54, 0.62]) * (1 - 0.18 * normal[:, 1:2])
        colours[where] = shape.paint(points - torch.tensor(shape.anchor)) * (sun + ambient)
    return colours.clamp(0, 1)


def film(camera: Camera, samples: int = 2) -> Scene:
    """What `camera` sees at its times, with `samples`² rays a pixel for colour, and depth at each pixel's centre."""
    fine = camera.resized((camera.size[0] * samples, camera.size[1] * samples))
    frames, depths, masks = [], [], []
    for c2w, time, intrinsics, fine_intrinsics in zip(camera.c2w, camera.time, camera.intrinsics, fine.intrinsics):
        shapes = shapes_at(float(time))
        hits = trace(shapes, c2w, intrinsics, camera.size)
        colours = shade(shapes, hits if samples == 1 else trace(shapes, c2w, fine_intrinsics, fine.size))
        frames.append(F.avg_pool2d(colours.permute(2, 0, 1), samples).permute(1, 2, 0))
        depths.append(hits.depth)
        masks.append(hits.shape >= len(scenery()))
    own = Camera(camera.c2w, camera.intrinsics, camera.size)
    return Scene(torch.stack(frames), torch.stack(depths), own, mask=torch.stack(masks))
