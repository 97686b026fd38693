"""What each shipped workflow contains."""

from collections.abc import Callable
from typing import Any

from ..headless.graph import BYPASSED, MUTED
from ..headless.rewire import SAMPLE_BODY, SAMPLE_DRIVER, SAMPLE_EDIT, SAMPLE_NAME
from . import prompts
from .layout import Workflow
from .stages import clip_with_depth, draft, draft_and_generate, draft_and_warp, evidence, models, read_me, sample

BODY_SOURCES = (
    "For a real person, connect **SAM 3D Body** to Fit Avatar in place of Load Body. That needs ComfyUI 0.34 or newer, "
    "and weights under Meta's SAM License. SMPL-X needs a model that you must register for."
)


def rerender(flow: Workflow) -> None:
    read_me(
        flow,
        "Film a clip again",
        "1. Pick a clip in **Load Video**. One shot of 5 to 15 seconds works best.\n"
        "2. Set the **Camera Move**. Chain more of them to combine moves.\n"
        "3. Select **Save Draft** and press its play button to see the move in seconds.\n"
        "4. Rewrite both **prompts** for your clip. Name the subject in the first only.\n"
        "5. **Run**.\n\n"
        "If limbs or other parts move fast, turn **Correspondences** on (Ctrl+B).",
    )
    scene = clip_with_depth(flow)
    flow.group("New camera")
    shot = flow.add("WiWSetUpShot", scene=scene, camera=flow.add("WiWCameraMove", scene=scene))
    draft_and_generate(flow, "rerender", shot)


