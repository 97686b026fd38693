import dataclasses
from fractions import Fraction

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from support.media import numbered, numbers
from support.scenes import court, film, wall
from wiw_core import warp
from wiw_core.camera import retime
from wiw_core.media.playback import Audio, Playback
from wiw_core.sampling.shot_job import shot_job
from wiw_core.scene.shot import set_up_shot


def test_several_effects_in_one_clip():
    scene = dataclasses.replace(wall(10, (96, 64)), frames=numbered(10))
    frozen = retime.freeze(10, 2, 3)
    camera = scene.camera.at(frozen.positions)
    camera = camera.at(retime.reverse(len(camera), -3, -1).positions)
    camera = camera.at(retime.change_speed(len(camera), 5, 9, 2.0).positions)
    assert frozen.span == range(2, 6) and numbers(warp(scene, camera).rgb) == [0, 1, 2, 2, 2, 2, 4, 6, 9, 8, 7]
    assert retime.frozen_frames(camera.time).nonzero()[:, 0].tolist() == [2, 3, 4, 5]


@given(st.integers(2, 60), st.floats(0, 4), st.floats(0.1, 4))
def test_a_ramp_runs_forward_from_its_first_frame_to_its_last(frames, start, end):
    positions = retime.ramp(frames, 0, -1, start, end).positions
    assert (positions[0], positions[-1]) == (0, frames - 1) and (positions.diff() > 0).all()
    assert (positions.diff(n=2) * (end - start) >= -1e-5).all()


def test_ranges_and_lengths_are_checked():
    with pytest.raises(ValueError, match="within the shot's 0 to 9"):
        retime.freeze(10, 10, 5)
    with pytest.raises(ValueError, match="more than 4093"):
        retime.change_speed(1000, 0, -1, 0.02)


def test_a_still_image_is_a_clip():
    scene = wall(1)
    assert len(set_up_shot(scene, scene.camera.at(retime.freeze(1, 0, 40).positions)).delivered) == 41


def test_slow_motion_shows_the_moment_between_two_frames():
    scene, _ = court((30, 32), (480, 270))
    halfway = scene.camera.at(torch.tensor([0.5]))
    truth = film(dataclasses.replace(halfway, time=torch.tensor([31.0])))
    between, nearest = (warp(scene, dataclasses.replace(halfway, time=torch.tensor([t]))) for t in (0.5, 1.0))
    errors = [(view.rgb - truth.frames).abs()[truth.mask & (view.support > 0)].mean() for view in (between, nearest)]
    assert errors[0] < 0.75 * errors[1]


def heard(times):
    """The source's time at the middle of each output frame, from a sound that is its own clock; 0 is silence."""
    clock = 1 + torch.arange(10 * 1000)[None] / 1000
    retimed = Playback(Fraction(10), Audio(clock, 10000)).retimed(torch.tensor(times), 10)
    assert retimed.audio.waveform.shape == (1, 1000 * len(times))
    return (retimed.audio.waveform[0, 500::1000] - 1).clamp(min=-1).tolist()


def test_sound_follows_the_time_curve_and_is_silent_while_frozen():
    assert heard([0.0, 1, 2, 2, 2, 3, 4]) == pytest.approx([0.5, 1.5, -1, -1, 2.5, 3.5, 4.5], abs=0.01)
    assert heard([0.0, 0.5, 1, 1.5]) == pytest.approx([0.25, 0.75, 1.25, 1.75], abs=0.01)
    assert heard([0.0, 1, 2, 8, 7, 6]) == pytest.approx([0.5, 1.5, 2.5, 7.5, 6.5, 5.5], abs=0.01)


def test_frozen_chunks_and_short_ranges_get_their_own_prompt():
    scene, (usual, frozen, brief) = wall(30), torch.randn(3, 4, 16)
    shot = set_up_shot(scene, scene.camera.at(retime.freeze(30, 14, 30).positions))
    timed = [(frozen, retime.frozen_frames(shot.camera.time)), (brief, torch.arange(60) == 50)]
    prompts = shot_job(shot, [usual], 0, timed=timed).prompts
    assert list(map(id, prompts)) == list(map(id, [usual, frozen, frozen, brief]))


def test_slow_motion_does_not_pop_where_the_nearest_frame_changes():
    """The second frame differs in a way that no motion explains, as hair does."""
    scene = wall(2, (96, 64))
    scene = dataclasses.replace(scene, frames=scene.frames[:1] * torch.tensor([1, 0.5]).view(2, 1, 1, 1))
    steps = warp(scene, scene.camera.at(torch.linspace(0, 1, 9))).rgb.diff(dim=0).abs().mean((1, 2, 3))
    assert 0 < steps.max() < 1.5 * steps.mean()
