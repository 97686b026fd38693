"""Generate the shot."""

import dataclasses
import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from comfy_api.latest import io, ui
from torch import Tensor

from ..wiw_core.backbone.conditioning import image_condition
from ..wiw_core.backbone.config import LINGBOT_14B
from ..wiw_core.evidence.blocks import Evidence
from ..wiw_core.files import require_space
from ..wiw_core.grid import STEPS
from ..wiw_core.memory.plan import Plan, make_plan
from ..wiw_core.memory.regions import demand_of
from ..wiw_core.sampling.history import History
from ..wiw_core.sampling.job import DEFAULT_SHIFT, PLAIN, Job
from ..wiw_core.sampling.journal import Journal, digest
from ..wiw_core.sampling.kernels import best_kernel, has_kernel
from ..wiw_core.sampling.rollout import rollout
from ..wiw_core.sampling.shot_job import shot_job
from ..wiw_core.sampling.take import Kept, Take
from ..wiw_core.scene.shot import Shot
from . import host
from .model import GUIDANCE, require_lingbot
from .prompts import read_prompts
from .sockets import CATEGORY, EVIDENCE, HISTORY, KEPT, TAKE, shot_input, vae_input

EXACT, SAGE, EIGHT_BIT = "exact", "SageAttention", "8-bit"

# shot or take → VAE → its encoded first image, so that a new seed or prompt does not encode it again.
_conditions = weakref.WeakKeyDictionary[Shot | Take, weakref.WeakKeyDictionary[Any, Tensor]]()


def _condition(owner: Shot | Take, vae: Any) -> Tensor:
    known, steps = (
        _conditions.setdefault(owner, weakref.WeakKeyDictionary()),
        owner.steps if isinstance(owner, Shot) else owner.camera,
    )
    if vae not in known:
        known[vae] = image_condition(owner.image, len(steps), host.Codec(vae, steps.size).encode)
    return known[vae]


def _planner(model: Any, job: Job, packed: bool) -> Callable[..., Plan]:
    transformer, memory = model.model.diffusion_model, host.free_memory(model.load_device)
    sizes = transformer.config, transformer.compute_dtype, demand_of(job), model.model.weights
    return functools.partial(make_plan, *sizes, memory, packed)


def _generate(
    model: Any, shot: Shot, vae: Any, job: Job, sage: bool, packed: bool, node: str
) -> tuple[Tensor, Journal, str]:
    """The job's latents, going on from where an earlier try at it stopped. Discard the journal once they are safe."""
    transformer, device, cache = model.model.diffusion_model, model.load_device, host.cache_folder()
    best_kernel(device, transformer.compute_dtype, transformer.config.head_size, False, sage)
    planned = _planner(model, job, packed)
    plan = planned()
    if plan.spilled:
        require_space(cache, plan.spilled, "The history")
    host.show_text(report := str(plan), node)

    condition = _condition(shot, vae)
    take_conditions = [_condition(take, vae) for take in (job.history.takes if job.history else ())]
    journal = Journal(cache, digest(job, condition, take_conditions, host.model_state(model), sage, packed))
    if finished := journal.finished(len(job.kept)):
        job = dataclasses.replace(job, kept=[*job.kept, *finished])
        host.show_text(report := f"{report}\nResumed after chunk {len(job.kept)} of {len(job.prompts)}", node)
    left = len(job.prompts) - len(job.kept)
    if left > 0:
        host.reclaim_ram(plan.ram_needed + plan.archive - plan.spilled, model)
        if (held := host.load_onto_device(model, plan.reserved)) > plan.weights_on_device:
            plan = planned(held=held)  # some host settings keep more weights on the device than they were asked to
    progress = host.Progress(max(1, left * STEPS))
    chunks = rollout(
        transformer,
        job,
        condition,
        device,
        dataclasses.replace(plan.placement, spill_folder=cache),
        take_conditions=take_conditions,
        sage=sage,
        check=host.check_cancelled,
        on_step=lambda clean: progress.advance(preview=host.latent_preview(clean[:, -1])),
    )
    try:
        return torch.cat(list(journal.recording(chunks, len(job.kept))), dim=1), journal, report
    finally:
        chunks.close()
        host.release_memory()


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
                HISTORY.Input("history", optional=True, tooltip="From History Bank."),
                KEPT.Input("keep", optional=True, tooltip="From Continue Take: the part that is already good."),
            ],
            hidden=[io.Hidden.unique_id],
            outputs=[
                TAKE.Output(display_name="take", tooltip="For Save Take, Continue Take or History Bank."),
                io.Image.Output(display_name="frames", tooltip="At the working size. Finish restores the source's."),
            ],
        )

    @classmethod
    def validate_inputs(cls, model: None, evidence: Any = None) -> bool | str:
        """Refuse when Run is pressed, before any model loads. The host still runs the Draft.

        It shows a refusal only on an input that is named here, and always passes `evidence`.
        """
        device = host.device()
        return has_kernel(device, host.compute_dtype(device), LINGBOT_14B.head_size) or (
            f"The Sampler cannot run on this GPU ({device.type}), which lacks the attention kernels that it needs. "
            "Generate on an NVIDIA GPU. The Draft and the camera and geometry nodes work here."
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
        history: History | None = None,
        keep: Kept | None = None,
    ) -> io.NodeOutput:
        require_lingbot(model)
        identity = model.model.identity
        for take in (*(history.takes if history else ()), *([keep.take] if keep else ())):
            take.require_model(identity)
        texts, timed = read_prompts([prompt, scene_prompt], shot, identity.config.text_width)
        blocks = [block for block in (evidence or {}).values() if block is not None]
        guidance, codec = model.get_attachment(GUIDANCE) or PLAIN, host.Codec(vae, shot.working.size)
        job = shot_job(shot, texts, seed, blocks, guidance, shift, timed, history, keep)
        latents, journal, report = _generate(
            model, shot, vae, job, attention == SAGE, kv_cache == EIGHT_BIT, cls.hidden.unique_id
        )
        frames = shot.deliver(host.Progress(shot.delivered.stop).counting(codec.decode(latents)))
        journal.discard()
        take = Take(latents, shot.image, job.prompts, job.camera, shot.working, shot.delivered, identity)
        return io.NodeOutput(take, frames, ui=ui.PreviewText(report))
