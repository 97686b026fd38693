"""Nodes that make a Scene."""

from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..wiw_core.depth.maps import DEPTH_KINDS, DepthKind, DepthMaps, from_pictures
from ..wiw_core.depth.stitch import Geometry, stitch, windows_between
from ..wiw_core.media.footage import Footage
from ..wiw_core.scene.load import Source, estimated_scene, scene_from_depth, solved_scene
from ..wiw_core.scene.sample import sample_scene
from ..wiw_core.scene.scene import Scene
from . import host
from .sockets import CAMERA, CATEGORY, DA3_GEOMETRY, DA3_MODEL, DEPTH, MOGE_GEOMETRY, SCENE

AnyDepth = DepthMaps | Tensor | dict[str, Any]


def _video_input() -> io.Input:
    return io.MultiType.Input("video", [io.Video, io.Image], tooltip="One continuous shot, or images, or one still.")


def _fov_input() -> io.Input:
    return io.Float.Input(
        "fov_x_degrees",
        default=0,
        min=0,
        max=170,
        step=0.5,
        tooltip="The source lens's horizontal field of view, across the picture without any black bars. "
        "0 takes the depth model's estimate, or else estimates it from the camera's motion and the slant of surfaces.",
    )


def _mask_input() -> io.Input:
    return io.Mask.Input("subject_mask", optional=True, tooltip="Marks the subject: one mask, or one for each frame.")


def _scene_output() -> io.Output:
    return SCENE.Output(display_name="scene", tooltip="Frames, depth and the source camera.")


def _depth_input(optional: bool = False) -> io.Input:
    tooltip = "One map a frame, at any resolution: from Load Depth, images in grey or a colour map, or model geometry."
    kinds = [DEPTH, io.Image, io.Mask, DA3_GEOMETRY, MOGE_GEOMETRY]
    return io.MultiType.Input("depth", kinds, optional=optional, tooltip=tooltip)


def _bars_input() -> io.Input:
    tooltip = (
        "Off: black bars round the picture are left out of the scene and put back in the result. On: they are scenery."
    )
    return io.Boolean.Input("keep_bars", default=False, optional=True, advanced=True, tooltip=tooltip)


def _kind_input(optional: bool = False) -> io.Input:
    return io.Combo.Input(
        "depth_kind",
        options=list(DEPTH_KINDS),
        optional=optional,
        tooltip="Auto takes EXR, 16-bit PNG, solvers' archives and model geometry as distance, and images "
        "and video as disparity (DepthCrafter, Video Depth Anything). "
        "Marigold and Render Depth Anything 3 give 'distance, near is white'.",
    )


def _depth(depth: AnyDepth) -> DepthMaps | Geometry:
    if isinstance(depth, Tensor):
        return from_pictures(depth.reshape(*depth.shape[:3], -1), host.Progress())
    return host.read_geometry(depth) if isinstance(depth, dict) else depth


def _reported(scene: Scene, node: str) -> Scene:
    if scene.notes:
        host.Progress(node).say("\n".join(scene.notes))
    return scene


class LoadSample(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWLoadSample",
            display_name="Load Sample Scene",
            category=CATEGORY,
            description="Three seconds of a toy robot, with exact depth and cameras. It needs no depth model.",
            search_aliases=["example", "demo"],
            inputs=[],
            outputs=[_scene_output()],
        )

    @classmethod
    def execute(cls) -> io.NodeOutput:
        return io.NodeOutput(sample_scene())


