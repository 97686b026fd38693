"""Shots in which much of the picture keeps still, and much does not."""

import functools

import pytest
import torch

from benchmarks.solve import errors
from support.scenes import film
from wiw_core import Camera, solve_camera
from wiw_core.camera.camera import centred_intrinsics
from wiw_core.camera.poses import between, from_rotvec, pose
from wiw_core.depth.stitch import Geometry
from wiw_core.images import resize
from wiw_core.media.footage import Footage
from wiw_core.media.playback import Playback
from wiw_core.scene.assemble import assemble_scene

SIZE, FRAMES = (320, 180), 9
STILL = torch.eye(4).expand(FRAMES, 4, 4)
MIDDLE, SIDE = (slice(30, 180), slice(65, 255)), (slice(0, 180), slice(0, 160))  # each is half of the frame


@functools.cache
def world(travel, pan):
    t = torch.linspace(0, 1, FRAMES).double()[:, None]
    c2w = pose(
        from_rotvec(t * torch.tensor([0, pan, 0])), torch.tensor([-0.5, -1.2, 0]) + t * torch.tensor([travel, 0, 0])
    )
    return film(Camera(c2w, centred_intrinsics(SIZE, 64).expand(FRAMES, 4), SIZE, torch.zeros(FRAMES)))


def texture():
    return resize(torch.rand(1, 30, 80, 3, generator=torch.Generator().manual_seed(0)), (480, 180))[0]


def with_subject(scene, box, speed=0):
    frames, depth, (rows, columns) = scene.frames.clone(), scene.depth.clone(), box
    for number in range(FRAMES):
        moved = slice(columns.start + speed * number, columns.stop + speed * number)
        frames[number, rows, moved], depth[number, rows, moved] = texture()[box], 1.5
    return frames, depth


def posed(frames, depth, camera):
    geometry = Geometry(depth, camera.c2w, camera.intrinsics / torch.tensor(SIZE * 2))
    return assemble_scene(Footage(frames, Playback()), geometry).camera.c2w


@pytest.mark.parametrize("box", [MIDDLE, SIDE])
def test_the_camera_follows_a_subject_that_keeps_its_place_in_the_frame(box):
    scene = world(0.6, 0.05)
    frames, depth = with_subject(scene, box)
    rotation, position = errors(solve_camera(frames, depth, scene.camera.intrinsics[0]).c2w, scene.camera.c2w)
    assert rotation < 0.2 and position < 5
    torch.testing.assert_close(
        posed(frames, depth, scene.camera), between(scene.camera.c2w[0], scene.camera.c2w).float()
    )


def test_a_pan_that_follows_is_found_from_colour_alone():
    scene = world(0.0, 0.15)
    found = solve_camera(with_subject(scene, MIDDLE)[0], intrinsics=scene.camera.intrinsics[0])
    assert errors(found.c2w, scene.camera.c2w)[0] < 0.15


def test_poses_are_kept_when_there_is_only_the_subject_to_track():
    scene = world(0.6, 0.05)
    frames, depth = with_subject(scene, (slice(35, 145), slice(65, 255)))
    assert not torch.equal(posed(frames.where(depth[..., None] == 1.5, 0.5), depth, scene.camera), STILL)


@pytest.mark.parametrize("box", [MIDDLE, SIDE])
def test_a_tripod_with_a_large_moving_subject_is_exactly_still(box):
    scene = world(0.0, 0.0)
    frames, depth = with_subject(scene, box, speed=2)
    assert torch.equal(solve_camera(frames, depth, scene.camera.intrinsics[0]).c2w, STILL)
    assert torch.equal(posed(frames, depth, world(0.01, 0.005).camera), STILL)


@pytest.mark.parametrize("with_depth", [True, False])
def test_clouds_do_not_move_a_tripod(with_depth):
    scene = world(0.0, 0.0)
    frames, depth = scene.frames.clone(), scene.depth.clone()
    for number in range(FRAMES):
        frames[number, :80], depth[number, :80] = texture()[:80, 2 * number : 2 * number + SIZE[0]], torch.inf
    assert torch.equal(solve_camera(frames, depth if with_depth else None, scene.camera.intrinsics[0]).c2w, STILL)
