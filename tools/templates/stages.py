"""The groups of nodes that workflows share."""

from typing import Any, NamedTuple

from wiw_core.backbone.catalogue import DEPTH_MODEL, LINGBOT, TEXT_ENCODER, VAE, ModelSource

from ..headless.graph import BYPASSED
from ..headless.rewire import SAMPLE_NAME
from . import prompts
from .layout import Output, Workflow


def read_me(flow: Workflow, title: str, text: str, models: tuple[ModelSource, ...] = (DEPTH_MODEL,)) -> None:
    flow.group("Start here")
    flow.note(title, text, 330)
    links = [
        f"- [{each.name}]({each.url}){' (the whole folder)' * each.is_folder} → `{each.folder}`, {each.gigabytes} GB"
        for each in (*LINGBOT.values(), VAE, TEXT_ENCODER, *models)
    ]
    notice = "Either LingBot-World model will do. Their weights are **non-commercial** (CC BY-NC-SA 4.0)."
    how = "Press **Download models** on the **Load Model** node, or put these into `ComfyUI/models` yourself:"
    flow.note("Models", "\n".join([how, "", *links, "", notice]), 420)


def clip_with_depth(flow: Workflow) -> Output:
    flow.group("Clip and depth")
    video = flow.add("LoadVideo", file=SAMPLE_NAME)
    return flow.add("WiWEstimateDepth", video=video, da3_model=flow.add("LoadDA3Model", model_name=DEPTH_MODEL.name))


def draft(flow: Workflow, name: str, shot: Output, **avatar: Output) -> None:
    flow.group("Draft (seconds, no video model)")
    video = flow.add("WiWDraft", None, 0, shot=shot, **avatar)
    flow.add("SaveVideo", "Save Draft", video=video, filename_prefix=f"wiw/{name}_draft")


def draft_and_warp(flow: Workflow, name: str, shot: Output) -> Output:
    draft(flow, name, shot)
    view = flow.add("WiWWarp", shot=shot)
    flow.add("WiWPreviewEvidence", view=view)
    return view


class Models(NamedTuple):
    """All but the text encoder are the Sampler's inputs of those names."""

    model: Output
    vae: Output
    prompt: Output
    scene_prompt: Output
    clip: Output


def models(flow: Workflow, opening: str = prompts.OPENING) -> Models:
    flow.group("Models and prompts")
    model = flow.add("WiWLoadModel", model_name=LINGBOT["1.3b"].name)
    vae = flow.add("VAELoader", vae_name=VAE.name)
    clip = flow.add("CLIPLoader", clip_name=TEXT_ENCODER.name, type="wan")
    prompt = flow.add("CLIPTextEncode", "Prompt: subject and scene", clip=clip, text=opening)
    return Models(
        model, vae, prompt, flow.add("CLIPTextEncode", "Prompt: scene only", clip=clip, text=prompts.SCENE), clip
    )


def sample(flow: Workflow, name: str, shot: Output, loaded: Models, title: str = "Generate", **inputs: Any) -> Output:
    """`inputs` add to the Sampler's, or replace them. Returns the take."""
    flow.group(title)
    shared = {key: value for key, value in loaded._asdict().items() if key != "clip"}
    take = flow.add("WiWSampler", shot=shot, **(shared | inputs))
    video = flow.add("WiWFinish", shot=shot, frames=take[1])
    flow.add("SaveVideo", "Save Video", video=video, filename_prefix=f"wiw/{name}")
    return take


def evidence(flow: Workflow, shot: Output, loaded: Models, *views: Output, routed: bool = False) -> dict[str, Any]:
    """The Sampler's model and evidence."""
    flow.group("Evidence")
    blocks = [flow.add("WiWEncodeEvidence", view=view, shot=shot, vae=loaded.vae) for view in views]
    links = flow.add("WiWCorrespondences", mode=0 if routed else BYPASSED, shot=shot, vae=loaded.vae)
    return {"model": flow.add("WiWAttentionPatcher", model=loaded.model, correspondences=links), "evidence": blocks}


def draft_and_generate(flow: Workflow, name: str, shot: Output, opening: str = prompts.OPENING) -> None:
    view, loaded = draft_and_warp(flow, name, shot), models(flow, opening)
    sample(flow, name, shot, loaded, **evidence(flow, shot, loaded, view))
