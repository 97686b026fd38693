"""What is installed, and the checks that need no trained weights."""

import contextlib
import importlib.metadata
import platform
import re
import tempfile
from pathlib import Path

import torch
from torch import Tensor

from ..backbone.checkpoint import load_weights, random_model
from ..backbone.config import HEAD_SIZE, Config
from ..backbone.transformer import Transformer
from ..camera.steps import camera_steps
from ..evidence.blocks import Correspondences, Evidence, over_clip
from ..fused import COMPILED_DEVICES
from ..grid import CHUNK, CONDITION_CHANNELS, TOKEN_PIXELS, frame_count, latent_shape
from ..images import as_float
from ..media.video_reader import read_video
from ..media.video_writer import write_video
from ..memory.store import Placement
from ..sampling.job import Guidance, Job
from ..sampling.kernels import best_kernel
from ..sampling.rollout import rollout
from ..sampling.schedule import SeededNoise
from ..scene.sample import VIDEO, sample_camera
from .quality import psnr
from .report import Outcome, verdict

LIBRARIES = (
    *("av", "numpy", "scipy", "pillow", "safetensors", "gguf", "OpenEXR", "pygltflib"),
    *("opencv-python", "opencv-python-headless", "opencv-contrib-python", "opencv-contrib-python-headless"),
    *("triton", "triton-windows", "sageattention", "comfyui-frontend-package", "comfy-kitchen", "comfy-aimdo"),
)
TINY = Config(width=2 * HEAD_SIZE, ffn_width=256, layers=2, heads=2, text_width=32)
TINY_SIZE, TINY_CHUNKS = (128, 80), 3  # the third chunk is the first in which CGAR acts
# Relative error against the CPU. In float32, cuDNN may still round its inputs to 10 bits (TF32).
MAX_ROLLOUT_ERROR = {torch.float32: 5e-3, torch.bfloat16: 3e-2}
MIN_VIDEO_PSNR = 30.0


def versions() -> dict[str, str]:
    found = []
    for name in LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found.append(f"{name} {importlib.metadata.version(name)}")
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8")
    return {
        "World in World": re.findall(r'^version = "(.+)"', project, re.MULTILINE)[0],
        "System": f"{platform.system()} {platform.release()}, {platform.machine()}",
        "Python": platform.python_version(),
        "torch": f"{torch.__version__}, built for CUDA {torch.version.cuda or 'none'}",
        "Libraries": ", ".join(found),
    }


def check_video() -> Outcome:
    footage = read_video(VIDEO, duration=0.5)
    frames = as_float(footage.frames[torch.arange(len(footage.frames))])
    with tempfile.TemporaryDirectory() as folder:
        write_video(file := Path(folder) / "check.mp4", [frames], footage.playback)
        again = read_video(file)
        score = psnr(again.frames[torch.arange(len(frames))], frames)
    has_sound = again.playback.audio is not None
    found = f"A clip that was written and read again scores {score:.1f} dB, {'with' if has_sound else 'without'} sound."
    return verdict(score >= MIN_VIDEO_PSNR and has_sound, found, "Reinstall the av package.")


def check_kernels(device: torch.device, dtype: torch.dtype) -> Outcome:
    """Choosing a kernel tests it against a plain softmax, and raises if none is right."""
    plain, biased = (
        best_kernel(device, dtype, HEAD_SIZE, each).__name__.removesuffix("_kernel") for each in (False, True)
    )
    compiling = "is tried" if device.type in COMPILED_DEVICES else "is off"
    return Outcome(
        "passed",
        f"Attention in {str(dtype).removeprefix('torch.')} uses the {plain} kernel, and the {biased} kernel for "
        f"weighted evidence. Both match a plain softmax. torch.compile {compiling}.",
    )


def _tiny_rollout(device: torch.device, dtype: torch.dtype, placement: Placement) -> Tensor:
    """With evidence, EWA and CGAR. The weights are exact in bfloat16, so that only the arithmetic can differ."""
    generator, latents = torch.Generator().manual_seed(0), TINY_CHUNKS * CHUNK
    shape = latent_shape(latents, TINY_SIZE)
    tokens = latents, TINY_SIZE[1] // TOKEN_PIXELS, TINY_SIZE[0] // TOKEN_PIXELS
    seen, source, condition, text = (
        torch.randn(each, generator=generator)
        for each in (shape, shape, (CONDITION_CHANNELS, *shape[1:]), (8, TINY.text_width))
    )
    steps = camera_steps(sample_camera()[: frame_count(latents)].resized(TINY_SIZE), latents)
    evidence = Evidence(seen, torch.randint(5, tokens, generator=generator) / 4, steps)
    linked = over_clip(torch.randint(tokens[1] * tokens[2], tokens, generator=generator))
    guidance = Guidance(correspondences=Correspondences(source, linked, torch.ones(tokens)))
    job = Job(steps, [text] * TINY_CHUNKS, SeededNoise(0), [evidence], guidance)
    weights = random_model(TINY, torch.bfloat16).state_dict().items()
    model = load_weights(Transformer(TINY, dtype=dtype), ((name, each.to(device, dtype)) for name, each in weights))
    return torch.cat(list(rollout(model, job, condition, device, placement)), dim=1)


def check_rollout(device: torch.device, dtype: torch.dtype) -> Outcome:
    expected = _tiny_rollout(torch.device("cpu"), torch.float32, Placement())
    errors = [
        (_tiny_rollout(device, dtype, placement) - expected).norm() / expected.norm()
        for placement in (Placement(), Placement(TINY.layers, 2**26))  # on the device, then streamed from RAM
    ]
    error, limit = float(torch.stack(errors).max()), MAX_ROLLOUT_ERROR[dtype]
    if device.type == "cpu":
        found = f"There is no GPU to compare. On the CPU, repeated runs of a tiny random model differ by {error:.2%}"
    else:
        found = f"A tiny random model's result on the GPU differs from the CPU's by {error:.2%}"
    advice = "Do not trust this device's results. Update its driver and torch."
    return verdict(error <= limit, f"{found}, where rounding explains up to {limit:.1%}.", advice)
