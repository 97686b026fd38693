"""Turn views into what the sampler reads."""

from typing import Any

import torch
from comfy_api.latest import io, ui

from ..wiw_core import View
from ..wiw_core.evidence.encode import encode_view, shown_to_model
from ..wiw_core.evidence.links import find_correspondences
from ..wiw_core.grid import latent_of
from ..wiw_core.render.preview import trust_map
from ..wiw_core.scene.shot import Shot
from . import host
from .sockets import (
    CATEGORY,
    CORRESPONDENCES,
    EVIDENCE,
    parse_steps,
    shot_input,
    steps_input,
    strength_input,
    vae_input,
    view_input,
)


class EncodeEvidence(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWEncodeEvidence",
            display_name="Encode Evidence (K/V Cache Encoder)",
            category=CATEGORY,
            description="Prepare a view for the Sampler, which follows it where it is trusted and invents the rest.",
            search_aliases=["kv cache encoder", "vae encode"],
            inputs=[
                view_input(),
                shot_input(),
                vae_input(),
                strength_input(),
                steps_input(
                    "steps",
                    "The Sampler refines each chunk in steps 0 to 3, and sees this evidence in those listed. "
                    "Leaving out step 3 lets it clean up the view's flaws.",
                ),
            ],
            outputs=[EVIDENCE.Output(display_name="evidence", tooltip="For the Sampler.")],
        )

    @classmethod
    def execute(cls, view: View, shot: Shot, vae: Any, strength: float, steps: str) -> io.NodeOutput:
        encode = host.Codec(vae, shot.working.size).encode
        return io.NodeOutput(encode_view(view, shot, encode, parse_steps(steps), strength, host.Progress()))


class FindCorrespondences(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWCorrespondences",
            display_name="Correspondences",
            category=CATEGORY,
            description="Tell the model where each part of the new view is in the source clip. "
            "Try it when limbs or other parts move fast.",
            search_aliases=["cgar", "tracks", "links"],
            inputs=[shot_input(), vae_input()],
            outputs=[CORRESPONDENCES.Output(display_name="correspondences", tooltip="For the Attention Patcher.")],
        )

    @classmethod
    def execute(cls, shot: Shot, vae: Any) -> io.NodeOutput:
        return io.NodeOutput(find_correspondences(shot, host.Codec(vae, shot.working.size).encode, host.Progress()))


class PreviewEvidence(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWPreviewEvidence",
            display_name="Preview Evidence",
            category=CATEGORY,
            description="Left, what the model is shown. Right, how far each part is trusted: "
            "green fully, amber half, and red not at all, so the model invents it.",
            search_aliases=["token weights", "support", "coverage"],
            inputs=[
                view_input(),
                io.Int.Input("moments", default=6, min=1, max=256, tooltip="How many moments to show, evenly spaced."),
            ],
            outputs=[io.Image.Output(display_name="images", tooltip="The pictures shown.")],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, view: View, moments: int) -> io.NodeOutput:
        latents = torch.linspace(latent_of(len(view.camera) - 1), 0, moments).round().long().unique().tolist()
        shown = shown_to_model(view, host.Progress().track(latents))
        images = torch.stack([torch.cat((rgb, trust_map(rgb, support)), dim=1) for rgb, support in shown])
        return io.NodeOutput(images, ui=ui.PreviewImage(images, cls=cls))
