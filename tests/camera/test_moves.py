import dataclasses

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from support.scenes import random_poses
from wiw_core import Camera
from wiw_core.camera.camera import centred_intrinsics, project, still_camera
from wiw_core.camera.moves import EASINGS, Timing, move_camera
from wiw_core.camera.poses import between, to_rotvec, transform

SIZE, FRAMES = (160, 90), 21
STILL = still_camera(FRAMES, centred_intrinsics(SIZE), SIZE)
SUBJECT = torch.tensor([0.4, -0.2, 5.0]).expand(FRAMES, 3)


def move(name, camera=None, source=STILL, timing=Timing(), lock=False, **amounts):  # noqa: B008
    return move_camera(camera or source, source, SUBJECT, name, timing, lock, **amounts)


def wandering(seed):
    return dataclasses.replace(STILL, c2w=random_poses(FRAMES, seed))


def on_screen(camera, points):
    return project(transform(camera.c2w.inverse(), points), camera.intrinsics[:, None])


@pytest.mark.parametrize(
    ("name", "amount", "position", "degrees"),
    [
        ("pan", {"degrees_right": 10}, (0, 0, 0), (0, 10, 0)),
        ("tilt", {"degrees_up": 10}, (0, 0, 0), (10, 0, 0)),
        ("roll", {"degrees_clockwise": 10}, (0, 0, 0), (0, 0, 10)),
        ("dolly", {"distance_in": 0.2}, (0, 0, 1), (0, 0, 0)),
        ("truck", {"distance_right": 0.2}, (1, 0, 0), (0, 0, 0)),
        ("crane", {"distance_up": 0.2}, (0, -1, 0), (0, 0, 0)),
        ("orbit", {"degrees_right": 90}, (5.4, 0, 4.6), (0, -90, 0)),
        ("orbit", {"degrees_right": 0, "degrees_up": 90}, (0, -5.2, 4.8), (-90, 0, 0)),
    ],
)
def test_each_move_goes_the_way_its_name_says(name, amount, position, degrees):
    source = wandering(3)
    relative = between(source.c2w, move(name, source=source, **amount).c2w)
    torch.testing.assert_close(relative[0], torch.eye(4).double(), atol=1e-5, rtol=0)
    assert relative[-1, :3, 3].tolist() == pytest.approx(position, abs=1e-4)
    assert to_rotvec(relative)[-1].rad2deg().tolist() == pytest.approx(degrees, abs=1e-3)


@given(st.integers(0, 99), st.floats(-180, 180), st.floats(-60, 60))
def test_an_orbit_keeps_the_subject_where_it_is_in_the_frame(seed, right, up):
    source = wandering(seed)
    subject = transform(source.c2w, SUBJECT[:, None])
    camera = move("orbit", source=source, degrees_right=right, degrees_up=up)
    torch.testing.assert_close(on_screen(camera, subject), on_screen(source, subject), atol=2e-3, rtol=0)


def test_a_dolly_zoom_keeps_the_subjects_size_and_changes_the_backgrounds():
    points = torch.tensor([[0.4, -0.2, 5.0], [1.4, 0.8, 5.0], [4.0, 0.0, 20.0]])
    before, after = on_screen(STILL, points)[-1], on_screen(move("dolly-zoom", distance_in=0.5), points)[-1]
    torch.testing.assert_close(after[:2], before[:2])
    assert after[2, 0] < before[2, 0] - 5
    with pytest.raises(ValueError, match="in front of the camera"):
        move("dolly-zoom", distance_in=1.0)


def test_zoom_scales_the_focal_length_only():
    assert (move("zoom", factor=2.0).intrinsics[-1] / STILL.intrinsics[-1]).tolist() == [2, 2, 1, 1]


@pytest.mark.parametrize("easing", EASINGS)
def test_a_move_plays_over_its_range_and_then_holds(easing):
    progress = Timing(4, 12, easing).progress(FRAMES)
    assert not progress[:5].any() and progress[12:].tolist() == pytest.approx([1] * 9)
    assert (progress[4:13].diff() > 0).all()
    assert Timing(4, 12, easing, True).progress(FRAMES)[[4, 8, 12, 20]].tolist() == pytest.approx([0, 1, 0, 0])


def test_an_arc_swings_to_both_sides():
    camera = move("arc", timing=Timing(there_and_back=True), degrees_right=30)
    assert to_rotvec(camera.c2w)[::5, 1].rad2deg().tolist() == pytest.approx([0, -30, 0, 30, 0], abs=1e-3)


@pytest.mark.parametrize(("first", "last"), [(5, 5), (9, 3), (0, 21), (0, -30)])
def test_a_range_outside_the_shot_is_refused(first, last):
    with pytest.raises(ValueError, match="within 0 to 20"):
        Timing(first, last).progress(FRAMES)


def test_locking_removes_the_sources_motion_wherever_it_is_in_a_chain():
    source = wandering(1)
    tripod = dataclasses.replace(source, c2w=source.c2w[:1].expand(FRAMES, 4, 4))
    expected = move("pan", move("truck", source=tripod, distance_right=0.3), tripod, degrees_right=20)
    for first, second in ((True, False), (False, True), (True, True)):
        camera = move("truck", source=source, lock=first, distance_right=0.3)
        camera = move("pan", camera, source, lock=second, degrees_right=20)
        torch.testing.assert_close(camera.c2w, expected.c2w, atol=1e-4, rtol=0)


def test_a_pan_after_a_tilt_keeps_the_horizon_level():
    assert move("pan", move("tilt", degrees_up=30), degrees_right=70).c2w[:, 1, 0].abs().max() < 1e-6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"c2w": torch.eye(4)}, "shape"),
        ({"intrinsics": torch.ones(2, 4)}, "shape"),
        ({"c2w": STILL.c2w * torch.nan}, "finite"),
        ({"c2w": STILL.c2w * 2}, "no scale"),
        ({"intrinsics": -STILL.intrinsics}, "focal"),
    ],
)
def test_a_camera_checks_itself(change, message):
    with pytest.raises(ValueError, match=message):
        Camera(**{"c2w": STILL.c2w, "intrinsics": STILL.intrinsics, "size": SIZE, **change})
