"""Stand a body that has a world of its own on the masked subject, by fitting it to the depth in the source view."""

import dataclasses
import math
from typing import NamedTuple

import torch
from scipy.spatial import KDTree
from torch import Tensor

from ..camera.camera import lift
from ..camera.poses import from_rotvec, transform
from ..images import pixel_centres
from ..progress import SILENT, Progress
from ..render.triangles import corner_weights, rasterise
from ..scene.scene import Scene
from .closeup import CloseUp, close_up, in_camera
from .icp import Cloud, closest_pairs, cloud, fit_step
from .people import Person
from .steady import steadied

PROBE_PIXELS = 80 * 80
KEY_FRAMES = 5
HEADINGS = 12  # directions that the body may face at first; ICP covers the 15 degrees between them
MIN_POINTS = 12
DEPTH_WEIGHT = 0.2  # the weight of depth against position in the picture when points are paired
COLOUR_WEIGHT = 0.2  # the weight of a colour difference against a distance in units of the subject's radius
PLACE_SECONDS = 0.6  # shorter than for a detector, since here it smooths across the picture too
ICP_SCHEDULE = ((4, 4), (12, 1), (24, 1))  # the rounds of each stage, and how many of the best fits it keeps
DEPTH_RANGE = (0.8, 1.25)  # times the subject's median depth; depths outside it are background at the mask's rim
OCCLUSION_RATIO = 1.1  # something this many times nearer than the body hides it


class Seen(NamedTuple):
    """The subject in one frame."""

    frame: int
    box: CloseUp
    points: Tensor  # [P, 3] in the camera's axes
    middle: float  # their median depth
    tree: KDTree
    others: Tensor  # [h, w]: the inverse depth of all else, which may hide the body


class Fit(NamedTuple):
    cost: float
    linear: Tensor  # [3, 3]: rotation and scale
    positions: Tensor  # [frames, 3]: where the body's centre is


def _see(scene: Scene, frame: int) -> Seen | None:
    assert scene.mask is not None
    mask, camera = scene.mask[frame].cpu() > 0.5, scene.camera[[frame]]
    size = (mask.shape[1], mask.shape[0])
    rays = lift(*pixel_centres(size), torch.ones(()), camera.resized(size).intrinsics[0])[mask]
    if not len(rays) or (box := close_up(camera, rays, margin=0.15)) is None:
        return None
    box = box.within(PROBE_PIXELS)
    depth, inside = box.read(scene.depth[frame].cpu()), box.read(mask) > 0.5
    points = box.points(depth)[inside & (depth > 0) & depth.isfinite()]
    if len(points) < MIN_POINTS:
        return None
    middle = float(points[:, 2].median())
    return Seen(
        frame, box, points, middle, KDTree(_flattened(points, middle)), torch.where(inside | (depth == 0), 0, 1 / depth)
    )


def _flattened(points: Tensor, middle: float) -> Tensor:
    """Points are paired mostly by their position in the picture, which a mask knows better than any depth."""
    return torch.cat(
        (points[:, :2] / points[:, 2:], DEPTH_WEIGHT * (points[:, 2:] / middle).clamp(*DEPTH_RANGE)), dim=1
    )


def _centre(seen: Seen, points: Tensor) -> Tensor:
    """The middle, in the world, of points in the camera's axes. Stray depths do not move it."""
    return transform(seen.box.camera.c2w[0], (points / points[:, 2:]).mean(0, keepdim=True) * points[:, 2].median())[0]


def _posed(person: Person, seen: Seen, linear: Tensor, position: Tensor) -> Tensor:
    vertices = person.vertices[seen.frame]
    return in_camera((vertices - vertices.mean(0)) @ linear.T + position, seen.box.camera)


def _shown(person: Person, seen: Seen, linear: Tensor, position: Tensor) -> Tensor:
    """Points, in the camera's axes, on as much of the body as the camera would see."""
    raster = rasterise(_posed(person, seen, linear, position), person.faces, seen.box.intrinsics, seen.box.size)
    shown = raster.covered & (seen.others < raster.inverse_depth * OCCLUSION_RATIO)
    return (
        seen.box.points(1 / raster.inverse_depth)[shown] if shown.any() else in_camera(position[None], seen.box.camera)
    )


