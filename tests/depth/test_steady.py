import functools

import cv2
import numpy as np
import pytest
import torch

from support.progress import Recorder
from support.scenes import film
from tools.sample import courtyard
from wiw_core import Camera
from wiw_core.depth.edges import edge_radius, snap_edges
from wiw_core.depth.steady import slow_scales, steady_depth
from wiw_core.depth.stitch import Geometry
from wiw_core.media.footage import Footage
from wiw_core.media.playback import Playback
from wiw_core.scene.assemble import assemble_scene
from wiw_core.tracking.solve import track_clip

WIDTH, HEIGHT = 256, 144


@functools.cache
def walk():
    """The robot walks past while the camera walks forwards. Frames, and true inverse depth with its nearest near 1."""
    camera = courtyard.source_camera(16, (WIDTH, HEIGHT))
    c2w = camera.c2w.clone()
    c2w[:, 2, 3] += 0.04 * torch.arange(16)
    scene = film(Camera(c2w, camera.intrinsics, camera.size))
    return scene.frames, 0.1 + 0.9 * scene.depth.min() / scene.depth


def texture(seed, low=0, high=255):
    noise = np.random.default_rng(seed).uniform(low, high, (HEIGHT // 4, WIDTH // 4, 3))
    return cv2.resize(noise.astype(np.uint8), (WIDTH, HEIGHT))


@functools.cache
def approach(count=48, seed=0):
    """A card comes to twice its size, on a tripod before a wall and a floor."""
    wall, card = texture(seed, 0, 160), texture(seed + 1, 110, 255)
    behind = np.linspace(-0.4, 1, HEIGHT, dtype=np.float32).clip(0.2)[:, None]
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    frames, inverse_depth = [], []
    for zoom in 1 / np.linspace(1, 0.5, count):
        inside = (abs(x - 128) < 22 * zoom) & (abs(y - 45) < 18 * zoom)
        seen = cv2.warpAffine(card, cv2.getRotationMatrix2D((128, 45), 0, zoom), (WIDTH, HEIGHT))
        frames.append(np.where(inside[..., None], seen, wall))
        inverse_depth.append(np.where(inside, 0.45 * zoom, behind))
    return torch.from_numpy(np.stack(frames)), torch.from_numpy(np.stack(inverse_depth)).float()


def flickering(inverse_depth, patches=0.02):
    """With a random scale and offset in each frame, and random patches that are too near or too far."""
    generator, count = torch.Generator().manual_seed(0), len(inverse_depth)
    scale, offset = torch.randn(2, count, 1, 1, generator=generator)
    coarse = torch.randn(count, 1, 5, 8, generator=generator)
    local = torch.nn.functional.interpolate(coarse, inverse_depth.shape[1:], mode="bicubic")[:, 0]
    return inverse_depth * (1 + 0.08 * scale + patches * local) + 0.015 * offset


def steadied(frames, inverse_depth, **options):
    clip = track_clip(frames, None)
    return 1 / steady_depth(frames, 1 / inverse_depth, clip.tracks, clip.size, clip.cuts, **options).depth


def error(found, true):
    """The mean error that is left after one scale and offset for the whole clip."""
    scale, offset = np.polyfit(found.flatten()[::7], true.flatten()[::7], 1)
    return float((scale * found + offset - true).abs().mean())


@pytest.mark.parametrize("clip", [walk, approach])
def test_flicker_goes_and_real_motion_stays(clip):
    frames, true = clip()
    noisy = flickering(true)
    found = steadied(frames, noisy)
    assert error(found, true) < 0.6 * error(noisy, true)  # the flicker's own trend cannot be told from a walk
    assert np.mean(list(map(error, found, true))) < 0.7 * np.mean(list(map(error, noisy, true)))
    assert (found - true).diff(n=2, dim=0).abs().median() < 0.05 * (noisy - true).diff(n=2, dim=0).abs().median()


def test_a_subject_that_approaches_arrives_on_time_and_leaves_no_trail():
    frames, true = approach()
    found = steadied(frames, flickering(true))
    card = found[:, 35:55, 118:138].mean((1, 2))
    assert float(card[-1] / card[0]) == pytest.approx(2, rel=0.06)
    assert (found - true).abs().flatten()[::3].quantile(0.999) < 0.06


def test_depth_that_was_normalised_frame_by_frame_gets_its_still_background_back():
    frames, true = approach()
    true = true[:, :100]  # without the near floor, the card is the nearest thing, and so always has the value 1
    found = steadied(frames[:, :100], 0.1 + 0.9 * (true - 0.2) / (true.amax((1, 2), keepdim=True) - 0.2))
    assert error(found, true) < 0.004


@pytest.mark.parametrize("clip", [walk, approach])
def test_true_disparity_in_8_bits_is_returned_as_it_is(clip):
    frames, true = clip()
    depth, tracked = 255 / (255 * true).round(), track_clip(frames, None)
    result = steady_depth(frames, depth, tracked.tracks, tracked.size)
    assert result.depth is depth and result.error is None


def test_nothing_is_carried_across_a_cut():
    (first, near), (second, far) = walk(), approach(16)
    first, near = (255 * first).byte(), flickering(near)
    joined = steadied(torch.cat((first, second)), torch.cat((near, 0.5 * flickering(far))))
    assert error(joined[16:], far) < 0.01
    assert float(joined[16:].mean() / far.mean()) == pytest.approx(0.5, rel=0.05)
    assert float(joined[:16].mean() / near.mean()) == pytest.approx(1, rel=0.02)


def blurred(inverse_depth):
    return torch.from_numpy(np.stack([cv2.GaussianBlur(each.numpy(), (0, 0), 1.0) for each in inverse_depth]))


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("size", [(WIDTH, HEIGHT), (101, 57), (9, 5)])
def test_sky_and_unknown_depth_stay_so_at_any_length_and_size(count, size):
    frames, true = (each[:count] for each in approach())
    depth = 1 / torch.nn.functional.interpolate(blurred(flickering(true))[:, None], size[::-1], mode="bilinear")[:, 0]
    depth[:, : size[1] // 5], depth[:, -1, :3] = torch.inf, 0
    given, tracked = depth.clone(), track_clip(frames, None)
    found = steady_depth(frames, depth, tracked.tracks, tracked.size).depth
    assert torch.equal(depth, given) and torch.equal(found == 0, depth == 0) and (found >= 0).all()
    assert found[:, : size[1] // 10].isinf().all() and found[:, size[1] // 2 :].isfinite().all()


@pytest.mark.parametrize("shift", [-1, 0, 1])
def test_a_blurred_edge_goes_to_the_colours_edge_and_leaves_nothing_between(shift):
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    disc = np.hypot(x - 120, y - 70) < 40
    colours = np.where(disc[..., None], texture(0, 180, 220), texture(1, 40, 60))
    soft = cv2.GaussianBlur(np.roll(np.where(disc, 0.8, 0.3), shift, 1).astype(np.float32), (0, 0), 1.5)
    found = snap_edges(soft, colours, edge_radius([soft])).inverse_depth
    assert np.abs(found - 0.8)[disc].max() < 0.04  # none of the disc is left behind
    assert np.minimum(np.abs(found - 0.8), np.abs(found - 0.3)).max() < 0.04
    assert (found[~disc] > 0.5).sum() < 2 * np.pi * 40  # less than one ring of the background goes with it


def test_a_third_surface_and_a_steep_floor_keep_their_depth():
    true = np.tile(np.repeat(np.float32([0.2, 0.5, 0.9]), [100, 20, 44]), (60, 1))
    soft = cv2.GaussianBlur(true, (0, 0), 0.9)
    found = snap_edges(soft, np.repeat(255 * true[..., None], 3, 2).astype(np.uint8), 3).inverse_depth
    assert np.abs(found - true).max() < 0.05
    floor = np.tile(np.linspace(0.1, 1, HEIGHT, dtype=np.float32)[:, None], WIDTH)
    assert np.abs(snap_edges(floor, texture(0), 3).inverse_depth - floor)[8:-8].max() < 1e-3


@pytest.mark.parametrize("origin", ["measured", "estimated"])
def test_a_scene_refines_only_estimated_depth_and_keeps_it_in_the_scale_of_its_poses(origin):
    frames, true = walk()
    depth, c2w = 3 / blurred(flickering(true)), courtyard.source_camera(16).c2w
    geometry = Geometry(depth, c2w, torch.tensor([0.8, 1.42, 0.5, 0.5]).expand(16, 4), origin=origin)
    scene = assemble_scene(Footage(frames, Playback()), geometry)
    if origin == "measured":
        assert scene.depth is depth and scene.depth_error is None
    else:
        assert float((scene.depth / depth).median()) == pytest.approx(1, abs=0.03)
        assert (scene.depth * true).flatten(1).median(1).values.log().diff().std() < 0.005
        assert scene.depth_error.max() > scene.depth_error.min() >= 0


def test_a_solvers_scales_keep_their_drift_and_lose_their_noise():
    drift = torch.cat((torch.linspace(0, 0.3, 40), torch.full((20,), -0.2)))
    noise = 0.01 * torch.randn(60, generator=torch.Generator().manual_seed(0))
    assert (slow_scales((drift + noise).exp(), (40,)).log() - drift).abs().max() < 0.01


def test_progress_counts_every_frame_and_can_cancel():
    frames, true = approach(16)
    steadied(frames, flickering(true), progress=(progress := Recorder()))
    assert sum(progress.units) == 16
    with pytest.raises(InterruptedError):
        steadied(frames, flickering(true), progress=Recorder(InterruptedError(), after_units=3))
