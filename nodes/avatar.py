"""Body evidence: load posed people, fit them to the scene, and see them from the new camera."""

from typing import Any

from comfy_api.latest import io, ui
from torch import Tensor

from ..wiw_core import Scene, View, warp
from ..wiw_core.body.avatar_view import render_avatar
from ..wiw_core.body.fit import fit_avatar
from ..wiw_core.body.formats import GLTF_SUFFIXES, read_body, read_gaussians
from ..wiw_core.body.formats.mhr import read_mhr
from ..wiw_core.body.gaussians import Gaussians
from ..wiw_core.body.people import Avatar, Bodies
from ..wiw_core.body.ready_made import view_from_render
from ..wiw_core.body.retarget import transfer_motion
from ..wiw_core.depth.maps import DepthMaps, to_depth
from ..wiw_core.media.gltf_scene import buffer_files
from ..wiw_core.scene.shot import Shot
from . import host
from .camera_files import animation_input
from .sockets import (
    AVATAR,
    BODY,
    CAMERA,
    CATEGORY,
    DEPTH,
    GAUSSIANS,
    MHR_POSE_DATA,
    SCENE,
    VIEW,
    scene_input,
    shot_input,
)

NO_MODEL, FROM_CLIP = "none", "always from the clip"


def _bodies(body: Any) -> Any:
    return read_mhr(body) if isinstance(body, dict) else body


def _avatar_input() -> io.Input:
    return AVATAR.Input("avatar", tooltip="From Fit Avatar.")


def _warp_input() -> io.Input:
    return VIEW.Input("warp", optional=True, tooltip="From Warp. By default, one with its usual settings.")


def _warp(shot: Shot, given: View | None) -> View:
    if given is None:
        return warp(shot.scene, shot.working, device=host.device())
    if not given.is_warp:
        raise ValueError("The warp input has a body or a Source View. Connect Warp's view, or a warp output.")
    shot.require_own("The warp", given.fingerprint)
    return given


def _layer_outputs() -> list[io.Output]:
    return [
        VIEW.Output(
            display_name="body", tooltip="The people, where the scene does not hide them. For Encode Evidence."
        ),
        VIEW.Output(
            display_name="warp", tooltip="The warp, cleared round the people. Encode it in place of Warp's view."
        ),
    ]


class LoadBody(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWLoadBody",
            display_name="Load Body",
            category=CATEGORY,
            description="Load a moving figure: an animated glTF, or a folder of SMPL-X parameters from LHM or LHM++.",
            search_aliases=["glb", "smplx", "mocap", "character", "rig"],
            inputs=[
                scene_input(),
                io.Combo.Input(
                    "name",
                    options=host.input_names((*GLTF_SUFFIXES, ".json"), (".json",)),
                    tooltip="A .glb or .gltf, or a folder of .json frames, in ComfyUI's input folder.",
                ),
                io.Combo.Input(
                    "smplx_model",
                    options=[NO_MODEL, *host.smplx_names()],
                    tooltip="For SMPL-X parameters: your SMPLX_NEUTRAL.npz, in models/smplx.",
                ),
                io.Boolean.Input(
                    "use_camera",
                    default=True,
                    tooltip="On if the glTF's camera filmed the clip. Off, the subject mask places the figure.",
                ),
                animation_input(),
            ],
            outputs=[BODY.Output(display_name="body", tooltip="For Fit Avatar, or as Transfer Motion's driver.")],
        )

    @classmethod
    def fingerprint_inputs(cls, name: str, **_: Any) -> Any:
        path = host.input_path(name)
        partners = buffer_files(path) if path.suffix.lower() in GLTF_SUFFIXES else []
        return [host.fingerprint(each) for each in (path, *partners)]

    @classmethod
    def execute(cls, scene: Scene, name: str, smplx_model: str, use_camera: bool, animation: str = "") -> io.NodeOutput:
        model = None if smplx_model == NO_MODEL else host.smplx_path(smplx_model)
        return io.NodeOutput(
            read_body(host.input_path(name), scene, model, use_camera, host.Progress(), animation.strip())
        )


class LoadGaussians(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWLoadGaussians",
            display_name="Load Gaussian Avatar",
            category=CATEGORY,
            description="Load a person's looks, with clothes and hair, as 3D Gaussians from LHM++.",
            search_aliases=["splat", "3dgs", "ply", "lhm"],
            inputs=[
                io.Combo.Input(
                    "file",
                    options=host.input_names((".ply",)),
                    tooltip="In the input folder. Export it in a pose of the clip or SMPL-X's T-pose.",
                )
            ],
            outputs=[GAUSSIANS.Output(display_name="gaussians", tooltip="For Fit Avatar.")],
        )

    @classmethod
    def fingerprint_inputs(cls, file: str) -> Any:
        return host.fingerprint(host.input_path(file))

    @classmethod
    def execute(cls, file: str) -> io.NodeOutput:
        return io.NodeOutput(read_gaussians(host.input_path(file)))


