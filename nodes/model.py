"""Load the model, and set how it reads evidence."""

from typing import Any, Literal

from comfy_api.latest import io, ui

from ..wiw_core.backbone.checkpoint import open_checkpoint
from ..wiw_core.backbone.convert import convert, converted_path
from ..wiw_core.backbone.precision import PRECISIONS, Precision
from ..wiw_core.evidence.blocks import Correspondences
from ..wiw_core.sampling.job import Guidance
from . import host
from .sockets import CATEGORY, CORRESPONDENCES, parse_steps, steps_input

GUIDANCE = "wiw_guidance"  # the attachment that carries a Guidance on a MODEL
PRECISION_HELP = "int8 halves the memory. fp8 is also faster on RTX 40 and newer, but is less exact."


def require_lingbot(model: Any) -> None:
    if not isinstance(model.model, host.LingBot):
        raise ValueError("This is not a LingBot-World model. Load it with World in World's Load Model node.")


def _model_name_input() -> io.Input:
    tooltip = "A downloaded folder, or a .safetensors or .gguf file, in models/diffusion_models."
    return io.Combo.Input("model_name", options=host.checkpoint_names(), tooltip=tooltip)


def _validate_model(name: str | None) -> bool | str:
    """Refuse a missing, damaged or unusable model when Run is pressed, before depth is estimated for it."""
    try:
        if name is not None:  # a linked input has no value yet
            open_checkpoint(host.checkpoint_path(str(name)))
    except (ValueError, OSError) as error:
        return str(error)
    return True


class LoadModel(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWLoadModel",
            display_name="Load Model (World in World)",
            category=CATEGORY,
            description="Load LingBot-World 2.0 causal-fast, 14B or 1.3B. Its weights are for non-commercial use.",
            search_aliases=["lingbot", "world model", "checkpoint"],
            inputs=[
                _model_name_input(),
                io.Combo.Input(
                    "precision",
                    options=["auto", *PRECISIONS],
                    tooltip=f"Auto is bf16, or int8 where that does not fit. {PRECISION_HELP} "
                    "A file that is already 8-bit loads as it is.",
                ),
            ],
            outputs=[io.Model.Output(tooltip="For the World in World Sampler. LoRA loaders can patch it.")],
        )

    @classmethod
    def validate_inputs(cls, model_name: str | None) -> bool | str:
        return _validate_model(model_name)

    @classmethod
    def execute(cls, model_name: str, precision: Precision | Literal["auto"]) -> io.NodeOutput:
        return io.NodeOutput(host.load_lingbot(host.checkpoint_path(model_name), precision))


class ConvertModel(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWConvertModel",
            display_name="Convert Model (World in World)",
            category=CATEGORY,
            description="Run once: write a download or a GGUF file as one smaller file beside it, which loads at once.",
            search_aliases=["quantize", "gguf", "fp8"],
            inputs=[_model_name_input(), io.Combo.Input("precision", options=list(PRECISIONS), tooltip=PRECISION_HELP)],
            is_output_node=True,
        )

    @classmethod
    def validate_inputs(cls, model_name: str | None) -> bool | str:
        return _validate_model(model_name)

    @classmethod
    def execute(cls, model_name: str, precision: Precision) -> io.NodeOutput:
        source = host.checkpoint_path(model_name)
        if not (target := converted_path(source, precision)).exists():
            convert(open_checkpoint(source), target, precision, host.Progress())
        return io.NodeOutput(ui=ui.PreviewText(f"{target.name} is ready. Press R, then choose it in Load Model."))


class AttentionPatcher(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWAttentionPatcher",
            display_name="Attention Patcher (CGAR + EWA)",
            category=CATEGORY,
            description="Make the model follow the evidence more closely. "
            "Without this node it still sees the evidence, but is not pushed towards it.",
            search_aliases=["guidance", "evidence cfg", "routing"],
            inputs=[
                io.Model.Input("model", tooltip="From Load Model."),
                io.Float.Input(
                    "ewa_strength",
                    display_name="push",
                    default=Guidance.ewa,
                    min=0,
                    max=10,
                    step=0.05,
                    tooltip="How hard the result is pushed towards the evidence. Raise it if the result drifts, "
                    "and lower it if the warp's flaws show. At 0 the model still sees the evidence.",
                ),
                io.Float.Input(
                    "cgar_weight",
                    display_name="correspondence_weight",
                    default=Guidance.cgar,
                    min=0,
                    max=100,
                    step=0.1,
                    tooltip="How much each part of the picture draws on the same part of the source clip. "
                    "It does nothing until Correspondences is connected.",
                ),
                steps_input(
                    "ewa_steps", "Which of the Sampler's steps, 0 to 2, are pushed. Step 3 never is.", "push_steps"
                ),
                CORRESPONDENCES.Input(
                    "correspondences", optional=True, tooltip="From Correspondences. Try it for fast motion."
                ),
            ],
            outputs=[io.Model.Output(tooltip="For the Sampler.")],
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        ewa_strength: float,
        cgar_weight: float,
        ewa_steps: str,
        correspondences: Correspondences | None = None,
    ) -> io.NodeOutput:
        require_lingbot(model)
        patched = model.clone()
        patched.set_attachments(GUIDANCE, Guidance(ewa_strength, parse_steps(ewa_steps), correspondences, cgar_weight))
        return io.NodeOutput(patched)
