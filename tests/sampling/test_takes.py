import dataclasses
import json
import random

import pytest
import safetensors.torch
import torch

from support.jobs import CONFIG, SIZE, generate, take_of, tiny_model
from support.scenes import moved, offset, wall
from wiw_core import warp
from wiw_core.backbone.checkpoint import random_model
from wiw_core.backbone.identity import identity_of
from wiw_core.camera.moves import Timing
from wiw_core.camera.steps import camera_steps
from wiw_core.evidence.blocks import Evidence
from wiw_core.sampling.journal import digest
from wiw_core.sampling.shot_job import shot_job
from wiw_core.sampling.take import Kept
from wiw_core.sampling.take_file import KEY, load_take, save_take
from wiw_core.scene.extend import extend
from wiw_core.scene.shot import set_up_shot, shot_along

PIXELS = SIZE[0] * SIZE[1]
CONDITION, TEXTS = torch.randn(20, 40, 8, 12), torch.randn(2, 9, 16)


def make(shot, seed=0, text=0, **options):
    job = shot_job(shot, [TEXTS[text]], seed, **options)
    return take_of(job, generate(job, CONDITION[:, : len(shot.steps)]), shot)


@pytest.fixture(scope="module")
def first():
    """40 frames, so that the third chunk is partly padding."""
    scene = wall(40, SIZE)
    shot = set_up_shot(scene, moved(scene, "truck", distance_right=0.3), PIXELS)
    return shot, make(shot)


def test_a_redo_keeps_whole_chunks_before_the_frame_and_changes_the_rest(first):
    shot, take = first
    for frame, chunks in ((0, 0), (12, 0), (13, 1), (28, 1), (29, 2), (39, 2)):
        redone = make(shot, seed=1, text=1, kept=Kept(take, frame))
        same = [torch.equal(new, old) for new, old in zip(redone.latents.split(4, 1), take.latents.split(4, 1))]
        assert same == [chunk < chunks for chunk in range(3)]
        assert [torch.equal(prompt, TEXTS[0]) for prompt in redone.prompts] == same
    assert torch.equal(make(shot, kept=Kept(take, 20)).latents, take.latents)
    assert torch.equal(make(shot, seed=1, kept=Kept(take)).latents, take.latents)


def test_an_extension_remakes_the_padded_chunk_and_keeps_the_normaliser(first):
    shot, take = first
    scene, camera = extend(shot.scene, shot.camera, 30)
    longer = set_up_shot(scene, moved(scene, "dolly", Timing(first=40), camera, distance_in=0.9), PIXELS)
    assert longer.steps.rho > 2 * take.camera.rho
    block = Evidence(torch.randn(16, 20, 8, 12), torch.ones(20, 4, 6), longer.steps)
    job = shot_job(longer, [TEXTS[0]], 0, [block], kept=Kept(take))
    assert job.evidence[0].camera is job.camera and job.camera.rho == take.camera.rho
    assert torch.equal(job.camera.steps[:8], take.camera.steps[:8])
    lengths = job.camera.steps[8:, :3, 3].norm(dim=1)
    real = (longer.working.c2w[32::4, :3, 3] - longer.working.c2w[28:-4:4, :3, 3]).norm(dim=1)
    torch.testing.assert_close(lengths, (real / take.camera.rho).clamp(max=1), atol=1e-4, rtol=0)
    latents = generate(job, CONDITION[:, :20])
    assert torch.equal(latents[:, :8], take.latents[:, :8]) and not torch.equal(latents[:, 8:12], take.latents[:, 8:])


def test_a_take_that_stood_still_lets_the_new_steps_move():
    still = wall(29, SIZE).camera
    moving = camera_steps(
        dataclasses.replace(still, c2w=torch.cat((still.c2w[:20], offset(still, (1, 0, 0)).c2w[20:]))), 8
    )
    assert moving.after(camera_steps(still, 8)[:4]).matches(moving)


def test_there_is_no_evidence_past_the_clips_end(first):
    scene, camera = extend(first[0].scene, first[0].scene.camera, 3)
    view, held = (warp(scene, camera[38:], hold=hold) for hold in (False, True))
    assert view.support.amax((1, 2)).tolist() == [1, 1, 0, 0, 0] and not view.rgb[2:].any()
    assert torch.equal(held.rgb[4], view.rgb[1])


