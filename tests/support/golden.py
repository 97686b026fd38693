"""Tensors computed with the authors' code. See docs/contributing.md."""

import json
import os
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from wiw_core import Camera
from wiw_core.camera.steps import camera_steps
from wiw_core.evidence.blocks import Correspondences, Evidence, over_clip
from wiw_core.memory.window import Window
from wiw_core.sampling.job import Guidance, Job

OURS = Path(__file__).parents[1] / "golden"
GOLDEN = Path(os.environ.get("WIW_GOLDEN") or OURS)
INTRINSICS_SIZE = (832, 480)


def load(name, folder=GOLDEN):
    """A golden's tensors and its settings."""
    path = folder / f"{name}.safetensors"
    with safetensors.safe_open(path, "pt") as file:
        settings = json.loads((file.metadata() or {}).get("json", "{}"))
    return safetensors.torch.load_file(path), settings


def checkpoint(settings):
    return GOLDEN / settings.get("checkpoint", "tiny-14b-layout")


def assert_matches(actual, expected, settings):
    torch.testing.assert_close(actual.cpu().float(), expected, atol=settings["atol"], rtol=0)


def camera(poses, tensors, settings):
    intrinsics = tensors["intrinsics"].expand(len(poses), 4)
    return Camera(poses, intrinsics, INTRINSICS_SIZE).resized((settings["width"], settings["height"]))


def _job(tensors, settings, poses, prompts, **fields):
    window = Window(settings["window"], settings["sink"], settings["chunk"])
    noise = torch.cat((tensors["noise"][None], tensors["renoise"]))
    steps = camera_steps(camera(poses, tensors, settings), tensors["y"].shape[1])

    def stored_noise(chunk, step, shape):
        return noise[step, :, chunk * window.chunk : (chunk + 1) * window.chunk]

    evidence = [Evidence(camera=steps, **each) for each in fields.pop("evidence", ())]
    return Job(steps, prompts, stored_noise, evidence, window=window, **fields)


def plain_job(tensors, settings):
    prompts = [tensors["context"]] * (tensors["y"].shape[1] // settings["chunk"])
    return _job(tensors, settings, tensors["poses"], prompts, shift=settings["shift"])


def wiw_job(tensors, settings, name):
    run = settings["runs"][name]
    poses = tensors["source_poses"] @ tensors["poses"] if run["srccam"] else tensors["poses"]
    prompts = [tensors[f"context_{number}"] for number in tensors["chunk_prompt"].tolist()]
    links = Correspondences(tensors["source_latents"], over_clip(tensors["links"]), torch.ones(tensors["links"].shape))
    guidance = Guidance(run["ewa_w"], frozenset(run["ewa_steps"]), links, run["cgar_gamma"])
    warp = {
        "latents": tensors["warp_latents"],
        "support": tensors["token_weights"],
        "steps": frozenset(run["warp_steps"]),
    }
    return _job(tensors, settings, poses, prompts, evidence=[warp], guidance=guidance, shift=run["shift"])
