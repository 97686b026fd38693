"""A path set by keys, as plain JSON. web/path.js computes the same cameras for the editor.

{"version": 1, "pivot": null, "keys": [{"frame": 0}, {"frame": 48, "orbit": 20, "easing": "stop"}]}
"""

import dataclasses
import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import moves
from .camera import Camera

VERSION = 1
# Each is the Camera Move of that name, applied in this order. "rise" is an orbit's climb.
CHANNELS = {
    "orbit": 0.0,
    "rise": 0.0,
    "truck": 0.0,
    "crane": 0.0,
    "dolly": 0.0,
    "pan": 0.0,
    "tilt": 0.0,
    "roll": 0.0,
    "zoom": 1.0,
}
EASINGS = ("smooth", "stop", "linear")  # at a key: pass through, come to rest, or turn a corner
EMPTY = json.dumps({"version": VERSION, "pivot": None, "keys": []})


@dataclass(frozen=True)
class Keys:
    frames: np.ndarray  # [K], ascending
    values: np.ndarray  # [K, channels], with the zoom as its logarithm
    easings: np.ndarray  # [K]
    pivot: tuple[int, list[float]] | None  # a frame, and a point in its source camera in units of the subject's depth


def _number(value: Any, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not abs(value) < 1e6:
        raise ValueError(f"{what} must be a number below a million, not {value!r}")
    return float(value)


def _parse(data: dict[str, Any], frames: int) -> Keys:
    if data.get("version", VERSION) != VERSION:
        raise ValueError(f"it has version {data['version']!r}, and this release reads {VERSION}. Update the pack")
    keys = sorted(data["keys"], key=lambda key: _number(key["frame"], "a frame")) or [{"frame": 0}]
    for key, before in zip(keys, [None, *keys]):
        where = f"the key at frame {key['frame']}"
        if unknown := key.keys() - {"frame", "easing", *CHANNELS}:
            raise ValueError(f"{where} has {min(unknown)!r}, which is not one of {', '.join(CHANNELS)}")
        if not 0 <= key["frame"] < frames or (before and before["frame"] == key["frame"]):
            raise ValueError(f"{where} is a repeat, or outside the shot's frames 0 to {frames - 1}")
        if key.get("easing", "smooth") not in EASINGS or not _number(key.get("zoom", 1), "zoom") > 0:
            raise ValueError(f"{where} needs a zoom above 0, and an easing of {', '.join(EASINGS)}")
    values = np.array([[_number(key.get(name, rest), name) for name, rest in CHANNELS.items()] for key in keys])
    values[:, -1] = np.log(values[:, -1])
    pivot = None
    if given := data.get("pivot"):
        x, y, z = (_number(each, "the pivot") for each in given["point"])
        pivot = min(max(0, int(_number(given["frame"], "the pivot's frame"))), frames - 1), [x, y, z]
    return Keys(
        np.array([key["frame"] for key in keys], float),
        values,
        np.array([key.get("easing", "smooth") for key in keys]),
        pivot,
    )


def parse_keys(text: str, frames: int) -> Keys:
    try:
        return _parse(json.loads(text or EMPTY), frames)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"The camera path cannot be read: {cause}.") from error


def curves(keys: Keys, frames: int) -> np.ndarray:
    """[frames, channels]. Slopes are harmonic means of the neighbouring spans', so no curve overshoots its keys."""
    if len(keys.frames) == 1:
        return np.repeat(keys.values, frames, axis=0)
    secants = np.diff(keys.values, axis=0) / np.diff(keys.frames)[:, None]
    before, after = np.pad(secants, ((1, 0), (0, 0))), np.pad(secants, ((0, 1), (0, 0)))
    through = np.divide(2 * before * after, before + after, out=np.zeros_like(before), where=before * after > 0)
    through[keys.easings == "stop"] = 0
    linear = (keys.easings == "linear")[:, None]
    arriving, leaving = np.where(linear, before, through), np.where(linear, after, through)
    at = np.arange(frames).clip(keys.frames[0], keys.frames[-1])
    span = np.searchsorted(keys.frames, at, side="right").clip(1, len(secants)) - 1
    length = np.diff(keys.frames)[span, None]
    t = (at - keys.frames[span])[:, None] / length
    eased = (
        secants[span] * t * t * (3 - 2 * t) + leaving[span] * t * (1 - t) ** 2 - arriving[span + 1] * t * t * (1 - t)
    )
    return keys.values[span] + length * eased


def keyed_camera(camera: Camera, source: Camera, subject: Tensor, keys: Keys, lock: bool = False) -> Camera:
    """The arguments are those of `moves.move_camera`."""
    rig = moves.make_rig(camera, source, subject, lock)
    if keys.pivot:
        chosen = (torch.tensor(keys.pivot[1]) * rig.unit[0]).expand(len(camera), 3)
        rig = dataclasses.replace(rig, pivot=moves.make_rig(camera, source, chosen, lock, keys.pivot[0]).pivot)
    orbit, rise, *rest = torch.from_numpy(curves(keys, len(camera))).T
    amounts: list[tuple[Tensor, str, tuple[float, ...]]] = [(rise, "orbit", (0, 1)), (orbit, "orbit", (1, 0))]
    amounts += [(each, name, (math.e if name == "zoom" else 1,)) for each, name in zip(rest, list(CHANNELS)[2:])]
    for progress, name, amount in amounts:
        rig = dataclasses.replace(rig, camera=moves.MOVES[name](rig, progress, *amount))
    return rig.camera
