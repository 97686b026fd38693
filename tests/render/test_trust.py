import dataclasses
import functools

import pytest
import torch
from scipy.ndimage import gaussian_filter, label

from benchmarks.support import landing_errors
from benchmarks.warp_cases import orbited, placed, random_rooms, soften
from wiw_core import warp
from wiw_core.grid import TOKEN_PIXELS


@functools.cache
def guessed(seed):
    """A room whose depth is blurred and slowly wrong, as a network's is, and its true depth."""
    scene = next(random_rooms(1, seed)).scene
    noise = torch.randn(scene.depth.shape, generator=torch.Generator().manual_seed(seed)).numpy()
    wrong = torch.from_numpy(gaussian_filter(noise, (0, 40, 40)))
    depth = soften(scene.depth) * (1 + 0.06 * wrong / wrong.std())
    return dataclasses.replace(scene, depth=depth, depth_error=torch.zeros(1, 1, 1)), scene.depth


@pytest.mark.parametrize("seed", [5, 6])
def test_fully_trusted_tokens_land_within_half_a_token_and_fewer_stay_so_in_a_wider_orbit(seed):
    small, wide = (landing_errors(*guessed(seed), orbited(degrees, 10)) for degrees in (4, 25))
    assert (small[0] == 1).float().mean() > 0.3 > (wide[0] == 1).float().mean()
    support, error = map(torch.cat, zip(small, wide))
    assert (error[support > 0] <= TOKEN_PIXELS / 2).float().mean() < 0.9  # so trusting everything would fail
    assert (error[support == 1] <= TOKEN_PIXELS / 2).float().mean() >= 0.95
    assert wide[0][wide[0] > 0].median() >= 0.625  # a misplaced surface is still evidence


def seen(scene, c2w, device=None):
    return warp(scene, dataclasses.replace(scene.camera, c2w=c2w[None]), device=device).support[0]


def test_exact_depth_and_a_camera_that_only_turns_lose_no_trust(device):
    scene, true_depth = guessed(5)
    exact = dataclasses.replace(scene, depth=true_depth, depth_error=None)
    for support in (seen(exact, orbited(15, 10), device), seen(scene, placed(degrees=(0, 10, 0)), device)):
        assert support[support > 0].median() > 0.99


def test_support_falls_where_the_depth_disagreed_with_itself():
    scene = guessed(5)[0]
    unsure = dataclasses.replace(scene, depth_error=torch.tensor([[[0.3, 0.3, 0, 0]]]))
    before, after = (seen(each, orbited(8, 10)) for each in (scene, unsure))
    assert after[:, :200].mean() < 0.7 * before[:, :200].mean() and torch.equal(after[:, -200:], before[:, -200:])


def test_specks_of_wrong_depth_leave_no_fragments(device):
    scene = guessed(6)[0]
    depth = scene.depth.clone()
    for column in range(100, 800, 70):
        depth[:, 60:66, column : column + 6] *= 0.4
    support = seen(dataclasses.replace(scene, depth=depth), orbited(15, 10), device)
    parts = torch.from_numpy(label(support.numpy() > 0)[0]).flatten().bincount()
    assert parts.min() > 6 * 6 * 2
