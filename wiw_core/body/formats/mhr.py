"""SAM 3D Body's output, as ComfyUI passes it in MHR_POSE_DATA."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from ...camera.camera import Camera
from ..people import MAX_PEOPLE, Bodies, from_detections, require_small_enough

MAX_STEP = 1.0  # metres across the picture between one detection of a person and the next
DEPTH_WEIGHT = 0.2  # of a step in depth against one across the picture, since the detector's depth jitters


def _tensor(values: Any) -> Tensor:
    return torch.as_tensor(values).detach().cpu().float()


def _distance(first: Tensor, second: Tensor) -> float:
    """The distance in metres between two poses' centres, mostly as seen across the picture."""
    one, other = first.mean(0), second.mean(0)
    return float((one[:2] / one[2] - other[:2] / other[2]).norm() * one[2] + DEPTH_WEIGHT * (one[2] - other[2]).abs())


def _tracks(frames: list[list[Tensor]]) -> list[dict[int, Tensor]]:
    """A frame lists only the people found in it, in any order, so each is matched to where someone last was."""
    tracks: list[dict[int, Tensor]] = []
    crowd = max(map(len, frames))
    for frame, poses in enumerate(frames):
        costs = np.array([[_distance(next(reversed(track.values())), pose) for track in tracks] for pose in poses])
        pairs = dict(zip(*linear_sum_assignment(costs))) if costs.size else {}
        for number, pose in enumerate(poses):
            # While not everyone has appeared, someone far from all the others is a newcomer.
            if number in pairs and (costs[number, pairs[number]] < MAX_STEP or len(tracks) >= crowd):
                tracks[pairs[number]][frame] = pose
            else:
                tracks.append({frame: pose})
    return tracks


def read_mhr(data: Mapping[str, Any]) -> Bodies:
    try:
        faces, (height, width) = torch.as_tensor(data["faces"]).cpu().long(), map(int, data["image_size"])
        found = [
            [
                (_tensor(each["pred_vertices"]) + _tensor(each["pred_cam_t"]).flatten(), each["focal_length"])
                for each in people
            ]
            for people in data["frames"]
        ]
    except (LookupError, TypeError, RuntimeError) as error:
        raise ValueError(f"This is not SAM 3D Body's pose data ({error!r}).") from error
    frames = [[pose for pose, _ in people if pose.isfinite().all() and pose[:, 2].mean() > 0] for people in found]
    if not any(frames):
        raise ValueError("SAM 3D Body found nobody in the clip. Give it boxes or a SAM 3 track of the person.")
    if (crowd := max(map(len, frames))) > MAX_PEOPLE:
        raise ValueError(f"SAM 3D Body found {crowd} people in one frame, and {MAX_PEOPLE} is the limit.")
    require_small_enough(len(faces), crowd * len(next(filter(None, frames))[0]), len(frames))
    known = [frame for frame, people in enumerate(found) if people]
    focal = np.interp(range(len(found)), known, [float(_tensor(found[frame][0][1]).mean()) for frame in known])
    intrinsics = torch.tensor([[each, each, width / 2, height / 2] for each in focal.tolist()])
    camera = Camera(torch.eye(4).expand(len(frames), 4, 4), intrinsics, (width, height))
    return Bodies([from_detections(faces, track, len(frames)) for track in _tracks(frames)], camera)
