import dataclasses

import pytest
import torch

from benchmarks.figures import as_detected, film
from support.figures import figure, filmed
from wiw_core import warp
from wiw_core.body.avatar_view import draft_with, render_avatar
from wiw_core.body.formats.mhr import read_mhr
from wiw_core.body.people import Avatar, Bodies
from wiw_core.body.retarget import retarget, transfer_motion
from wiw_core.images import dilate, erode
from wiw_core.scene.shot import set_up_shot


def extent(vertices):
    return vertices.amax(0) - vertices.amin(0)


def test_the_same_build_is_posed_exactly_and_a_lankier_driver_does_not_stretch_the_person():
    source, driver = figure(), figure(dancing=True)
    torch.testing.assert_close(retarget(source, source), source.vertices, atol=1e-3, rtol=0)
    above_the_waist = driver.vertices[0, :, 1:2] < -0.85
    lanky = dataclasses.replace(driver, vertices=2 * (driver.vertices - above_the_waist * torch.tensor([0, 0.2, 0])))
    moved = retarget(source, lanky)[5]
    torso = slice(0, int((source.vertices[0, :, 1] < -1.25).int().argmax()))
    torch.testing.assert_close(extent(moved[torso]), extent(source.vertices[5, torso]), atol=0.03, rtol=0)


@pytest.mark.parametrize("masked", [True, False])
@pytest.mark.parametrize("kind", ["own world", "detector"])
def test_the_person_dances_on_their_spot_and_the_original_is_no_evidence(kind, masked):
    scene, dance = filmed(), figure(20, dancing=True)
    elsewhere = dataclasses.replace(dance, vertices=(dance.vertices + torch.tensor([0.5, 0, 1])) * 1.2, skin=None)
    still = scene.camera[[0] * 20]
    driver = Bodies([elsewhere], None) if kind == "own world" else read_mhr(as_detected([elsewhere], still, jitter=0))
    source = scene if masked else dataclasses.replace(scene, mask=None)
    cut, avatar, camera = transfer_motion(source, Avatar.in_scene([figure()], scene), driver)
    assert len(camera) == cut.filmed == 20 and (avatar.people[0].vertices - dance.vertices).norm(dim=-1).mean() < 0.08

    shown = camera[[0, 11, 19]]
    truth, plain = film(avatar.people[0], shown), warp(cut, shown)
    old = erode(scene.mask[[0, 11, 11]], 1)
    assert not ((plain.support > 0) & old & ((plain.depth - scene.depth[[0, 11, 11]]).abs() < 0.05))[:, :150].any()
    body, kept = render_avatar(avatar, cut, plain)
    drawn = body.support > 0
    assert (drawn & truth.mask).sum() / (drawn | truth.mask).sum() > 0.9 and not kept.support[:, :150][
        drawn[:, :150]
    ].any()
    assert kept.support[~dilate(truth.mask | old, 12)].mean() > 0.95
    start = set_up_shot(cut, camera, size=scene.size).image
    assert (start - truth.frames[0])[erode(truth.mask[:1], 1)[0]].abs().mean() < 0.03
    assert (torch.cat(list(draft_with(avatar, cut, plain))) - truth.frames).abs().mean() < 0.01


def test_a_driver_from_another_body_model_is_refused():
    other = dataclasses.replace(figure(), faces=figure().faces[:-1], skin=None)
    with pytest.raises(ValueError, match="one body model"):
        transfer_motion(filmed(), Avatar.in_scene([figure()], filmed()), Bodies([other], None))
