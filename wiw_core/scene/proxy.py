"""A small copy of a shot, which the camera editor reprojects by itself."""

from typing import Any

import torch

from ..camera.camera import Camera
from ..camera.moves import Rig
from ..images import as_bytes, pick, within_area
from ..progress import SILENT, Progress
from .scene import Scene

PROXY_PIXELS = 256 * 144
MAX_PROXIES = 120
LEVELS_PER_UNIT = 4096  # the 16-bit inverse depth that stands for the subject's distance


def proxy_frames(scene: Scene, camera: Camera) -> torch.Tensor:
    shown = scene.frames_shown(camera).unique()
    return shown[torch.linspace(0, len(shown) - 1, min(len(shown), MAX_PROXIES)).round().long()]


def proxy_pixels(scene: Scene, frames: torch.Tensor, unit: float, progress: Progress = SILENT) -> bytes:
    """All the inverse depths as little-endian 16-bit levels (65535 is unknown), then all the colours as RGB bytes."""
    size = within_area(scene.size, PROXY_PIXELS)
    depth = pick(scene.depth, size)[frames].float().cpu()
    levels = (LEVELS_PER_UNIT * unit / depth).round().clamp(0, 65534).where(depth > 0, 65535)
    parts = [levels.numpy().astype("<u2").tobytes()]
    for some in frames.split(4):
        progress.check()
        parts.append(as_bytes(scene.pixels(some, size)).contiguous().numpy().tobytes())
    return b"".join(parts)


def proxy_description(scene: Scene, rig: Rig, frames: torch.Tensor) -> dict[str, Any]:
    """Poses are the top three rows of camera-to-world, and lenses are in the proxy's pixels."""
    size = within_area(scene.size, PROXY_PIXELS)

    def described(camera: Camera) -> dict[str, Any]:
        return {"poses": camera.c2w[:, :3].flatten(1).tolist(), "lenses": camera.resized(size).intrinsics.tolist()}

    return {
        "size": size,
        "unit": float(rig.unit[0]),
        "levels": LEVELS_PER_UNIT,
        "locked": rig.camera.locked,
        "base": described(rig.camera),
        "source": described(scene.camera.at(rig.camera.time)),
        "down": rig.down.tolist(),
        "pivots": rig.pivot.tolist(),
        "proxies": described(scene.camera[frames]),
        "nearest": (scene.frames_shown(rig.camera)[:, None] - frames).abs().argmin(1).tolist(),
    }
