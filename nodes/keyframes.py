"""A camera set by keys, with its editor (web/editor.js)."""

import uuid
import weakref
from pathlib import Path

from comfy_api.latest import io

from ..wiw_core import Camera, Scene
from ..wiw_core.camera.keyframes import EMPTY, keyed_camera, parse_keys
from ..wiw_core.camera.moves import make_rig
from ..wiw_core.files import atomic_write
from ..wiw_core.scene.proxy import proxy_description, proxy_frames, proxy_pixels
from ..wiw_core.scene.subject import find_subject
from ..wiw_core.tracking.solve import require_tracked
from . import host
from .camera import LOCKED, anchor_input, base_input
from .sockets import CAMERA, CATEGORY, scene_input

# The editor's copy of each scene lasts as long as the scene does, so that changing a key writes nothing.
_proxies: weakref.WeakKeyDictionary[Scene, dict[tuple, Path]] = weakref.WeakKeyDictionary()


class CameraKeyframes(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWCameraKeyframes",
            display_name="Camera Keyframes",
            category=CATEGORY,
            description="Direct the camera by dragging the picture and setting keys. Press Load scene to begin.",
            search_aliases=["camera editor", "camera path", "animate camera"],
            inputs=[
                scene_input(),
                io.String.Input("path", default=EMPTY, tooltip="The keys, as JSON. The editor writes it."),
                anchor_input(),
                base_input(),
            ],
            outputs=[CAMERA.Output(display_name="camera", tooltip="For Set Up Shot, or a Camera Move.")],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, scene: Scene, path: str, anchor: str, camera: Camera | None = None) -> io.NodeOutput:
        camera = camera or scene.camera
        keys = parse_keys(path, len(camera))
        if anchor == LOCKED:
            require_tracked(scene.breaks)
        given = (camera, scene.camera.at(camera.time), find_subject(scene)[scene.frames_shown(camera)])
        rig, frames = make_rig(*given, anchor == LOCKED), proxy_frames(scene, camera)
        files, name = _proxies.setdefault(scene, {}), (float(rig.unit[0]), *frames.tolist())
        if name not in files:
            file = host.temp_path(f"wiw_proxy_{uuid.uuid4().hex}.bin")
            weakref.finalize(scene, file.unlink, missing_ok=True)
            with atomic_write(file) as partial:
                partial.write_bytes(proxy_pixels(scene, frames, name[0], host.Progress()))
            files[name] = file
        shown = {**proxy_description(scene, rig, frames), "file": files[name].name}
        return io.NodeOutput(keyed_camera(*given, keys, anchor == LOCKED), ui={"wiw_proxy": [shown]})