def test_a_shot_that_does_not_begin_as_the_take_did_is_refused(first):
    shot, take = first
    other_path = moved(shot.scene, "pan", Timing(first=19), shot.camera, degrees_right=30)
    for other, message in (
        (set_up_shot(shot.scene, other_path, PIXELS), "at frame 2[01], the camera differs"),
        (
            set_up_shot(dataclasses.replace(shot.scene, frames=1 - shot.scene.frames), shot.camera, PIXELS),
            "another picture",
        ),
        (set_up_shot(shot.scene, shot.camera, 4 * PIXELS), "was made at"),
        (set_up_shot(shot.scene, offset(shot.camera, (1, 0, 0)), PIXELS), "lead-in"),
    ):
        with pytest.raises(ValueError, match=message):
            shot_job(other, [TEXTS[0]], 0, kept=Kept(take, 30))
    assert len(shot_job(set_up_shot(shot.scene, other_path, PIXELS), [TEXTS[0]], 0, kept=Kept(take, 19)).kept) == 1
    with pytest.raises(ValueError, match="frames 0 to 39"):
        Kept(take, 40)


def test_a_take_goes_on_along_its_own_camera_in_a_scene_that_was_solved_again(first):
    shot = set_up_shot(first[0].scene, offset(first[0].camera, (0.2, 0, 0)), PIXELS)
    take, zoom = make(shot), torch.tensor([1.1, 1.1, 1, 1])
    again = dataclasses.replace(shot.scene.camera, intrinsics=shot.scene.camera.intrinsics * zoom)
    scene = dataclasses.replace(shot.scene, camera=again)
    camera = moved(scene, "truck", distance_right=0.33)
    camera = camera.at(torch.cat((torch.arange(40.0), torch.arange(38.0, 30, -1))))  # it goes on, and comes back
    with pytest.raises(ValueError, match="use_take_camera"):
        make(set_up_shot(scene, camera, PIXELS), kept=Kept(take))
    along = shot_along(scene, camera, take.path, take.delivered)
    assert along.lead_in == shot.lead_in > 0
    assert torch.equal(make(along, seed=1, kept=Kept(take)).latents[:, :8], take.latents[:, :8])
    torch.testing.assert_close(along.camera.c2w[39:].diff(dim=0), camera.c2w[39:].diff(dim=0))


def test_a_saved_take_comes_back_whole_for_its_model_in_any_precision(first, tmp_path):
    take = make(first[0], seed=1, text=1, kept=Kept(first[1], 20))
    save_take(take, path := tmp_path / "дубль 1.take.safetensors")
    assert [file.name for file in tmp_path.iterdir()] == [path.name]
    assert digest(load_take(path, identity_of(tiny_model().bfloat16()))) == digest(take)
    for model, message in (
        (random_model(CONFIG, seed=1), "other weights"),
        (random_model(dataclasses.replace(CONFIG, layers=2)), "3 layers"),
    ):
        with pytest.raises(ValueError, match=f"another model.*{message}"):
            load_take(path, identity_of(model))


def test_a_damaged_newer_or_foreign_file_is_named(first, tmp_path):
    save_take(first[1], path := tmp_path / "a.safetensors")
    content, tensors = path.read_bytes(), safetensors.torch.load(path.read_bytes())
    for damaged, message in (
        (content[:-9], "cut short"),
        (safetensors.torch.save(tensors), "not written by Save Take"),
        (safetensors.torch.save(tensors, {KEY: json.dumps({"version": 3})}), "format version 3"),
    ):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=f"a.safetensors .*{message}"):
            load_take(path)
    choose, header = random.Random(0), 8 + int.from_bytes(content[:8], "little")
    for _ in range(200):
        at = choose.randrange(header)
        path.write_bytes(content[:at] + choose.choice(b'0129-."[]{}e,').to_bytes(1, "little") + content[at + 1 :])
        try:
            assert load_take(path).latents.shape == first[1].latents.shape
        except ValueError as error:
            assert "a.safetensors" in str(error)