def stabilize(flow: Workflow) -> None:
    read_me(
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
    draft_and_generate(flow, "stabilize", shot)


def bullet_time(flow: Workflow) -> None:
    read_me(
        flow,
        "Freeze the action and circle it",
        "1. Pick a clip in **Load Video**.\n"
        "2. In **Retime**, choose where the action freezes and for how long. The **Camera Move** follows that span.\n"
        "3. Select **Save Draft** and press its play button to check the sweep.\n"
        "4. Rewrite the **prompts** for your clip, and **Run**.\n\n"
        "For a photograph, connect **Load Image** in place of Load Video.",
    )
    scene = clip_with_depth(flow)
    flow.group("Time and camera")
    time = flow.add("WiWRetime", scene=scene, effect="freeze the middle")
    sweep: dict[str, Any] = {
        "degrees_right": 30,
        "path": "there and back",
        "first_frame": time[1],
        "last_frame": time[2],
    }
    shot = flow.add("WiWSetUpShot", scene=scene, camera=flow.add("WiWCameraMove", scene=scene, camera=time, **sweep))
    view, loaded = draft_and_warp(flow, "bullet_time", shot), models(flow)
    still = flow.add("CLIPTextEncode", "Prompt: while frozen", clip=loaded.clip, text=prompts.FROZEN)
    prompt = flow.add("WiWPromptForFrames", prompt=loaded.prompt, prompt_for_frames=still, when="while frozen")
    sample(flow, "bullet_time", shot, loaded, prompt=prompt, **evidence(flow, shot, loaded, view))


def edit(flow: Workflow) -> None:
    read_me(
        flow,
        "Change something in the clip",
        "1. Pick a clip in **Load Video**.\n"
        "2. Change its first frame in any image editor, and pick that in **Load Image**.\n"
        "3. **Edit** finds what changed and follows it. For fast or turning things, connect a mask for each frame.\n"
        "4. Describe the **edited** clip in the first prompt, and **Run**.\n\n"
        "To take an object out, set the kind to **remove**. For a new camera too, turn **Camera Move** on (Ctrl+B).",
    )
    scene = clip_with_depth(flow)
    flow.group("Edit and camera")
    scene = flow.add("WiWEdit", scene=scene, edited_frame=flow.add("LoadImage", image=SAMPLE_EDIT), carry=0.25)
    shot = flow.add("WiWSetUpShot", scene=scene, camera=flow.add("WiWCameraMove", mode=BYPASSED, scene=scene))
    draft_and_generate(flow, "edit", shot, prompts.EDITED)


def keyframes(flow: Workflow) -> None:
    read_me(
        flow,
        "Direct the camera by hand",
        "1. Pick a clip in **Load Video**.\n"
        "2. In **Camera Keyframes**, press **Load scene**. That runs only the depth model.\n"
        "3. Scrub the timeline and drag the picture. Each change sets a key. Magenta is what the model must invent.\n"
        "4. Rewrite both **prompts** for your clip, and **Run**.\n\n"
        "**Save Camera** writes the path for Blender or Nuke.",
    )
    scene = clip_with_depth(flow)
    flow.group("New camera", width=560)
    camera = flow.add("WiWCameraKeyframes", scene=scene)
    shot = flow.add("WiWSetUpShot", scene=scene, camera=camera)
    flow.add("WiWSaveCamera", mode=MUTED, shot=shot)
    draft_and_generate(flow, "keyframes", shot)


def orbit_person(flow: Workflow) -> None:
    read_me(
        flow,
        "Go round a person",
        "The model is shown the warped clip, the person's body, the original clip and what it made earlier. If memory "
        "runs out, bypass **Correspondences** and the last **Encode Evidence** first (Ctrl+B).\n\n"
        "1. Pick a clip in **Load Video**, and its person in **Load Body**.\n"
        "2. Select **Save Draft** and press its play button.\n"
        f"3. Rewrite both **prompts**, and **Run**.\n\n{BODY_SOURCES}",
    )
    scene = clip_with_depth(flow)
    flow.group("Person and camera")
    avatar = flow.add("WiWFitAvatar", scene=scene, body=flow.add("WiWLoadBody", scene=scene, name=SAMPLE_BODY))
    shot = flow.add("WiWSetUpShot", scene=scene, camera=flow.add("WiWCameraMove", scene=scene, degrees_right=-120))
    draft(flow, "orbit_person", shot, avatar=avatar)
    body = flow.add("WiWRenderAvatar", shot=shot, avatar=avatar, warp=flow.add("WiWWarp", shot=shot))
    flow.add("WiWPreviewEvidence", view=body)
    loaded = models(flow)
    inputs = evidence(flow, shot, loaded, body[1], body, routed=True)
    source = flow.add("WiWSourceView", shot=shot)
    inputs["evidence"].append(flow.add("WiWEncodeEvidence", view=source, shot=shot, vae=loaded.vae, strength=0))
    sample(flow, "orbit_person", shot, loaded, history=flow.add("WiWHistoryBank", shot=shot), **inputs)


def motion_transfer(flow: Workflow) -> None:
    read_me(
        flow,
        "Give a person new moves",
        "1. Pick a clip or a photograph, its person in the first **Load Body**, and the new moves in the second. "
        "Both must come from one body model.\n"
        "2. Select **Save Draft** and press its play button.\n"
        f"3. Describe the **new** action in the first prompt, and **Run**.\n\n{BODY_SOURCES}",
    )
    scene = clip_with_depth(flow)
    flow.group("Person and moves")
    body = flow.add("WiWLoadBody", "Load Body: the person", scene=scene, name=SAMPLE_BODY)
    avatar = flow.add("WiWFitAvatar", scene=scene, body=body)
    driver = flow.add("WiWLoadBody", "Load Body: the new moves", scene=scene, name=SAMPLE_DRIVER)
    moved = flow.add("WiWTransferMotion", scene=scene, avatar=avatar, driver=driver)
    shot = flow.add("WiWSetUpShot", scene=moved, camera=moved[2])
    draft(flow, "motion_transfer", shot, avatar=moved[1])
    body = flow.add("WiWRenderAvatar", shot=shot, avatar=moved[1], warp=flow.add("WiWWarp", shot=shot))
    flow.add("WiWPreviewEvidence", view=body[1])
    loaded = models(flow, prompts.DANCING)
    sample(flow, "motion_transfer", shot, loaded, **evidence(flow, shot, loaded, body[1], body))


def revisit(flow: Workflow) -> None:
    read_me(
        flow,
        "Look away and come back",
        "The model forgets all but its last two seconds and its opening. **History Bank** shows it again what it "
        "invented on the way out.\n\n"
        "1. Pick a clip in **Load Video**, and set the move. **Retime** only lengthens the sample.\n"
        "2. Select **History Bank** and press its play button to see which moments will be shown again.\n"
        "3. Rewrite both **prompts**, and **Run**.",
    )
    scene = clip_with_depth(flow)
    flow.group("Time and camera")
    time = flow.add("WiWRetime", scene=scene, effect="change speed", speed=0.4)
    move = flow.add("WiWCameraMove", scene=scene, camera=time, move="pan", degrees_right=150, path="there and back")
    shot = flow.add("WiWSetUpShot", scene=scene, camera=move)
    view, loaded = draft_and_warp(flow, "revisit", shot), models(flow)
    inputs = evidence(flow, shot, loaded, view)
    sample(flow, "revisit", shot, loaded, history=flow.add("WiWHistoryBank", shot=shot), **inputs)


def shared_world(flow: Workflow) -> None:
    read_me(
        flow,
        "Two cameras, one world",
        "World B stands still and is told of an event. World A looks away and is never told. When it looks back, it "
        "is shown what B made, through the **History Bank**.\n\n"
        "1. Pick a clip, whose first frame is used, or connect **Load Image**.\n"
        "2. Rewrite the three **prompts**, and **Run**.\n\n"
        "A take from **Load Take** can be shared in the same way.",
        models=(),
    )
    flow.group("Picture and cameras")
    scene = flow.add("WiWSceneFromImage", image=flow.add("LoadVideo", file=SAMPLE_NAME))
    still = flow.add("WiWSetUpShot", "Set Up Shot: B", scene=scene)
    move = flow.add("WiWCameraMove", scene=scene, move="pan", degrees_right=80, path="there and back")
    shot = flow.add("WiWSetUpShot", "Set Up Shot: A", scene=scene, camera=move)
    draft(flow, "shared_world", shot)
    loaded = models(flow)
    event = flow.add("CLIPTextEncode", "Prompt: the event, for B", clip=loaded.clip, text=prompts.EVENT)
    other = sample(flow, "shared_world_b", still, loaded, "World B", scene_prompt=event)
    flow.group("Share")
    history = flow.add("WiWHistoryBank", shot=shot, takes=[other])
    model = flow.add("WiWAttentionPatcher", model=loaded.model)
    sample(flow, "shared_world_a", shot, loaded, "World A", model=model, history=history)


def explore(flow: Workflow) -> None:
    read_me(
        flow,
        "Walk into a picture",
        "Plain LingBot-World: one picture, a camera, and no evidence.\n\n"
        "1. Pick a clip, whose first frame is used, or connect **Load Image**.\n"
        "2. Set the length and the **Camera Move**. The Draft shows the picture as a flat card.\n"
        "3. Rewrite both **prompts**, and **Run**.",
        models=(),
    )
    flow.group("Picture and camera")
    scene = flow.add("WiWSceneFromImage", image=flow.add("LoadVideo", file=SAMPLE_NAME))
    shot = flow.add("WiWSetUpShot", scene=scene, camera=flow.add("WiWCameraMove", scene=scene, move="dolly"))
    draft(flow, "explore", shot)
    sample(flow, "explore", shot, models(flow))


def extend(flow: Workflow) -> None:
    read_me(
        flow,
        "Keep the good part, and go on",
        "The first Sampler makes a take and saves it. The second keeps it, and runs on past the clip's end.\n\n"
        "- To redo the take from some frame, set that in **Continue Take**, and change the second seed or prompt.\n"
        "- On another day, put **Load Take** in place of the first Sampler, and keep the first move as it was.",
    )
    scene = clip_with_depth(flow)
    flow.group("First camera")
    camera = flow.add("WiWCameraMove", scene=scene)
    shot = flow.add("WiWSetUpShot", scene=scene, camera=camera)
    view, loaded = flow.add("WiWWarp", shot=shot), models(flow)
    inputs = evidence(flow, shot, loaded, view)
    take = sample(flow, "extend_first", shot, loaded, "First take", **inputs)
    flow.add("WiWSaveTake", take=take)
    flow.group("Longer camera")
    longer = flow.add("WiWExtend", scene=scene, camera=camera)
    camera = flow.add("WiWCameraMove", scene=longer, camera=longer[1], move="dolly", first_frame=longer[2])
    shot = flow.add("WiWSetUpShot", scene=longer, camera=camera, take=take)
    block = flow.add("WiWEncodeEvidence", view=flow.add("WiWWarp", shot=shot), shot=shot, vae=loaded.vae)
    keep = flow.add("WiWContinueTake", take=take)
    draft(flow, "extend", flow.add("WiWSetUpShot", "Set Up Shot: for the Draft", scene=longer, camera=camera))
    sample(flow, "extend", shot, loaded, "Go on", model=inputs["model"], evidence=[block], keep=keep)


WORKFLOWS: list[Callable[[Workflow], None]] = [
    *(rerender, stabilize, bullet_time, edit, keyframes),
    *(orbit_person, motion_transfer, revisit, shared_world, explore, extend),
]
