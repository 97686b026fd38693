"""Small scenes with known answers."""

import dataclasses
import functools
import hashlib
import inspect
import os

import safetensors.torch
import torch

from tools.sample import courtyard, tracer
from wiw_core import Camera, Scene
from wiw_core.camera.camera import centred_intrinsics, still_camera
from wiw_core.camera.moves import Timing, move_camera
from wiw_core.camera.poses import from_rotvec, pose
from wiw_core.files import cache_folder
from wiw_core.scene.subject import find_subject

SIZE = (256, 144)
TRACER = hashlib.sha256((inspect.getsource(tracer) + inspect.getsource(courtyard)).encode()).hexdigest()


def film(camera):
    """The courtyard as `camera` sees it. Tracing is slow, so each frame is kept on disk for all later runs."""
    frames = []
    for number in range(len(camera)):
        one = camera[[number]]
        key = repr((TRACER, one.size, one.c2w.tolist(), one.intrinsics.tolist(), one.time.tolist()))
        file = cache_folder() / "traced" / hashlib.sha256(key.encode()).hexdigest()
        if not file.exists():
            scene, own = courtyard.film(one, samples=1), file.with_suffix(f".{os.getpid()}")
            file.parent.mkdir(parents=True, exist_ok=True)
            safetensors.torch.save_file(
                {"frames": scene.frames.contiguous(), "depth": scene.depth, "mask": scene.mask}, own
            )
            own.replace(file)
        frames.append(safetensors.torch.load(file.read_bytes()))
    joined = {name: torch.cat([frame[name] for frame in frames]) for name in frames[0]}
    return Scene(camera=Camera(camera.c2w, camera.intrinsics, camera.size), **joined)


@functools.cache
def court(frames=(0, 36), size=SIZE):
    """The sample's scene at those moments, and the camera that filmed them."""
    camera = courtyard.source_camera(size=size)[list(frames)]
    return film(camera), camera


def true_view(camera, source):
    """The sample's scene as `camera` really sees it, where `source` says what its times mean."""
    return film(dataclasses.replace(camera, time=source.time[camera.time.round().long()]))


def wall(frames=1, size=(64, 48), depth=4.0):
    """A still camera facing a flat, smoothly coloured wall."""
    colours = torch.nn.functional.interpolate(torch.rand(frames, 3, 6, 8), size[::-1], mode="bilinear")
    camera = still_camera(frames, centred_intrinsics(size), size)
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