class EstimateDepth(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWEstimateDepth",
            display_name="Estimate Depth",
            category=CATEGORY,
            description="Estimate a clip's depth, lens and camera path with Depth Anything 3, at any length.",
            search_aliases=["video to scene", "camera track", "da3"],
            inputs=[
                _video_input(),
                DA3_MODEL.Input("da3_model", tooltip="Small and Base also give the lens and the camera path."),
                _fov_input(),
                io.Int.Input(
                    "resolution",
                    default=504,
                    min=140,
                    max=1400,
                    step=14,
                    advanced=True,
                    tooltip="The longer side at which the network runs. More gives finer edges and takes more memory.",
                ),
                io.Int.Input(
                    "window_frames",
                    default=32,
                    min=4,
                    max=256,
                    advanced=True,
                    tooltip="Frames seen at once; a quarter overlap the next window. Lower it if memory runs out.",
                ),
                _mask_input(),
                _bars_input(),
            ],
            hidden=[io.Hidden.unique_id],
            outputs=[_scene_output()],
        )

    @classmethod
    def execute(
        cls,
        video: Any,
        da3_model: Any,
        fov_x_degrees: float,
        resolution: int,
        window_frames: int,
        subject_mask: Tensor | None = None,
        keep_bars: bool = False,
    ) -> io.NodeOutput:
        def estimate(footage: Footage, cuts: tuple[int, ...]) -> Geometry:
            spans = windows_between(cuts, len(footage.frames), window_frames, window_frames // 4)
            progress = host.Progress()
            progress.start(len(spans) * host.WINDOW_STEPS)
            return stitch(
                lambda frames: host.estimate_geometry(da3_model, footage, frames, resolution, progress), spans
            )

        source = Source(host.to_footage(video), fov_x_degrees or None, subject_mask, keep_bars)
        return io.NodeOutput(_reported(estimated_scene(source, estimate, host.Progress()), cls.hidden.unique_id))


class SceneFromDepth(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWSceneFromDepth",
            display_name="Scene From Depth",
            category=CATEGORY,
            description="Make a scene from a clip and depth from anywhere else.",
            search_aliases=["depthcrafter", "video depth anything", "moge", "rgbd"],
            inputs=[
                _video_input(),
                _depth_input(),
                _kind_input(),
                _fov_input(),
                io.Float.Input(
                    "depth_ratio",
                    default=0,
                    min=0,
                    max=10000,
                    step=0.5,
                    tooltip="The farthest distance over the nearest. It sets the parallax: about 3 "
                    "for a table top, 50 for a street. 0 keeps measured distance as it is, "
                    "estimates it for disparity, and uses 10 for the rest.",
                ),
                _mask_input(),
                _bars_input(),
            ],
            hidden=[io.Hidden.unique_id],
            outputs=[_scene_output()],
        )

    @classmethod
    def execute(
        cls,
        video: Any,
        depth: AnyDepth,
        depth_kind: DepthKind,
        fov_x_degrees: float,
        depth_ratio: float,
        subject_mask: Tensor | None = None,
        keep_bars: bool = False,
    ) -> io.NodeOutput:
        maps, source = _depth(depth), Source(host.to_footage(video), fov_x_degrees or None, subject_mask, keep_bars)
        scene = scene_from_depth(source, maps, depth_kind, depth_ratio or None, host.Progress())
        return io.NodeOutput(_reported(scene, cls.hidden.unique_id))


class SolveCamera(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWSolveCamera",
            display_name="Solve Camera",
            category=CATEGORY,
            description="Track the source camera, with no model. From colour alone it finds how the camera turns, "
            "which is enough to stabilise; with depth, its whole path.",
            search_aliases=["camera track", "matchmove", "odometry"],
            inputs=[
                _video_input(),
                _fov_input(),
                _depth_input(optional=True),
                _mask_input(),
                _bars_input(),
                _kind_input(optional=True),
            ],
            hidden=[io.Hidden.unique_id],
            outputs=[_scene_output(), CAMERA.Output(display_name="camera", tooltip="The source camera.")],
        )

    @classmethod
    def execute(
        cls,
        video: Any,
        fov_x_degrees: float,
        depth: AnyDepth | None = None,
        subject_mask: Tensor | None = None,
        keep_bars: bool = False,
        depth_kind: DepthKind = "auto",
    ) -> io.NodeOutput:
        source = Source(host.to_footage(video), fov_x_degrees or None, subject_mask, keep_bars)
        scene = solved_scene(source, None if depth is None else _depth(depth), host.Progress(), depth_kind)
        return io.NodeOutput(_reported(scene, cls.hidden.unique_id), scene.camera)
