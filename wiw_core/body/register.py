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
from .mesh import similarity
from .people import Person
from .steady import steadied

PROBE_PIXELS = 80 * 80
KEY_FRAMES = 5
HEADINGS = 12
MIN_POINTS = 12
DEPTH_WEIGHT = 0.2
COLOUR_WEIGHT = 0.2  # of a colour difference, against a distance in units of the subject's spread
PLACE_SECONDS = 0.6  # shorter than for a detector, since here it smooths across the picture too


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
    linear: Tensor  # [3, 3]: turn and scale
    places: Tensor  # [frames, 3]: where the body's centre is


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
    """Points are paired mostly by their place in the picture, which a mask knows better than any depth."""
    return torch.cat((points[:, :2] / points[:, 2:], DEPTH_WEIGHT * (points[:, 2:] / middle).clamp(0.8, 1.25)), dim=1)


def _centre(seen: Seen, points: Tensor) -> Tensor:
    """The middle, in the world, of points in the camera's axes. Stray depths do not move it."""
    return transform(seen.box.camera.c2w[0], (points / points[:, 2:]).mean(0, keepdim=True) * points[:, 2].median())[0]


def _posed(person: Person, seen: Seen, linear: Tensor, place: Tensor) -> Tensor:
    vertices = person.vertices[seen.frame]
    return in_camera((vertices - vertices.mean(0)) @ linear.T + place, seen.box.camera)


def _shown(person: Person, seen: Seen, linear: Tensor, place: Tensor) -> Tensor:
    """Points, in the camera's axes, on as much of the body as the camera would see."""
    raster = rasterise(_posed(person, seen, linear, place), person.faces, seen.box.intrinsics, seen.box.size)
    shown = raster.covered & (seen.others < raster.inverse_depth * 1.1)
    return seen.box.points(1 / raster.inverse_depth)[shown] if shown.any() else in_camera(place[None], seen.box.camera)


def _pairs(person: Person, seen: Seen, linear: Tensor, place: Tensor) -> tuple[Tensor, Tensor]:
    """World points on the body and on the subject, each paired with the other's nearest."""
    own = _shown(person, seen, linear, place)
    flat = _flattened(own, seen.middle)
    first = torch.cat((own, own[KDTree(flat).query(seen.tree.data)[1]]))
    second = torch.cat((seen.points[seen.tree.query(flat)[1]], seen.points))
    # A mask's rim reaches onto the background, and soft depth lies between the two.
    gaps = second[:, 2] - first[:, 2]
    usual, spread = gaps.median(), 2 * (gaps - gaps.median()).abs().median()
    second = second * ((first[:, 2] + gaps.clamp(usual - spread, usual + spread)) / second[:, 2])[:, None]
    return transform(seen.box.camera.c2w[0], first), transform(seen.box.camera.c2w[0], second)


def _centred(person: Person, seen: Seen, linear: Tensor) -> Tensor:
    """The place at which the middle of what is seen of the body is the subject's."""
    place = wanted = _centre(seen, seen.points)
    for _ in range(8):  # more than two are needed only where the frame cuts the body
        place = place + (step := wanted - _centre(seen, _shown(person, seen, linear, place)))
        if step.norm() < 0.25 * seen.middle / seen.box.intrinsics[0]:
            break
    return place


def _refined(person: Person, keys: list[Seen], fit: Fit, rounds: int, turning: bool = True) -> Fit:
    """Iterated closest points, with one turn and scale for all the frames and a place for each."""
    cost, linear, places = fit
    for _ in range(rounds):
        pairs = [_pairs(person, seen, linear, place) for seen, place in zip(keys, places)]
        own, wanted = (torch.stack([side.mean(0) for side in sides]) for sides in zip(*pairs))
        first, second = (torch.cat([side - side.mean(0) for side in sides]) for sides in zip(*pairs))
        change = similarity(first, second) if turning and first.any() else torch.eye(3)
        cost = float((first @ change.T - second).norm(dim=1).mean() / second.norm(dim=1).mean())
        linear, places = change @ linear, (places - own) @ change.T + wanted
    return Fit(cost, linear, places)


def _colour_cost(person: Person, keys: list[Seen], fit: Fit, colours: list[Tensor]) -> float:
    """Front and back can have the same shape."""
    if not person.skin:
        return 0.0
    errors = []
    for seen, place, colour in zip(keys, fit.places, colours):
        mesh = (_posed(person, seen, fit.linear, place), person.faces, seen.box.intrinsics)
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
    for rounds, kept in ((4, 4), (12, 1), (24, 1)):
        fits = [_refined(person, keys, fit, rounds) for fit in fits]
        fits = sorted(fits, key=lambda fit: fit.cost + _colour_cost(person, keys, fit, colours))[:kept]
    return fits[0]


def register(person: Person, scene: Scene, progress: Progress = SILENT) -> Person:
    """One turn and scale for the whole clip. The place follows the subject, so a walk on the spot will do."""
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
            place = _refined(
                person, [seen], fit._replace(places=_centred(person, seen, fit.linear)[None]), 2, False
            ).places
            offsets[frame] = place[0] - fit.linear @ person.vertices[frame].mean(0)
    vertices = (person.vertices @ fit.linear.T).add_(steadied(offsets, scene, PLACE_SECONDS)[:, None])
    return dataclasses.replace(person, vertices=vertices)
