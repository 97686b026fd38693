import dataclasses

import pytest
import torch

from support.scenes import court, moved, offset, random_poses, wall
from wiw_core.camera.formats import read_track
from wiw_core.camera.formats.export import save_camera
from wiw_core.camera.formats.track import make_track
from wiw_core.camera.poses import between
from wiw_core.scene.conform import as_source, as_target


def elsewhere(c2w, unit):
    c2w = random_poses(1, 5) @ c2w.double()
    c2w[:, :3, 3] *= unit
    return c2w.numpy()


def test_a_path_from_another_world_unit_and_length_lands_on_the_scene():
    scene, fine = wall(5, depth=4.0), wall(17, depth=4.0)
    track = make_track(elsewhere(moved(fine, "orbit", degrees_right=30).c2w, 100))
    assert as_target(track, scene, subject_distance=400).matches(moved(scene, "orbit", degrees_right=30))
    with pytest.raises(ValueError, match="Give subject_distance"):
        as_target(track, scene)
    with pytest.raises(ValueError, match="17 poses and the shot 5 frames"):
        as_target(track, scene, length="one pose a frame")


def test_a_path_can_ride_on_a_moving_source():
    scene = court()[0]
    track = make_track(torch.cat((torch.eye(4)[None], offset(wall().camera, (0.5, 0, 0)).c2w)).numpy())
    camera = as_target(track, scene, origin="ride on the source camera")
    assert between(scene.camera.c2w, camera.c2w)[1, :3, 3].tolist() == pytest.approx([0.5, 0, 0], abs=1e-5)


@pytest.mark.parametrize("kind", ["chan", "glb", "poses.npy"])
def test_a_saved_camera_loads_as_itself_in_any_shape(tmp_path, kind):
    scene = wall(5, (48, 80))
    camera = moved(scene, "dolly-zoom", camera=offset(scene.camera, (0.3, 0, 0), (0, 0.1, 0)), distance_in=0.3)
    found = as_target(read_track(save_camera(camera, tmp_path / "a", kind, 24)), scene, origin="keep the file's world")
    torch.testing.assert_close(found.c2w, camera.c2w, atol=1e-5, rtol=0)
    torch.testing.assert_close(found.intrinsics, camera.intrinsics, atol=1e-2, rtol=0)


def test_a_matchmove_as_the_source_track_brings_the_depth_to_its_unit():
    scene = court()[0]
    tracked = as_source(make_track(elsewhere(scene.camera.c2w, 100)), dataclasses.replace(scene, mask=None))
    torch.testing.assert_close(tracked.depth, scene.depth * 100, atol=0, rtol=1e-3)
    torch.testing.assert_close(tracked.camera.c2w, torch.from_numpy(elsewhere(scene.camera.c2w, 100)).float())
