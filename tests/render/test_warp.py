import dataclasses

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from support.scenes import court, moved, offset, true_view, wall
from tools.sample import courtyard
from tools.sample.tracer import is_seen, trace
from wiw_core import warp
from wiw_core.camera.camera import lift, project
from wiw_core.camera.poses import between
from wiw_core.images import pixel_centres, sample
from wiw_core.render.fill import filled

RED, BLUE = torch.tensor([1.0, 0, 0]), torch.tensor([0, 0, 1.0])


def card_before_wall(width=16):
    """A red card at depth 2 in front of a blue wall at 8."""
    scene = wall(1, (96, 64), 8.0)
    scene.frames[:] = BLUE
    scene.frames[:, 16:48, 40 : 40 + width], scene.depth[:, 16:48, 40 : 40 + width] = RED, 2.0
    return scene


def test_the_source_camera_sees_the_source(device):
    scene = court()[0]
    view = warp(scene, scene.camera, device=device)
    torch.testing.assert_close(view.rgb, scene.frames, atol=1e-3, rtol=0)
    assert view.support.min() > 0.99 and torch.equal(view.depth.isinf(), scene.depth.isinf())


@given(st.tuples(*[st.floats(-1, 1)] * 2, st.floats(-3, 3)), st.tuples(*[st.floats(-0.3, 0.3)] * 2, st.floats(-3, 3)))
def test_a_plane_is_warped_exactly_and_with_no_crack(position, rotvec):
    scene = wall()
    camera = offset(scene.camera, position, rotvec)
    view = warp(scene, camera)
    rays = lift(*pixel_centres(camera.size), torch.ones(1), camera.intrinsics[0]) @ camera.c2w[0, :3, :3].T
    depth = (4 - camera.c2w[0, 2, 3]) / rays[..., 2]
    place = project(camera.c2w[0, :3, 3] + rays * depth[..., None], scene.camera.intrinsics[0])
    margin = torch.minimum(place, torch.tensor(camera.size) - place).amin(-1)
    covered, inside = view.support[0] > 0, margin > 0.6
    assert covered[inside].all() and not covered[margin < -1.5].any()
    expected = sample(scene.frames, *(place / torch.tensor(camera.size))[None].unbind(-1))[0]
    assert ((view.rgb[0] - expected).abs()[inside] < 0.02).all()
    assert ((view.depth[0] / depth - 1).abs()[inside] < 0.03).all()


def test_the_near_surface_wins_and_no_sheet_spans_the_edge(device):
    scene = card_before_wall()
    view = warp(scene, offset(scene.camera, (0.3, 0, 0)), device=device)
    depth, covered = view.depth[0, 32], view.support[0, 32] > 0
    assert set(depth[covered].round(decimals=3).tolist()) == {2.0, 8.0}
    assert (depth[29:43] == 2).all() and (view.rgb[0, 32, 29:42] == RED).all()
    assert not covered[45:52].any()


def test_holes_are_filled_from_the_background_side():
    scene = card_before_wall()
    picture = warp(scene, offset(scene.camera, (0.3, 0, 0))).picture()
    holes = picture.support == 0
    result = filled(picture)
    assert torch.equal(result[~holes], picture.rgb[~holes])
    assert (result[holes] - BLUE).abs().mean() < 0.03


def test_a_camera_that_looks_away_gets_no_evidence_and_a_grey_fill():
    scene = wall()
    picture = warp(scene, offset(scene.camera, rotvec=(0, 3.14, 0))).picture()
    assert not picture.support.any() and not picture.depth.any()
    torch.testing.assert_close(filled(picture), torch.full_like(picture.rgb, 0.5))


def test_the_back_of_a_surface_is_no_evidence():
    scene = wall()
    assert not warp(scene, offset(scene.camera, (0, 0, 8), (0, 3.14, 0))).support.any()


def test_unknown_depth_is_filled_and_trusted_less():
    scene = wall()
    holed = scene.depth.clone()
    holed[0, 20:28, 20:30], holed[0, 5, 5], holed[0, 6, 9] = 0, torch.nan, -1
    camera = offset(scene.camera, (0.2, 0, 0))
    view, whole = warp(dataclasses.replace(scene, depth=holed), camera), warp(scene, camera)
    torch.testing.assert_close(view.rgb, whole.rgb, atol=1e-3, rtol=0)
    assert 0 < view.support[0, 24, 22] < 0.6 * whole.support[0, 24, 22]


def test_sky_turns_with_the_camera_and_ignores_its_position():
    scene = wall(depth=torch.inf)
    view = warp(scene, offset(scene.camera, (50, -20, 100)))
    torch.testing.assert_close(view.rgb, scene.frames, atol=1e-4, rtol=0)
    assert view.depth.isinf().all()


@pytest.mark.parametrize(("move", "amount"), [("orbit", {"degrees_right": 20}), ("dolly", {"distance_in": 0.4})])
def test_the_sample_matches_its_true_second_view(move, amount, device):
    scene, source = court()
    camera = moved(scene, move, **amount)
    view, truth = warp(scene, camera, device=device), true_view(camera, source)
    covered = view.support[1] > 0
    wrong = (view.rgb[1] - truth.frames[1]).abs().mean(-1) > 0.2
    shapes = courtyard.shapes_at(float(source.time[1]))
    hits = trace(shapes, camera.c2w[1], camera.intrinsics[1], camera.size)
    visible = is_seen(shapes, hits, source.c2w[1], source.intrinsics[1], source.size)
    assert covered[visible].float().mean() > 0.88 and wrong[covered].float().mean() < 0.04
    assert (view.depth[1] / truth.depth[1] - 1).abs()[covered].nanmedian() < 0.005


def test_size_time_and_depth_resolution_are_each_free():
    scene = wall(3)
    coarse = dataclasses.replace(scene, depth=scene.depth[:, ::4, ::4], frames=(scene.frames * 255).round().byte())
    camera = dataclasses.replace(scene.camera, time=torch.tensor([2.0, 2.0, 0.0])).resized((128, 96))
    view = warp(coarse, camera)
    assert view.rgb.shape == (3, 96, 128, 3) and view.support.min() > 0
    assert (view.rgb[:, ::2, ::2] - scene.frames[[2, 2, 0]]).abs().mean() < 0.02


def test_the_world_frame_and_its_unit_do_not_matter():
    scene = court()[0]
    camera = moved(scene, "orbit", degrees_right=15)

    def elsewhere(path):
        c2w = between(offset(scene.camera, (3, 1, 2), (0.5, 1, 2)).c2w[0], path.c2w)
        c2w[:, :3, 3] *= 1000
        return dataclasses.replace(path, c2w=c2w)

    other = warp(
        dataclasses.replace(scene, depth=scene.depth * 1000, camera=elsewhere(scene.camera)), elsewhere(camera)
    )
    assert (other.rgb - warp(scene, camera).rgb).abs().mean() < 1e-3
