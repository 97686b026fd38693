"""World in World without ComfyUI: tensors in, tensors out."""

from .camera.camera import Camera
from .camera.formats import read_camera
from .render.view import View
from .render.warp import warp
from .scene.scene import Scene
from .scene.solve import solve_camera

__all__ = ["Camera", "Scene", "View", "read_camera", "solve_camera", "warp"]
