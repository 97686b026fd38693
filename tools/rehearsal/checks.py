"""What the rehearsal checks besides the command's own success. Each check gives whether it passed, and its figures."""

import re
from collections.abc import Sequence
from pathlib import Path

import av
import torch

from wiw_core.backbone.conditioning import require_prompt
from wiw_core.backbone.config import LINGBOT_1_3B, TEXT_ROWS
from wiw_core.memory.plan import GIB

from ..templates.prompts import NEUTRAL_PROMPT
from .meter import Stage

Verdict = tuple[bool, str]


@torch.inference_mode()
def prompt_is_padded(text_encoder: Path) -> Verdict:
    """The model was trained on one row for each token, and then rows of zeros up to 512."""
    import comfy.sd

    clip = comfy.sd.load_clip([str(text_encoder)], clip_type=comfy.sd.CLIPType.WAN)
    tokens = clip.tokenize(NEUTRAL_PROMPT)
    count = sum(token != 0 for token, _ in tokens["umt5xxl"][0])
    rows = require_prompt(clip.encode_from_tokens_scheduled(tokens)[0][0][0].cpu(), LINGBOT_1_3B.text_width)
    filled = rows.ne(0).any(dim=1)
    passed = torch.equal(filled, torch.arange(TEXT_ROWS) < count) and bool(rows.isfinite().all())
    return passed, f"A prompt of {count} tokens gives {len(rows)} rows, of which {int((~filled).sum())} are zeros."


def _frames(video: Path) -> list[tuple[int, int]]:
    with av.open(str(video)) as container:
        return [(frame.width, frame.height) for frame in container.decode(video=0)]


def video_is_finished(clip: Path, result: Path) -> Verdict:
    given, made = _frames(clip), _frames(result)
    figures = [f"{len(frames)} frames of {frames[0][0]}x{frames[0][1]}" for frames in (given, made)]
    return len(given) == len(made), f"The clip has {figures[0]}, and the result {figures[1]}."


def ram_is_as_planned(stages: Sequence[Stage]) -> Verdict:
    """What the process gained while the Sampler ran, against the plan that the Sampler showed."""
    for stage in stages:
        if peak := next((line for line in stage.lines if line.startswith("Peak:")), None):
            figures = [float(figure) for figure in re.findall(r"([\d.]+) GiB", peak)]
            # With no GPU, the plan's device is RAM too.
            planned = figures[-1] if torch.cuda.is_available() else max(figures)
            gained = (stage.peak_allocated - stage.first_allocated) / GIB
            return gained <= planned, f'The Sampler allocated {gained:.1f} GiB of RAM. Its plan said "{peak}".'
    return False, "The Sampler showed no plan."
