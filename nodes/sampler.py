"""Generate the shot."""

import functools
import weakref
from typing import Any

import torch
from comfy_api.latest import io, ui
from torch import Tensor

from ..wiw_core.backbone.conditioning import image_condition
from ..wiw_core.evidence.blocks import Evidence
from ..wiw_core.grid import STEPS
from ..wiw_core.sampling.job import DEFAULT_SHIFT, PLAIN, Take
from ..wiw_core.sampling.kernels import best_kernel
from ..wiw_core.sampling.plan import make_plan
from ..wiw_core.sampling.regions import demand_of
from ..wiw_core.sampling.rollout import rollout
from ..wiw_core.sampling.shot_job import shot_job
from ..wiw_core.scene.shot import Shot
from . import host
from .model import GUIDANCE, require_lingbot
from .prompts import read_prompts
from .sockets import CATEGORY, EVIDENCE, TAKE, shot_input, vae_input

EXACT, SAGE, EIGHT_BIT = "exact", "SageAttention", "8-bit"

# shot → VAE → the encoded first image, so that a new seed or prompt does not encode it again.
_conditions: weakref.WeakKeyDictionary[Shot, weakref.WeakKeyDictionary[Any, Tensor]] = weakref.WeakKeyDictionary()


def _condition(shot: Shot, vae: Any) -> Tensor:
    known = _conditions.setdefault(shot, weakref.WeakKeyDictionary())
    if vae not in known:
        known[vae] = image_condition(shot.image, len(shot.steps), host.Codec(vae, shot.working.size).encode)
    return known[vae]


class Sampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        evidence = EVIDENCE.Input("evidence", optional=True, tooltip="From Encode Evidence. Add as many as you like.")
        return io.Schema(
            node_id="WiWSampler",
            display_name="Sampler (World in World)",
            category=CATEGORY,
            description="Generate the shot 16 frames at a time, reading the evidence through the model's attention.",
            search_aliases=["autoregressive sampler", "rerender", "reshoot"],
            inputs=[
                io.Model.Input("model", tooltip="From Load Model or the Attention Patcher."),
                shot_input(),
                vae_input(),
                io.Conditioning.Input("prompt", tooltip="The subject and the scene, encoded with UMT5 (type wan)."),
                io.Int.Input(
                    "seed",
                    default=42,
                    min=0,
                    max=2**64 - 1,
                    control_after_generate=io.ControlAfterGenerate.fixed,
                    tooltip="Decides what is invented where there is no evidence.",
                ),
                io.Float.Input(
                    "shift",
                    default=DEFAULT_SHIFT,
                    min=0.5,
                    max=20,
                    step=0.1,
                    advanced=True,
                    tooltip="Higher spends more of the four steps at high noise.",
                ),
                io.Combo.Input(
                    "attention",
                    options=[EXACT, SAGE],
                    advanced=True,
                    tooltip="SageAttention 2, which you install yourself, is faster and slightly lossy.",
                ),
                io.Combo.Input(
                    "kv_cache",
                    options=[EXACT, EIGHT_BIT],
                    advanced=True,
                    tooltip="For machines short of RAM: 8-bit halves the keys and values, and is slightly lossy.",
                ),
                io.Conditioning.Input(
                    "scene_prompt",
                    optional=True,
                    tooltip="The scene without its subjects, used after the opening. "
                    "It keeps extra subjects from appearing when the camera looks away.",
                ),
                io.Autogrow.Input(
                    "evidence", io.Autogrow.TemplatePrefix(evidence, "evidence", min=0, max=16), optional=True
                ),
            ],
            hidden=[io.Hidden.unique_id],
            outputs=[
                TAKE.Output(display_name="take", tooltip="The latents and all that conditioned them."),
                io.Image.Output(display_name="frames", tooltip="At the working size. Finish restores the source's."),
            ],
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        shot: Shot,
        vae: Any,
        prompt: list[Any],
        seed: int,
        shift: float,
        attention: str,
        kv_cache: str,
        scene_prompt: list[Any] | None = None,
        evidence: dict[str, Evidence | None] | None = None,
    ) -> io.NodeOutput:
        require_lingbot(model)
        transformer = model.model.diffusion_model
        texts, timed = read_prompts([prompt, scene_prompt], shot, transformer.config.text_width)
        blocks = [block for block in (evidence or {}).values() if block is not None]
        job = shot_job(shot, texts, seed, blocks, model.get_attachment(GUIDANCE) or PLAIN, shift, timed)
        codec, device, sage = host.Codec(vae, shot.working.size), model.load_device, attention == SAGE
        best_kernel(device, transformer.compute_dtype, transformer.config.head_size, False, sage)
        planned = functools.partial(
            make_plan,
            transformer.config,
            transformer.compute_dtype,
            demand_of(job),
            model.model.weights,
            host.free_memory(device),
            packed=kv_cache == EIGHT_BIT,
        )
        plan = planned()
        host.show_text(str(plan), cls.hidden.unique_id)

        condition = _condition(shot, vae)
        if (held := host.load_onto_device(model, plan.reserved)) > plan.weights_on_device:
            plan = planned(held=held)  # some host settings keep more weights on the device than they were asked to
        progress = host.Progress(len(job.prompts) * STEPS)
        chunks = rollout(
            transformer,
            job,
            condition,
            device,
            plan.placement,
            sage=sage,
            check=host.check_cancelled,
            on_step=lambda clean: progress.advance(preview=host.latent_preview(clean[:, -1])),
        )
        try:
            take = Take(torch.cat(list(chunks), dim=1), shot.image, job.prompts, job.camera)
        finally:
            chunks.close()
            host.release_memory()
        frames = shot.deliver(host.Progress(shot.delivered.stop).counting(codec.decode(take.latents)))
        return io.NodeOutput(take, frames, ui=ui.PreviewText(str(plan)))
