"""Cameras as JSON: nerfstudio's, Uni3C's, ReCamMaster's presets, and ComfyUI's 3D viewer."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ...grid import Size
from ..poses import aimed, flip_points, flip_poses
from .lenses import NOMINAL_SIZE, StoredIntrinsics, guess_size, sized_lenses, vertical_intrinsics
from .numbering import natural_order, order_images
from .track import CameraTrack, from_images, from_world_to_camera, make_track, matrices

SYNTHETIC_SIZE = (800, 800)  # of NeRF's synthetic scenes, whose transforms state none


def _from_opengl(rows: list[Any]) -> np.ndarray:
    poses = np.array(rows, float).reshape(len(rows), -1, 4)
    poses[np.isinf(poses)] = np.nan  # either marks a lost frame
    return flip_poses(matrices(poses[:, :3, :3], poses[:, :3, 3]))


def _transforms_lenses(frames: list[dict[str, Any]]) -> tuple[np.ndarray | None, Size, StoredIntrinsics]:
    first = frames[0]
    size = (int(first.get("w", SYNTHETIC_SIZE[0])), int(first.get("h", SYNTHETIC_SIZE[1])))
    if "fl_x" not in first and "camera_angle_x" not in first:
        return None, size, "none"
    stored: StoredIntrinsics = "full"
    if "w" not in first and "fl_x" in first:
        centre = np.array([[1, 1, first.get("cx", 0), first.get("cy", 0)]], float)
        size, stored = (guess_size(centre), "unsized") if centre.all() else (size, "focal")
    intrinsics = []
    for frame in frames:
        width, height = frame.get("w", size[0]), frame.get("h", size[1])
        fx = frame.get("fl_x") or width / 2 / math.tan(frame["camera_angle_x"] / 2)
        row = (fx, frame.get("fl_y", fx), frame.get("cx", width / 2), frame.get("cy", height / 2))
        intrinsics.append(np.multiply(row, (size[0] / width, size[1] / height) * 2))
    return np.array(intrinsics), size, stored


def _transforms(data: dict[str, Any], folder: str) -> CameraTrack:
    """Each frame may override the lens at the top."""
    if not data["frames"]:
        raise ValueError("it has no poses")
    order, numbers = order_images([frame.get("file_path", "") for frame in data["frames"]], folder)
    frames = [data | data["frames"][n] for n in order]
    if (model := frames[0].get("camera_model")) == "EQUIRECTANGULAR":
        raise ValueError("its camera is equirectangular, not perspective")
    notes = ("The file's lens is a fisheye, whose distortion is ignored.",) if "FISHEYE" in str(model) else ()
    c2w = _from_opengl([frame["transform" if "transform" in frame else "transform_matrix"] for frame in frames])
    intrinsics, size, stored = _transforms_lenses(frames)
    return from_images(make_track(c2w, intrinsics, size, stored=stored, notes=notes), numbers)


def _uni3c(data: dict[str, Any]) -> CameraTrack:
    """Its cam_info.json: world-to-camera poses with OpenCV axes, and a lens matrix in pixels."""
    c2w = from_world_to_camera(data["extrinsic" if "extrinsic" in data else "extrinsics"])
    sizes = [(int(data["width"]), int(data["height"]))] if "width" in data else []
    lenses, size, stored = sized_lenses(data.get("intrinsic", data.get("intrinsics")), sizes)
    return make_track(c2w, lenses, size, stored=stored)


def _camera_path(data: dict[str, Any]) -> CameraTrack:
    if data.get("camera_type", "perspective") != "perspective":
        raise ValueError(f"its camera is {data['camera_type']}, not perspective")
    frames, size = data["camera_path"], (int(data["render_width"]), int(data["render_height"]))
    intrinsics = vertical_intrinsics([frame["fov"] for frame in frames], size)
    return make_track(_from_opengl([frame["camera_to_world"] for frame in frames]), intrinsics, size, stored="vertical")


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
        if isinstance(data, list):  # from ns-export cameras
            data = {"frames": data} if data and "transform" in data[0] else {}
        if "extrinsic" in data or "extrinsics" in data:
            return _uni3c(data)
        if "camera_path" in data:
            return _camera_path(data)
        if "frames" in data:
            return _transforms(data, name)
        if any(key.startswith("frame") for key in data):
            return _recammaster(data, name)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno} is not valid JSON ({error.msg})") from error
    except KeyError as error:
        raise ValueError(f"an entry has no {error}") from error
    except (TypeError, AttributeError, IndexError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"an entry has the wrong form ({error})") from error
    raise ValueError("it is not nerfstudio's transforms or camera path, nor Uni3C's or ReCamMaster's cameras")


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
    return make_track(c2w, intrinsics, stored="vertical"), flip_points(vector(views[0], "target"))
