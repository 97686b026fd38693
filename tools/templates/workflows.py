"""What each shipped workflow contains."""

from collections.abc import Callable
from typing import Any

from ..headless.graph import BYPASSED, MUTED
from ..headless.rewire import SAMPLE_EDIT, SAMPLE_NAME
from ..headless.weights import DEPTH_MODEL, LINGBOT, TEXT_ENCODER, VAE, Weights
from . import prompts
from .layout import Output, Workflow


def _read_me(flow: Workflow, title: str, text: str, models: tuple[Weights, ...] = (DEPTH_MODEL,)) -> None:
    flow.group("Start here")
    flow.note(title, text, 330)
    links = [
        f"- [{each.name}]({each.url}){' (the whole folder)' * each.is_folder} → `{each.folder}`, {each.gigabytes} GB"
        for each in (*LINGBOT.values(), VAE, TEXT_ENCODER, *models)
    ]
    notice = "Either LingBot-World model will do. Their weights are **non-commercial** (CC BY-NC-SA 4.0)."
    flow.note("Models", "\n".join(["Download into `ComfyUI/models`:", "", *links, "", notice]), 400)


def _clip_with_depth(flow: Workflow) -> Output:
    flow.group("Clip and depth")
    video = flow.add("LoadVideo", file=SAMPLE_NAME)
    return flow.add("WiWEstimateDepth", video=video, da3_model=flow.add("LoadDA3Model", model_name=DEPTH_MODEL.name))


def _draft(flow: Workflow, name: str, shot: Output) -> Output:
    flow.group("Draft (seconds, no video model)")
    flow.add("SaveVideo", "Save Draft", video=flow.add("WiWDraft", shot=shot), filename_prefix=f"wiw/{name}_draft")
    view = flow.add("WiWWarp", shot=shot)
    flow.add("WiWPreviewEvidence", view=view)
    return view


def _generate(
    flow: Workflow, name: str, shot: Output, view: Output, opening: str = prompts.OPENING, frozen: bool = False
) -> None:
    flow.group("Models and prompts")
    model = flow.add("WiWLoadModel", model_name=LINGBOT["1.3b"].name)
    vae = flow.add("VAELoader", vae_name=VAE.name)
    clip = flow.add("CLIPLoader", clip_name=TEXT_ENCODER.name, type="wan")
    prompt = flow.add("CLIPTextEncode", "Prompt: subject and scene", clip=clip, text=opening)
    scene = flow.add("CLIPTextEncode", "Prompt: scene only", clip=clip, text=prompts.SCENE)
    if frozen:
        still = flow.add("CLIPTextEncode", "Prompt: while frozen", clip=clip, text=prompts.FROZEN)
        prompt = flow.add("WiWPromptForFrames", prompt=prompt, prompt_for_frames=still, when="while frozen")
    flow.group("Evidence")
    evidence = flow.add("WiWEncodeEvidence", view=view, shot=shot, vae=vae)
    links = flow.add("WiWCorrespondences", mode=BYPASSED, shot=shot, vae=vae)
    model = flow.add("WiWAttentionPatcher", model=model, correspondences=links)
    flow.group("Generate")
    take = flow.add(
        "WiWSampler", model=model, shot=shot, vae=vae, prompt=prompt, scene_prompt=scene, evidence=[evidence]
    )
    video = flow.add("WiWFinish", shot=shot, frames=take[1])
    flow.add("SaveVideo", "Save Take", video=video, filename_prefix=f"wiw/{name}")


def rerender(flow: Workflow) -> None:
    _read_me(
        flow,
        "Film a clip again",
        "1. Pick a clip in **Load Video**. One shot of 5 to 15 seconds works best.\n"
        "2. Set the **Camera Move**. Chain more of them to combine moves.\n"
        "3. Select **Save Draft** and press its play button to see the move in seconds.\n"
        "4. Rewrite both **prompts** for your clip. Name the subject in the first only.\n"
        "5. **Run**.\n\n"
        "For fast, articulated motion, turn **Correspondences** on (Ctrl+B).",
    )
    scene = _clip_with_depth(flow)
    flow.group("New camera")
    shot = flow.add("WiWSetUpShot", scene=scene, camera=flow.add("WiWCameraMove", scene=scene))
    _generate(flow, "rerender", shot, _draft(flow, "rerender", shot))


