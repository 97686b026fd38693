"""Small scenes with known answers."""

import dataclasses
import functools

import torch

from tools.sample import courtyard
from wiw_core import Camera, Scene
from wiw_core.camera.camera import lens, still_camera
from wiw_core.camera.moves import Timing, move_camera
from wiw_core.camera.poses import from_rotvec, pose
from wiw_core.scene.subject import find_subject

SIZE = (256, 144)


@functools.cache
def court(frames=(0, 36), size=SIZE):
    """The sample's scene at those moments, and the camera that filmed them."""
    camera = courtyard.source_camera(size=size)[list(frames)]
    return courtyard.film(camera, samples=1), camera


def true_view(camera, source):
    """The sample's scene as `camera` really sees it, where `source` says what its times mean."""
    return courtyard.film(dataclasses.replace(camera, time=source.time[camera.time.round().long()]), samples=1)


def wall(frames=1, size=(64, 48), depth=4.0):
    """A still camera facing a flat, smoothly coloured wall."""
    colours = torch.nn.functional.interpolate(torch.rand(frames, 3, 6, 8), size[::-1], mode="bilinear")
    camera = still_camera(frames, lens(size), size)
    return Scene(colours.permute(0, 2, 3, 1), torch.full((frames, *size[::-1]), depth), camera)


def moved(scene, move, timing=None, camera=None, lock=False, **amounts):
    camera = camera or scene.camera
    shown = scene.frames_shown(camera)
    return move_camera(
        camera, scene.camera[shown], find_subject(scene)[shown], move, timing or Timing(), lock, **amounts
    )


def offset(camera, position=(0, 0, 0), rotvec=(0, 0, 0)):
    """`camera`, moved in its own axes."""
    move = pose(from_rotvec(torch.tensor([rotvec])), torch.tensor([position]).double())
    return Camera(camera.c2w.double() @ move, camera.intrinsics, camera.size, camera.time)


def random_poses(count, seed, spread=1.0):
    generator = torch.Generator().manual_seed(seed)
    rotvec, position = spread * torch.randn(2, count, 3, generator=generator).double()
    return pose(from_rotvec(rotvec), position)
