"""A camera with no depth turns across a painted wall, and a steadier one borrows what each frame lacks."""

import dataclasses
import functools

import pytest
import torch
from scipy.ndimage import gaussian_filter

from benchmarks.warp_cases import placed
from wiw_core import Camera, Scene, warp
from wiw_core.camera.camera import centred_intrinsics
from wiw_core.camera.reprojection import transfer, transfer_matrix
from wiw_core.images import pixel_centres, sample

SIZE, FRAMES, SHOWN = (320, 180), 9, 4
TILTS = torch.tensor([-4.0, -3.5, -3, -2, 0, -2, -3, -3.5, -4])  # the middle frame looks highest


def tilted(degrees):
    c2w = torch.stack([placed(degrees=(each, 0, 0)) for each in degrees.tolist()])
    return Camera(c2w, centred_intrinsics(SIZE).expand(len(c2w), 4), SIZE)


@functools.cache
def wall():
    noise = torch.rand(1, 400, 640, 3, generator=torch.Generator().manual_seed(3)).numpy()
    paint = torch.from_numpy(gaussian_filter(noise, (0, 3, 3, 0)))
    return (0.5 + 0.12 * (paint - paint.mean()) / paint.std()).clamp(0.1, 0.9)


def filmed(camera):
    wide = Camera(torch.eye(4)[None], centred_intrinsics((640, 400), 90).view(1, 4), (640, 400))
    matrix = transfer_matrix(camera, wide, torch.device("cpu"))[..., None, None]
    u, v, _ = transfer(matrix, *pixel_centres(SIZE), torch.zeros(len(camera), *SIZE[::-1]))
    return sample(wall().expand(len(camera), -1, -1, -1), u / 640, v / 400)


def borrowed(frames, camera):
    """The shown frame from 3° lower, the pixels that other frames lent it, and the truth."""
    scene, target = Scene(frames, torch.full((FRAMES, 1, 1), torch.inf), camera), tilted(torch.full((FRAMES,), -3.0))
    whole, alone = (warp(scene, target, whole_clip).picture([SHOWN]) for whole_clip in (True, False))
    return whole.rgb[0], (whole.support[0] > 0) & (alone.support[0] == 0), filmed(target[[0]])[0]


def test_no_background_is_laid_across_a_walker_that_the_frame_cuts():
    frames = filmed(camera := tilted(TILTS))
    for number, frame in enumerate(frames):
        frame[90:, 30 + 30 * number : 54 + 30 * number] = torch.tensor([0.05, 0.05, 0.2])
    _, lent, _ = borrowed(frames, camera)
    assert lent[-10:, :20].float().mean() > 0.5 and not lent[-14:, 150:174].any()


@pytest.mark.parametrize("light", ["from one side", "a vignette"])
def test_borrowed_pixels_are_lit_as_their_own_part_of_the_frame(light):
    frames, (u, v) = filmed(camera := tilted(TILTS)), pixel_centres(SIZE)
    if light == "a vignette":
        gain = (-0.3 * ((u - 160) ** 2 + (v - 90) ** 2) / (160**2 + 90**2)).exp()[..., None]
        frames = frames * gain
    else:
        gain = (0.88 + 0.24 * u / SIZE[0])[:, None]
        frames[SHOWN] *= gain
    rgb, lent, truth = borrowed(frames, camera)
    unlit = (truth - truth * gain)[lent].abs().mean()
    assert lent.sum() > 3000 and (rgb - truth * gain)[lent].abs().mean() < unlit / 2


def test_keys_whose_cameras_are_wrong_are_registered():
    frames = filmed(camera := tilted(TILTS))
    drifted = camera.c2w @ torch.stack([placed(degrees=(0, 0.5 * (n != SHOWN), 0)) for n in range(FRAMES)])
    rgb, lent, truth = borrowed(frames, dataclasses.replace(camera, c2w=drifted))
    unregistered = (truth.roll(2, 1) - truth)[lent].abs().mean()  # half a degree is 2.4 pixels
    assert lent.sum() > 3000 and (rgb - truth)[lent].abs().mean() < unregistered / 3
