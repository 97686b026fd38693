"""Generate the shot."""

from typing import Any

from comfy_api.latest import io, ui

from ..wiw_core import pipeline
from ..wiw_core.backbone.config import LINGBOT_14B
from ..wiw_core.evidence.blocks import Evidence
from ..wiw_core.media.spool import Spool
from ..wiw_core.sampling.history import History
from ..wiw_core.sampling.job import DEFAULT_SHIFT, PLAIN
from ..wiw_core.sampling.kernels import has_kernel
from ..wiw_core.sampling.take import Kept
from ..wiw_core.scene.shot import Shot
from . import host
from .model import GUIDANCE, require_lingbot
from .prompts import read_prompts
from .sockets import CATEGORY, EVIDENCE, HISTORY, KEPT, TAKE, shot_input, vae_input

EXACT, SAGE, EIGHT_BIT = "exact", "SageAttention", "8-bit"


class Sampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        evidence = EVIDENCE.Input("evidence", optional=True, tooltip="From Encode Evidence. Add as many as you like.")
        return io.Schema(
            node_id="WiWSampler",
            display_name="Sampler (World in World)",
            category=CATEGORY,
            description="Generate the shot, 16 frames at a time. The model follows the evidence, and invents the rest.",
            search_aliases=["autoregressive sampler", "rerender", "reshoot"],
            inputs=[
                io.Model.Input("model", tooltip="From Load Model or the Attention Patcher."),
                shot_input(),
                vae_input(),
                io.Conditioning.Input(
                    "prompt",
                    tooltip="Describes the subject and the scene. From CLIP Text Encode, "
                    "with umt5_xxl loaded as type wan.",
                ),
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
                    tooltip="Higher spends more of the four steps on the broad shapes, and lower on the fine detail.",
                ),
                io.Combo.Input(
                    "attention",
                    options=[EXACT, SAGE],
                    advanced=True,
                    tooltip="SageAttention is faster, and changes the picture slightly. Install its version 2 first.",
                ),
                io.Combo.Input(
                    "kv_cache",
                    display_name="frame_memory",
                    options=[EXACT, EIGHT_BIT],
                    advanced=True,
                    tooltip="How the model stores earlier frames and evidence. If the shot does not fit, "
                    "8-bit halves that memory, and changes the picture slightly.",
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
                io.Image.Output(
                    display_name="frames", tooltip="At the model's size. Finish brings them to the clip's size."
                ),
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
        hosted, codec = host.HostedModel(model), host.Codec(vae, shot.working.size)
        texts, timed = read_prompts([prompt, scene_prompt], shot, hosted.identity.config.text_width)
        frames = Spool((len(shot.camera), *shot.image.shape), host.cache_folder())
        progress = host.Progress(cls.hidden.unique_id)
        take = pipeline.generate(
            shot,
            hosted,
            codec,
            texts,
            seed,
            [block for block in (evidence or {}).values() if block is not None],
            model.get_attachment(GUIDANCE) or PLAIN,
            shift=shift,
            timed=timed,
            history=history,
            kept=keep,
            sage=attention == SAGE,
            packed=kv_cache == EIGHT_BIT,
            cache=host.cache_folder(),
            progress=progress,
        )
        decoded = frames.fill(pipeline.decode(take, codec, progress))
        return io.NodeOutput(take, decoded, ui=ui.PreviewText("\n".join(progress.messages)))
