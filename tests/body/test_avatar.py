import dataclasses
import functools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.avatar import gaussians_on, orbited, score
from benchmarks.figures import as_detected, film
from benchmarks.warp_cases import soften
from support.figures import figure, filmed
from wiw_core import warp
from wiw_core.body.avatar_view import draft_with, render_avatar
from wiw_core.body.draw import Drawer
from wiw_core.body.fit import fit_avatar
from wiw_core.body.formats.mhr import read_mhr
from wiw_core.body.gaussians import Gaussians
from wiw_core.body.paint import UNSEEN_SUPPORT
from wiw_core.body.people import Avatar, Bodies
from wiw_core.body.ready_made import view_from_render
from wiw_core.body.skin import Skin, interpolate, texels
from wiw_core.body.steady import steadied
from wiw_core.camera.poses import from_rotvec
from wiw_core.images import box_mean, dilate, erode
from wiw_core.scene.extend import extend
from wiw_core.scene.shot import set_up_shot


def detected(scene, *people):
    return read_mhr(as_detected(list(people or [figure()]), scene.camera))


@functools.cache
def behind():
    camera = orbited(filmed(), -120)[[0, 6, 11]]
    return camera, film(figure(), camera)


def own_world():
    """Walking on the spot, at another size and heading."""
    vertices = figure().vertices - figure().vertices.mean(1, keepdim=True) * torch.tensor([1, 0, 0])
    turned = 40 * vertices @ from_rotvec(torch.tensor([[0, 2.3, 0]]))[0].float() + 7
    return Bodies([dataclasses.replace(figure(), vertices=turned)], None, "pose held")


@pytest.mark.parametrize("source", ["detector", "detector, no mask", "gaussians", "own world"])
def test_from_120_degrees_round_the_body_has_the_true_outline_scale_and_better_colour(source):
    scene = dataclasses.replace(
        filmed(), depth=soften(filmed().depth, 0.6), mask=None if "no mask" in source else filmed().mask
    )
    gaussians = None
    if source == "gaussians":
        centres, axes, colours = gaussians_on(dataclasses.replace(figure(), skin=fine_skin()), 7)
        gaussians = Gaussians((centres + 3) * torch.tensor([1, -1, -1]), axes, colours)
    avatar = fit_avatar(own_world() if source == "own world" else detected(scene), scene, gaussians)
    found = score(avatar, scene, *behind(), figure().vertices)
    assert found.iou >= 0.9 and found.scale_error <= 0.03 and found.colour_error < 0.6 * found.warp_error


def fine_skin():
    levels = figure().skin.levels * 4
    return Skin(levels, figure().skin.at(*texels(levels)))


@given(st.integers(0, 10**6))
def test_a_skin_holds_linear_colour_exactly_at_any_level(seed):
    torch.manual_seed(seed)
    values, faces, levels = torch.rand(12, 4), torch.arange(12).view(4, 3), torch.randint(1, 9, (4,))
    face, weights = texels(levels)
    skin = Skin(levels, interpolate(values, faces[face], weights))
    face, weights = torch.randint(4, (50,)), torch.cat((torch.eye(3), torch.rand(47, 3) ** 3))
    weights = weights / weights.sum(1, keepdim=True)
    torch.testing.assert_close(skin.at(face, weights), interpolate(values, faces[face], weights), atol=1e-5, rtol=0)


def test_flickering_depth_and_a_passing_obstacle_do_not_shake_the_body():
    scene, true = filmed(24), figure(24)
    depth = scene.depth * (1 + 0.02 * torch.randn(24, 1, 1))
    depth[9:14, 60:] = 2
    avatar = fit_avatar(detected(scene, true), dataclasses.replace(scene, depth=depth, mask=None))
    miss = (avatar.people[0].vertices - true.vertices).mean(1)
    assert miss.norm(dim=1).max() < 0.12 and miss.diff(n=2, dim=0).norm(dim=1).mean() < 0.015


def test_a_real_sway_is_not_taken_for_jitter():
    frames = torch.arange(24.0)
    sway = torch.stack((0.02 * frames, 0 * frames, 4 + 0.05 * (frames / 2).sin()), dim=1)
    assert (steadied(sway + 0.001 * torch.randn(24, 3), filmed(24), 1.2) - sway).abs().max() < 0.015


