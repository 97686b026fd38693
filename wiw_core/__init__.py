"""World in World without ComfyUI: tensors in, tensors out.

Names load on first use, so that the transformer and the sampler run where only torch is installed.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .camera.camera import Camera
    from .camera.formats import read_camera
    from .render.view import View
    from .render.warp import warp
    from .scene.load import load_scene
    from .scene.scene import Scene
    from .tracking.solve import solve_camera

__all__ = ["Camera", "Scene", "View", "load_scene", "read_camera", "solve_camera", "warp"]
_HOMES = {
    "Camera": ".camera.camera",
    "Scene": ".scene.scene",
    "View": ".render.view",
    "load_scene": ".scene.load",
    "read_camera": ".camera.formats",
    "solve_camera": ".tracking.solve",
    "warp": ".render.warp",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)
