"""An avatar as a View, ordered against the warp of its scene."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from ..camera.camera import Camera
from ..camera.reprojection import pixel_index, transfer, transfer_matrix
from ..grid import WORKING_PIXELS
from ..images import dilate, pick, pixel_centres, within_area
from ..render.view import Picture, View
from ..scene.scene import Scene
from .draw import Drawer
from .ordering import THICKNESS, Layers, Origins, layers, merged, order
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


def _orderer(avatar: Avatar, scene: Scene, warp: View, hold: bool) -> Callable[[int, Picture], tuple[Picture, Picture]]:
    draw, margin = Drawer(avatar.people, warp.device), THICKNESS * max(person.bulk for person in avatar.people)
    shown = scene.frames_shown(warp.camera)
    sources = scene.camera.at(warp.camera.time).resized(within_area(scene.size, WORKING_PIXELS))

    def ordered(frame: int, warped: Picture) -> tuple[Picture, Picture]:
        camera, source = warp.camera[[frame]], sources[[frame]]
        body = draw(camera).only(torch.tensor(hold or bool(shown[frame] < scene.filmed)))
        depth = scene.depth[shown[frame]].to(warp.device).float()
        origins = _origins(warped, camera, source, draw.inverse_depth_in_clip(source), depth, margin)
        return order(body, warped, camera, source, margin, origins)

    return ordered


def render_avatar(avatar: Avatar, scene: Scene, warp: View) -> Layers:
    """The people as `warp`'s camera sees them, and `warp` without what they make unreliable."""
    avatar.require_scene(scene)
    return layers(warp, lambda: _orderer(avatar, scene, warp, hold=False))


def draft_with(avatar: Avatar, scene: Scene, warp: View) -> Iterator[Tensor]:
    """Each frame of `warp` as colours, with its holes filled and the people in it."""
    avatar.require_scene(scene)
    warped, ordered = warp.start(), _orderer(avatar, scene, warp, hold=True)
    return (merged(*ordered(frame, warped(torch.tensor([frame])))) for frame in range(len(warp.camera)))