def test_colour_comes_from_sharp_unhidden_frames_and_unseen_sides_have_low_support():
    scene, true = filmed(), figure()
    frames, depth = scene.frames.clone(), scene.depth.clone()
    frames[::2] = box_mean(frames[::2].permute(0, 3, 1, 2).flatten(0, 1), 6).unflatten(0, (-1, 3)).permute(0, 2, 3, 1)
    frames[3:6, 95:120], depth[3:6, 95:120] = torch.tensor([1.0, 0, 1]), 2
    spoilt = dataclasses.replace(scene, frames=frames, depth=depth, mask=None)
    draw = Drawer(fit_avatar(detected(scene), spoilt).people, torch.device("cpu"))
    inside = erode(scene.mask[4:5], 2)
    assert (draw(scene.camera[[4]]).rgb - scene.frames[4])[inside].abs().mean() < 0.02
    rear = orbited(scene, 180)[[4]]
    back, truth = draw(rear), film(true, rear)
    middle = erode(truth.mask, 3)
    assert (
        back.support[middle].median() == pytest.approx(UNSEEN_SUPPORT)
        and draw(scene.camera[[4]]).support[inside].median() == 1
    )
    assert (back.rgb - truth.frames)[middle].abs().mean() < (
        truth.frames[middle] - truth.frames[middle].mean(0)
    ).abs().mean(), "better than even the best flat colour"


def test_the_scene_hides_the_body_and_the_warp_loses_only_background_near_it(device):
    scene, avatar = filmed(), Avatar.in_scene([figure()], filmed())
    depth = scene.depth.clone()
    depth[:, 100:110] = 2.5
    barred = dataclasses.replace(scene, depth=depth, mask=None)
    unmoved = warp(barred, scene.camera[:1], device=device)
    body, kept = render_avatar(Avatar.in_scene([figure()], barred), barred, unmoved)
    assert not body.support[:, 101:109].any() and body.support[:, 112:].any() and kept.support[:, 101:109].all()

    camera = orbited(scene, -25)[[5]]
    plain, truth = warp(scene, camera, device=device), film(figure(), camera)
    kept = render_avatar(avatar, scene, plain).warp
    lost, far = (plain.support > 0) & (kept.support == 0), plain.depth > truth.depth[truth.mask].max() + 0.5
    assert (
        lost.any()
        and not (lost & ~dilate(truth.mask, 5)).any()
        and not (kept.support > 0)[far & dilate(truth.mask, 2)].any()
    )
    person = erode(truth.mask, 2) & (plain.support > 0) & ~far
    assert (kept.support > 0)[person].float().mean() > 0.95 and kept.is_warp and not body.is_warp


def test_an_unmoved_draft_is_the_clip():
    scene = filmed()
    frames = torch.cat(list(draft_with(Avatar.in_scene([figure()], scene), scene, warp(scene, scene.camera[:2]))))
    assert (frames - scene.frames[:2]).abs().mean() < 0.001


def test_people_keep_their_identity_through_reordering_gaps_and_late_arrival():
    scene, present = filmed(), torch.arange(12) >= 3
    other = dataclasses.replace(figure(shift=(1.4, 0.0, 1.0)), present=present)
    data = as_detected([figure(), other], scene.camera)
    data["frames"][5].reverse(), data["frames"][7].pop(0), data["frames"][9].clear()
    first, second = read_mhr(data).people
    assert first.present.all() and torch.equal(second.present, present)
    assert (first.vertices.mean(1)[:, 0] < second.vertices.mean(1)[:, 0] - 0.8).all()


def test_the_nearer_person_hides_the_farther(device):
    near, far = figure(), figure(shift=(0.2, 0.0, 1.0))
    alone, one_way, other_way = (
        Drawer(people, device)(filmed().camera[:1]) for people in ([near], [near, far], [far, near])
    )
    covered = alone.support > 0
    assert torch.equal(one_way.rgb, other_way.rgb) and torch.equal(one_way.rgb[covered], alone.rgb[covered])
    assert (one_way.support > 0).sum() > 1.2 * covered.sum()


