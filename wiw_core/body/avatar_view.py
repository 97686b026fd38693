"""An avatar as a View, ordered against the warp of its scene."""

import functools
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from ..camera.camera import Camera
from ..camera.reprojection import pixel_index, transfer, transfer_matrix
from ..grid import WORKING_PIXELS
from ..images import dilate, pick, pixel_centres, within_area
from ..render.view import Picture, View
from ..scene.scene import Scene
from .draw import Drawer
from .layers import Layers, layers
from .ordering import THICKNESS, Origins, merged, order
from .people import Avatar

SAME_SURFACE = 0.04  # a warp pixel this near the source's depth came from that frame, and was not borrowed


def _origins(warp: Picture, camera: Camera, source: Camera, people: Tensor, depth: Tensor, margin: float) -> Origins:
    """Follow each pixel of the warp back to the source, given the people's inverse depth and the scene's depth."""
    inverse_depth = torch.where(warp.support > 0, 1 / warp.depth, 0)
    matrix = transfer_matrix(camera, source, inverse_depth.device)[..., None, None]
    u, v, scale = transfer(matrix, *pixel_centres(camera.size, inverse_depth.device), inverse_depth)
    index, inside = pixel_index(u, v, scale, source.size)
    theirs, seen = dilate(people[None], 1).take(index), inverse_depth * scale
    agrees = (seen * pick(depth[None], source.size).take(index) - 1).abs() < SAME_SURFACE
    near = (1 / seen - 1 / theirs).abs() < margin
    person = inside & (warp.support > 0) & (theirs > 0) & (agrees | near) & (1 / seen > 1 / theirs - margin)
    return Origins(person, person & ~near & (people.take(index) > 0))


class AvatarOrderer:
    """Draws the people in one frame, and orders them against that frame's warp."""

    def __init__(self, avatar: Avatar, scene: Scene, warp: View, hold: bool) -> None:
        self.scene, self.camera, self.device = scene, warp.camera, warp.device
        self.draw = Drawer(avatar.people, warp.device)
        self.margin = THICKNESS * max(person.bulk for person in avatar.people)
        self.shown = scene.frames_shown(warp.camera)
        self.has_evidence = (self.shown < scene.filmed) | hold
        self.source = scene.camera.at(warp.camera.time).resized(within_area(scene.size, WORKING_PIXELS))

    def __call__(self, frame: int, warped: Picture) -> tuple[Picture, Picture]:
        camera, source = self.camera[[frame]], self.source[[frame]]
        body = self.draw(camera).only(self.has_evidence[frame])
        depth = self.scene.depth[self.shown[frame]].to(self.device).float()
        origins = _origins(warped, camera, source, self.draw.inverse_depth_in_clip(source), depth, self.margin)
        return order(body, warped, camera, source, self.margin, origins)


def render_avatar(avatar: Avatar, scene: Scene, warp: View, folder: Path | None = None) -> Layers:
    """The people as `warp`'s camera sees them, and `warp` without what they make unreliable."""
    avatar.require_scene(scene)
    return layers(warp, functools.partial(AvatarOrderer, avatar, scene, warp, hold=False), folder)


def draft_with(avatar: Avatar, scene: Scene, warp: View) -> Iterator[Tensor]:
    """Each frame of `warp` as colours, with its holes filled and the people in it."""
    avatar.require_scene(scene)
    warped, ordered = warp.start(), AvatarOrderer(avatar, scene, warp, hold=True)
    return (merged(*ordered(frame, warped(torch.tensor([frame])))) for frame in range(len(warp.camera)))
