"""A small take, its continuation, and a run that shares it. This uses only what version 0.2.0's manual shows.

Run as a script with that version on the path, it writes the stored files: python scenario.py FOLDER
"""

import sys
from pathlib import Path

import safetensors.torch
import torch

from wiw_core import Camera, Scene, warp
from wiw_core.backbone.checkpoint import load_model
from wiw_core.backbone.conditioning import image_condition
from wiw_core.backbone.identity import identity_of
from wiw_core.evidence.encode import encode_view
from wiw_core.sampling.job import Guidance
from wiw_core.sampling.rollout import rollout
from wiw_core.sampling.shot_job import plan_history, shot_job
from wiw_core.sampling.take import Kept, Take
from wiw_core.sampling.take_file import save_take
from wiw_core.scene.shot import set_up_shot

CHECKPOINT = Path(__file__).parents[1] / "golden" / "tiny-14b-layout"
SIZE, FRAMES = (48, 32), 29
TAKE, LATENTS = "version_1.take.safetensors", "latents.safetensors"


def waves(*shape, phase=0.0):
    """Values that need no random generator, and so are the same under every torch."""
    return (0.37 * torch.arange(torch.Size(shape).numel()).double() + phase).sin().float().view(shape)


def shot(travel, phase=0.0):
    """A camera that trucks that far past a wall. `phase` changes what is painted on the wall."""
    picture = torch.nn.functional.interpolate(waves(1, 3, 4, 6, phase=phase), SIZE[::-1], mode="bilinear") / 2 + 0.5
    still = Camera(torch.eye(4).repeat(FRAMES, 1, 1), torch.tensor([40.0, 40, 24, 16]).repeat(FRAMES, 1), SIZE)
    scene = Scene(picture.permute(0, 2, 3, 1).repeat(FRAMES, 1, 1, 1), torch.full((FRAMES, *SIZE[::-1]), 4.0), still)
    c2w = still.c2w.clone()
    c2w[:, 0, 3] = torch.linspace(0, travel, FRAMES)
    return set_up_shot(scene, Camera(c2w, still.intrinsics, SIZE), SIZE[0] * SIZE[1])


def encode(batches):
    colours = torch.nn.functional.avg_pool2d(torch.cat(list(batches))[::4].permute(3, 0, 1, 2), 8)
    return colours.repeat(6, 1, 1, 1)[:16]


def run(shot, seed, takes=(), **options):
    model = load_model(CHECKPOINT)
    evidence = encode_view(warp(shot.scene, shot.working), shot, encode)
    job = shot_job(shot, [waves(5, model.config.text_width, phase=seed)], seed, [evidence], Guidance(), **options)
    condition, *others = (image_condition(each.image, len(shot.steps), encode) for each in (shot, *takes))
    latents = torch.cat(list(rollout(model, job, condition, take_conditions=others)), dim=1)
    return Take(latents, shot.image, job.prompts, job.camera, shot.working, shot.delivered, identity_of(model))


def first():
    return run(shot(2), 1)


def continued(take, phase=0.0):
    return run(shot(2, phase), 2, kept=Kept(take, 20)).latents


def shared(take, phase=0.0):
    other = shot(3, phase)
    history = plan_history(other, [take])
    assert any(history.reads)
    return run(other, 3, [take], history=history).latents


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    save_take(made := first(), folder / TAKE)
    safetensors.torch.save_file({"continued": continued(made), "shared": shared(made)}, folder / LATENTS)
