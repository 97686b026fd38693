"""A take as one safetensors file."""

import dataclasses
import json
import math
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from ..backbone.config import Config
from ..backbone.identity import Identity
from ..camera.camera import Camera
from ..camera.steps import CameraSteps
from ..files import atomic_write, reading
from ..scene.fingerprint import Content
from .take import Take

KEY = "world_in_world_take"  # in the file's metadata: the settings, as JSON
VERSION = 2  # version 1 lacks what tells its scene, its VAE and its LoRAs, and is otherwise the same
SUFFIX = ".take.safetensors"
MAX_FILE_BYTES = 2**33


def save_take(take: Take, path: Path) -> None:
    texts = {id(prompt): prompt for prompt in take.prompts}
    tensors = {
        "latents": take.latents,
        "image": take.image,
        "steps": take.camera.steps,
        "step_intrinsics": take.camera.intrinsics,
        "c2w": take.path.c2w,
        "intrinsics": take.path.intrinsics,
        "time": take.path.time,
        "model_mark": take.model.mark,
        **{f"prompt_{number}": text for number, text in enumerate(texts.values())},
    }
    settings = {
        "version": VERSION,
        "rho": take.camera.rho,
        "prompts": [list(texts).index(id(prompt)) for prompt in take.prompts],
        "lead_in": take.delivered.start,
        "frames": len(take.delivered),
        "model": dataclasses.asdict(take.model.config),
        "loras": take.model.loras,
    }
    tensors = {name: tensor.float() for name, tensor in tensors.items()}
    if take.vae_mark is not None:
        tensors["vae_mark"] = take.vae_mark
    if take.content:
        tensors |= {"thumbnails": take.content.thumbnails, "edited": take.content.edited}
        if take.content.painting is not None:
            tensors["painting"] = take.content.painting
    owned = {name: tensor.cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()}
    with atomic_write(path) as partial:
        partial.write_bytes(safetensors.torch.save(owned, {KEY: json.dumps(settings)}))


def _read(path: Path) -> Take:
    with safetensors.safe_open(path, framework="pt") as file:
        if KEY not in (file.metadata() or {}):
            raise ValueError("it was not written by Save Take")
        settings, names = json.loads(file.metadata()[KEY]), file.keys()
        if settings["version"] not in (1, VERSION):
            raise ValueError(
                f"it has format version {settings['version']}, and this pack reads up to {VERSION}. Update it"
            )
        tensors = {name: file.get_tensor(name).float().clone() for name in names}  # so that the file is let go
    rho, lead_in = float(settings["rho"]), settings["lead_in"]
    if not 0 <= rho < math.inf or not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ValueError("it holds numbers that are not finite")
    size = tensors["image"].shape[1], tensors["image"].shape[0]
    painting = tensors["painting"].byte() if "painting" in tensors else None
    return Take(
        tensors["latents"],
        tensors["image"],
        [tensors[f"prompt_{number}"] for number in settings["prompts"]],
        CameraSteps(tensors["steps"], tensors["step_intrinsics"], size, rho),
        Camera(tensors["c2w"], tensors["intrinsics"], size, tensors["time"]),
        range(lead_in, lead_in + settings["frames"]),
        Identity(Config(**settings["model"]), tensors["model_mark"], settings.get("loras")),
        tensors.get("vae_mark"),
        Content(tensors["thumbnails"].byte(), tensors["edited"].bool(), None, painting)
        if "thumbnails" in tensors
        else None,
    )


def load_take(path: Path, model: Identity | None = None) -> Take:
    """With `model`, a take that another model made is refused."""
    try:
        with reading(path, "a take", MAX_FILE_BYTES):
            take = _read(path)
    except (safetensors.SafetensorError, LookupError, TypeError, OSError, ArithmeticError) as error:
        raise ValueError(f"{path.name} is cut short or damaged ({error!r}).") from error
    if model:
        take.require_model(model)
    return take
