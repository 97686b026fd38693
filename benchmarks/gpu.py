"""The CUDA parity checks and the GPU timings, in one go: python -m benchmarks.gpu [--comfyui FOLDER]

Weights are random, at the real sizes, and made on the device. The 14B rows need an 80 GB card. The rows with a VAE
need a ComfyUI folder; all others need only torch, with NumPy and safetensors.
"""

import argparse
import contextlib
import functools
import gc
import itertools
import json
import statistics
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from tools.environment import host_folder
from wiw_core.backbone.checkpoint import load_model, random_model
from wiw_core.backbone.config import LINGBOT_1_3B, LINGBOT_14B, Config
from wiw_core.grid import Size
from wiw_core.memory.plan import GIB
from wiw_core.memory.regions import Demand
from wiw_core.memory.store import Placement
from wiw_core.sampling import kernels
from wiw_core.sampling.kernels import best_kernel, candidates, sample_arguments
from wiw_core.sampling.rollout import rollout

from . import fp8, golden
from .jobs import FULL_SIZE, random_job
from .meters import chunk_seconds, seconds
from .sampler import CARD_OVERHEAD, STEADY, plan_for

Rows = Iterator[tuple[str, Any]]
NOT_MEASURED = "not measured"


@dataclass(frozen=True)
class Rig:
    device: torch.device
    pack: Any  # the pack inside the host, or None
    large: Config = LINGBOT_14B
    small: Config = LINGBOT_1_3B
    size: Size = FULL_SIZE
    vae_width: int = 96
    job_chunks: int = 15  # the length for which the authors quote their time

    def steady(self, model: Any, placement: Placement = Placement()) -> float:  # noqa: B008 (frozen)
        job = random_job(model.config, self.size, STEADY + 2)
        return statistics.median(chunk_seconds(rollout(model, *job, self.device, placement))[STEADY:])

    def codec(self, dtype: torch.dtype) -> Any:
        from .whole_job import random_vae

        return self.pack.nodes.host.Codec(random_vae(self.vae_width, dtype), self.size)


def _small_model(rig: Rig) -> Rows:
    model = random_model(rig.small, torch.bfloat16, rig.device)
    yield "1.3B transformer, seconds a chunk", (chunk := rig.steady(model))
    if rig.pack:
        codec, frames = rig.codec(torch.bfloat16), torch.rand(65, *rig.size[::-1], 3)
        with torch.inference_mode():
            chunk += seconds(lambda: list(codec.decoder()(codec.encode([frames]))), rig.device, repeats=2) * 16 / 65
    yield "1.3B with its VAE work, seconds a chunk (target 0.8)", chunk if rig.pack else NOT_MEASURED


def _whole_job(rig: Rig, model: Any) -> Rows:
    from .whole_job import baseline_job, our_job, sample_shot

    def timed(job: Callable[..., object], dtype: torch.dtype) -> float:
        codec, shot = rig.codec(dtype), sample_shot(rig.job_chunks, rig.size[0] * rig.size[1])
        return seconds(lambda: job(model, shot, codec, rig.device), rig.device, repeats=1)

    yield "14B whole job, seconds", (ours := timed(our_job, torch.bfloat16))
    yield "14B whole job of the baseline, seconds", (baseline := timed(baseline_job, torch.float32))
    yield "14B whole job, speed-up (target 2)", baseline / ours


def _large_model(rig: Rig) -> Rows:
    model = random_model(rig.large, torch.bfloat16, rig.device)
    yield "14B bf16, seconds a chunk (target 3.0)", rig.steady(model)
    yield from _whole_job(rig, model) if rig.pack else [("14B whole job, speed-up (target 2)", NOT_MEASURED)]
    fp8.to_fp8(model)
    yield "14B fp8, seconds a chunk (target 2.2)", rig.steady(model)
    if rig.device.type == "cuda":
        fp8.stream_weights(model, rig.device)
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        total = torch.cuda.get_device_properties(rig.device).total_memory
        torch.cuda.set_per_process_memory_fraction((16 * GIB - CARD_OVERHEAD) / total)
        plan = plan_for(rig.large, "fp8", 16)
        yield "14B fp8 under a 16 GB cap, seconds a chunk (target 4.5)", rig.steady(model, plan.placement)
        yield "14B under the cap, GiB planned", plan.device_peak / GIB
        yield "14B under the cap, GiB allocated", torch.cuda.max_memory_allocated() / GIB


def _kernel_times(rig: Rig, biased: bool) -> Rows:
    """The sampler takes the first kernel that works, and never times them. This shows whether that order is right."""
    like = torch.empty(rig.large.head_size, device=rig.device, dtype=torch.bfloat16)
    tokens = Demand.of_size(rig.size).tokens
    arguments = sample_arguments(tokens, tokens, rig.large.heads, like, biased)
    for kernel in candidates(rig.device, biased):
        with contextlib.suppress(RuntimeError):  # this card or this torch lacks it
            time = seconds(functools.partial(kernels.run, kernel, *arguments), rig.device)
            yield f"{kernel.__name__}{', biased' * biased}, ms a block", 1000 * time


def measure(rig: Rig) -> Rows:
    """A part that fails is reported, and the rest still run."""
    for biased in (False, True):
        kernel = best_kernel(rig.device, torch.bfloat16, rig.large.head_size, biased)
        yield f"attention kernel {'with' if biased else 'without'} a bias", kernel.__name__
        yield from _kernel_times(rig, biased)
    for part in (_small_model, _large_model):
        try:
            yield from part(rig)
        except Exception as error:
            traceback.print_exc()
            yield f"failed: {part.__name__}", repr(error)


def parity(device: torch.device) -> str:
    """The golden rollouts in fp32, resident and streamed, and in bf16, with no need of pytest."""
    tensors, settings = golden.load("08_rollout_wiw")
    torch.backends.cudnn.allow_tf32, allowed = False, torch.backends.cudnn.allow_tf32
    failed = []
    for run, (dtype, streamed) in itertools.product(
        settings["runs"], ((torch.float32, 0), (torch.float32, 99), (torch.bfloat16, 99))
    ):
        model, job = load_model(golden.checkpoint(settings), dtype, device), golden.wiw_job(tensors, settings, run)
        expected = tensors[f"latents.{run}"]
        error = torch.cat(list(rollout(model, job, tensors["y"], device, Placement(streamed, GIB))), dim=1) - expected
        if not (
            error.abs().max() <= settings["atol"] if dtype == torch.float32 else error.norm() < 2e-2 * expected.norm()
        ):
            failed.append(f"{run} in {dtype}" + ", streamed" * bool(streamed))
    torch.backends.cudnn.allow_tf32 = allowed
    return f"FAILED: {'; '.join(failed)}" if failed else "passed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--comfyui", type=Path, default=host_folder(), help="by default the one that the tools set up")
    comfyui = parser.parse_args().comfyui
    if not torch.cuda.is_available():
        raise SystemExit(f"There is no CUDA GPU, so every row is {NOT_MEASURED}.")
    from tools.headless.in_process import import_pack

    report: dict[str, Any] = {
        "gpu": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "CUDA parity": parity(torch.device("cuda", 0)),
    }
    for name, value in measure(Rig(torch.device("cuda", 0), import_pack(comfyui) if comfyui.is_dir() else None)):
        report[name] = round(value, 3) if isinstance(value, float) else value
        print(f"{name}: {report[name]}", file=sys.stderr, flush=True)
    print(json.dumps(report, indent=1))
    if report["CUDA parity"] != "passed" or any(name.startswith("failed") for name in report):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
