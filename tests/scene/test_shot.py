import dataclasses

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from support.media import numbered, numbers
from support.scenes import court, moved, offset, wall
from wiw_core.camera.moves import Timing
from wiw_core.camera.poses import between, to_rotvec, transform
from wiw_core.scene.shot import MAX_LEAD_IN, set_up_shot, working_size
from wiw_core.scene.subject import find_subject


def test_the_usual_shapes_get_the_authors_size():
    assert working_size((1920, 1080)) == (832, 464)
    assert working_size((1080, 1920)) == (464, 832)


@given(st.integers(200, 4000), st.floats(0.4, 2.5))
def test_the_working_size_is_whole_tokens_in_the_clips_shape(height, aspect):
    width = round(height * aspect)
    size = working_size((width, height))
    assert size[0] % 16 == size[1] % 16 == 0
    assert size[0] / size[1] == pytest.approx(width / height, rel=0.035)
    assert size[0] * size[1] == pytest.approx(832 * 464, rel=0.05)


@pytest.mark.parametrize("frames", [1, 2, 5, 13, 14, 16, 17, 77, 165])
@pytest.mark.parametrize("start", [0.0, 1.0])
def test_every_frame_comes_back_in_step(frames, start):
    scene = dataclasses.replace(wall(frames, (96, 64)), frames=numbered(frames))
    shot = set_up_shot(scene, offset(scene.camera, (start, 0, 0)), 96 * 64)
    working = scene.colours(scene.frames_shown(shot.working), shot.working.size)
    assert len(working) % 16 == 13 and len(working) - shot.lead_in - frames < 16
    assert numbers(working[list(shot.delivered)]) == list(range(frames))


def test_a_lead_in_starts_at_the_source_and_is_no_faster_than_the_shot():
    scene = wall(30)
    camera = moved(
        scene, "orbit", Timing(easing="linear"), offset(scene.camera, (0.3, 0, 0), (0, 0.2, 0)), degrees_right=40
    )
    shot = set_up_shot(scene, camera)
    steps = between(shot.working.c2w[:-1], shot.working.c2w[1:])
    assert 0 < shot.lead_in < MAX_LEAD_IN and not shot.working.time[: shot.lead_in].any()
    torch.testing.assert_close(shot.working.c2w[0], scene.camera.c2w[0])
    torch.testing.assert_close(shot.working.c2w[shot.delivered], camera.c2w)
    for speed in (steps[:, :3, 3].norm(dim=1), to_rotvec(steps).norm(dim=1)):
        assert speed[: shot.lead_in].max() <= speed[shot.lead_in :].max() + 1e-6


def test_a_lead_in_is_capped_and_only_there_when_needed():
    scene = wall(9)
    assert set_up_shot(scene, offset(scene.camera, rotvec=(0, 1.0, 0))).lead_in == MAX_LEAD_IN
    assert set_up_shot(scene, moved(scene, "orbit", degrees_right=30)).lead_in == 0


@pytest.mark.parametrize(("pixels", "moves"), [(0.2, False), (3.0, True)])
def test_tripod_jitter_is_not_a_move(pixels, moves):
    scene = wall(29, depth=4.0)
    focal = scene.camera.resized(working_size(scene.size)).intrinsics[0, 0]
    c2w = scene.camera.c2w.clone()
    c2w[1:, 0, 3] = (2 * torch.rand(28) - 1) * pixels * 4.0 / focal
    longest = set_up_shot(scene, dataclasses.replace(scene.camera, c2w=c2w)).steps.steps[:, :3, 3].norm(dim=1).max()
    assert longest == pytest.approx(1.0 if moves else 0.0)


def test_a_camera_made_for_a_longer_clip_is_refused():
    with pytest.raises(ValueError, match="another clip"):
        set_up_shot(wall(5), wall(9).camera)


@pytest.mark.parametrize("masked", [True, False])
def test_the_subject_is_the_robot_and_not_the_near_floor(masked):
    scene = court((30, 36))[0]
    subject = find_subject(scene if masked else dataclasses.replace(scene, mask=None))
    world = transform(scene.camera.c2w, subject[:, None])[:, 0]
    assert (world - torch.tensor([-0.06, -1.0, 4.3])).norm(dim=1).max() < 0.5
