"""Write a camera for another application."""

from pathlib import Path

import numpy as np

from ...files import atomic_write
from ..camera import Camera
from .arrays import lingbot_files
from .gltf import glb_bytes
from .text import BLENDER_ORDER, chan_text

FORMATS = ("chan", "glb", "poses.npy")


def save_camera(
    camera: Camera,
    stem: Path,
    kind: str,
    frame_rate: float,
    first_frame: int = 1,
    rotation_order: str = BLENDER_ORDER,
    origin: tuple[float, ...] = (0, 0, 0),
) -> Path:
    """Returns the file, or for poses.npy its folder. It appears whole or not at all.

    `origin` is added to every position: a scene's own puts the path back in its matchmove's world.
    """
    if kind not in FORMATS:
        raise ValueError(f"Cameras are saved as {', '.join(FORMATS)}, not as {kind}.")
    target = stem if kind == "poses.npy" else stem.with_name(f"{stem.name}.{kind}")
    with atomic_write(target) as partial:
        if kind == "chan":
            partial.write_text(chan_text(camera, rotation_order, first_frame, origin), encoding="utf-8")
        elif kind == "glb":
            partial.write_bytes(glb_bytes(camera, (first_frame + np.arange(len(camera))) / frame_rate, origin))
        else:
            partial.mkdir()
            for name, content in lingbot_files(camera, origin).items():
                (partial / name).write_bytes(content)
    return target
