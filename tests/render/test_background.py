import dataclasses
import functools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.clip_cases import room_clip
from benchmarks.warp_cases import ROOM_MOVES, orbited, placed, room, soften
from wiw_core import warp
from wiw_core.render.keys import KEYS, choose_keys

TARGETS = {
    "30° orbit": (93, 0.7),
    "push-in by a third": (94, 0.45),
    "pull-back by two thirds": (94, 0.6),
    "0.1° pan": (99, 0.15),
    "60° roll": (98, 0.3),
}


@pytest.mark.parametrize("move", ROOM_MOVES)
def test_the_room_meets_its_targets_with_soft_depth(move, device):
    case = room(move, ROOM_MOVES[move])
    view = warp(dataclasses.replace(case.scene, depth=soften(case.scene.depth)), case.camera, device=device)
    score = case.score(view.rgb[0], view.support[0])
    assert score["recovered"] >= TARGETS[move][0] and score["wrong"] < TARGETS[move][1]


@functools.cache
def clip(travel=0.0, start=-1.5, degrees=20):
    return room_clip(
        "", lambda t: (4 * t + start, 0, 11), lambda t: placed((travel * t, 0, 0)), orbited(degrees, 10), 9
    )


def scored(case, masked=False, device=None):
    scene = dataclasses.replace(case.scene, depth=soften(case.scene.depth), mask=case.scene.mask if masked else None)
    return case.score(warp(scene, case.camera, device=device), warp(scene, case.camera, False), [1, 4, 7])


@pytest.mark.parametrize("travel", [0, -1.5], ids=["still", "moving"])
@pytest.mark.parametrize("masked", [False, True])
def test_hidden_background_comes_from_other_frames_with_no_ghost(travel, masked, device):
    score = scored(clip(travel), masked, device)
    assert score["recovered"] >= 80 and score["wrong"] < 1


@pytest.mark.parametrize(("start", "floor"), [(-2.0, 77), (-0.5, 79)], ids=["ball leaves the box", "passes the pole"])
def test_among_things_that_overlap_little_is_wrong(start, floor):
    """Both miss the target of 80%, because the guessed sides of near things hide the rest. They must not get worse."""
    score = scored(clip(0, start, -18))
    assert score["wrong"] < 1 and score["recovered"] >= floor


def test_borrowed_pixels_match_the_frames_exposure_and_never_cross_a_cut():
    case = clip()
    exposure = torch.linspace(0.8, 1.0, 9)[:, None, None, None]
    scene = dataclasses.replace(case.scene, frames=case.scene.frames * exposure)
    steady, drifting, alone = (
        warp(*each).picture([1])
        for each in ((case.scene, case.camera), (scene, case.camera), (scene, case.camera, False))
    )
    borrowed = (steady.support > 0) & (drifting.support > 0) & (alone.support == 0)
    assert borrowed.sum() > 1000 and (drifting.rgb - steady.rgb * exposure[1])[borrowed].abs().mean() < 0.01
    cut = warp(dataclasses.replace(scene, breaks=(1, 2)), case.camera).picture([1])
    assert torch.equal(cut.support, alone.support)


@given(st.integers(1, 1400), st.floats(0, 1))
def test_a_frame_has_a_bounded_number_of_keys_that_include_its_neighbours_and_the_clips_ends(count, fraction):
    grid = list(range(0, 3 * count, 3))
    keys = choose_keys(frame := round(fraction * grid[-1]), grid)
    assert len(keys) == len(set(keys)) == min(KEYS, count)
    assert {0, grid[-1], frame // 3 * 3} <= set(keys)
