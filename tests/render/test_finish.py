import dataclasses
import functools

import pytest
import torch

from benchmarks.finish import orbiting, score_finish, stand_in_take
from support.scenes import court, true_view
from wiw_core.images import resize
from wiw_core.render.finish import finish
from wiw_core.scene.shot import set_up_shot

SMALL = (224, 128)


@functools.cache
def case():
    scene, source = court((10, 11, 12), (480, 270))
    camera = orbiting(scene, -10)
    return set_up_shot(scene, camera), true_view(camera, source).frames


def test_detail_and_colour_return_and_nothing_gets_worse():
    shot, truth = case()
    scores = score_finish(shot, truth, stand_in_take(truth, SMALL))
    assert scores["dB on supported pixels"] >= 3 and scores["dB elsewhere"] >= 0


def test_what_the_take_changed_stays_changed(device):
    shot, truth = case()
    take = resize(truth, SMALL)
    take[:, 40:80, 90:130] = torch.tensor([0.1, 0.9, 0.1])
    result = torch.cat(list(finish(shot, take, device=device))).cpu()
    assert (result[:, 95:160, 200:270] - torch.tensor([0.1, 0.9, 0.1])).abs().max() < 0.04


@pytest.mark.parametrize("other", [lambda take: 1 - take, lambda take: 0.5 + 0.1 * (take.flip(1) - 0.5)])
def test_a_take_that_shows_something_else_is_not_wiped_out(other):
    shot, truth = case()
    plain = dataclasses.replace(shot.scene, frames=0.5 + 0.2 * (shot.scene.frames - 0.5))
    take = other(resize(truth, SMALL))
    result, enlarged = (
        torch.cat(list(finish(dataclasses.replace(shot, scene=plain), take, detail=0))),
        resize(take, shot.camera.size),
    )
    ours, theirs = (each - each.mean((1, 2), keepdim=True) for each in (result, enlarged))
    assert (ours * theirs).sum() > 0.4 * theirs.square().sum()


def test_with_no_support_or_no_strength_it_only_enlarges():
    shot, truth = case()
    take = stand_in_take(truth, SMALL)
    turned_away = dataclasses.replace(shot.camera, c2w=shot.camera.c2w @ torch.diag(torch.tensor([-1.0, 1, -1, 1])))
    for frames in (finish(dataclasses.replace(shot, camera=turned_away), take), finish(shot, take, 0, 0)):
        torch.testing.assert_close(torch.cat(list(frames)).cpu(), resize(take, shot.camera.size), atol=1e-5, rtol=0)


def test_frames_of_another_length_are_refused():
    with pytest.raises(ValueError, match="frames for this shot"):
        finish(case()[0], torch.zeros(5, 16, 16, 3))
