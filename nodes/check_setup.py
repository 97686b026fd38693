"""The self-test."""

import functools
import gc
import math
import tempfile
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any

import torch
from comfy_api.latest import io

from ..wiw_core import pipeline, warp
from ..wiw_core.evidence.encode import encode_view
from ..wiw_core.grid import WORKING_PIXELS
from ..wiw_core.media.footage import Footage
from ..wiw_core.sampling.job import Guidance
from ..wiw_core.scene.sample import sample_scene, second_camera
from ..wiw_core.scene.shot import Shot, set_up_shot
from ..wiw_core.selftest import machine, quality
from ..wiw_core.selftest.report import Outcome, Report, SkippedError, anonymous
from . import host
from .model import GUIDANCE, require_lingbot
from .prompts import read_prompts
from .sockets import CATEGORY, DA3_MODEL

SCORE, SKIP, UNTRAINED = "score", "skip", "run untrained"
# The working area in pixels and the depth model's resolution: the workflows' own, and small ones for test models.
SIZES, UNTRAINED_SIZES = (WORKING_PIXELS, 504), (16000, 140)


class _Checks:
    """The checks on the sample. Each loads only the models that it needs, and lets go of them afterwards."""

    def __init__(self, mode: str, connected: dict[str, Any]) -> None:
        self._mode, self._connected = mode, connected
        self._pixels, self._resolution = UNTRAINED_SIZES if mode == UNTRAINED else SIZES
        self._names = {key: kind.installed() for key, kind in host.MODEL_KINDS.items() if key not in connected}

    def model_names(self) -> dict[str, str]:
        shown = {
            key: anonymous(PureWindowsPath(name).name) if name else "not found" for key, name in self._names.items()
        }
        remark = " (untrained)" * (self._mode == UNTRAINED)
        return {kind.title: shown.get(key, "connected") + remark for key, kind in host.MODEL_KINDS.items()}

    def _load(self, key: str) -> Any:
        return self._connected[key] if key in self._connected else host.MODEL_KINDS[key].load(self._names[key] or "")

    def with_models(self, check: Callable[[], Outcome], *keys: str) -> Outcome:
        if self._mode == SKIP:
            raise SkippedError("The models were left out.")
        if missing := [host.MODEL_KINDS[key] for key in keys if not self._names.get(key, True)]:
            raise SkippedError(" ".join(f"No {kind.title} was found in models/{kind.folder}." for kind in missing))
        outcome = check()
        if self._mode == UNTRAINED:
            return Outcome("skipped", "It ran, but with untrained test weights, so its result is not scored.")
        return outcome

    @functools.cached_property
    def _shot(self) -> Shot:
        return set_up_shot(sample_scene(), second_camera(), self._pixels)

    @functools.cached_property
    def _second_view(self) -> quality.SecondView:
        return quality.SecondView(self._shot, host.device())

    def draft(self) -> Outcome:
        return self._second_view.check_draft()

    def vae(self) -> Outcome:
        codec = host.Codec(self._load("vae"), size := self._shot.working.size)
        return quality.check_vae(self._shot.scene, size, codec.encode, codec.decoder())

    def depth(self) -> Outcome:
        scene = self._shot.scene
        footage = Footage(scene.colours(torch.tensor(quality.DEPTH_FRAMES), scene.size), scene.playback)
        frames = range(len(footage.frames))
        found = host.estimate_geometry(self._load("da3_model"), footage, frames, self._resolution, host.Progress())
        return quality.check_depth(scene, found.depth)

    def generation(self) -> Outcome:
        """The rerender workflow's own steps and defaults."""
        if host.device().type == "cpu" and self._mode == SCORE and "model" not in self._connected:
            raise SkippedError(
                "There is no GPU, and a CPU would take very long. Name or connect a model to try anyway."
            )
        shot, model, vae = self._shot, self._load("model"), self._load("vae")
        require_lingbot(model)
        prompt = host.encode_text(self._load("clip"), quality.PROMPT)
        gc.collect()  # the text encoder goes before the Sampler counts free memory
        hosted, codec, progress = host.HostedModel(model), host.Codec(vae, shot.working.size), host.Progress()
        texts, _ = read_prompts([prompt], shot, hosted.identity.config.text_width)
        evidence = [encode_view(warp(shot.scene, shot.working, device=host.device()), shot, codec.encode)]
        guidance = model.get_attachment(GUIDANCE) or Guidance()
        with tempfile.TemporaryDirectory() as cache:  # so that the chunk is generated, and not found from last time
            take = pipeline.generate(
                shot, hosted, codec, texts, 42, evidence, guidance, cache=Path(cache), progress=progress
            )
        status, text = self._second_view.check_take(torch.cat(list(pipeline.decode(take, codec, progress))))
        return Outcome(status, f"{text} {'. '.join(line for each in progress.messages for line in each.splitlines())}.")


class CheckSetup(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        found = "By default, the one that is installed."
        return io.Schema(
            node_id="WiWCheckSetup",
            display_name="Check Setup (World in World)",
            category=CATEGORY,
            description="Test this machine and its models on the sample, and get a report to paste in a bug report. "
            "It needs no connections, downloads nothing and sends nothing.",
            search_aliases=["self-test", "diagnose", "bug report", "system info"],
            inputs=[
                io.Combo.Input(
                    "models",
                    options=[SCORE, SKIP, UNTRAINED],
                    tooltip="Score the models against the sample's known answers, or skip them to check only the "
                    "machine. Run untrained is for random test weights: they run at a small size and get no score.",
                ),
                io.Model.Input("model", optional=True, tooltip=f"From Load Model. {found}"),
                io.Vae.Input("vae", optional=True, tooltip=f"The Wan 2.1 VAE. {found}"),
                io.Clip.Input("clip", optional=True, tooltip=f"UMT5, of type wan. {found}"),
                DA3_MODEL.Input("da3_model", optional=True, tooltip=f"Depth Anything 3. {found}"),
            ],
            hidden=[io.Hidden.unique_id],
            outputs=[io.String.Output(display_name="report", tooltip="The text that the node shows.")],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> float:
        return math.nan  # never equal to itself, so each Run checks again

    @classmethod
    def execute(cls, models: str, **connected: Any) -> io.NodeOutput:
        checks = _Checks(models, {key: each for key, each in connected.items() if each is not None})
        report = Report(machine.versions() | host.describe_host() | checks.model_names())
        device = host.device()
        steps: dict[str, Callable[[], Outcome]] = {
            "Video files": machine.check_video,
            "Kernels": lambda: machine.check_kernels(device, host.compute_dtype(device)),
            "Tiny rollout": lambda: machine.check_rollout(device, host.compute_dtype(device)),
            "Draft": checks.draft,
            "VAE": lambda: checks.with_models(checks.vae, "vae"),
            "Depth": lambda: checks.with_models(checks.depth, "da3_model"),
            "Generation": lambda: checks.with_models(checks.generation, "model", "vae", "clip"),
        }
        for number, (name, check) in enumerate(host.Progress().track(steps.items()), start=1):
            host.Progress(cls.hidden.unique_id).say(f"Check {number} of {len(steps)}: {name}")
            report.run(name, check)
            gc.collect()
            host.release_memory()
        host.Progress(cls.hidden.unique_id).say("Finished.")
        return io.NodeOutput(text := str(report), ui={"wiw_report": [text], "wiw_failed": report.named("failed")})