def stabilize(flow: Workflow) -> None:
    _read_me(
        flow,
        "Stabilise a clip",
        "1. Pick a clip in **Load Video**.\n"
        "2. In **Stabilize Camera**, smooth the path or lock it off.\n"
        "3. Select **Save Draft** and press its play button. **This needs no models at all.** "
        "Nothing is zoomed or cropped: borders come from other frames.\n"
        "4. For borders that no frame saw, rewrite both **prompts** and **Run**.\n\n"
        "If near things still sway, replace **Solve Camera** with **Estimate Depth**.",
        models=(),
    )
    flow.group("Clip and track")
    scene = flow.add("WiWSolveCamera", video=flow.add("LoadVideo", file=SAMPLE_NAME))
    flow.group("New camera")
    shot = flow.add("WiWSetUpShot", scene=scene, camera=flow.add("WiWStabilizeCamera", scene=scene))
    _generate(flow, "stabilize", shot, _draft(flow, "stabilize", shot))


def bullet_time(flow: Workflow) -> None:
    _read_me(
        flow,
        "Freeze the action and circle it",
        "1. Pick a clip in **Load Video**.\n"
        "2. In **Retime**, choose where the action freezes and for how long. The **Camera Move** follows that span.\n"
        "3. Select **Save Draft** and press its play button to check the sweep.\n"
        "4. Rewrite the **prompts** for your clip, and **Run**.\n\n"
        "For a photograph, connect **Load Image** in place of Load Video.",
    )
    scene = _clip_with_depth(flow)
    flow.group("Time and camera")
    time = flow.add("WiWRetime", scene=scene, effect="freeze the middle")
    sweep: dict[str, Any] = {
        "degrees_right": 30,
        "path": "there and back",
        "first_frame": time[1],
        "last_frame": time[2],
    }
    shot = flow.add("WiWSetUpShot", scene=scene, camera=flow.add("WiWCameraMove", scene=scene, camera=time, **sweep))
    _generate(flow, "bullet_time", shot, _draft(flow, "bullet_time", shot), frozen=True)


def edit(flow: Workflow) -> None:
    _read_me(
        flow,
        "Change something in the clip",
        "1. Pick a clip in **Load Video**.\n"
        "2. Change its first frame in any image editor, and pick that in **Load Image**.\n"
        "3. **Edit** finds what changed and follows it. For fast or turning things, connect a mask for each frame.\n"
        "4. Describe the **edited** clip in the first prompt, and **Run**.\n\n"
        "To take an object out, set the kind to **remove**. For a new camera too, turn **Camera Move** on (Ctrl+B).",
    )
    scene = _clip_with_depth(flow)
    flow.group("Edit and camera")
    scene = flow.add("WiWEdit", scene=scene, edited_frame=flow.add("LoadImage", image=SAMPLE_EDIT), carry=0.25)
    shot = flow.add("WiWSetUpShot", scene=scene, camera=flow.add("WiWCameraMove", mode=BYPASSED, scene=scene))
    _generate(flow, "edit", shot, _draft(flow, "edit", shot), prompts.EDITED)


def keyframes(flow: Workflow) -> None:
    _read_me(
        flow,
        "Direct the camera by hand",
        "1. Pick a clip in **Load Video**.\n"
        "2. In **Camera Keyframes**, press **Load scene**. That runs only the depth model.\n"
        "3. Scrub the timeline and drag the picture. Each change sets a key. Magenta is what the model must invent.\n"
        "4. Rewrite both **prompts** for your clip, and **Run**.\n\n"
        "**Save Camera** writes the path for Blender or Nuke.",
    )
    scene = _clip_with_depth(flow)
    flow.group("New camera", width=560)
    camera = flow.add("WiWCameraKeyframes", scene=scene)
    shot = flow.add("WiWSetUpShot", scene=scene, camera=camera)
    flow.add("WiWSaveCamera", mode=MUTED, shot=shot)
    _generate(flow, "keyframes", shot, _draft(flow, "keyframes", shot))


WORKFLOWS: list[Callable[[Workflow], None]] = [rerender, stabilize, bullet_time, edit, keyframes]
