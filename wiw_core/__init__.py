"""World in World without ComfyUI: tensors in, tensors out."""

from .camera.camera import Camera
from .render.view import View
from .render.warp import warp
from .scene.scene import Scene
from .scene.solve import solve_camera

__all__ = ["Camera", "Scene", "View", "solve_camera", "warp"]
