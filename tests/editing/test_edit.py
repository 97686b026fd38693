import dataclasses

import pytest
import torch

from benchmarks.finish import orbiting
from support.scenes import court, moved, true_view
from tools.sample import courtyard
from tools.sample.tracer import trace
from wiw_core import warp
from wiw_core.editing.edit import edit_scene
from wiw_core.evidence.links import find_correspondences
from wiw_core.grid import latent_shape
from wiw_core.images import dilate, erode
from wiw_core.media.frames import unedited
from wiw_core.render.finish import finish
from wiw_core.scene.extend import extend_scene
from wiw_core.scene.fingerprint import MismatchError
from wiw_core.scene.shot import set_up_shot
from wiw_core.scene.subject import find_subject

MAGENTA, CYAN = torch.tensor([1.0, 0, 1]), torch.tensor([0.0, 1, 1])
MOMENTS = tuple(range(0, 39, 3))


def robot_in(colour):
    scene = court(MOMENTS)[0]
    return dataclasses.replace(scene, frames=torch.where(scene.mask[..., None], colour, scene.frames), mask=None)


def count(images, colour):
    return int(((images - colour).abs().amax(-1) < 0.25).sum())


@pytest.mark.parametrize("degrees", [0, 15])
@pytest.mark.parametrize(("carry", "removal"), [(0, False), (0.5, False), (0, True)])
def test_the_old_content_gets_no_evidence_anywhere(degrees, carry, removal):
    masks, cyan = court(MOMENTS)[0].mask, robot_in(CYAN).frames
    scene = edit_scene(robot_in(MAGENTA), cyan[0], masks, carry=carry, removal=removal)
    shot, source = set_up_shot(scene, orbiting(scene, degrees), 256 * 144), []
    view = warp(scene, shot.camera)

    def encode(frames):
        source.extend(frames)
        return torch.zeros(latent_shape(4, shot.working.size))

    links = find_correspondences(shot, encode)
    finished = torch.cat(list(finish(shot, cyan)))
    assert [count(each, MAGENTA) for each in (shot.image, view.rgb, torch.cat(source), finished)] == [0] * 4
    assert count(shot.image, CYAN) >= masks[0].sum() and (count(view.rgb, CYAN) > 0) == bool(carry)
    assert count(finished, CYAN) > 0.95 * count(cyan, CYAN)
    touched = torch.nn.functional.max_pool2d(masks[::4].float(), 16).flatten() > 0
    assert (links.links >= 0).sum() > 200 and not touched[links.links[links.links >= 0]].any()


def test_a_replaced_thing_leaves_a_hole_and_a_removed_one_shows_what_was_behind():
    scene, source = court(MOMENTS)
    camera, scenery = scene.camera, courtyard.scenery()
    empty = courtyard.shade(scenery, trace(scenery, camera.c2w[6], camera.intrinsics[6], camera.size))
    replaced, removed = (
        warp(edit_scene(scene, scene.frames[0], scene.mask, removal=gone), camera) for gone in (False, True)
    )
    shown = scene.mask[6] & (removed.support[6] > 0)
    assert not replaced.support[scene.mask].any() and shown.sum() > 0.5 * scene.mask[6].sum()
    assert (removed.rgb[6] - empty)[shown].abs().mean() < 0.06
    camera = moved(scene, "orbit", degrees_right=15)
    robot = erode(true_view(camera, source).mask, 2)
    assert (warp(edit_scene(scene, scene.frames[0], scene.mask), camera).support[robot] > 0).float().mean() < 0.03


def test_the_mask_is_found_from_the_difference_and_follows_the_subject():
    scene = court(MOMENTS)[0]
    noisy = torch.where(scene.mask[0, ..., None], MAGENTA, scene.frames[0] + 0.02 + 0.01 * torch.randn(144, 256, 3))
    edited = edit_scene(dataclasses.replace(scene, mask=None), noisy.clamp(0, 1))
    edit = edited.withheld
    assert edit.masks[0][scene.mask[0]].all() and edit.masks[scene.mask].float().mean() > 0.95
    assert edit.masks.float().mean() < 3 * scene.mask.float().mean()
    assert edit.masks[-1].sum() < 1.5 * edit.masks[0].sum()
    far = ~dilate(edit.masks[:1], 3)
    assert torch.equal(edited.frames[torch.tensor([0])][far], scene.frames[:1][far])
    fixed = edit_scene(scene, noisy, scene.mask[:1], follow=False).withheld.masks
    assert torch.equal(fixed[0], fixed[-1])


def test_an_edit_that_cannot_be_meant_is_refused():
    scene = court(MOMENTS)[0]
    for image, mask, message in (
        (scene.frames[0], None, "does not differ"),
        (1 - scene.frames[0], None, "Most of"),
        (scene.frames[0, :, :144], None, "not the shape"),
        (scene.frames[0], scene.mask[:5], "5 frames and the video has 13"),
    ):
        with pytest.raises(ValueError, match=message):
            edit_scene(scene, image, mask)


def test_an_edit_of_the_wall_is_still_masked_after_the_subject_has_walked_past_it():
    scene, source = court(tuple(range(0, 73, 6)))
    door = torch.stack(
        [
            trace(courtyard.shapes_at(float(t)), *each, source.size).shape == 5
            for t, *each in zip(source.time, source.c2w, source.intrinsics)
        ]
    )
    masks = edit_scene(scene, scene.frames[0], door[:1]).withheld.masks
    assert masks[door].float().mean() > 0.99 and masks.float().mean() < 2.5 * door[0].float().mean()


@pytest.mark.parametrize("side", [2, 60])
def test_two_painted_pixels_tell_shots_apart(side):
    scene, mask = court()[0], torch.zeros(1, 144, 256)
    mask[:, 41 : 41 + side, 81 : 81 + side] = 1

    def shot_with(colour):
        image = scene.frames[0].clone()
        image[41, 81:83] = colour
        return set_up_shot(edit_scene(scene, image, mask, follow=False), scene.camera, 256 * 144)

    shot = shot_with(CYAN)
    shot.require_own("It", shot_with(CYAN).fingerprint)
    for other in (shot_with(MAGENTA), set_up_shot(scene, scene.camera, 256 * 144)):
        with pytest.raises(MismatchError, match="the edit differs"):
            shot.require_own("It", other.fingerprint)


def test_a_removal_keeps_the_pivot_and_the_filmed_motion_and_holds_when_extended():
    scene, last, beyond = court()[0], torch.tensor([1]), torch.tensor([4])
    removed = edit_scene(scene, 1 - scene.frames[0], scene.mask, removal=True)
    longer = extend_scene(removed, 5)
    assert torch.equal(find_subject(removed), find_subject(scene))
    assert torch.equal(unedited(longer.frames)[beyond], scene.frames[last])
    assert torch.equal(longer.colours(beyond, (128, 72)), removed.colours(last, (128, 72)))
    assert longer.withheld.region(beyond, scene.size, "cpu")[scene.mask[last]].all()
