"""Clips with true depth and a true lens, wide and long, still and moving."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from tools.sample import courtyard
from tools.sample.tracer import Box, Capsule, Paint, Shape, sphere, trace
from wiw_core import Camera, Scene
from wiw_core.camera.camera import centred_intrinsics, still_camera
from wiw_core.camera.poses import from_rotvec, pose
from wiw_core.depth.files import PNG_UNITS_PER_METRE, read_depth
from wiw_core.images import pick, resize

from .solve import read_rgbd
from .warp_cases import aloe, motorcycle

TRACED_SIZE, TRACED_FRAMES = (400, 224), 8


def through_longer_lens(scene: Scene, zoom: float) -> Scene:
    """The middle of the picture, which is what a lens `zoom` times as long would have filmed."""
    width, height = scene.size
    left, top = round(width * (1 - 1 / zoom) / 2), round(height * (1 - 1 / zoom) / 2)
    frames, depth = scene.frames[torch.arange(len(scene))], pick(scene.depth, scene.size)
    frames, depth = (each[:, top : height - top, left : width - left] for each in (frames, depth))
    intrinsics = scene.camera.intrinsics - torch.tensor([0, 0, left, top])
    camera = Camera(scene.camera.c2w, intrinsics, (width - 2 * left, height - 2 * top)).resized(scene.size)
    return Scene(resize(frames, scene.size), depth, camera)


def first_frame(scene: Scene) -> Scene:
    """What a tripod would have filmed: no parallax."""
    return Scene(scene.frames[torch.tensor([0])], scene.depth[:1], scene.camera[:1])


def _read_pair(folder: Path) -> Scene:
    known, picture = json.loads((folder / "cameras.json").read_bytes()), np.array(Image.open(folder / "rgb/000.jpg"))
    depth = read_depth(folder / "depth", count=1).values * PNG_UNITS_PER_METRE / known["depth_units_per_metre"]
    intrinsics = torch.tensor([known[name] for name in ("fx", "fy", "cx", "cy")])
    return Scene(torch.from_numpy(picture)[None], depth, still_camera(1, intrinsics, (known["width"], known["height"])))


def real_cases(footage: Path, aloe_folder: Path | None = None) -> Iterator[tuple[str, Scene]]:
    for folder in sorted(path.parent for path in (footage / "rgbd").glob("*/cameras.json")):
        whole = read_rgbd(folder) if (folder / "video.mp4").exists() else _read_pair(folder)
        for name, scene in ((folder.name, whole), (f"{folder.name}, 2.5x lens", through_longer_lens(whole, 2.5))):
            yield name, scene
            if len(scene) > 1:
                yield f"{name}, one frame", first_frame(scene)
    yield "motorcycle", motorcycle().scene
    if aloe_folder:
        yield "aloe", aloe(aloe_folder).scene


def _speckled(random: np.random.Generator, grain: float) -> Paint:
    dark = random.uniform(0.05, 0.45, 3)
    return courtyard.mottled(tuple(dark.tolist()), tuple((dark + random.uniform(0.3, 0.55, 3)).tolist()), grain)


def _furniture(random: np.random.Generator, spread: float, grain: float) -> list[Shape]:
    """Boxes, balls and people-sized posts on the floor y = 0, round one of them at the origin."""
    shapes: list[Shape] = []
    for number in range(random.integers(4, 12)):
        (x, z), paint = (random.uniform(-spread, spread, 2) * bool(number)).tolist(), _speckled(random, grain)
        half_width, half_depth, height, radius = random.uniform((0.15, 0.15, 0.4, 0.15), (0.8, 0.8, 1.9, 0.45)).tolist()
        if (kind := random.random()) < 0.45:
            shapes.append(Box((x - half_width, -height, z - half_depth), (x + half_width, 0, z + half_depth), paint))
        elif kind < 0.8:
            shapes += [
                Capsule((x, -radius, z), (x, -height, z), radius, paint),
                sphere((x, -height - 0.3, z), 0.2, paint),
            ]
        else:
            shapes.append(sphere((x, -1.5 * radius, z), 1.5 * radius, paint))
    return shapes


def traced_case(seed: int) -> tuple[str, Scene]:
    """A room or open ground, through a lens of 15° to 95°, from a tripod, a pan or a travelling camera."""
    random = np.random.default_rng(seed)
    fov = math.exp(random.uniform(math.log(15), math.log(95)))
    framed = random.uniform(2.5, 7)  # metres across the picture, at the subject
    distance, indoors = max(2.0, framed / 2 / math.tan(math.radians(fov) / 2)), random.random() < 0.6
    spread, grain = random.uniform(1.5, 5), 25 / framed
    reach = max(spread + 1, distance + 1.5) if indoors else 4000
    behind = spread + random.uniform(1, 4) if indoors else reach
    ceiling = max(random.uniform(2.6, 5), 0.45 * distance + 2) if indoors else 0
    shell = Box((-reach, -ceiling, -reach), (reach, 0 if indoors else 1, behind), _speckled(random, grain / 2))
    shapes = [shell, *_furniture(random, spread, grain)]

    move = random.choice(["tripod", "pan", "truck", "orbit", "walk"])
    t = torch.linspace(0, 1, 1 if move == "tripod" else TRACED_FRAMES).double()[:, None]
    pitch, yaw, roll = np.radians(random.uniform((-25, -50, -3), (2, 50, 3)))
    turn = from_rotvec(torch.tensor([[0, yaw, 0]]) + t * torch.tensor([0, 0.12 * (move == "orbit"), 0]))
    rotation = turn @ from_rotvec(torch.tensor([[pitch, 0, 0]])) @ from_rotvec(torch.tensor([[0, 0, roll]]))
    travel = {"truck": (0.12 * framed, 0, 0), "walk": (0.03 * framed, 0, 0.12 * distance)}.get(str(move), (0, 0, 0))
    local = torch.tensor([0, 0, -distance]) + t * torch.tensor(travel)
    position = torch.tensor([0, -1.0, 0]) + (rotation @ local[..., None])[..., 0]
    if move == "pan":
        rotation = from_rotvec(t * torch.tensor([0, 0.25 * math.radians(fov), 0])) @ rotation
    camera = Camera(pose(rotation, position), centred_intrinsics(TRACED_SIZE, fov).expand(len(t), 4), TRACED_SIZE)
    hits = [trace(shapes, c2w, camera.intrinsics[0], TRACED_SIZE) for c2w in camera.c2w]
    frames = torch.stack([courtyard.shade(shapes, each) for each in hits])
    name = f"traced {seed}: {'room' if indoors else 'outdoors'}, {fov:.0f}°, {move}"
    return name, Scene(frames, torch.stack([each.depth for each in hits]), camera)
