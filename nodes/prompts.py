"""Prompts that change during the shot."""

from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..wiw_core.backbone.conditioning import require_prompt
from ..wiw_core.camera.retime import frame_range, frozen_frames
from ..wiw_core.scene.shot import Shot
from .sockets import CATEGORY, range_inputs

WHEN = "wiw_when"  # the key, in a conditioning's settings, of the frames that it is for
FROZEN = "while frozen"


def _frames(when: dict[str, Any], shot: Shot) -> Tensor:
    if when["when"] == FROZEN:
        return frozen_frames(shot.camera.time)
    span = frame_range(len(shot.camera), when["first_frame"], when["last_frame"])
    return torch.zeros(len(shot.camera), dtype=torch.bool).index_fill_(0, torch.tensor(span), True)


def read_prompts(
    given: list[list[Any] | None], shot: Shot, width: int
) -> tuple[list[Tensor], list[tuple[Tensor, Tensor]]]:
    """The plain text of each conditioning, and all the texts for particular frames, as `shot_job` takes them."""
    texts, timed = [], []
    for conditioning in filter(None, given):
        if sum(WHEN not in settings for _, settings in conditioning) != 1 or any(
            len(rows) != 1 for rows, _ in conditioning
        ):
            raise ValueError(
                "The Sampler takes one text for each prompt. To change it over time, use Prompt For Frames."
            )
        for rows, settings in conditioning:
            text = require_prompt(rows[0].cpu(), width)
            if WHEN in settings:
                timed.append((text, _frames(settings[WHEN], shot)))
            else:
                texts.append(text)
    return texts, timed


class PromptForFrames(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        options = [io.DynamicCombo.Option("frame range", range_inputs()), io.DynamicCombo.Option(FROZEN, [])]
        return io.Schema(
            node_id="WiWPromptForFrames",
            display_name="Prompt For Frames",
            category=CATEGORY,
            description="Use another prompt for a part of the shot. Prompts change at the nearest 16-frame chunk.",
            search_aliases=["prompt schedule", "prompt travel"],
            inputs=[
                io.Conditioning.Input("prompt", tooltip="The main prompt, or an earlier Prompt For Frames."),
                io.Conditioning.Input("prompt_for_frames", tooltip="What to say during those frames."),
                io.DynamicCombo.Input(
                    "when", options=options, tooltip="Frames of the result, or wherever time stands still."
                ),
            ],
            outputs=[io.Conditioning.Output(display_name="prompt", tooltip="For the Sampler's prompt.")],
        )

    @classmethod
    def execute(cls, prompt: list[Any], prompt_for_frames: list[Any], when: dict[str, Any]) -> io.NodeOutput:
        return io.NodeOutput([*prompt, *([rows, {**settings, WHEN: when}] for rows, settings in prompt_for_frames)])
