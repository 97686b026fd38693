"""A scene leaves out its clip's black bars. What other programs make from the clip, or add to the result, has them."""

import dataclasses

import torch
from torch import Tensor

from ..camera.camera import Camera
from ..media.boxes import Box
from .scene import Scene


def _picture(scene: Scene) -> Box:
    letterbox = scene.playback.letterbox
    return letterbox.picture if letterbox else Box.all_of(scene.size)


def without_bars(maps: Tensor, scene: Scene) -> Tensor:
    """Maps or images [n, h, w, ...], cut to the scene's picture if they show the bars too."""
    return _picture(scene).cut(maps)


def lens_without_bars(camera: Camera, scene: Scene) -> Camera:
    """`camera` on the scene's picture, if its size shows that it was made for the frame with its bars."""
    box = _picture(scene)
    if not box.is_cut_from(camera.size):
        return camera
    intrinsics = camera.resized(box.whole).intrinsics - torch.tensor([0, 0, box.left, box.top])
    return dataclasses.replace(camera, intrinsics=intrinsics, size=box.size)


def lens_with_bars(camera: Camera, scene: Scene) -> Camera:
    """A camera of the scene's size, on the delivered frame with its bars."""
    box = _picture(scene)
    if camera.size != box.size:
        return camera
    intrinsics = camera.intrinsics + torch.tensor([0, 0, box.left, box.top])
    return dataclasses.replace(camera, intrinsics=intrinsics, size=box.whole)
