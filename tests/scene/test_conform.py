import dataclasses

import numpy as np
import pytest
import torch

from support.scenes import court, moved, offset, random_poses, wall
from wiw_core import read_camera, warp
from wiw_core.camera.camera import Camera
from wiw_core.camera.formats import read_track
from wiw_core.camera.formats.export import FORMATS, save_camera
from wiw_core.camera.formats.placement import place
from wiw_core.camera.formats.track import make_track
from wiw_core.camera.poses import between
from wiw_core.camera.retime import change_speed, freeze, reverse
from wiw_core.scene.conform import as_source, tie_target
from wiw_core.scene.shot import set_up_shot


def elsewhere(c2w, unit):
    c2w = random_poses(1, 5) @ c2w.double()
    c2w[:, :3, 3] *= unit
    return c2w.numpy()


def test_a_path_from_another_world_unit_and_length_lands_on_the_scene():
    scene, fine = wall(5, depth=4.0), wall(17, depth=4.0)
    track = make_track(elsewhere(moved(fine, "orbit", degrees_right=30).c2w, 100))
    assert tie_target(track, scene, subject_distance=400).camera.matches(moved(scene, "orbit", degrees_right=30))
    with pytest.raises(ValueError, match="Give subject_distance"):
        tie_target(track, scene)
    with pytest.raises(ValueError, match="17 poses and the shot 5 frames"):
        tie_target(track, scene, length="one pose a frame")


def test_a_path_can_ride_on_a_moving_source():
    scene = court()[0]
    track = make_track(torch.cat((torch.eye(4)[None], offset(wall().camera, (0.5, 0, 0)).c2w)).numpy())
    camera = tie_target(track, scene, origin="ride on the source camera").camera
    assert between(scene.camera.c2w, camera.c2w)[1, :3, 3].tolist() == pytest.approx([0.5, 0, 0], abs=1e-5)


@pytest.mark.parametrize("kind", ["chan", "glb", "poses.npy"])
def test_a_saved_camera_loads_as_itself_in_any_shape(tmp_path, kind):
    scene = wall(5, (48, 80))
    camera = moved(scene, "dolly-zoom", camera=offset(scene.camera, (0.3, 0, 0), (0, 0.1, 0)), distance_in=0.3)
    found = tie_target(
        read_track(save_camera(camera, tmp_path / "a", kind, 24)), scene, origin="keep the file's world"
    ).camera
    torch.testing.assert_close(found.c2w, camera.c2w, atol=1e-5, rtol=0)
    torch.testing.assert_close(found.intrinsics, camera.intrinsics, atol=1e-2, rtol=0)


def test_a_matchmove_as_the_source_track_brings_the_depth_to_its_unit():
    scene = court()[0]
    tracked = as_source(make_track(elsewhere(scene.camera.c2w, 100)), dataclasses.replace(scene, mask=None))
    torch.testing.assert_close(tracked.depth, scene.depth * 100, atol=0, rtol=1e-3)
    torch.testing.assert_close(tracked.camera.c2w, torch.from_numpy(elsewhere(scene.camera.c2w, 100)).float())


def trucking(frames, step=0.1, size=(64, 48)):
    scene = wall(frames, size)
    c2w = scene.camera.c2w.clone()
    c2w[:, 0, 3] = torch.arange(frames) * step
    return dataclasses.replace(scene, camera=Camera(c2w, scene.camera.intrinsics, size))


SHOTS = {
    "offset": lambda camera: camera,
    "off centre": lambda camera: dataclasses.replace(
        camera, intrinsics=camera.intrinsics + torch.tensor([9, 0, 5, -3])
    ),
    "frozen": lambda camera: camera.at(freeze(5, 2, 3).positions),
    "slow": lambda camera: camera.at(change_speed(5, 0, 4, 0.3).positions),
    "reversed": lambda camera: camera.at(reverse(5, 0, 4).positions),
}


@pytest.mark.parametrize("order", ["XYZ", "ZXY"])
@pytest.mark.parametrize("shot", SHOTS)
@pytest.mark.parametrize("kind", FORMATS)
def test_a_saved_path_is_the_same_shot_with_the_defaults(tmp_path, kind, shot, order):
    scene = trucking(5, size=(48, 80))
    moving = moved(scene, "dolly-zoom", camera=offset(scene.camera, (0.3, 0.1, 0), (0.2, 0.1, 0.3)), distance_in=0.3)
    camera = SHOTS[shot](moving)
    track = read_track(save_camera(camera, tmp_path / "a", kind, 23.976, 1001, order))
    assert tie_target(track, scene).camera.matches(camera)
    restarted = tie_target(track, scene, origin="start at the source camera").camera
    torch.testing.assert_close(restarted.c2w[0], scene.camera.c2w[int(camera.time[0])])


def test_other_programs_see_only_their_own_format(tmp_path):
    camera = trucking(5).camera
    plain = save_camera(camera, tmp_path / "a", "chan", 24).read_text()
    assert {len(line.split()) for line in plain.splitlines()} == {8}
    assert np.loadtxt(save_camera(camera, tmp_path / "b", "chan", 24, 1, "ZXY")).shape == (5, 8)
    folder = save_camera(camera, tmp_path / "c", "poses.npy", 24)
    assert np.array_equal(np.load(folder / "poses.npy"), camera.c2w.numpy())
    np.save(folder / "intrinsics.npy", np.load(folder / "intrinsics.npy") * [2, 2, 1, 1])
    assert tie_target(read_track(folder), trucking(5)).camera.intrinsics[0, 0] == pytest.approx(
        2 * camera.intrinsics[0, 0]
    )


def numbered(numbers, kind="images"):
    """A track whose x is its frame number."""
    c2w = np.tile(np.eye(4), (len(numbers), 1, 1))
    c2w[:, 0, 3] = numbers
    return make_track(c2w, stamps=numbers, numbered=kind)


