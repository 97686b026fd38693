"""Change something in the clip."""

from comfy_api.latest import io
from torch import Tensor

from ..wiw_core import Scene
from ..wiw_core.editing.edit import edit_scene
from ..wiw_core.media.spool import Spool
from . import host
from .sockets import CATEGORY, SCENE, scene_input

REMOVE = "remove"


class EditScene(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="WiWEdit",
            display_name="Edit",
            category=CATEGORY,
            description="Start from an edited first frame. What you changed is hidden from the model in later frames.",
            search_aliases=["inpaint", "replace object", "remove object", "first frame edit"],
            inputs=[
                scene_input(),
                io.Image.Input(
                    "edited_frame",
                    tooltip="The clip's first frame, changed in any image editor. With alpha, a layer over it.",
                ),
                io.Combo.Input(
                    "kind",
                    options=["replace or add", REMOVE],
                    tooltip="With remove, the gap is filled with what other frames saw behind the object.",
                ),
                io.Float.Input(
                    "carry",
                    default=0,
                    min=0,
                    max=1,
                    step=0.125,
                    tooltip="How far a copy of the edit, pasted into later frames, is trusted. Try 0.25 if it fades.",
                ),
                io.Boolean.Input(
                    "follow", default=True, tooltip="A single mask follows the picture. Off, it stays where it is."
                ),
                io.Mask.Input(
                    "mask",
                    optional=True,
                    tooltip="The old and the new content: one mask, or one for each frame. By default, what changed.",
                ),
            ],
            outputs=[
                SCENE.Output(display_name="scene", tooltip="For the camera nodes and Set Up Shot."),
                io.Mask.Output(display_name="masks", tooltip="What is hidden from the model in each frame."),
            ],
        )

    @classmethod
    def execute(
        cls, scene: Scene, edited_frame: Tensor, kind: str, carry: float, follow: bool, mask: Tensor | None = None
    ) -> io.NodeOutput:
        image, progress = edited_frame[0], host.Progress()
        edited = edit_scene(scene, image, mask, follow=follow, carry=carry, removal=kind == REMOVE, progress=progress)
        masks = edited.withheld.masks
        return io.NodeOutput(edited, Spool(masks.shape, host.cache_folder()).fill(masks))
