import dataclasses
import functools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.solve import errors
from benchmarks.stabilize import shake
from support.scenes import film, random_poses
from wiw_core import Camera, solve_camera, warp
from wiw_core.camera.camera import centred_intrinsics, still_camera
from wiw_core.camera.poses import between, from_rotvec, pose, to_rotvec
from wiw_core.camera.smoothing import lock_off, smooth_camera
from wiw_core.depth.stitch import Geometry
from wiw_core.media.footage import Footage
from wiw_core.media.playback import Playback
from wiw_core.render.fill import filled
from wiw_core.scene.assemble import assemble_scene
from wiw_core.tracking.solve import TrackingLostError

SIZE, FRAMES = (320, 180), 12


@functools.cache
def filmed(travel=0.0, pan=0.0, shaky=0.0, close=0.0):
    """The robot walks through every one of these, and fills much of the frame when the camera is `close`."""
    t = torch.linspace(0, 1, FRAMES).double()[:, None]
    jitter = shaky * torch.randn(FRAMES, 3, generator=torch.Generator().manual_seed(1))
    position = torch.tensor([-0.5, -1.2, close]) + travel * t * torch.tensor([1.0, -0.1, 0.4])
    c2w = pose(from_rotvec(t * torch.tensor([0, pan, 0]) + jitter), position)
    return film(Camera(c2w, centred_intrinsics(SIZE, 64).expand(FRAMES, 4), SIZE, 2.0 * torch.arange(FRAMES)))


@pytest.mark.parametrize("close", [0.0, 2.6])
def test_the_path_is_found_in_the_depths_units_despite_the_moving_subject(close):
    scene = filmed(0.6, -0.1, 0.004, close)
    found = solve_camera(scene.frames, scene.depth, scene.camera.intrinsics[0])
    rotation, position = errors(found.c2w, scene.camera.c2w)
    assert rotation < 0.2 and position < 3 and torch.equal(found.c2w[0], torch.eye(4))


def test_colour_alone_gives_the_rotation():
    scene = filmed(0.0, 0.35, 0.01)
    found = solve_camera(scene.frames, intrinsics=scene.camera.intrinsics[0])
    assert errors(found.c2w, scene.camera.c2w)[0] < 0.15 and not found.c2w[:, :3, 3].any()


@pytest.mark.parametrize("with_depth", [True, False])
def test_a_tripod_is_exactly_still(with_depth):
    scene = filmed(close=2.6)
    noisy = (scene.frames + 0.01 * torch.randn(scene.frames.shape)).clamp(0, 1)
    assert torch.equal(solve_camera(noisy, scene.depth if with_depth else None).c2w, torch.eye(4).expand(FRAMES, 4, 4))


def test_a_pan_on_a_tripod_does_not_travel():
    scene = filmed(0.0, 0.35, 0.01)
    assert not solve_camera(scene.frames, scene.depth, scene.camera.intrinsics[0]).c2w[:, :3, 3].any()


@pytest.mark.parametrize("other", ["cut", "black", "blank"])
def test_lost_tracking_names_the_frame(other):
    scene = filmed(0.6, -0.1, 0.004)
    frames = scene.frames.clone()
    frames[7:] = {"cut": filmed(close=2.6).frames[7:].flip(1), "black": 0, "blank": 0.6}[other]
    with pytest.raises(TrackingLostError, match="at frame 7"):
        solve_camera(frames, scene.depth)
    held = assemble_scene(Footage(frames, Playback()), Geometry(scene.depth), 64)
    assert held.breaks[0] == 7 and torch.equal(held.camera.c2w[7], held.camera.c2w[6])


def test_one_frame_is_a_still_camera():
    assert torch.equal(solve_camera(torch.zeros(1, 20, 30, 3)).c2w[0], torch.eye(4))


@pytest.mark.parametrize("travel", [0.0, 0.6])
def test_depth_that_flickers_in_scale_is_steadied_and_steady_depth_is_left_alone(travel):
    scene = filmed(0.6, -0.1, 0.004) if travel else filmed(close=2.6)
    footage, flicker = Footage(scene.frames, Playback()), (0.08 * torch.randn(FRAMES, 1, 1)).exp()
    steadied = assemble_scene(footage, Geometry(scene.depth * flicker), 64)
    assert (steadied.depth / scene.depth).flatten(1).nanmedian(1).values.log().std() < 0.01
    assert assemble_scene(footage, Geometry(scene.depth), 64).depth is scene.depth


def test_a_networks_jitter_on_a_tripod_is_dropped():
    scene = filmed(close=2.6)
    geometry = Geometry(
        scene.depth, random_poses(FRAMES, 0, 0.01), torch.tensor([0.8, 1.4, 0.5, 0.5]).expand(FRAMES, 4)
    )
    assert torch.equal(assemble_scene(Footage(scene.frames, Playback()), geometry).camera.c2w[5], torch.eye(4))


def test_stabilising_removes_shake_with_no_zoom_and_fills_the_borders():
    shaky = filmed(0.0, 0.35, 0.01)
    scene = assemble_scene(Footage(shaky.frames, Playback()), None)
    camera = smooth_camera(scene.camera, 12)
    picture = warp(scene, camera).picture()
    assert torch.equal(camera.intrinsics, scene.camera.intrinsics)
    assert shake(filled(picture)) < 0.1 * shake(shaky.frames)
    assert (picture.support == 0).sum() < 0.4 * (warp(scene, camera, whole_clip=False).support == 0).sum()


@given(st.integers(3, 200), st.floats(-0.05, 0.05), st.integers(0, 99))
def test_smoothing_keeps_a_steady_move_whole_even_past_a_full_turn(count, speed, seed):
    t = torch.arange(count).double()[:, None]
    c2w = random_poses(1, seed) @ pose(from_rotvec(t * torch.tensor([0, speed, 0])), t * torch.tensor([0.01, 0, 0.02]))
    steady = dataclasses.replace(still_camera(count, centred_intrinsics(SIZE), SIZE), c2w=c2w)
    torch.testing.assert_close(smooth_camera(steady, 15).c2w, steady.c2w, atol=1e-4, rtol=0)
    locked = lock_off(steady)
    assert locked.locked and to_rotvec(between(locked.c2w[0], locked.c2w)).abs().max() < 1e-6
