"""Tensors computed with the authors' code. See docs/contributing.md."""

import json
import os
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from wiw_core import Camera
from wiw_core.camera.steps import camera_steps
from wiw_core.evidence.blocks import Correspondences, Evidence, over_clip
from wiw_core.memory.window import Window
from wiw_core.sampling.job import Guidance, Job

OURS = Path(__file__).parents[1] / "tests" / "golden"
GOLDEN = Path(os.environ.get("WIW_GOLDEN") or OURS)
INTRINSICS_SIZE = (832, 480)

Tensors = dict[str, Tensor]
Settings = dict[str, Any]


def load(name: str, folder: Path = GOLDEN) -> tuple[Tensors, Settings]:
    """A golden's tensors and its settings."""
    path = folder / f"{name}.safetensors"
    with safetensors.safe_open(path, "pt") as file:
        settings = json.loads((file.metadata() or {}).get("json", "{}"))
    return safetensors.torch.load_file(path), settings


def checkpoint(settings: Settings) -> Path:
    return GOLDEN / settings.get("checkpoint", "tiny-14b-layout")


def assert_matches(actual: Tensor, expected: Tensor, settings: Settings) -> None:
    torch.testing.assert_close(actual.cpu().float(), expected, atol=settings["atol"], rtol=0)


def camera(poses: Tensor, tensors: Tensors, settings: Settings) -> Camera:
    intrinsics = tensors["intrinsics"].expand(len(poses), 4)
    return Camera(poses, intrinsics, INTRINSICS_SIZE).resized((settings["width"], settings["height"]))


def _job(tensors: Tensors, settings: Settings, poses: Tensor, prompts: list[Tensor], **fields: Any) -> Job:
    window = Window(settings["window"], settings["sink"], settings["chunk"])
    noise = torch.cat((tensors["noise"][None], tensors["renoise"]))
    steps = camera_steps(camera(poses, tensors, settings), tensors["y"].shape[1])

    def stored_noise(chunk: int, step: int, shape: object) -> Tensor:
        return noise[step, :, chunk * window.chunk : (chunk + 1) * window.chunk]

    evidence = [Evidence(camera=steps, **each) for each in fields.pop("evidence", ())]
    return Job(steps, prompts, stored_noise, evidence, window=window, **fields)


def plain_job(tensors: Tensors, settings: Settings) -> Job:
    prompts = [tensors["context"]] * (tensors["y"].shape[1] // settings["chunk"])
    return _job(tensors, settings, tensors["poses"], prompts, shift=settings["shift"])


def wiw_job(tensors: Tensors, settings: Settings, name: str) -> Job:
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