def _pairs(person: Person, seen: Seen, linear: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
    """World points on the body and on the subject, each paired with the other's nearest."""
    own = _shown(person, seen, linear, position)
    first, second = closest_pairs(cloud(own, _flattened(own, seen.middle)), Cloud(seen.points, seen.tree))
    # A mask's rim reaches onto the background, and soft depth lies between the two.
    gaps = second[:, 2] - first[:, 2]
    usual, spread = gaps.median(), 2 * (gaps - gaps.median()).abs().median()
    second = second * ((first[:, 2] + gaps.clamp(usual - spread, usual + spread)) / second[:, 2])[:, None]
    return transform(seen.box.camera.c2w[0], first), transform(seen.box.camera.c2w[0], second)


def _centred(person: Person, seen: Seen, linear: Tensor) -> Tensor:
    """The position at which the middle of what is seen of the body is the subject's."""
    position = wanted = _centre(seen, seen.points)
    for _ in range(8):  # more than two are needed only where the frame cuts the body
        position = position + (step := wanted - _centre(seen, _shown(person, seen, linear, position)))
        if step.norm() < 0.25 * seen.middle / seen.box.intrinsics[0]:
            break
    return position


def _refined(person: Person, keys: list[Seen], fit: Fit, rounds: int, rotate: bool = True) -> Fit:
    """Iterated closest points, with one rotation and scale for all the frames and a position for each."""
    cost, linear, positions = fit
    for _ in range(rounds):
        step = fit_step([_pairs(person, seen, linear, position) for seen, position in zip(keys, positions)], rotate)
        cost, linear, positions = step.residual, step.linear @ linear, step.apply(positions)
    return Fit(cost, linear, positions)


def _colour_cost(person: Person, keys: list[Seen], fit: Fit, colours: list[Tensor]) -> float:
    """Front and back can have the same shape."""
    if not person.skin:
        return 0.0
    errors = []
    for seen, position, colour in zip(keys, fit.positions, colours):
        mesh = (_posed(person, seen, fit.linear, position), person.faces, seen.box.intrinsics)
        raster = rasterise(*mesh, seen.box.size)
        errors.append(person.skin.at(*corner_weights(*mesh, raster))[:, :3] - colour[raster.covered])
    return COLOUR_WEIGHT * float(torch.cat(errors).abs().mean().nan_to_num(1))


def _first_fit(person: Person, keys: list[Seen], scene: Scene) -> Fit:
    colours = [seen.box.read(scene.colours(torch.tensor([seen.frame]), scene.size)[0]) for seen in keys]
    upright, ratios = keys[0].box.camera.c2w[0, :3, :3], []
    for seen in keys:
        heights = (person.vertices[seen.frame, :, 1], seen.points[:, 1] / seen.points[:, 2] * seen.middle)
        ratios.append((heights[1].max() - heights[1].min()) / (heights[0].max() - heights[0].min()).clamp(min=1e-20))
    turns = from_rotvec(torch.arange(HEADINGS)[:, None] * torch.tensor([0, 2 * math.pi / HEADINGS, 0])).float()
    guesses = upright @ turns * torch.stack(ratios).median()
    fits = [Fit(0.0, each, torch.stack([_centred(person, seen, each) for seen in keys])) for each in guesses]
    for rounds, kept in ICP_SCHEDULE:
        fits = [_refined(person, keys, fit, rounds) for fit in fits]
        fits = sorted(fits, key=lambda fit: fit.cost + _colour_cost(person, keys, fit, colours))[:kept]
    return fits[0]


def register(person: Person, scene: Scene, progress: Progress = SILENT) -> Person:
    """One rotation and scale for the whole clip. The position follows the subject, so a walk on the spot will do."""
    if scene.mask is None:
        raise ValueError(
            "The body's file has no camera, so it can only be placed on a subject mask, and the scene has none. "
            "Give the scene a mask, or export the clip's camera with the body."
        )
    count = len(person.present)
    marked = (scene.mask[:count].flatten(1) > 0.5).any(1).cpu().nonzero()[:, 0]
    spread = marked[torch.linspace(0, len(marked) - 1, min(len(marked), KEY_FRAMES)).long()].tolist()
    if not (keys := [seen for frame in spread if (seen := _see(scene, frame))]):
        raise ValueError("The scene has no depth under the subject mask, so the body cannot be placed.")
    fit = _first_fit(person, keys, scene)
    offsets = torch.full((count, 3), torch.nan)
    for frame in progress.track(range(count)):
        if seen := _see(scene, frame):
            position = _refined(
                person, [seen], fit._replace(positions=_centred(person, seen, fit.linear)[None]), 2, False
            ).positions
            offsets[frame] = position[0] - fit.linear @ person.vertices[frame].mean(0)
    vertices = (person.vertices @ fit.linear.T).add_(steadied(offsets, scene, PLACE_SECONDS)[:, None])
    return dataclasses.replace(person, vertices=vertices)