@pytest.mark.parametrize(
    ("numbers", "clip_number", "expected", "note"),
    [
        ([0, 1, 2, 3, 4], 1, [0, 1, 2, 3, 4, 4], "frame 5, if its number 0"),
        ([2, 3, 4, 5], 1, [2, 2, 2, 3, 4, 5], "frames 0 to 1, if its number 0"),
        ([3, 4, 6], 1, [3, 3, 3, 4, 5, 6], "frame 4. The path is bridged"),
        ([1002, 1003, 1004, 1005], 1, [1002, 1002, 1003, 1004, 1005, 1005], "frames 0, 5, if its number 1001"),
        ([51, 52, 53, 54], 50, [51, 51, 52, 53, 54, 54], "if its number 50"),
        (range(1001, 1020), 1005, range(1005, 1011), "frames 1005 to 1010"),
        (range(20), 5, range(4, 10), "frames 4 to 9"),
        ([1, 2, 3], 1, np.linspace(1, 3, 6), "3 poses are spread over 6"),
        ([0, 2, 4, 6, 8, 10], 1, [0, 2, 4, 6, 8, 10], ""),
        ([1, 2, 3, 4, 5], None, np.linspace(1, 5, 6), "spread over"),
    ],
)
def test_poses_stay_on_their_own_frames(numbers, clip_number, expected, note):
    camera, notes = place(numbered(numbers), 6, "auto", clip_number)
    assert camera.c2w[:, 0, 3].tolist() == pytest.approx(list(expected)) and note in " ".join(notes)


def test_the_length_can_be_chosen_and_a_gap_in_time_is_named():
    assert place(numbered(range(5)), 6, "stretch to the clip", 1).camera.c2w[1, 0, 3] == pytest.approx(0.8)
    assert place(numbered(range(1, 20)), 6, "one pose a frame", 1).camera.c2w[-1, 0, 3] == 6
    camera, notes = place(numbered(np.array([0, 1, 2, 5, 6]) / 30, None), 7, "auto", 1)
    assert camera.c2w[:, 0, 3].tolist() == pytest.approx(np.arange(7) / 30) and "frames 3 to 4" in notes[1]


def test_a_matchmove_whose_scale_cannot_be_fitted_says_so():
    truck, still = (make_track(trucking(5, step).camera.c2w.numpy()) for step in (10, 0))
    for scene, cause in ((trucking(5, 1e-4), "too little travel"), (trucking(5, -0.1), "another way")):
        with pytest.raises(ValueError, match=f"scale cannot be fitted.*{cause}.*subject_distance"):
            as_source(truck, scene)
        assert as_source(truck, scene, subject_distance=400).depth.mean() == pytest.approx(400)
    for track in (still, make_track(trucking(5, 0.01).camera.c2w.numpy())):
        tripod = as_source(track, wall(5))
        assert tripod.depth.mean() == 4 and "cannot be fitted" in tripod.notes[0]


def test_the_scale_is_fitted_between_the_places_where_tracking_broke():
    scene = trucking(6)
    broken = dataclasses.replace(scene, camera=dataclasses.replace(scene.camera, c2w=scene.camera.c2w[[0, 1, 2] * 2]))
    tracked = as_source(make_track(trucking(6, 10).camera.c2w.numpy()), dataclasses.replace(broken, breaks=(3,)))
    assert tracked.depth.mean() == pytest.approx(400) and not tracked.breaks


@pytest.mark.parametrize("kind", FORMATS)
def test_a_matchmove_in_map_coordinates_is_precise_and_paths_go_back_to_its_world(tmp_path, kind):
    c2w = trucking(5, 0.05).camera.c2w.double()
    c2w[:, :3, 3] += torch.tensor([400000.1, 5000000.2, 100], dtype=torch.float64)
    scene = as_source(make_track(c2w.numpy()), trucking(5))
    assert scene.camera.c2w[:, 0, 3].diff().numpy() == pytest.approx(0.05, abs=1e-6)
    saved = save_camera(scene.camera, tmp_path / "a", kind, 24, origin=scene.origin)
    torch.testing.assert_close(read_camera(saved).c2w, c2w, atol=1e-6, rtol=0)
    assert tie_target(read_track(saved), scene).camera.matches(scene.camera)


def test_a_script_can_use_a_far_path_as_it_is():
    near = trucking(5, 0.05)
    c2w = near.camera.c2w.double()
    c2w[:, :3, 3] += 5e6
    far = dataclasses.replace(near, camera=dataclasses.replace(near.camera, c2w=c2w, precise=True))
    views = []
    for scene in (near, far):
        shot = set_up_shot(scene, moved(scene, "orbit", lock=True, degrees_right=10), size=(64, 48))
        views.append(warp(scene, shot.working).picture([2, 3]).rgb)
    torch.testing.assert_close(*views, atol=1e-3, rtol=0)


def test_a_matchmove_timed_in_seconds_stays_on_its_frames():
    scene = trucking(8)
    tracked = as_source(make_track(scene.camera.c2w[:7].numpy(), stamps=(np.arange(7) / 24).round(3)), scene, "auto", 4)
    assert tracked.camera[:7].matches(scene.camera[:7]) and "frame 7" in tracked.notes[0]


def test_a_trimmed_clip_takes_its_own_part_of_the_matchmove():
    scene = trucking(5)
    trimmed = dataclasses.replace(scene, playback=dataclasses.replace(scene.playback, first_number=1011))
    tracked = as_source(numbered(range(1001, 1050), "frames"), trimmed)
    assert tracked.camera.c2w[:, 0, 3].tolist() == [1011, 1012, 1013, 1014, 1015]
