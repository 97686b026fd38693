"""Cameras from and for other applications."""

from typing import Any

import numpy as np
import torch
from comfy_api.latest import io, ui

from ..wiw_core import Camera, Scene
from ..wiw_core.camera.formats import SUFFIXES, files_read, read_track
from ..wiw_core.camera.formats.export import FORMATS, save_camera
from ..wiw_core.camera.formats.placement import LENGTHS, Length
from ..wiw_core.camera.formats.solvers import from_viewer
from ..wiw_core.camera.formats.text import ROTATION_ORDERS
from ..wiw_core.camera.poses import pose
from ..wiw_core.scene.bars import lens_with_bars
from ..wiw_core.scene.conform import ORIGINS, Origin, as_source, tie_target
from ..wiw_core.scene.shot import Shot
from . import host
from .camera import base_input
from .sockets import CAMERA, CATEGORY, SCENE, scene_input, shot_input

SOURCE_TRACK = "the source's own track"


def _order_input() -> io.Input:
    tooltip = "For .chan files, which do not store it. Blender uses XYZ, and Nuke ZXY."
    return io.Combo.Input("rotation_order", options=list(ROTATION_ORDERS), tooltip=tooltip)


def _distance_input(zero: str) -> io.Input:
    tooltip = f"How far the subject is from the camera in the path's own units, which sets the scale. 0 {zero}."
    return io.Float.Input("subject_distance", default=0, min=0, max=1e7, step=0.01, tooltip=tooltip)


def animation_input() -> io.Input:
    tooltip = "For a glTF with a choice of clips: the name of the one to play. For several objects, put commas between."
    return io.String.Input("animation", default="", optional=True, tooltip=tooltip)


def _camera_names() -> list[str]:
    """Of the .bin files, only COLMAP's are listed. Most others are a glTF's arrays."""
    names = host.input_names(SUFFIXES)
    return [name for name in names if not name.lower().endswith(".bin") or name.endswith(("images.bin", "cameras.bin"))]


class LoadCamera(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWLoadCamera",
            display_name="Load Camera",
            category=CATEGORY,
            description="Load a path from .chan, glTF, After Effects, COLMAP, nerfstudio, or a solver's archive.",
            search_aliases=["import camera", "blender", "nuke", "matchmove", "trajectory", "after effects", "colmap"],
            inputs=[
                scene_input(),
                io.Combo.Input("file", options=_camera_names(), tooltip="In ComfyUI's input folder."),
                io.Combo.Input(
                    "use_as",
                    options=["the new camera", SOURCE_TRACK],
                    tooltip="A path to film from, or the clip's matchmove.",
                ),
                io.Combo.Input(
                    "origin",
                    options=list(ORIGINS),
                    tooltip="Auto starts a new camera at the source camera, unless Save Camera wrote its file.",
                ),
                io.Combo.Input(
                    "length",
                    options=list(LENGTHS),
                    tooltip="Auto keeps a matchmove's poses on their numbered frames, and stretches other paths.",
                ),
                _distance_input("takes a new camera's units for the scene's, and fits a source track to the depth"),
                _order_input(),
                io.String.Input(
                    "camera_name", default="", advanced=True, tooltip="For a file with several, such as cam05."
                ),
                base_input(),
                animation_input(),
            ],
            hidden=[io.Hidden.unique_id],
            outputs=[
                CAMERA.Output(display_name="camera", tooltip="For Set Up Shot, or a Camera Move."),
                SCENE.Output(
                    display_name="scene", tooltip="With the loaded track, if that is its use; otherwise unchanged."
                ),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, file: str, **_: Any) -> Any:
        return [host.fingerprint(each) for each in files_read(host.input_path(file))]

    @classmethod
    def execute(
        cls,
        scene: Scene,
        file: str,
        use_as: str,
        origin: Origin,
        length: Length,
        subject_distance: float,
        rotation_order: str,
        camera_name: str,
        camera: Camera | None = None,
        animation: str = "",
    ) -> io.NodeOutput:
        track = read_track(host.input_path(file), rotation_order, camera_name.strip(), animation.strip())
        if use_as == SOURCE_TRACK:
            tracked = as_source(track, scene, length, subject_distance)
            scene, camera, notes = tracked, tracked.camera, tracked.notes[len(scene.notes) :]
        else:
            camera, notes = tie_target(track, scene, camera, origin, length, subject_distance)
        if notes:
            host.Progress(cls.hidden.unique_id).say("\n".join(notes))
        return io.NodeOutput(camera, scene)


class CameraFromViewer(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWCameraFromViewer",
            display_name="Camera From 3D Viewer",
            category=CATEGORY,
            description="Use ComfyUI's own 3D camera. Its target is the subject, and its front view the source camera.",
            search_aliases=["load3d", "camera info"],
            inputs=[
                scene_input(),
                io.Custom("LOAD3D_CAMERA").Input("camera_info", tooltip="One view, or several to travel through."),
                _distance_input("keeps the source's distance"),
                base_input(),
            ],
            outputs=[CAMERA.Output(display_name="camera", tooltip="For Set Up Shot, or a Camera Move.")],
        )

    @classmethod
    def execute(
        cls, scene: Scene, camera_info: Any, subject_distance: float, camera: Camera | None = None
    ) -> io.NodeOutput:
        track, target = from_viewer(camera_info)
        distance = subject_distance or float(np.linalg.norm(track.camera.c2w[0, :3, 3].numpy() - target))
        front = pose(torch.eye(3).double(), torch.from_numpy(target - (0, 0, distance)))
        tied = tie_target(
            track, scene, camera, "ride on the source camera", subject_distance=distance, reference=front
        ).camera
        return io.NodeOutput(tied)


class SaveCamera(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWSaveCamera",
            display_name="Save Camera",
            category=CATEGORY,
            description="Write the shot's camera, one pose for each delivered frame, to composite CG on the new shot.",
            search_aliases=["export camera", "chan", "gltf"],
            inputs=[
                shot_input(),
                io.String.Input("filename_prefix", default="wiw/camera", tooltip="In ComfyUI's output folder."),
                io.Combo.Input(
                    "format", options=list(FORMATS), tooltip="chan for Nuke and Blender, glb for most others."
                ),
                _order_input(),
                io.Int.Input(
                    "first_frame", default=1, min=0, max=10**6, tooltip="The number of the first frame there."
                ),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(
        cls, shot: Shot, filename_prefix: str, format: str, rotation_order: str, first_frame: int
    ) -> io.NodeOutput:
        rate = float(shot.scene.playback.frame_rate)
        camera = lens_with_bars(shot.camera, shot.scene)
        saved = save_camera(
            camera, host.output_stem(filename_prefix), format, rate, first_frame, rotation_order, shot.scene.origin
        )
        return io.NodeOutput(ui=ui.PreviewText(f"Saved {saved.name}").as_dict() | host.saved_files(saved))
