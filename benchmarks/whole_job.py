"""A whole job, from the warp to decoded frames, with the host's VAE class at random weights: ours and the baseline."""

import importlib
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from wiw_core import Camera, pipeline, warp
from wiw_core.camera.moves import Timing, move_camera
from wiw_core.evidence.encode import encode_view
from wiw_core.grid import CHUNK, frame_count
from wiw_core.sampling.job import Guidance
from wiw_core.sampling.shot_job import shot_job
from wiw_core.scene.sample import sample_scene
from wiw_core.scene.shot import Shot, set_up_shot
from wiw_core.scene.subject import find_subject

from .jobs import PROMPT_TOKENS
from .plain import plain_rollout


def random_vae(width: int, dtype: torch.dtype) -> Any:
    """`width` is 96 in the released VAE."""
    network = importlib.import_module("comfy.ldm.wan.vae").WanVAE(
        dim=width, z_dim=16, temperal_downsample=[False, True, True]
    )
    weights = {
        name: torch.ones_like(like) if "gamma" in name else torch.randn(like.shape) * like[0].numel() ** -0.5 / 4
        for name, like in network.state_dict().items()
    }
    return importlib.import_module("comfy.sd").VAE(sd=weights, dtype=dtype)


def sample_shot(chunks: int, pixels: int) -> Shot:
    """The sample, slowed to that length, under an orbit."""
    scene = sample_scene()
    shown = torch.linspace(0, len(scene) - 1, frame_count(chunks * CHUNK)).round().long()
    source: Camera = scene.camera[shown]
    return set_up_shot(
        scene, move_camera(source, source, find_subject(scene)[shown], "orbit", Timing(), degrees_right=25), pixels
    )


def _prompt(model: Any) -> list[Tensor]:
    return [torch.randn(PROMPT_TOKENS, model.config.text_width)]


@torch.inference_mode()
def our_job(model: Any, shot: Shot, codec: Any, device: torch.device) -> int:
    """Returns how many frames were decoded."""
    evidence = encode_view(warp(shot.scene, shot.working, device=device), shot, codec.encode)
    with tempfile.TemporaryDirectory() as cache:
        take = pipeline.generate(shot, model, codec, _prompt(model), 0, [evidence], Guidance(), cache=Path(cache))
    return sum(map(len, pipeline.decode(take, codec)))


@torch.inference_mode()
def baseline_job(model: Any, shot: Shot, codec: Any, device: torch.device) -> int:
    """Give it an fp32 VAE. It warps twice, though with our warp, and encodes the source and every grey frame."""
    view = warp(shot.scene, shot.working, device=device)
    evidence = encode_view(view, shot, codec.encode)
    for _ in view.pictures():
        pass
    codec.encode(
        shot.scene.colours(frames, shot.working.size) for frames in shot.scene.frames_shown(shot.working).split(4)
    )
    grey = torch.full_like(shot.image, 0.5)[None]
    latents = codec.encode([shot.image[None], *[grey] * (len(shot.working) + 7)])[:, : len(shot.steps)]
    job = shot_job(shot, _prompt(model), 0, [evidence], Guidance())
    chunks = plain_rollout(model, job, torch.cat((torch.zeros_like(latents[:4]), latents)), device)
    return sum(map(len, codec.decoder()(torch.cat(list(chunks), dim=1))))
