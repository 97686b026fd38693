"""A mesh figure in the courtyard, ray-traced with none of the rasteriser's code, and as a detector gives it."""

import dataclasses
from typing import Any

import torch
from torch import Tensor

from tools.sample import courtyard
from tools.sample.tracer import trace
from wiw_core import Camera, Scene
from wiw_core.body.people import Person
from wiw_core.camera.camera import centred_intrinsics, lift, project
from wiw_core.camera.poses import transform


def cast(rays: Tensor, corners: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For rays [P, 3] from the origin: the distance to the first of the triangles [F, 3, 3], its number and weights."""
    first, second, start = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0], -corners[:, 0]
    normal, turned = torch.linalg.cross(second, first), torch.linalg.cross(start, first)
    found = []
    for some in rays.split(512):
        scale = 1 / (some @ normal.T)
        u, v, distance = (
            some @ torch.linalg.cross(second, start).T * scale,
            some @ turned.T * scale,
            (second * turned).sum(1) * scale,
        )
        distance, face = distance.where((u >= 0) & (v >= 0) & (u + v <= 1) & (distance > 0), torch.inf).min(1)
        u, v = (each.gather(1, face[:, None])[:, 0] for each in (u, v))
        found.append((distance, face, torch.stack((1 - u - v, u, v), dim=1)))
    distance, face, weights = (torch.cat(parts) for parts in zip(*found))
    return distance, face, weights


def film(person: Person, camera: Camera) -> Scene:
    """The courtyard with `person` in place of the robot. The mask is theirs."""
    assert person.skin
    shapes, frames, depths, masks = courtyard.scenery(), [], [], []
    for c2w, intrinsics, time in zip(camera.c2w, camera.intrinsics, camera.time):
        hits, vertices = trace(shapes, c2w, intrinsics, camera.size), person.vertices[int(time)]
        colours, depth = courtyard.shade(shapes, hits), hits.depth
        low, high = project(transform(c2w.inverse(), vertices), intrinsics).aminmax(dim=0)
        near, mask = torch.zeros(2, *depth.shape, dtype=torch.bool)
        near[max(0, int(low[1])) : int(high[1]) + 1, max(0, int(low[0])) : int(high[0]) + 1] = True
        distance, face, weights = cast(hits.rays[near], (vertices - c2w[:3, 3])[person.faces])
        mask[near] = shown = distance < depth[near]
        colours[mask], depth[mask] = person.skin.at(face[shown], weights[shown])[:, :3], distance[shown]
        frames.append(colours), depths.append(depth), masks.append(mask)  # type: ignore[func-returns-value]
    own = Camera(camera.c2w, camera.intrinsics, camera.size)
    return Scene(torch.stack(frames), torch.stack(depths), own, mask=torch.stack(masks))


def as_detected(people: list[Person], camera: Camera, jitter: float = 0.02, seed: int = 0) -> dict[str, Any]:
    """MHR_POSE_DATA with a detector's faults: a guessed lens, its own scale, and a distance that jitters."""
    generator, guessed = torch.Generator().manual_seed(seed), centred_intrinsics(camera.size, 47)
    frames: list[list[dict[str, Any]]] = [[] for _ in range(len(camera))]
    for person in people:
        for frame in person.present.nonzero()[:, 0].tolist():
            points = transform(camera.c2w[frame].inverse(), person.vertices[frame])
            u, v = project(points, camera.intrinsics[frame]).unbind(1)
            depth = points[:, 2] + points[:, 2].mean() * (guessed[0] / camera.intrinsics[frame, 0] - 1)
            points = 0.8 * lift(u, v, depth, guessed)
            place = points.mean(0) * (1 + jitter * torch.randn((), generator=generator))
            entry = {"pred_vertices": (points - points.mean(0)).numpy(), "pred_cam_t": place.numpy()}
            frames[frame].append(entry | {"focal_length": guessed[0].numpy()})
    return {"frames": frames, "faces": people[0].faces.numpy(), "image_size": camera.size[::-1]}


def standing_in_the_courtyard(person: Person, height: float = 1.75, turn_degrees: float = 150) -> Person:
    """A figure that walks on the spot in a world of its own, scaled, turned and set walking across the courtyard."""
    angle, vertices = torch.tensor(turn_degrees).deg2rad(), person.vertices
    turn = torch.tensor([[angle.cos(), 0, angle.sin()], [0, 1, 0], [-angle.sin(), 0, angle.cos()]])
    vertices = vertices @ turn.T * (height / (vertices[0, :, 1].max() - vertices[0, :, 1].min()))
    start = torch.tensor([-0.5, 0, 4.0]) - torch.stack(
        (vertices[0, :, 0].mean(), vertices[..., 1].max(), vertices[0, :, 2].mean())
    )
    walk = torch.arange(len(vertices))[:, None, None] * torch.tensor([0.015, 0, -0.004])
    return dataclasses.replace(person, vertices=vertices + start + walk)
