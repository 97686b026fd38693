"""Cameras as JSON: nerfstudio's transforms and camera paths, ReCamMaster's presets, and ComfyUI's 3D viewer."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..poses import aimed, flip_points, flip_poses
from .track import NOMINAL_SIZE, CameraTrack, make_track, matrices, natural_order, vertical_intrinsics


def _from_opengl(rows: list[Any]) -> np.ndarray:
    poses = np.array(rows, float).reshape(len(rows), -1, 4)
    return flip_poses(matrices(poses[:, :3, :3], poses[:, :3, 3]))


def _transforms(data: dict[str, Any]) -> CameraTrack:
    """Each frame may override the lens at the top."""
    frames = [data | frame for frame in sorted(data["frames"], key=lambda f: natural_order(f.get("file_path", "")))]
    c2w = _from_opengl([frame["transform_matrix"] for frame in frames])
    size = (int(frames[0].get("w", 800)), int(frames[0].get("h", 800)))
    if "fl_x" not in frames[0] and "camera_angle_x" not in frames[0]:
        return make_track(c2w, None, size)
    intrinsics = []
    for frame in frames:
        width, height = frame.get("w", size[0]), frame.get("h", size[1])
        fx = frame.get("fl_x") or width / 2 / math.tan(frame["camera_angle_x"] / 2)
        row = (fx, frame.get("fl_y", fx), frame.get("cx", width / 2), frame.get("cy", height / 2))
        intrinsics.append(np.multiply(row, (size[0] / width, size[1] / height) * 2))
    return make_track(c2w, intrinsics, size)


def _camera_path(data: dict[str, Any]) -> CameraTrack:
    if data.get("camera_type", "perspective") != "perspective":
        raise ValueError(f"its camera is {data['camera_type']}, not perspective")
    frames, size = data["camera_path"], (int(data["render_width"]), int(data["render_height"]))
    intrinsics = vertical_intrinsics([frame["fov"] for frame in frames], size)
    return make_track(_from_opengl([frame["camera_to_world"] for frame in frames]), intrinsics, size, vertical=True)


def _recammaster(data: dict[str, Any], name: str) -> CameraTrack:
    frames = [data[key] for key in sorted(data, key=natural_order)]
    if (name := name or min(frames[0])) not in frames[0]:
        raise ValueError(f"it has no camera {name}, only {', '.join(frames[0])}")
    words = [frame[name].replace("[", " ").replace("]", " ").split() for frame in frames]
    unreal = np.array(words, float).reshape(-1, 4, 4).transpose(0, 2, 1)
    # Unreal's (forward, right, up) is left-handed, for the camera and the world alike.
    axes = np.array([[0, 1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    return make_track(axes @ unreal @ axes.T, metres=0.01)


def read_json(path: Path, name: str) -> CameraTrack:
    try:
        data = json.loads(path.read_bytes())
        if "camera_path" in data:
            return _camera_path(data)
        if "frames" in data:
            return _transforms(data)
        if any(key.startswith("frame") for key in data):
            return _recammaster(data, name)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno} is not valid JSON ({error.msg})") from error
    except KeyError as error:
        raise ValueError(f"an entry has no {error}") from error
    except (TypeError, AttributeError, IndexError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"an entry has the wrong form ({error})") from error
    raise ValueError("it is neither nerfstudio's transforms or camera path, nor ReCamMaster's cameras")


def from_viewer(views: dict[str, Any] | list[dict[str, Any]]) -> tuple[CameraTrack, np.ndarray]:
    """From LOAD3D_CAMERA: the track, and the point that its first pose looks at."""
    views = views if isinstance(views, list) else [views]

    def vector(view: dict[str, Any], key: str, axes: str = "xyz") -> np.ndarray:
        return np.array([view[key][axis] for axis in axes], float)

    def rotation(view: dict[str, Any]) -> np.ndarray:
        if view.get("cameraType", "perspective") != "perspective":
            raise ValueError("The 3D viewer's camera is orthographic. Switch it to perspective.")
        if view.get("quaternion"):
            return Rotation.from_quat(vector(view, "quaternion", "xyzw")).as_matrix()
        up = vector(view, "up") if view.get("up") else np.array([0, 1, 0])
        return aimed(vector(view, "position") - vector(view, "target"), up)

    c2w = flip_poses(matrices([rotation(view) for view in views], [vector(view, "position") for view in views]))
    intrinsics = None
    if all(view.get("fov") for view in views):
        intrinsics = vertical_intrinsics([view["fov"] for view in views], NOMINAL_SIZE)
        intrinsics[:, :2] *= [[view.get("zoom") or 1] for view in views]
    return make_track(c2w, intrinsics, vertical=True), flip_points(vector(views[0], "target"))