def test_the_body_follows_retiming_and_gives_no_evidence_past_the_clip():
    scene, avatar = filmed(), Avatar.in_scene([figure()], filmed())
    longer, camera = extend(scene, scene.camera.at(torch.tensor([4, 4.5, 5, 11])), 1)
    shown = render_avatar(avatar, longer, warp(longer, camera)).body.support > 0
    middles = [float(each.nonzero()[:, 1].float().mean()) for each in shown[:3]]
    assert middles[0] < middles[1] < middles[2] and shown[3].any() and not shown[4].any()


def test_bodies_that_do_not_belong_are_refused_by_name():
    scene = filmed()
    turned = as_detected([figure()], scene.camera) | {"image_size": scene.size}
    ball = gaussians_on(figure())._replace(centres=torch.randn(len(gaussians_on(figure()).centres), 3))
    for arguments, message in (
        ((detected(filmed(24), figure(24)), scene), "24 frames and the clip has 12"),
        ((read_mhr(turned), scene), "not the shape of the clip's"),
        ((own_world(), dataclasses.replace(scene, mask=None)), "no camera.*subject mask"),
        ((detected(scene), dataclasses.replace(scene, depth=scene.depth * torch.inf)), "no depth where the body is"),
        ((detected(scene), scene, ball), "matches none of the body's poses"),
    ):
        with pytest.raises(ValueError, match=message):
            fit_avatar(*arguments)
    with pytest.raises(ValueError, match="found nobody"):
        read_mhr(turned | {"frames": [[], []]})
    with pytest.raises(ValueError, match="avatar was made for another shot"):
        render_avatar(
            Avatar.in_scene([figure()], dataclasses.replace(scene, frames=1 - scene.frames)),
            scene,
            warp(scene, scene.camera),
        )


@pytest.mark.parametrize("given", ["mask and depth", "alpha", "inverted mask", "depth"])
def test_a_ready_made_render_lands_on_the_delivered_frames(given):
    camera, truth = behind()
    shot = set_up_shot(filmed(), camera, 320 * 176)
    mask, depth = truth.mask.float(), truth.depth.where(truth.mask, torch.inf)
    images = truth.frames * mask[..., None]
    arguments = {
        "mask and depth": (images, mask, depth),
        "alpha": (torch.cat((images, mask[..., None]), -1), None, None),
        "inverted mask": (images, 1 - mask, None),
        "depth": (truth.frames, None, depth),
    }
    body = view_from_render(shot, warp(shot.scene, shot.working), *arguments[given]).body
    found, expected = (
        body.picture([shot.lead_in - 1, *shot.delivered]),
        film(figure(), shot.working[list(shot.delivered)]),
    )
    drawn = found.support[1:] > 0
    assert not found.support[0].any() and (drawn & expected.mask).sum() / (drawn | expected.mask).sum() > 0.93
    assert (found.depth[1:] - expected.depth)[erode(expected.mask, 1) & drawn].abs().median() < (
        0.03 if "depth" in given else 0.5
    )
    with pytest.raises(ValueError, match="render has 2 frames and the shot has 3"):
        view_from_render(shot, body, images[:2], None, None)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("room", [True, False])
def test_both_layers_come_exactly_from_one_rendering_if_the_disk_has_room(first, room, device, tmp_path, monkeypatch):
    scene, avatar, rendered = filmed(), Avatar.in_scene([figure()], filmed()), []
    plain = warp(scene, orbited(scene, -25)[[2, 5]], whole_clip=False, device=device)
    expected = render_avatar(avatar, scene, plain, tmp_path)[1 - first].picture()

    def start():
        render = plain.start()
        return lambda frames: rendered.extend(frames.tolist()) or render(frames)

    if not room:
        monkeypatch.setattr("wiw_core.render.spill.MAX_DISK_FRACTION", 0)
    views = render_avatar(avatar, scene, dataclasses.replace(plain, start=start), tmp_path)
    views[first].picture()
    assert all(map(torch.equal, views[1 - first].picture(), expected))
    assert rendered == [0, 1] * (1 if room else 2) and not list(tmp_path.iterdir())
