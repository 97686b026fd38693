"""Fit a shot to the model, and see the source through its camera."""

import torch
from comfy_api.latest import io

from ..wiw_core import Camera, Scene, View, warp
from ..wiw_core.grid import WORKING_PIXELS
from ..wiw_core.media.spool import Spool, one_at_a_time
from ..wiw_core.render.source import source_view
from ..wiw_core.sampling.take import Take
from ..wiw_core.scene.shot import Shot, set_up_shot, shot_along
from . import host
from .sockets import CAMERA, CATEGORY, SHOT, TAKE, VIEW, scene_input, shot_input, view_input, whole_clip_input


class SetUpShot(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWSetUpShot",
            display_name="Set Up Shot",
            category=CATEGORY,
            description="Join a scene and a camera into a shot, at the size at which the model works. "
            "Any frames that the model needs before or after it are added, and left out of the result.",
            search_aliases=["resolution", "working size"],
            inputs=[
                scene_input(),
                io.Float.Input(
                    "megapixels",
                    default=round(WORKING_PIXELS / 1e6, 3),
                    min=0.005,
                    max=2.1,
                    step=0.001,
                    advanced=True,
                    tooltip="The area at which the model works, in the clip's own shape. The default is 832x464, "
                    "as the method's authors run it. Lower it if memory runs out.",
                ),
                CAMERA.Input("camera", optional=True, tooltip="The new camera. By default, the source's own."),
                TAKE.Input(
                    "take",
                    optional=True,
                    tooltip="A take to continue or share. The shot then matches its size and its start.",
                ),
                io.Boolean.Input(
                    "use_take_camera",
                    default=False,
                    optional=True,
                    advanced=True,
                    tooltip="On: the shot keeps to the take's own camera for as long as the take lasts. Use it to "
                    "continue a take whose scene has been solved again, by another version or on another machine.",
                ),
            ],
            outputs=[SHOT.Output(display_name="shot", tooltip="For every node after this one.")],
        )

    @classmethod
    def execute(
        cls,
        scene: Scene,
        megapixels: float,
        camera: Camera | None = None,
        take: Take | None = None,
        use_take_camera: bool = False,
    ) -> io.NodeOutput:
        camera = camera or scene.camera
        if use_take_camera:
            if take is None:
                raise ValueError("use_take_camera is on, but no take is connected to Set Up Shot.")
            return io.NodeOutput(shot_along(scene, camera, take.path, take.delivered))
        size, lead_in = (take.path.size, take.lead_in_for(camera)) if take else (None, None)
        return io.NodeOutput(set_up_shot(scene, camera, round(megapixels * 1e6), size, lead_in))


class Warp(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWWarp",
            display_name="Warp",
            category=CATEGORY,
            description="The source clip as the new camera sees it, with holes where the clip saw nothing.",
            search_aliases=["reproject", "target view", "projection"],
            inputs=[shot_input(), whole_clip_input()],
            outputs=[VIEW.Output(display_name="view", tooltip="For Encode Evidence. Rendered when it is read.")],
        )

    @classmethod
    def execute(cls, shot: Shot, whole_clip: bool) -> io.NodeOutput:
        return io.NodeOutput(warp(shot.scene, shot.working, whole_clip, host.device()))


class SourceView(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWSourceView",
            display_name="Source View",
            category=CATEGORY,
            description="Let the model see the original clip too, as it was filmed.",
            search_aliases=["source anchors", "reference video"],
            inputs=[shot_input()],
            outputs=[VIEW.Output(display_name="view", tooltip="For Encode Evidence, with extra_push at 0.")],
        )

    @classmethod
    def execute(cls, shot: Shot) -> io.NodeOutput:
        return io.NodeOutput(source_view(shot, host.device()))


class GetViewFrames(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWGetViewFrames",
            display_name="Get View Frames",
            category=CATEGORY,
            description="A view's frames as ordinary images and masks, at the model's size.",
            search_aliases=["warp to images", "hole mask"],
            inputs=[view_input(), shot_input()],
            outputs=[
                io.Image.Output(display_name="images", tooltip="Black where there is no evidence."),
                io.Mask.Output(display_name="trust", tooltip="0 in holes, and 1 where the picture is fully trusted."),
                io.Mask.Output(
                    display_name="disparity", tooltip="Nearness: 1 is the nearest in the shot, and 0 the sky."
                ),
            ],
        )

    @classmethod
    def execute(cls, view: View, shot: Shot) -> io.NodeOutput:
        shot.require_own("The view", view.fingerprint)
        shape, folder = (len(shot.camera), *view.camera.size[::-1]), host.cache_folder()
        images, supports, inverse_depths = (Spool(each, folder) for each in ((*shape, 3), shape, shape))
        progress, nearest = host.Progress(), 1e-12
        progress.start(len(shot.camera))
        for rgb, support, depth in view.pictures(shot.delivered):
            inverse_depth = torch.where(support > 0, 1 / depth, 0)
            nearest = max(nearest, float(inverse_depth.max()))
            for spool, batch in ((images, rgb), (supports, support), (inverse_depths, inverse_depth)):
                spool.write(batch)
            progress.advance(len(rgb))
        disparity = Spool(shape, folder).fill(frame / nearest for frame in one_at_a_time(inverse_depths.tensor()))
        return io.NodeOutput(images.tensor(), supports.tensor(), disparity)