class FitAvatar(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWFitAvatar",
            display_name="Fit Avatar",
            category=CATEGORY,
            description="Place posed people in the scene, at the right size, and colour them from the clip.",
            search_aliases=["body proxy", "sam 3d body", "align", "texture"],
            inputs=[
                scene_input(),
                io.MultiType.Input(
                    "body", [BODY, MHR_POSE_DATA], tooltip="From Load Body, or from SAM 3D Body run on the same frames."
                ),
                io.Combo.Input(
                    "colours",
                    options=["its own, if it has any", FROM_CLIP],
                    tooltip="A textured figure can be coloured from the clip too, to match its light.",
                ),
                GAUSSIANS.Input("gaussians", optional=True, tooltip="Drawn in place of the person whom they match."),
                AVATAR.Input("others", optional=True, tooltip="An earlier Fit Avatar, to add these people to."),
            ],
            outputs=[AVATAR.Output(display_name="avatar", tooltip="For Render Avatar, Draft or Transfer Motion.")],
        )

    @classmethod
    def execute(
        cls, scene: Scene, body: Any, colours: str, gaussians: Gaussians | None = None, others: Avatar | None = None
    ) -> io.NodeOutput:
        bodies: Bodies = _bodies(body)
        avatar = fit_avatar(bodies, scene, gaussians, colours == FROM_CLIP, others, host.Progress())
        lines = [
            f"Person {number}: in {int(person.present.sum())} of {len(person.present)} frames"
            + (f", {(person.skin.colours[:, 3] > 0.5).float().mean():.0%} seen" if person.skin else "")
            for number, person in enumerate(avatar.people)
        ]
        return io.NodeOutput(avatar, ui=ui.PreviewText("\n".join(lines)))


class RenderAvatar(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWRenderAvatar",
            display_name="Render Avatar",
            category=CATEGORY,
            description="The people as the new camera sees them, including the sides that the clip never showed.",
            search_aliases=["body evidence", "rendered geometry", "360"],
            inputs=[shot_input(), _avatar_input(), _warp_input()],
            outputs=_layer_outputs(),
        )

    @classmethod
    def execute(cls, shot: Shot, avatar: Avatar, warp: View | None = None) -> io.NodeOutput:
        return io.NodeOutput(*render_avatar(avatar, shot.scene, _warp(shot, warp), host.cache_folder()))


class ViewFromRender(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWViewFromRender",
            display_name="View From Render",
            category=CATEGORY,
            description="Use frames that Blender or LHM++ rendered through this shot's camera as evidence.",
            search_aliases=["cg", "blender render", "composite"],
            inputs=[
                shot_input(),
                io.Image.Input("images", tooltip="One for each frame of the shot. Save Camera exports its camera."),
                io.Float.Input(
                    "depth_scale",
                    default=1,
                    min=1e-4,
                    max=1e4,
                    step=0.01,
                    tooltip="Scene units in one of the depth's. It is 1 for a camera from Save Camera.",
                ),
                io.Mask.Input(
                    "mask", optional=True, tooltip="Where the render shows something. By default, its alpha."
                ),
                DEPTH.Input("depth", optional=True, tooltip="Its Z pass. By default it stands where the subject is."),
                _warp_input(),
            ],
            outputs=_layer_outputs(),
        )

    @classmethod
    def execute(
        cls,
        shot: Shot,
        images: Tensor,
        depth_scale: float,
        mask: Tensor | None = None,
        depth: DepthMaps | None = None,
        warp: View | None = None,
    ) -> io.NodeOutput:
        if depth and not depth.measured:
            raise ValueError("The render's depth is a picture with no scale. Export it as EXR or 16-bit PNG.")
        distances = to_depth(depth, "distance") * depth_scale if depth else None
        masks = None if mask is None else mask.reshape(-1, *mask.shape[-2:])
        return io.NodeOutput(*view_from_render(shot, _warp(shot, warp), images, masks, distances, host.cache_folder()))


class TransferMotion(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        def person(name: str, tooltip: str) -> io.Input:
            return io.Int.Input(name, default=0, min=0, max=255, tooltip=tooltip)

        return io.Schema(
            node_id="WiWTransferMotion",
            display_name="Transfer Motion",
            category=CATEGORY,
            description="Give the clip's person another clip's poses, and cut the original out of the warp.",
            search_aliases=["retarget", "dance", "animate person", "pose transfer"],
            inputs=[
                scene_input(),
                _avatar_input(),
                io.MultiType.Input(
                    "driver",
                    [BODY, MHR_POSE_DATA, AVATAR],
                    tooltip="Poses from the same body model. If their camera moves, fit them to their own scene.",
                ),
                person("person", "Which of the avatar's people moves, as Fit Avatar numbers them."),
                person("driver_person", "Which of the driver's people leads."),
            ],
            outputs=[
                SCENE.Output(display_name="scene", tooltip="Without the original person. For Set Up Shot."),
                AVATAR.Output(display_name="avatar", tooltip="In the new poses. For Render Avatar and Draft."),
                CAMERA.Output(display_name="camera", tooltip="The source camera, for as long as the driver lasts."),
            ],
        )

    @classmethod
    def execute(cls, scene: Scene, avatar: Avatar, driver: Any, person: int, driver_person: int) -> io.NodeOutput:
        moving = _bodies(driver)
        return io.NodeOutput(*transfer_motion(scene, avatar, moving, person, driver_person, host.Progress()))
