import functools
import re

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from benchmarks.shape import as_published, landing_error, scores
from benchmarks.shape_cases import traced_case
from wiw_core.camera.camera import centred_intrinsics
from wiw_core.depth.maps import DepthMaps, to_geometry
from wiw_core.media.footage import Footage
from wiw_core.media.playback import Playback
from wiw_core.scene.assemble import assemble_scene
from wiw_core.tracking.parallax import fit_pair, parallax_evidence

LONG_LENS_ON_A_TRIPOD, LONG_LENS_WALKING, WIDE_PAN, OPEN_GROUND = 54, 58, 41, 56  # seeds that were not tuned on


@functools.cache
def traced(seed):
    return traced_case(seed)[1]


def assembled(frames, maps, ratio=None, fov=None):
    return assemble_scene(Footage(frames, Playback()), to_geometry(maps, "disparity", ratio), fov)


def ratio_of(scene):
    known = scene.depth[scene.depth > 0]
    return float(known.max() / known.min())


@settings(max_examples=20)
@given(st.integers(0, 2**31), st.integers(1, 7), st.integers(1, 7))
def test_a_camera_that_turns_and_travels_shows_the_lens_and_the_offset(seed, which_focal, which_offset):
    random = np.random.default_rng(seed)
    focals, offsets = np.geomspace(0.4, 4, 9), np.geomspace(0.02, 5, 9)
    focal, offset = focals[which_focal], offsets[which_offset]
    before, disparity = random.uniform(-0.5, 0.5, (300, 2)), random.random(300)
    points = np.column_stack((before / focal, np.ones(300))) / (disparity + offset)[:, None]
    signs = random.choice([-1, 1], (2, 3))
    moved = Rotation.from_rotvec(signs[0] * 0.15 / focal).apply(points) + signs[1] * 0.15 / (1 + offset) / (
        focal,
        focal,
        1,
    )
    after = focal * moved[:, :2] / moved[:, 2:]
    after[:30] += random.normal(0, 0.05, (30, 2))  # things that move
    evidence = parallax_evidence([fit_pair(before, disparity, after, 1 / 640)], focals, offsets)
    assert np.unravel_index(evidence.argmax(), evidence.shape) == (which_focal, which_offset)


def test_a_camera_that_does_not_move_prefers_no_lens_or_offset():
    random = np.random.default_rng(0)
    before = random.uniform(-0.5, 0.5, (300, 2))
    fit = fit_pair(before, random.random(300), before + random.normal(0, 0.0002, before.shape), 1 / 640)
    assert np.ptp(parallax_evidence([fit], np.geomspace(0.4, 4, 9), np.geomspace(0.02, 5, 9))) < 0.5


@pytest.mark.parametrize("seed", [LONG_LENS_ON_A_TRIPOD, LONG_LENS_WALKING, WIDE_PAN, OPEN_GROUND])
def test_an_orbit_lands_near_the_truth_with_no_lens_or_ratio_given(seed):
    ours, _, authors, _ = scores(traced(seed))
    assert ours < min(17, authors)


def test_the_artists_own_values_win_and_only_estimates_are_reported():
    truth = traced(LONG_LENS_ON_A_TRIPOD)
    maps = as_published(truth.depth)
    lens, ratio, both = (assembled(truth.frames, maps, *given) for given in ((None, 23), (4, None), (4, 23)))
    for scene in (lens, both):
        assert torch.allclose(scene.camera.intrinsics[0].float(), centred_intrinsics(truth.size, 23))
    assert [ratio_of(each) for each in (ratio, both)] == pytest.approx([4, 4], rel=0.02)
    assert landing_error(truth, lens.depth, lens.camera.intrinsics[0]) < 17
    assert "depth ratio" in lens.notes[0] and "field of view" not in lens.notes[0]
    assert "field of view" in ratio.notes[0] and "depth ratio" not in ratio.notes[0]
    assert not both.notes


def test_typing_in_the_reported_values_gives_the_same_scene():
    truth = traced(LONG_LENS_ON_A_TRIPOD)
    maps = as_published(truth.depth)
    found = assembled(truth.frames, maps)
    fov, ratio = map(float, re.findall(r"\d+(?:\.\d+)?", found.notes[0]))
    again = assembled(truth.frames, maps, ratio, fov)
    assert torch.allclose(again.depth, found.depth, rtol=0.01)
    assert torch.allclose(again.camera.intrinsics, found.camera.intrinsics, rtol=0.01)


@pytest.mark.parametrize(("backdrop", "is_open"), [((0.4, 0.6, 0.85), True), ((0.75, 0.88, 1.0), False)])
def test_sky_is_put_far_away_and_a_bright_wall_is_not(backdrop, is_open):
    y, x = torch.meshgrid(torch.linspace(-1, 1, 144), torch.linspace(-1, 1, 256), indexing="ij")
    sign = (x.abs() < 0.3) & (y > -0.3)
    disparity = torch.where(sign, 1.0, 0.03 + 0.03 * x)
    frames = torch.where(sign[..., None], torch.tensor([0.5, 0.2, 0.1]), torch.tensor(backdrop))
    assert (ratio_of(assembled(frames[None], DepthMaps(disparity[None], False, "disparity"))) > 20) == is_open


def test_a_subject_that_a_network_made_too_deep_is_not_stretched_to_suit_the_ground():
    y, x = torch.meshgrid(torch.linspace(0, 0.5625, 324), torch.linspace(-0.5, 0.5, 576), indexing="ij")
    is_subject = (x.abs() < 0.05) & (y > 0.12) & (y < 0.4)
    disparity = torch.where(is_subject, 0.75 + 0.8 * (0.4 - y) + 0.02 * (x * 90).cos(), y / 0.5625)
    scene = assembled(torch.full((1, 324, 576, 3), 0.3), DepthMaps(disparity[None], False, "disparity"), fov=20)
    depths = scene.depth[0][is_subject]
    height = 0.28 * 576 / scene.camera.intrinsics[0, 0] * depths.median()
    assert depths.max() - depths.min() < height  # at 10 : 1 it would be over twice as deep as it is tall


def test_unknown_depth_stays_unknown_and_the_maps_are_not_overwritten():
    truth = traced(OPEN_GROUND)
    maps = as_published(truth.depth)
    maps.values[:, 100:120, 50:90] = torch.nan
    before = maps.values.clone()
    scene = assembled(truth.frames, maps)
    assert torch.equal(scene.depth == 0, before.isnan()) and scene.depth.isfinite().all()
    assert torch.allclose(maps.values, before, equal_nan=True)


def test_a_blank_picture_with_flat_depth_gets_the_usual_lens():
    scene = assembled(torch.full((3, 90, 160, 3), 0.5), DepthMaps(torch.zeros(3, 90, 160), False, "disparity"))
    assert torch.allclose(scene.camera.intrinsics[0].float(), centred_intrinsics((160, 90)))
    assert ratio_of(scene) == 1
